import json
import zipfile
from pathlib import Path

import cirq
import keras
import numpy as np
import pytest
import sympy

import qc_keras as qck
from qc_keras.exceptions import EngineLeftOutWarning
from qc_keras.layers import Encoding, SwapTestPQC
from tests import reference
from tests.engines.conformance import build_irregular_circuits
from tests.processes import run_in_subprocess
from tests.reference import build_random_layer

FIXTURES = Path(__file__).parents[1] / "fixtures"
RESUME_SCRIPT = """
import sys, keras, numpy as np, qc_keras
model = keras.models.load_model(sys.argv[1] + "/model.keras", safe_mode=True)
data = np.load(sys.argv[1] + "/data.npz")
model.fit(data["x"], data["y"], shuffle=False, verbose=0)
np.save(sys.argv[1] + "/resumed.npy", model.predict(data["x"], verbose=0))
"""


def save_and_load(layer, feature_count, directory):
    keras.Sequential([keras.Input((feature_count,)), layer]).save(directory / "model.keras")
    return keras.models.load_model(directory / "model.keras").layers[0]


@pytest.mark.slow
def test_training_resumes_identically_in_a_new_process(rng, tmp_path):
    encoding, ansatz = build_irregular_circuits()
    layer = SwapTestPQC(3, Encoding(encoding, trainable_scale=True), ansatz, states_per_class=2)
    layers = [keras.layers.Dense(2), layer, keras.layers.Dense(2, "sigmoid")]
    model = keras.Sequential([keras.Input((5,)), *layers])
    model.compile(keras.optimizers.Adam(0.05), qck.losses.FidelityCrossentropy("binary"))
    x = rng.normal(size=(64, 5))
    y = rng.integers(2, size=64)
    model.fit(x, y, verbose=0)
    model.save(tmp_path / "model.keras")
    np.savez(tmp_path / "data.npz", x=x, y=y)
    run_in_subprocess(RESUME_SCRIPT, tmp_path)
    model.fit(x, y, shuffle=False, verbose=0)
    expected = model.predict(x, verbose=0)
    np.testing.assert_allclose(np.load(tmp_path / "resumed.npy"), expected, atol=1e-5)


@pytest.mark.parametrize("version", [1, 2])
def test_fixture_of_each_format_loads_and_trains(version):
    model = keras.models.load_model(FIXTURES / f"layers_format_{version}.keras")
    expected = json.loads((FIXTURES / f"layers_format_{version}.json").read_text())
    x = np.array(expected["inputs"])
    np.testing.assert_allclose(model.predict(x, verbose=0), expected["outputs"], atol=1e-5)
    assert model.optimizer.iterations.numpy() == expected["steps"]
    clock = qck.callbacks.EpochClock()
    history = model.fit(x, np.arange(len(x)) % 2, verbose=0, callbacks=[clock]).history
    assert np.isfinite(history["loss"][0])


def test_custom_gate_class_is_saved_as_its_matrix(rng, tmp_path):
    class CustomGate(cirq.Gate):
        def _num_qubits_(self):
            return 2

        def _unitary_(self):
            return cirq.testing.random_unitary(4, random_state=1)

    first, second = cirq.LineQubit.range(2)
    ansatz = cirq.Circuit(cirq.ry(2 * sympy.Symbol("w") + 1)(second), CustomGate()(second, first))
    layer = build_random_layer(rng, 4, ansatz=ansatz)
    x = rng.uniform(size=(2, 4))
    expected = reference.compute_fidelities("dual", ansatz, x, layer.ansatz.angles.numpy())
    actual = keras.ops.convert_to_numpy(save_and_load(layer, 4, tmp_path)(x))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_sampler_engine_is_replaced_by_native_with_a_warning(rng, tmp_path):
    layer = build_random_layer(rng, 2, engine=qck.engines.Sampler(cirq.Simulator()))
    with pytest.warns(EngineLeftOutWarning, match=r"saved on the engine Sampler\(Simulator\)"):
        assert isinstance(save_and_load(layer, 2, tmp_path).engine, qck.engines.Native)


def test_stored_circuit_cannot_execute_code(tmp_path):
    marker_path = tmp_path / "ran"
    expression = {"cirq_type": "sympy.Not", "args": [f"open({str(marker_path)!r}, 'w')"]}
    with pytest.raises(ValueError, match="run it as code"):
        qck.layers.Ansatz.from_config({"kind": {"cirq_json": json.dumps(expression)}})
    assert not marker_path.exists()


def test_names_with_parentheses_survive_save_and_load(rng, tmp_path):
    ansatz = cirq.Circuit(cirq.ry(sympy.Symbol("w(0)"))(cirq.NamedQubit("q(0)")))
    assert (
        save_and_load(build_random_layer(rng, 2, ansatz=ansatz), 2, tmp_path).ansatz.kind == ansatz
    )


def test_newer_format_raises(tmp_path):
    with (
        zipfile.ZipFile(FIXTURES / "layers_format_1.keras") as old,
        zipfile.ZipFile(tmp_path / "new.keras", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'version": 1', b'version": 99'))
    with pytest.raises(Exception, match="Upgrade qc_keras"):
        keras.models.load_model(tmp_path / "new.keras")


@pytest.mark.parametrize("method", ["load_model", "with_engine"])
def test_copy_preserves_shared_encodings_and_ansatze(method, rng, tmp_path):
    inputs = keras.Input((2,))
    encoding = Encoding("dual", trainable_scale=True)
    ansatz = qck.layers.Ansatz()
    layers = (
        SwapTestPQC(2, encoding),
        SwapTestPQC(2, encoding, ansatz),
        SwapTestPQC(2, "dual", ansatz),
        encoding,
    )
    model = keras.Model(inputs, keras.layers.Concatenate()([layer(inputs) for layer in layers]))
    encoding.scale.assign([0.3, 0.6])
    if method == "load_model":
        model.save(tmp_path / "model.keras")
        copy = keras.models.load_model(tmp_path / "model.keras")
    else:
        copy = qck.with_engine(model, qck.engines.Native())
    assert len(copy.weights) == len(model.weights)
    assert not set(map(id, copy.weights)) & set(map(id, model.weights))
    x = rng.uniform(size=(3, 2))
    expected = keras.ops.convert_to_numpy(model(x))
    np.testing.assert_allclose(keras.ops.convert_to_numpy(copy(x)), expected)
