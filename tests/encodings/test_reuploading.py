import itertools

import cirq
import keras
import numpy as np
import pytest
from sklearn.datasets import load_digits

import qc_keras as qck
from qc_keras.layers import Encoding, SwapTestPQC
from tests import reference
from tests.differentiators.test_rules import CountingEngine
from tests.reference import build_random_layer


def simulate_fidelities(layer, x):
    """Simulate every upload as a separate Cirq gate."""
    encoding = layer.encoding
    qubits = cirq.LineQubit.range(encoding.qubits)
    kernel = encoding.kernel_unit * encoding.kernel.numpy().astype(float)
    offsets = encoding.offset_unit * encoding.offsets.numpy().astype(float)
    class_states = [
        reference.simulate_class_state(layer.ansatz.kind, angles, len(qubits))
        for angles in layer.ansatz.angles.numpy()[:, 0]
    ]
    sample_states = []
    for row in x:
        circuit = cirq.Circuit()
        for upload_index, (ry_angles, rz_angles) in enumerate(kernel @ row + offsets):
            if encoding.entangle and upload_index > 0:
                circuit.append(cirq.CZ(*pair) for pair in itertools.pairwise(qubits))
            for qubit, ry_angle, rz_angle in zip(qubits, ry_angles, rz_angles, strict=True):
                circuit.append([cirq.ry(ry_angle)(qubit), cirq.rz(rz_angle)(qubit)])
        sample_states.append(circuit.final_state_vector(dtype=complex))
    return np.abs(np.conj(sample_states) @ np.transpose(class_states)) ** 2


def create_layer(rng, depth=3, entangle=False, **options):
    encoding = Encoding("reuploading", qubits=2, depth=depth, entangle=entangle, seed=1)
    return build_random_layer(rng, 5, encoding=encoding, **options)


@pytest.fixture(
    scope="module",
    params=[
        (1, False, "S"),
        (40, False, "S"),
        (40, False, "SDE"),
        (3, True, "S"),
        (3, True, "SDE"),
    ],
    ids=str,
)
def case(request):
    """A layer, three rows, and their fidelities from Cirq."""
    depth, entangle, ansatz = request.param
    rng = np.random.default_rng(0)
    layer = create_layer(rng, depth, entangle, ansatz=ansatz)
    x = rng.normal(size=(3, 5))
    return layer, x, simulate_fidelities(layer, x)


def test_fidelities_match_cirq(case):
    layer, x, expected = case
    np.testing.assert_allclose(keras.ops.convert_to_numpy(layer(x)), expected, atol=1e-5)


def test_loaded_model_matches_cirq(case, tmp_path):
    layer, x, expected = case
    qck.Sequential([keras.Input((5,)), layer]).save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(keras.ops.convert_to_numpy(loaded(x)), expected, atol=1e-5)


def test_swap_test_circuit_matches_cirq(case):
    layer, x, expected = case
    actual = reference.compute_ancilla_fidelity(layer.circuit(x[0], 1))
    assert actual == pytest.approx(expected[0, 1], abs=1e-5)


@pytest.mark.parametrize("entangle", [False, True])
@pytest.mark.parametrize(
    "create_options",
    [
        dict,
        lambda: {"differentiator": qck.differentiators.ParameterShift()},
        pytest.param(lambda: {"engine": qck.engines.TFQ()}, marks=pytest.mark.tfq),
    ],
    ids=["native", "shifts", "TFQ"],
)
def test_gradients_match_finite_differences(rng, entangle, create_options):
    layer = create_layer(rng, entangle=entangle, **create_options())
    x = rng.normal(size=(1, 5))
    expected = reference.compute_finite_differences(
        lambda point: simulate_fidelities(layer, point).sum(), x
    )
    assert np.abs(expected).max() > 0.01
    np.testing.assert_allclose(
        reference.compute_gradients(layer, x, [[1.0, 1.0]])[0], expected, atol=1e-4
    )


def test_gradients_are_finite_at_a_pole(rng):
    layer = create_layer(rng)
    layer.encoding.offsets.assign(np.zeros(layer.encoding.offsets.shape))
    gradients = reference.compute_gradients(layer, np.zeros((1, 5)), [[1.0, 1.0]])
    assert all(np.isfinite(gradient).all() for gradient in gradients)


@pytest.mark.parametrize("depth", [2, 30])
def test_circuits_per_training_step_are_independent_of_depth(rng, depth):
    engine = CountingEngine()
    engine.budget = 1000
    model = qck.Sequential([keras.Input((5,)), create_layer(rng, depth, engine=engine)])
    model.compile("sgd", qck.losses.FidelityCrossentropy("own_class"))
    model.fit(rng.normal(size=(4, 5)), np.arange(4) % 2, verbose=0)
    # 4 rows by 2 classes forward, then 2 shifts of 8 angles for each row's own class.
    assert sum(engine.circuit_counts) == 4 * 2 + 4 * 2 * 8


@pytest.mark.parametrize("depth", [2, 30])
def test_circuit_size_equals_that_of_dual_encoding(rng, depth):
    circuit = create_layer(rng, depth).circuit(rng.normal(size=5), 0)
    dual_circuit = build_random_layer(rng, 4).circuit([0.1, 0.2, 0.3, 0.4], 0)
    assert qck.hardware.for_qasm(circuit).size == qck.hardware.for_qasm(dual_circuit).size


@pytest.mark.parametrize(
    ("qubits", "depth", "is_hybrid"), [(8, 4, False), (3, 64, False), (4, 8, True)]
)
@pytest.mark.slow
def test_default_adam_trains_any_size(qubits, depth, is_hybrid):
    x, y = load_digits(return_X_y=True)
    pqc = SwapTestPQC(10, Encoding("reuploading", qubits=qubits, depth=depth))
    if is_hybrid:
        layers = [keras.layers.Rescaling(1 / 16), keras.layers.Dense(32, "relu"), pqc]
    else:
        layers = [pqc]
        pqc.adapt(x[::2], y[::2])
    model = qck.Sequential([keras.Input((64,)), *layers])
    model.compile("adam")
    model.fit(x[:1792:2], y[:1792:2], epochs=12, verbose=0)
    assert np.mean(model.predict(x[1::2], 1000, verbose=0).argmax(axis=1) == y[1::2]) > 0.85


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"qubits": 0}, "qubits=0"),
        ({"depth": 1.5}, "depth=1.5"),
        ({"trainable_scale": True}, "scale"),
    ],
)
def test_invalid_option_raises(options, message):
    with pytest.raises(ValueError, match=message):
        Encoding("reuploading", **options)
