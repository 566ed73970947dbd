import json
import pickle

import cirq
import keras
import numpy as np
import pytest
import sympy
from sklearn.datasets import load_iris

import qc_keras as qck
from qc_keras.backend import backend
from qc_keras.circuits import Program
from qc_keras.engines import Native
from qc_keras.engines.native.states.phases import PhaseRun
from qc_keras.engines.native.states.statevector import get_state_builder
from qc_keras.layers import Encoding
from tests import reference
from tests.reference import build_random_layer

to_numpy = keras.ops.convert_to_numpy
a, b = cirq.LineQubit.range(2)
x0, x1, x2, x3, w0, w1 = sympy.symbols("x0 x1 x2 x3 w0 w1")
NONLINEAR_ENCODING = cirq.Circuit(
    cirq.ry(2 * sympy.asin(sympy.sqrt(x0)))(a),
    cirq.rx(x1**2 - 1)(b),
    cirq.CZ(a, b) ** (x0 * x1),
    cirq.ry(sympy.sin(3 * x2) / (1 + x0)).controlled()(b, a),
    cirq.CircuitOperation(cirq.FrozenCircuit(cirq.FSimGate(sympy.atan2(x1, x2), x2)(a, b))),
    cirq.rz(x1)(b),
)
IRIS_ENCODING = cirq.Circuit(cirq.ry(4 * x0 * x2)(a), cirq.ry(6 * x3)(b), cirq.rz(x1)(b))
NONLINEAR_ANSATZ = cirq.Circuit(cirq.ry(w0 * w1)(a), cirq.ry(sympy.cos(w1))(b), cirq.CNOT(a, b))


@pytest.fixture
def nonlinear_case(rng):
    """A layer with nonlinear circuits, one row, and its fidelity from Cirq."""
    layer = build_random_layer(rng, 3, 1, encoding=NONLINEAR_ENCODING, ansatz=NONLINEAR_ANSATZ)
    x = rng.uniform(0.2, 0.8, (1, 3))
    return layer, x, simulate_fidelities(x, layer.ansatz.angles.numpy())


def simulate_fidelities(x, angles):
    return reference.compute_fidelities(NONLINEAR_ENCODING, NONLINEAR_ANSATZ, x, angles)


def test_nonlinear_fidelities_match_cirq(nonlinear_case):
    layer, x, expected = nonlinear_case
    np.testing.assert_allclose(to_numpy(layer(x)), expected, atol=1e-5)


def test_nonlinear_swap_test_circuit_matches_cirq(nonlinear_case):
    layer, x, expected = nonlinear_case
    actual = reference.compute_ancilla_fidelity(layer.circuit(x[0], 0))
    assert actual == pytest.approx(expected.item(), abs=1e-5)


@pytest.mark.parametrize("rule", [None, qck.differentiators.ParameterShift()])
def test_nonlinear_gradients_match_finite_differences(rng, rule):
    layer = build_random_layer(
        rng, 3, 1, encoding=NONLINEAR_ENCODING, ansatz=NONLINEAR_ANSATZ, differentiator=rule
    )
    x = rng.uniform(0.2, 0.8, (1, 3))
    angles = layer.ansatz.angles.numpy()
    expected_x = reference.compute_finite_differences(
        lambda point: simulate_fidelities(point, angles), x
    )
    expected_angles = reference.compute_finite_differences(
        lambda point: simulate_fidelities(x, point), angles
    )
    actual_x, actual_angles = reference.compute_gradients(layer, x, [[1.0]])
    np.testing.assert_allclose(actual_x, expected_x, atol=1e-4)
    np.testing.assert_allclose(actual_angles, expected_angles, atol=1e-4)


@pytest.fixture(scope="module")
def trained_case():
    """A model whose symbol `x1` was trained from 0.4, its rows, and their fidelities from Cirq."""
    encoding = Encoding(
        NONLINEAR_ENCODING, trainable_symbols=[x1], initializer=keras.initializers.Constant(0.4)
    )
    layer = qck.layers.SwapTestPQC(2, encoding, NONLINEAR_ANSATZ)
    model = qck.Sequential([keras.Input((2,)), layer])
    x = np.random.default_rng(0).uniform(0.2, 0.8, (8, 2))
    y = np.arange(8) % 2
    layer.adapt(x, y)
    model.compile(keras.optimizers.Adam(0.05))
    model.fit(x, y, verbose=0)
    symbol_values = np.insert(x, 1, encoding.symbol_weights.numpy().item(), axis=1)
    return model, x, simulate_fidelities(symbol_values, layer.ansatz.angles.numpy())


def test_fit_updates_trainable_symbols(trained_case):
    model, x, expected = trained_case
    assert abs(model.layers[0].encoding.symbol_weights.numpy().item() - 0.4) > 0.02
    np.testing.assert_allclose(to_numpy(model(x)), expected, atol=1e-5)


def test_expressions_and_symbol_weights_survive_saving(trained_case, tmp_path):
    model, x, expected = trained_case
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(to_numpy(loaded(x)), expected, atol=1e-5)


def test_expressions_and_symbol_weights_survive_pickling(trained_case):
    model, x, expected = trained_case
    loaded = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(to_numpy(loaded(x)), expected, atol=1e-5)


@pytest.mark.parametrize(
    "tree", [["sympify", "print(1)"], ["Pow", 9.0, ["Pow", 9.0, 16.0]], {"a": 1}]
)
def test_from_config_rejects_unknown_functions_in_expressions(tree):
    config = Encoding(NONLINEAR_ENCODING).get_config()
    config["kind"]["expressions"] = json.dumps([tree])
    with pytest.raises(ValueError, match="A saved expression holds"):
        Encoding.from_config(config)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: Encoding(NONLINEAR_ENCODING)(np.array([[0.5, 1, 1], [2, 1, 1]])), r"row 1.*asin"),
        (lambda: Encoding(cirq.Circuit(cirq.rx(sympy.floor(x0))(a))), "uses floor"),
        (lambda: Encoding(NONLINEAR_ENCODING, trainable_symbols=["y"]), "no symbol 'y'"),
        (
            lambda: Encoding(NONLINEAR_ENCODING, trainable_symbols=[x0, x1, x2]),
            "none takes a feature",
        ),
        (lambda: Encoding("zz")(np.zeros((1, 784))), "features"),
    ],
)
def test_invalid_circuit_or_input_raises(function, message):
    with pytest.raises(ValueError, match=message):
        function()


@pytest.mark.parametrize("seed", range(8))
def test_sequences_of_diagonal_and_permutation_gates_match_cirq(seed):
    rng = np.random.default_rng(seed)
    circuit = create_diagonal_and_permutation_circuit(rng)
    assert any(isinstance(stage, PhaseRun) for stage in get_state_builder(Program(circuit))._stages)
    layer = build_random_layer(rng, 4, encoding=circuit, engine=Native(path="dense"))
    x = rng.uniform(size=(2, 4))
    angles = layer.ansatz.angles.numpy()
    expected = reference.compute_fidelities(circuit, "S", x, angles)
    np.testing.assert_allclose(to_numpy(layer(x)), expected, atol=1e-5)
    expected_gradient = reference.compute_finite_differences(
        lambda point: reference.compute_fidelities(circuit, "S", point, angles).sum(), x[:1]
    )
    actual_gradient, _ = reference.compute_gradients(layer, x[:1], [[1, 1]])
    np.testing.assert_allclose(actual_gradient, expected_gradient, atol=2e-4)


def create_diagonal_and_permutation_circuit(rng):
    qubits = cirq.LineQubit.range(rng.integers(3, 7))
    symbols = sympy.symbols("x:4")
    diagonal_gates = [cirq.Z, cirq.ZZ, cirq.CZ, cirq.CCZ, cirq.Z.controlled(1, [0])]
    fixed_gates = [cirq.CNOT, cirq.X, cirq.Y, cirq.T, cirq.SWAP, cirq.ISWAP, cirq.CCX]
    circuit = cirq.Circuit()
    for mixing_gate in rng.permutation([cirq.H, cirq.X**0.5, cirq.ry(symbols[0]), cirq.ry(0.3)]):
        circuit += mixing_gate.on_each(qubits)
        for index in range(24):
            if index % 2:
                gate = rng.choice(diagonal_gates) ** symbols[index // 2 % 4]
            else:
                gate = rng.choice(fixed_gates)
            circuit += gate(*rng.permutation(qubits)[: gate.num_qubits()])
    return circuit


def test_ring_ansatz_has_two_cz_rings_and_three_rotation_layers():
    circuit = qck.circuits.ansatz_circuit("ring", 3)
    pairs = [{q.x for q in op.qubits} for op in circuit.all_operations() if op.gate == cirq.CZ]
    assert pairs == [{0, 1}, {1, 2}, {0, 2}] * 2
    assert len(cirq.parameter_names(circuit)) == 18


def test_adapt_initializes_ring_ansatz_on_its_data(rng):
    layer = qck.layers.SwapTestPQC(3, ansatz="ring")
    x = rng.uniform(size=(3, 6))
    layer.adapt(x, [0, 1, 2])
    assert to_numpy(layer(x)).diagonal().min() > 0.99


@pytest.fixture(scope="module")
def unpreprocessed_case():
    """An estimator that was fitted with `preprocess=False`, and its data."""
    x, y = load_iris(return_X_y=True)
    classifier = qck.QuClassiClassifier(
        "S", IRIS_ENCODING, 1, preprocess=False, epochs=30, random_state=0
    )
    return classifier.fit(x / 8, y), x / 8, y


def test_estimator_without_preprocessing_learns_from_unscaled_features(unpreprocessed_case):
    classifier, x, y = unpreprocessed_case
    np.testing.assert_allclose(classifier.layer_inputs(x), x, rtol=1e-6)
    assert classifier.score(x, y) > 0.9


def test_estimator_without_preprocessing_matches_cirq_after_loading(unpreprocessed_case, tmp_path):
    classifier, x, _ = unpreprocessed_case
    angles = classifier.pqc_.ansatz.angles.numpy()
    expected = reference.compute_fidelities(IRIS_ENCODING, "S", x[::50], angles)
    classifier.save(tmp_path / "model.keras")
    for model in classifier, classifier.load(tmp_path / "model.keras"):
        np.testing.assert_allclose(model.fidelities(x[::50]), expected, atol=1e-5)


def test_estimator_without_preprocessing_rejects_n_components():
    with pytest.raises(ValueError, match="n_components"):
        qck.QuClassiClassifier(preprocess=False, n_components=2).fit(*load_iris(return_X_y=True))


def test_adapted_scale_compensates_for_gate_coefficient(rng):
    x = rng.normal(size=(100, 1))
    angle_stds = []
    for coefficient in (1, 10):
        encoding = Encoding(cirq.Circuit(cirq.ry(coefficient * x0)(a)), trainable_scale=True)
        encoding.adapt(x)
        angle_stds.append(encoding.program.compute_gate_angles(to_numpy(encoding(x))).std())
    assert angle_stds[1] == pytest.approx(angle_stds[0], rel=1e-3)


def test_adapt_reuses_compiled_gradient_for_equal_layers(monkeypatch):
    """The ansatz can prepare any state of one qubit, so each class must match its one sample."""
    x = np.array([[0.4], [2.1]])
    for rows in (x, x[::-1]):
        layer = qck.layers.SwapTestPQC(2, cirq.Circuit(cirq.rx(x0)(a)))
        layer.adapt(rows, [0, 1])
        np.testing.assert_allclose(to_numpy(layer(rows)).diagonal(), 1, atol=1e-3)
        monkeypatch.setattr(backend, "create_value_and_gradient", None)
