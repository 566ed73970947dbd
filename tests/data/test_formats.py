"""Workbooks, Parquet, ARFF, LIBSVM, compressed text and .npz files."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import arff
from sklearn.datasets import dump_svmlight_file

from qc_keras.data import ReadOptions, read_for_model, read_for_training, read_samples
from qc_keras.exceptions import DataError, DataWarning, FileTooLargeError
from qc_keras.utils import files
from tests.data.models import create_model, create_unnamed_model, fit_model, get_values

FRUIT = pd.DataFrame(
    {
        "weight": np.arange(12) ** 2 / 4,
        "skin": ["fuzzy", "smooth", None] * 4,
        "fruit": ["pêche", "poire"] * 6,
    }
)
WRITERS = {
    "t.csv.gz": lambda path: FRUIT.to_csv(path, index=False),
    "t.zip": lambda path: FRUIT.to_csv(path, index=False),
    "t.xlsx": lambda path: FRUIT.to_excel(path, index=False, startrow=2),
    "headerless.xlsx": lambda path: FRUIT.to_excel(path, index=False, header=False, startrow=2),
    "t.parquet": FRUIT.to_parquet,
    "headerless.data": lambda path: FRUIT.to_csv(path, index=False, header=False),
}
ARFF_HEADER = """% A comment, with commas
@RELATION fruit trees
@ATTRIBUTE\t'body mass' INTEGER [0, 10]
@attribute grade {1, 2, 'très bon'}
@attribute note string
@attribute picked date "yyyy-MM-dd"
@attribute class {p,q}
@data
"""


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_features(tmp_path, name):
    path = str(tmp_path / name)
    WRITERS[name](path)
    model = fit_model(path, "3")
    samples = read_for_training(path, "3")
    expected = pd.get_dummies(FRUIT[["weight", "skin"]]).astype(float)
    np.testing.assert_array_equal(model.columns_.transform(samples.x), expected)
    assert samples.labels.tolist() == FRUIT["fruit"].tolist()


@pytest.mark.parametrize("name", WRITERS)
def test_label_is_not_a_column_name(tmp_path, name):
    WRITERS[name](tmp_path / name)
    with pytest.raises(DataError, match="no column named 'pêche'"):
        read_for_training(str(tmp_path / name), "pêche")


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.parquet"])
def test_size_limit_applies_after_decompression(tmp_path, monkeypatch, name):
    zeros = pd.DataFrame({"a": np.zeros(3000), "kind": "x"})
    path = tmp_path / name
    write = {"t.xlsx": zeros.to_excel, "t.parquet": zeros.to_parquet}.get(name, zeros.to_csv)
    write(path, index=False)
    monkeypatch.setattr(files, "MAX_BYTES", 2 * path.stat().st_size)
    with pytest.raises(FileTooLargeError):
        read_for_training(str(path), "kind")


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.parquet"])
def test_truncated_file_raises(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(DataError, match="damaged, truncated"):
        read_for_training(str(path), "fruit")


@pytest.fixture
def workbook_path(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        for name in ("hidden", "first", "second"):
            pd.DataFrame({"a": [1, 2], "kind": name}).to_excel(writer, sheet_name=name, index=False)
        writer.book.active = 2
        writer.sheets["hidden"].sheet_state = "hidden"
    return str(tmp_path / "t.xlsx")


def test_first_visible_sheet_is_read(workbook_path):
    with pytest.warns(DataWarning, match="first visible sheet, 'first'"):
        assert read_for_training(workbook_path, "kind").labels[0] == "first"


def test_sheet_option(workbook_path):
    samples = read_for_training(workbook_path, "kind", options=ReadOptions(sheet="second"))
    assert samples.labels[0] == "second"


def test_unknown_sheet_raises(workbook_path):
    with pytest.raises(DataError, match="are 'hidden', 'first', 'second'"):
        read_for_training(workbook_path, "kind", options=ReadOptions(sheet="third"))


def test_workbook_cells_keep_their_types(tmp_path):
    table = pd.DataFrame(
        {
            "version": ["3.1", "3.10"] * 6,
            "day": pd.to_datetime(["2024-01-01", None] * 6),
            "size": [1.125, "NA", 2] * 4,
            "kind": pd.Series([1, 2.5] * 6, dtype=object),
        }
    )
    table.to_excel(tmp_path / "t.xlsx", index=False)
    samples = read_for_training(str(tmp_path / "t.xlsx"), "kind")
    assert samples.column_types == {"version": "category", "size": "number"}
    np.testing.assert_array_equal(samples.x["size"][:3], [1.125, np.nan, 2])
    assert samples.labels[:2].tolist() == ["1", "2.5"]


def test_parquet_dtypes_are_respected(tmp_path):
    table = pd.DataFrame(
        {
            "doors": pd.Categorical([2, 4] * 6),
            "zone": ["01", "02", "30"] * 4,
            "count": pd.array([1, None] * 6, "Int64"),
            "ripe": [True, None, False] * 4,
            "day": pd.to_datetime(["2024-01-01", "2024-01-02"] * 6),
            "kind": [0, 1] * 6,
        }
    )
    table.to_parquet(tmp_path / "t.parquet")
    model = fit_model(str(tmp_path / "t.parquet"), "kind")
    expected = ["doors=2", "doors=4", "zone=01", "zone=02", "zone=30", "count", "ripe"]
    assert model.columns_.feature_names == expected


def test_parquet_index_can_be_the_target(tmp_path):
    FRUIT.set_index("fruit").to_parquet(tmp_path / "t.parquet")
    samples = read_for_training(str(tmp_path / "t.parquet"), "fruit")
    assert samples.labels.tolist() == FRUIT["fruit"].tolist()


def test_distinct_parquet_index_is_an_identifier_that_can_be_copied(tmp_path):
    path = str(tmp_path / "t.parquet")
    FRUIT.assign(key=np.arange(12) ** 3).set_index(["key", "skin"]).to_parquet(path)
    model = fit_model(path, "-1")
    assert model.feature_names_in_ == ["weight", "skin"]
    assert read_for_model(path, model, keep=["key"]).copied_columns["key"][2] == "8"


def test_arff_matches_scipy(write_file, rng):
    rows = [f"{rng.normal()},{rng.choice(['?', '1.5'])},{rng.choice(['p', 'q'])}" for _ in range(9)]
    header = "@relation r\n@attribute a real\n@attribute b numeric\n@attribute c {p,q}\n@data\n"
    path = write_file(header + "\n".join(rows), "t.arff")
    expected = pd.DataFrame(arff.loadarff(path)[0])
    samples = read_for_training(path, "c")
    np.testing.assert_array_equal(samples.x, expected[["a", "b"]])
    assert samples.labels.tolist() == expected["c"].str.decode("ascii").tolist()


def test_arff_with_quoted_missing_and_sparse_values(write_file):
    rows = "1.5, 'très bon', 'a, \\'b\\'', 2024-01-01, q\r\n?,2,?,?,p\n% end\n{2 \"c\", 4 q}\n"
    samples = read_for_training(write_file(ARFF_HEADER + rows, "t.arff"), "class")
    assert samples.column_types == {"body mass": "number", "grade": "category", "note": "category"}
    np.testing.assert_array_equal(samples.x["body mass"], [1.5, np.nan, 0])
    assert samples.x["grade"].tolist() == ["très bon", "2", "1"]
    assert samples.x["note"][0] == "a, 'b'"
    assert samples.labels.tolist() == ["q", "p", "q"]


def test_numeric_arff_labels_keep_their_spelling(write_file):
    path = write_file("@relation r\n@attribute a real\n@attribute b real\n@data\n0.5,1\n2,-1")
    assert read_for_training(path, "b").labels.tolist() == ["1", "-1"]


@pytest.mark.parametrize("row", ["1,3,a,?,p", "1,2,a", "x,2,a,?,p"])
def test_invalid_arff_row_names_its_line(write_file, row):
    with pytest.raises(DataError, match=r"not valid ARFF.*line 9"):
        read_for_training(write_file(ARFF_HEADER + row), "class")


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_round_trips(tmp_path, rng, zero_based):
    x = rng.normal(size=(30, 4)).round(3) * (rng.random((30, 4)) < 0.5)
    y = rng.choice([-1, 1], 30)
    path = str(tmp_path / "no_suffix")
    dump_svmlight_file(x, y, path, zero_based=zero_based, comment="a, b")
    samples = read_for_training(path)
    np.testing.assert_allclose(samples.x, x)
    assert samples.labels.tolist() == y.astype(str).tolist()


@pytest.mark.parametrize(
    ("training_text", "expected"),
    [("1 1:5 3:2\n0 2:1\n", [0, 7, 0]), ("1 0:5 3:2\n", [0, 0, 7, 0])],
)
def test_libsvm_features_that_no_row_mentions_are_zero(write_file, training_text, expected):
    model = fit_model(write_file(training_text))
    assert get_values(read_for_model(write_file("+1 2:7 9:1\n"), model)) == [expected]


def test_libsvm_is_padded_for_a_model_without_names(write_file):
    samples = read_for_model(write_file("0 2:7\n"), create_unnamed_model(3))
    assert get_values(samples) == [[0, 7, 0]]


def test_libsvm_rejects_a_feature_as_the_target(write_file):
    with pytest.raises(DataError, match="LIBSVM, whose labels come first"):
        read_for_training(write_file("1 1:1\n0 2:1\n"), "-1")


def test_libsvm_size_limit_applies_to_the_dense_table(write_file):
    with pytest.raises(FileTooLargeError):
        read_for_training(write_file("1 1:1\n0 2000000000:1\n"))


def test_npz_images_are_flattened_and_test_rows_selected(tmp_path):
    x = np.arange(10).reshape(5, 1, 2)
    np.savez(tmp_path / "a.npz", X_train=x[:3], y_train=[0, 1, 0], X_test=x[3:], y_test=[1, 1])
    samples = read_samples(str(tmp_path / "a.npz"), create_model(["a", "b"]))
    assert samples.to_dict("list") == {"a": [6, 8], "b": [7, 9]}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"data": [[1]]}, "named x and y.*'data'"),
        ({"x": [[1], [np.nan]], "y": [0, 1]}, r"x\[1, 0\] is NaN"),
        ({"x": [[1], [2]], "y": [0]}, "each of the 2 samples"),
        ({"x": [[1], [2]], "y": [0, 0.5]}, r"y\[1\] is 0.5"),
        ({"x": [["a"]], "y": [0]}, "real numbers"),
        ({"x": [[1]], "y": np.array(["a"], object)}, "Python objects"),
    ],
)
def test_invalid_npz_raises(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(DataError, match=message):
        read_for_training(str(tmp_path / "a.npz"))


def test_oversized_npz_raises(tmp_path, monkeypatch):
    path = tmp_path / "a.npz"
    np.savez_compressed(path, x=np.zeros((5000, 2)), y=np.zeros(5000))
    monkeypatch.setattr(files, "MAX_BYTES", 2 * path.stat().st_size)
    with pytest.raises(FileTooLargeError):
        read_for_training(str(path))


def test_truncated_npz_raises(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, x=np.zeros((5, 2)), y=np.zeros(5))
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(DataError, match="truncated"):
        read_for_training(str(path))
