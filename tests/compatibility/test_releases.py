"""Files that each release wrote, against the outputs that it computed from them.

`tools/generate_fixtures.py` wrote the fixtures. They are never regenerated.
"""

import functools
import importlib.util
import io
import json
import warnings
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pandas as pd
import pytest

import qc_keras as qck
from qc_keras.exceptions import EngineLeftOutWarning
from tests.reference import requires_module

FIXTURES = Path(__file__).parents[1] / "fixtures"
HAS_TFQ = importlib.util.find_spec("tensorflow_quantum") is not None
#: These say where a class is defined or how an object was created, and may change.
VOLATILE_KEYS = {"module", "registered_name", "shared_object_id", "format_version", "build_config"}
#: A circuit has several equivalent spellings, so it is compared by its fidelities instead.
CIRCUIT_KEYS = {"cirq_json", "expressions"}

pytestmark = pytest.mark.filterwarnings("ignore:Filled 1 ")  # the table has a missing value


def list_fixtures(pattern):
    """Return a parameter for each file, marked with what its engine requires."""
    parameters = []
    for path in sorted(FIXTURES.glob(f"release_*/{pattern}.keras")):
        marks = [pytest.mark.tfq] if "tfq" in path.stem else []
        if "calibrated" in path.stem:
            marks.append(requires_module("qiskit_ibm_runtime"))
        parameters.append(pytest.param(path, id=f"{path.parent.name}-{path.stem}", marks=marks))
    return parameters


def read_expected(path):
    return json.loads(path.with_suffix(".json").read_text())


def read_inputs(path):
    inputs = read_expected(path)["inputs"]
    if "table" in inputs:
        return pd.DataFrame(inputs["table"])
    if "imag" in inputs:
        return np.array(inputs["real"]) + 1j * np.array(inputs["imag"])
    return np.array(inputs["real"])


def load_file(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", EngineLeftOutWarning)
        if path.name.startswith("estimator"):
            return qck.QuClassiClassifier.load(path)
        return keras.models.load_model(path)


load_fixture = functools.cache(load_file)


def compute_fidelities(loaded, path):
    if isinstance(loaded, keras.Model):
        return keras.ops.convert_to_numpy(loaded(read_inputs(path)))
    return loaded.fidelities(read_inputs(path))


def assert_fidelities_match(loaded, path):
    expected = read_expected(path)
    # Two estimates from n shots differ with a standard deviation of at most sqrt(2 / n).
    tolerance = 5 * np.sqrt(2 / expected["shots"]) if expected["shots"] else 2e-5
    actual = compute_fidelities(loaded, path)
    np.testing.assert_allclose(actual, expected["fidelities"], atol=tolerance)


def read_weights(path):
    """Return every stored array, by its path in the HDF5 file."""
    weights = {}

    def collect_dataset(name, node):
        if isinstance(node, h5py.Dataset):
            weights[name] = node[()]

    with zipfile.ZipFile(path) as archive:
        content = io.BytesIO(archive.read("model.weights.h5"))
    with h5py.File(content) as file:
        file.visititems(collect_dataset)
    return weights


def flatten_json(value, prefix=()):
    """Return the leaves of a JSON value, by their paths."""
    if not isinstance(value, dict | list):
        return {prefix: value}
    leaves = {}
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        if key not in VOLATILE_KEYS | CIRCUIT_KEYS:
            leaves |= flatten_json(child, (*prefix, key))
    return leaves


def read_settings(path):
    """Return the leaves of the layers' configs, the compile config and the estimator's record."""
    with zipfile.ZipFile(path) as archive:
        config = json.loads(archive.read("config.json"))
        settings = {"layers": config["config"]["layers"][1:]}
        if path.name.startswith("estimator"):
            settings["record"] = json.loads(archive.read("qc_keras_estimator.json"))
        else:
            settings["optimizer"] = config["compile_config"]["optimizer"]
            settings["loss"] = config["compile_config"]["loss"]
    return flatten_json(settings)


@pytest.fixture(scope="module")
def save_again(tmp_path_factory):
    """Return a function that saves a loaded fixture once, and returns the new path."""

    @functools.cache
    def save_fixture(path):
        new_path = tmp_path_factory.mktemp("saved_again") / path.name
        load_fixture(path).save(new_path)
        return new_path

    yield save_fixture
    load_fixture.cache_clear()


def test_both_releases_have_fixtures():
    releases = {path.parent.name for path in FIXTURES.glob("release_*/*.keras")}
    assert releases >= {"release_0.1.0", "release_0.2.0"}


@pytest.mark.parametrize("path", list_fixtures("*"))
def test_fidelities_match_the_release(path):
    assert_fidelities_match(load_fixture(path), path)


@pytest.mark.parametrize("path", list_fixtures("estimator_*"))
def test_predictions_match_the_release(path):
    expected = read_expected(path)
    estimator = load_fixture(path)
    assert estimator.pqc_.engine.shots == expected["shots"]
    if expected["shots"]:  # sampled predictions differ from run to run
        return
    x = read_inputs(path)
    assert estimator.predict(x).tolist() == expected["labels"]
    np.testing.assert_allclose(estimator.predict_proba(x), expected["probabilities"], atol=2e-3)


@pytest.mark.parametrize("path", list_fixtures("*"))
def test_second_save_preserves_weights_and_optimizer_state(path, save_again):
    actual = read_weights(save_again(path))
    # 0.1.0 gave a scaled amplitude encoding a second weight, `moments`, which it never read.
    has_unused_weight = path.parent.name == "release_0.1.0" and "amplitude" in path.name
    for name, expected in read_weights(path).items():
        is_unused = has_unused_weight and name.endswith("encoding/vars/1")
        if path.name.startswith("estimator") and "/encoding/" in name:
            # Loading marks the range of an estimator's encoding as that of scaled inputs.
            expected = np.where(expected == np.finfo("float32").max, 2.0**100, expected)
        if not is_unused and not name.startswith("metrics/"):
            np.testing.assert_array_equal(actual[name], expected, err_msg=name)


@pytest.mark.parametrize("path", list_fixtures("*"))
def test_second_save_preserves_settings(path, save_again):
    actual = read_settings(save_again(path))
    expected = {key: value for key, value in read_settings(path).items() if "left_out" not in key}
    # Keras finds a class by its registered name, so a layer without weights may be renamed.
    del expected["layers", 0, "class_name"]
    assert {key: actual.get(key, "absent") for key in expected} == expected


@pytest.mark.parametrize("path", list_fixtures("*"))
def test_second_save_matches_the_release(path, save_again):
    assert_fidelities_match(load_file(save_again(path)), path)


@pytest.mark.parametrize("engine_name", ["Sampler", "IBM", "IonQ", "TFQ"])
@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_omitted_engine_is_replaced_by_native_with_a_warning(release, engine_name):
    if engine_name == "TFQ" and HAS_TFQ:
        pytest.skip("The TFQ engine is restored where it is installed.")
    path = FIXTURES / f"release_{release}" / f"estimator_{engine_name.lower()}.keras"
    with pytest.warns(EngineLeftOutWarning, match=engine_name):
        estimator = qck.QuClassiClassifier.load(path)
    assert estimator.engine is None
    assert_fidelities_match(estimator, path)
