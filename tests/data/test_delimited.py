"""A text file gives the values that were written to it, or an error that names the cause."""

import csv

import numpy as np
import pandas as pd
import pytest

from qc_keras.data import ReadOptions, read_for_model, read_for_training, read_samples
from qc_keras.exceptions import DataError, DataWarning
from tests.data.models import create_model, create_unnamed_model, fit_model, get_values

CLEAN = "width,body mass,kind\n1.5,1200,007\n-0.25,34000.5,NA\n3,7,1.0\n"
X = [[1.5, 1200], [-0.25, 34000.5], [3, 7]]
LABELS = ["007", "NA", "1.0"]
GERMAN = "width;body mass;kind\n1,5;1200;007\n-0,25;34000,5;NA\n3;7;1.0\n"
NAMED_MODEL = create_model(["width", "body mass"])
UNNAMED_MODEL = create_unnamed_model(2)

EQUIVALENT_FILES = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "repeated_tabs": CLEAN.replace("1.5,", "1.5,,").replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal_commas": GERMAN,
    "quoted_decimal_commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands": CLEAN.replace("1200", '"1,200"').replace("34000.5", '"34,000.5"'),
    "german_thousands": GERMAN.replace("1200", "1.200").replace("34000", "34.000"),
    "french_thousands": GERMAN.replace("34000", "34\N{NARROW NO-BREAK SPACE}000"),
    "currency": CLEAN.replace("1200", '"$1,200"').replace("34000.5", "$34000.50"),
    "percentages": CLEAN.replace("1.5", "150%").replace("-0.25", "-25%").replace("\n3", "\n300%"),
    "unicode_minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "bom_and_crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage_returns": CLEAN.replace("\n", "\r"),
    "blank_rows": "\n" + CLEAN.replace("\n", "\n\n,,\n \t\n"),
    "title": "Survey, spring; 2024, all sites\n\nkind\n" + CLEAN,
    "padded_title": "Survey;;\n;;\n" + GERMAN,
    "multiline_title": '"Survey\nof 2024",,\n' + CLEAN,
    "excel_hint": "sep=;\n" + GERMAN,
    "spaces": CLEAN.replace(",", " ,  "),
    "space_before_quotes": CLEAN.replace(",NA", ', "NA"'),
    "names": CLEAN.replace("width,body mass,kind", " WIDTH,Body_Mass ,Kind"),
    "trailing_delimiters": CLEAN.replace("\n", ",,\n"),
    "empty_first_column": "," + CLEAN.replace("\n", "\n,"),
    "no_final_newline": CLEAN.strip(),
    "utf_16": CLEAN.encode("utf-16"),
    "r": '"width" "body mass" "kind"\n"1" 1.5 1200 "007"\n"2" -0.25 34000.5 "NA"\n"3" 3 7 "1.0"\n',
    "missing_labels": CLEAN + "1,2,?\n3,4, \n",
}
INVALID_FILES = {
    "empty": ("\n \n", "is empty"),
    "header_only": ("a,kind\n\n", "no rows"),
    "binary": (bytes(range(256)), "is not text"),
    "no_header": (CLEAN.partition("\n")[2], "no column named 'kind'"),
    "word_below_title": ("Title\n\n" + CLEAN + "\n4,big,x\n", "row 8, column 'body mass': 'big'"),
    "word": (CLEAN.replace("-0.25", "thin"), "row 3, column 'width': 'thin'"),
    "late_word": (CLEAN + "1,2,a\n" * 30_000 + "x,2,a\n", "row 30005, column 'width': 'x'"),
    "infinite": (CLEAN.replace("1200", "1e999"), "row 2, column 'body mass'"),
    "long_first_row": (CLEAN.replace("1.5", "1,5"), "row 2.*3 cells per row and this row has 4"),
    "long_late_row": (CLEAN + "1,2,a\n" * 400 + "1,2,3,4,5,a\n", "row 405.*has 6"),
    "truncated": (CLEAN[:-7], "row 4.*has 1"),
    "open_quotation": (CLEAN + '1,2,"a\n1,2,b\n', "row 5: a quotation mark"),
    "repeated_feature": (CLEAN.replace("body mass", "width"), "1 and 2 are both named 'width'"),
    "repeated_target": (CLEAN.replace("width", "kind"), "1 and 3 are both named 'kind'"),
    "unnamed_column": (CLEAN.replace("width", ""), "column 1 has values but no name"),
    "two_decimal_marks": (GERMAN.replace("-0,25", "-0.25"), "row 3.*'-0.25'.*decimal mark"),
    "only_labels": ("kind\na\nb\n", "no column of features"),
}


def create_table(rng, row_count=40):
    values = rng.uniform(1, 2, (row_count, 3)).round(3)
    return pd.DataFrame(values).assign(kind=np.resize(["a", "b"], row_count))


@pytest.mark.parametrize("text", EQUIVALENT_FILES.values(), ids=EQUIVALENT_FILES)
def test_equivalent_files_give_equal_values(write_file, text):
    path = write_file(text)
    for samples in (
        read_for_training(path, "kind"),
        read_for_model(path, NAMED_MODEL, labelled=True, target="kind"),
        read_for_model(path, UNNAMED_MODEL, labelled=True, target="kind"),
    ):
        assert get_values(samples) == X
        assert samples.labels.tolist() == LABELS


@pytest.mark.parametrize(("content", "message"), INVALID_FILES.values(), ids=INVALID_FILES)
def test_invalid_file_raises(write_file, content, message):
    with pytest.raises(DataError, match=message):
        read_for_training(write_file(content), "kind")


@pytest.mark.parametrize("seed", range(25))
def test_random_table_from_pandas_round_trips(write_file, seed):
    rng = np.random.default_rng(seed)
    words = ["a b", "c,d", "e;f", 'g"h', "i\nj", "NA", "é|"][: rng.integers(2, 8)]
    table = pd.DataFrame({"kind": rng.choice(words, 60), "word": rng.choice(words, 60)})
    table["value"] = np.where(rng.random(60) < 0.2, np.nan, rng.normal(size=60) * 1e3)
    text = table.to_csv(
        index=False,
        sep=rng.choice(list(",;\t|")),
        decimal=rng.choice(list(".,")),
        quoting=int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        lineterminator=rng.choice(["\n", "\r\n"]),
        na_rep=rng.choice(["", "NA", "null"]),
    )
    samples = read_for_training(write_file(text), "kind")
    assert samples.labels.tolist() == table["kind"].tolist()
    assert samples.x["word"].tolist() == table["word"].tolist()
    np.testing.assert_array_equal(samples.x["value"], table["value"])


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [('a,kind\n2,x\n"1,250",y\n', 1250, 1.25), ("a;kind\n2;x\n1.250;y\n", 1.25, 1250)],
)
def test_ambiguous_number_needs_the_decimal_option(write_file, text, point, comma):
    path = write_file(text)
    with pytest.raises(DataError, match=r"row 3, column 'a'.*ambiguous.*`decimal`"):
        read_for_training(path, "kind")
    for decimal, expected in (("point", point), ("comma", comma)):
        assert read_for_training(path, "kind", options=ReadOptions(decimal)).x["a"][1] == expected


def test_comma_in_a_dollar_amount_groups_digits(write_file):
    assert get_values(read_for_training(write_file('a,kind\n"$1,250",x\n'), "kind")) == [[1250]]


def test_late_number_determines_the_decimal_mark(write_file):
    samples = read_for_training(write_file("a;kind\n" + "1.250;x\n" * 500 + "0,5;y\n"), "kind")
    assert samples.x["a"][[0, 500]].tolist() == [1250, 0.5]


def test_booleans_are_numbers_in_features_and_text_in_labels(write_file):
    samples = read_for_training(write_file("a,kind\nTRUE,TRUE\n\nfalse,false\n"), "kind")
    assert (get_values(samples), samples.labels.tolist()) == ([[1], [0]], ["TRUE", "false"])


def test_aligned_columns_with_a_tab_before_a_quoted_name(write_file):
    text = '18.0   8   130.0   1\t"red car"\n 9.0  12   ?       3\t"old, blue van"\n' * 6
    samples = read_for_training(write_file(text), "4")
    assert samples.labels[:2].tolist() == ["1", "3"]
    np.testing.assert_array_equal(samples.x.iloc[:2, :3], [[18, 8, 130], [9, 12, np.nan]])
    assert samples.x["column 5"][1] == "old, blue van"


@pytest.mark.parametrize("regular_row_count", [0, 400])
def test_uneven_tabs_are_one_delimiter(write_file, regular_row_count):
    text = "1\t2\ta\n" * regular_row_count + "1\t\t2\ta\n1\t\t\t2\t\tb\n1\t2\t\ta\n1\t2\tb\n"
    samples = read_for_training(write_file(text), "-1")
    assert get_values(samples) == [[1, 2]] * (regular_row_count + 4)


def test_empty_cell_between_tabs_is_a_missing_value(write_file):
    samples = read_for_training(write_file("1\t2\ta\n\t4\tb c\n5\t\ta\n"), "-1")
    np.testing.assert_array_equal(samples.x, [[1, 2], [np.nan, 4], [5, np.nan]])


def test_delimiter_option(write_file):
    path = write_file(CLEAN.replace(",", ":"))
    assert get_values(read_for_training(path, "kind", options=ReadOptions(delimiter=":"))) == X


@pytest.mark.parametrize(
    "header", ["400,410,420,kind", "400.5,431,977,kind", "0,1,2,3", "1,2,3,class"]
)
@pytest.mark.parametrize("row_count", [6, 40])
def test_numeric_header_is_not_a_sample(write_file, rng, header, row_count):
    table = create_table(rng, row_count)
    if header[-1].isdigit():
        table["kind"] = table["kind"].map({"a": 0, "b": 1})
    samples = read_for_training(write_file(f"{header}\n{table.to_csv(index=False)[11:]}"), "-1")
    assert list(samples.x.columns) == header.split(",")[:3]
    assert len(samples.x) == len(table)


@pytest.mark.parametrize("first_row", ["1.5,1.1,1.8,c\n", "400,407,420,a\n"])
def test_ambiguous_first_row_needs_the_header_option(write_file, rng, first_row):
    path = write_file(first_row + create_table(rng).to_csv(index=False, header=False))
    with pytest.raises(DataError, match="`header` if it is one, or `no_header`"):
        read_for_training(path, "-1")
    assert len(read_for_training(path, "-1", options=ReadOptions(header=True)).x) == 40
    assert len(read_for_training(path, "-1", options=ReadOptions(header=False)).x) == 41


def test_mistyped_first_sample_is_not_taken_for_a_header(write_file, rng):
    path = write_file("x,1.1,1.8,a\n" + create_table(rng).to_csv(index=False, header=False))
    with pytest.raises(DataError, match="row 1 differs"):
        read_for_training(path, "-1")


def test_first_row_of_a_headerless_table_is_a_sample(write_file, rng):
    for _ in range(30):
        path = write_file(create_table(rng).to_csv(index=False, header=False))
        assert len(read_for_training(path, "-1").x) == 40


def test_numeric_names_of_the_model_identify_the_header(write_file):
    samples = read_samples(write_file("410,400\n405,406\n"), create_model(["400", "410"]))
    assert samples.to_numpy().tolist() == [[406, 405]]


def test_known_categories_are_not_a_header(write_file):
    model = fit_model(write_file("red,big,a\nblue,small,b\n" * 5), "-1")
    assert len(read_samples(write_file("red,big\nblue,small\n"), model)) == 2


@pytest.mark.parametrize(
    "text", ["a,b\n1,2\n,\n3,4\n", "a\tb\n1\t2\n\t\n\n3\t4\n\n", "a\n1\n\n3\n", 'a\n1\n""\n3\n']
)
def test_row_of_missing_values_is_preserved_for_prediction(write_file, text):
    samples = read_samples(write_file(text), create_model(["a"]))
    np.testing.assert_array_equal(samples["a"], [1, np.nan, 3])


def test_blank_rows_are_not_reported_as_unlabelled(write_file):
    with pytest.warns(DataWarning, match="Left out 1 row"):
        read_for_training(write_file(CLEAN + ",,\n1,2,\n"), "kind")


def test_short_row_does_not_shift_into_an_unused_column(write_file):
    with pytest.raises(DataError, match=r"row 3.*has 2"):
        read_samples(write_file("width,body mass,age\n1,2,3\n2,3\n"), NAMED_MODEL)


@pytest.mark.parametrize("label", ["é", "[bold]$_$é", "°C µm", "Ã©", "苹果", "😀😀😀", "персик"])
@pytest.mark.parametrize("ascii_row_count", [1, 3000])
def test_utf_8_is_detected(write_file, label, ascii_row_count):
    path = write_file("a,kind\n" + "1,x\n" * ascii_row_count + f"2,{label}\n")
    assert read_for_training(path, "kind").labels[-1] == label


def test_windows_1252_is_detected_with_a_warning(write_file):
    with pytest.warns(DataWarning, match="as Windows-1252"):
        samples = read_for_training(write_file("a,kind\n1,pêche\n".encode("cp1252")), "kind")
    assert samples.labels == ["pêche"]


def test_charset_option(write_file):
    path = write_file("a,kind\n1,персик\n".encode("cp1251"))
    samples = read_for_training(path, "kind", options=ReadOptions(charset="cp1251"))
    assert samples.labels == ["персик"]
