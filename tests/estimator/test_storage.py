import copy
import datetime
import decimal
import enum
import errno
import fractions
import json
import uuid
import zipfile
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_gaussian_quantiles

from qc_keras import QuClassiClassifier
from qc_keras.data import Selection, read_labelled_rows
from qc_keras.engines.dry_run import DryRunEngine
from qc_keras.estimator import is_estimator_file
from qc_keras.layers import Encoding
from tests.processes import run_in_subprocess

FIXTURES = Path(__file__).parents[1] / "fixtures"
RECORD_MEMBER = "qc_keras_estimator.json"
X = np.array([[0.0, 0.1], [1.0, 0.9], [0.1, 0.0], [0.9, 1.0]])
DAYS = ["2024-02-29", "2025-01-01"]
LABEL_PAIRS = {
    "string_dtype": np.array(["a\0", "é" * 40], np.dtypes.StringDType()),
    "nullable_string_dtype": np.array(["a", "b"], np.dtypes.StringDType(na_object=None)),
    "unicode": np.array(["007", "é"]),
    "bytes": np.array([b"a", b"\xff\x00b"]),
    "bool": np.array([False, True]),
    "uint64": np.array([2**64 - 2, 2**64 - 1], "uint64"),
    "float16": np.array([0.1, 0.2], "float16"),
    "longdouble": np.array([1, 2], np.longdouble) / 3,
    "days": np.array(DAYS, "datetime64[D]"),
    "seconds": np.array(DAYS, "datetime64[s]"),
    "nanoseconds": np.array(DAYS, "datetime64[ns]") + np.timedelta64(1, "ns"),
    "timedelta64": np.array([1, 90], "timedelta64[m]"),
    "big_int": np.array([2**70, 2**70 + 1], object),
    "object_bytes": np.array([b"a\0", b"b"], object),
    "object_numpy_int": np.array([np.int8(1), np.int8(2)], object),
    "object_datetime64": np.array(list(np.array(DAYS, "datetime64[ns]")), object),
    "date": np.array([datetime.date(2024, 2, 29), datetime.date(2025, 1, 1)]),
    "time": np.array([datetime.time(9), datetime.time(17, 30)]),
    "decimal": np.array([decimal.Decimal("0.10"), decimal.Decimal("0.3")]),
    "fraction": np.array([fractions.Fraction(1, 3), fractions.Fraction(2, 3)]),
    "uuid": np.array([uuid.UUID(int=1), uuid.UUID(int=2)]),
    "tuple": pd.Series([("a", 1), ("a", 2)]),
    "categorical": pd.Series(["low", "high"], dtype="category"),
    "interval": pd.Series(pd.cut([1, 9], [0, 2.5, 10])),
    "time_zone": pd.Series(pd.to_datetime(DAYS).tz_localize("Europe/Paris")),
    "period": pd.Series(pd.period_range("2024-01", periods=2, freq="M")),
    "pandas_timedelta": pd.Series(pd.to_timedelta([1, 2], "ns"), dtype=object),
    "nullable_int": pd.Series([2**60, 2**60 + 1], dtype="Int64"),
    "pandas_string": pd.Series(["a", "b"], dtype="string"),
}


@pytest.fixture
def saved_path(fitted_classifier, tmp_path):
    path = tmp_path / "model.keras"
    fitted_classifier.save(path)
    return path


def save_and_load(estimator, directory):
    estimator.save(directory / "model.keras")
    return QuClassiClassifier.load(directory / "model.keras")


def read_record(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(RECORD_MEMBER))


def edit_member(path, member_name, edit):
    """Call `edit` on the parsed content of a JSON member, and write the archive again."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    content = json.loads(members[member_name])
    edit(content)
    members[member_name] = json.dumps(content)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def test_round_trip_preserves_predictions(fitted_classifier, saved_path, iris):
    loaded = QuClassiClassifier.load(saved_path)
    np.testing.assert_array_equal(
        loaded.predict_proba(iris[0]), fitted_classifier.predict_proba(iris[0])
    )


def test_round_trip_preserves_params_and_fitted_attributes(fitted_classifier, saved_path):
    loaded = QuClassiClassifier.load(saved_path)
    assert vars(loaded).keys() == vars(fitted_classifier).keys()
    for name in vars(fitted_classifier).keys() - {"model_", "training_range_"}:
        np.testing.assert_equal(
            getattr(loaded, name), getattr(fitted_classifier, name), err_msg=name
        )
    np.testing.assert_equal(vars(loaded.training_range_), vars(fitted_classifier.training_range_))


def test_record_keys_are_pinned(saved_path):
    """Stored files contain these keys. A change requires a new format version."""
    record = read_record(saved_path)
    assert record["format_version"] == 3
    assert record.keys() == {
        *("format_version", "params", "classes", "classes_dtype", "feature_names"),
        *("training_range", "columns", "provenance", "temperature", "history", "sharpness"),
        *("trials", "raised_classes"),
    }
    assert record["params"].keys() == {
        *("batch_size", "class_weight", "encoding", "epochs", "learning_rate", "n_components"),
        *("n_qubits", "preprocess", "random_state", "recipe", "sharpness", "states_per_class"),
        *("trainable_scale", "verbose"),
    }
    assert record["training_range"].keys() == {"low", "high", "is_sparse"}
    assert record["columns"][0].keys() == {"name", "type", "fill_value"}
    assert record["provenance"].keys() == {
        *("target", "chose_classes", "source_column_count", "row_count", "table_digest", "split")
    }


def test_every_param_is_stored_in_the_record_or_the_model(fitted_classifier, saved_path):
    stored = read_record(saved_path)["params"].keys() | {"ansatz", "engine", "differentiator"}
    assert stored == fitted_classifier.get_params(deep=False).keys()


@pytest.mark.parametrize("pair", LABEL_PAIRS.values(), ids=LABEL_PAIRS)
def test_labels_survive_save_and_load(pair, create_one_step_classifier, tmp_path):
    y = pair.take([0, 1, 0, 1])
    first_label = np.asarray(y).tolist()[0]
    estimator = create_one_step_classifier(class_weight={first_label: 2}).fit(X, y)
    loaded = save_and_load(estimator, tmp_path)
    assert loaded.classes_.dtype.kind == estimator.classes_.dtype.kind
    assert loaded.classes_.tolist() == estimator.classes_.tolist()
    assert loaded.class_weight == estimator.class_weight
    assert loaded.score(X, y) == 1


@pytest.mark.parametrize("dtype_name", ["StringDType()", "|T16"])
def test_string_dtype_name_of_release_0_2_loads(fitted_classifier, saved_path, dtype_name):
    edit_member(saved_path, RECORD_MEMBER, lambda record: record.update(classes_dtype=dtype_name))
    assert (
        QuClassiClassifier.load(saved_path).classes_.tolist() == fitted_classifier.classes_.tolist()
    )


def test_unsupported_label_type_raises_before_writing(fitted_classifier, tmp_path):
    estimator = copy.copy(fitted_classifier)
    estimator.classes_ = np.array(list(enum.Enum("Species", "A B C")))
    with pytest.raises(TypeError, match="of type Species"):
        estimator.save(tmp_path / "model.keras")
    assert not list(tmp_path.iterdir())


def test_built_encoding_param_keeps_its_initial_weights(create_one_step_classifier, tmp_path):
    encoding = Encoding("reuploading", qubits=1, depth=2)
    encoding.build((None, 2))
    encoding.set_weights([weight + 0.5 for weight in encoding.get_weights()])
    encoding.kernel.trainable = False
    loaded = save_and_load(
        create_one_step_classifier(encoding=encoding, preprocess=False).fit(X, [0, 1] * 2), tmp_path
    )
    np.testing.assert_equal(loaded.encoding.get_weights(), encoding.get_weights())
    assert not loaded.encoding.kernel.trainable


def test_save_during_a_dry_run_writes_nothing(fitted_classifier, tmp_path):
    existing_path = tmp_path / "existing.keras"
    existing_path.write_text("earlier")
    with DryRunEngine(lambda circuit, angles: None, 100, "swap") as engine:
        estimator = fitted_classifier.with_engine(engine)
        estimator.save(existing_path)
        estimator.save(tmp_path / "new.keras")
    assert list(tmp_path.iterdir()) == [existing_path]
    assert existing_path.read_text() == "earlier"


def test_save_preserves_the_mode_of_a_replaced_file(fitted_classifier, saved_path):
    saved_path.chmod(0o600)
    fitted_classifier.save(saved_path)
    assert saved_path.stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_plain_keras_loads_the_file_in_a_new_process(fitted_classifier, saved_path, iris):
    x = iris[0][60:62]
    script = (
        "import sys, keras, numpy, qc_keras;"
        f"x = numpy.array({x.values.tolist()});"
        "print(keras.models.load_model(sys.argv[1]).predict(x, verbose=0).tolist())"
    )
    actual = json.loads(run_in_subprocess(script, saved_path))
    np.testing.assert_allclose(actual, fitted_classifier.fidelities(x), atol=1e-4)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: b"",
        lambda data: b"a,b\n1,2\n",
        lambda data: data[: len(data) // 2],
        lambda data: data[:9000] + bytes([data[9000] ^ 1]) + data[9001:],
    ],
    ids=["empty", "text", "truncated", "one_bit"],
)
def test_damaged_file_raises(saved_path, corrupt):
    saved_path.write_bytes(corrupt(saved_path.read_bytes()))
    with pytest.raises(ValueError, match=r"model\.keras is damaged"):
        QuClassiClassifier.load(saved_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99}, "Upgrade qc_keras"),
        ({"format_version": None}, "is damaged"),
        ({"classes": ["a", "b"]}, "3 classes and 2 labels"),
        ({"classes": [["pickle", ""]] * 3}, "is damaged"),
        ({"temperature": 0}, "temperature"),
    ],
)
def test_invalid_record_raises(saved_path, changes, message):
    edit_member(saved_path, RECORD_MEMBER, lambda record: record.update(changes))
    with pytest.raises(ValueError, match=message):
        QuClassiClassifier.load(saved_path)


def test_plain_keras_model_is_not_an_estimator_file(saved_path, tmp_path):
    path = tmp_path / "dense.keras"
    keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)]).save(path)
    assert is_estimator_file(saved_path)
    assert not is_estimator_file(path)
    with pytest.raises(ValueError, match="not saved by QuClassiClassifier"):
        QuClassiClassifier.load(path)


def test_lambda_layer_in_a_file_raises(saved_path):
    layer = keras.saving.serialize_keras_object(keras.layers.Lambda(lambda x: x))
    edit_member(saved_path, "config.json", lambda config: config["config"]["layers"].append(layer))
    with pytest.raises(ValueError, match="Lambda"):
        QuClassiClassifier.load(saved_path)


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_failed_save_preserves_the_existing_file(fitted_classifier, saved_path, error, monkeypatch):
    def raise_error(*args):
        raise error

    expected = saved_path.read_bytes()
    monkeypatch.setattr(zipfile.ZipFile, "writestr", raise_error)
    with pytest.raises(type(error)):
        fitted_classifier.save(saved_path)
    assert saved_path.read_bytes() == expected
    assert list(saved_path.parent.iterdir()) == [saved_path]


def test_save_with_another_suffix_raises(fitted_classifier, tmp_path):
    with pytest.raises(ValueError, match=r"ends in \.keras"):
        fitted_classifier.save(tmp_path / "model.pkl")


def test_save_to_a_missing_directory_raises(fitted_classifier, tmp_path):
    with pytest.raises(FileNotFoundError, match="no directory"):
        fitted_classifier.save(tmp_path / "absent" / "model.keras")


def test_load_of_a_missing_file_raises(tmp_path):
    with pytest.raises(FileNotFoundError):
        QuClassiClassifier.load(tmp_path / "absent.keras")


def test_format_1_loads(iris):
    loaded = QuClassiClassifier.load(FIXTURES / "estimator_format_1.keras")
    assert loaded.score(*iris) > 0.95
    assert loaded.class_weight == {"setosa": 2}
    actual = loaded.predict_proba(iris[0][70:71])
    np.testing.assert_allclose(actual, [[0.0004, 0.2853, 0.7144]], atol=1e-3)


def test_format_2_loads(iris):
    loaded = QuClassiClassifier.load(FIXTURES / "estimator_format_2.keras")
    assert loaded.encoding_ == "reuploading"
    assert loaded.provenance_.checksums
    actual = loaded.predict_proba(iris[0][70:71])
    np.testing.assert_allclose(actual, [[0.0, 0.2908, 0.7091]], atol=1e-3)


@pytest.fixture
def shells():
    """The table from which release 0.1.0's `train` wrote `estimator_format_1_radius.keras`."""
    x, y = make_gaussian_quantiles(n_samples=100, n_features=8, n_classes=2, random_state=7)
    return pd.DataFrame(x.round(2), columns=list("abcdefgh")).assign(shell=y)


@pytest.fixture(params=["original", "saved_again"])
def radius_path(request, tmp_path):
    path = FIXTURES / "estimator_format_1_radius.keras"
    if request.param == "original":
        return path
    QuClassiClassifier.load(path).save(tmp_path / "again.keras")
    return tmp_path / "again.keras"


def test_format_1_keeps_its_radius_feature(radius_path, shells):
    x = shells.drop(columns="shell")[:2]
    expected = [[0.25797, 0.72468], [0.81517, 0.40455]]  # from release 0.1.0
    from_estimator = QuClassiClassifier.load(radius_path).fidelities(x)
    from_keras = keras.models.load_model(radius_path).predict(x.to_numpy(), verbose=0)
    np.testing.assert_allclose(from_estimator, expected, atol=1e-4)
    np.testing.assert_allclose(from_keras, expected, atol=1e-4)


def test_format_1_keeps_its_provenance(radius_path, shells, tmp_path):
    table_path = tmp_path / "shells.csv"
    shells.to_csv(table_path, index=False)
    loaded = QuClassiClassifier.load(radius_path)
    with pytest.warns(UserWarning, match="trained on 80 rows"):
        held_out, *_ = read_labelled_rows(str(table_path), loaded, Selection(), unseen=True)
    assert len(held_out) == 20
