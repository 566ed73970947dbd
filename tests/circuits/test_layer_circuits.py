"""Circuits that layers accept, return and copy."""

import pickle

import cirq
import keras
import numpy as np
import pytest
import sympy

import qc_keras as qck
from tests import reference

A, B = cirq.LineQubit.range(2)
T, U = sympy.symbols("t u")
TWO_QUBIT_CIRCUIT = cirq.Circuit(cirq.ry(T)(A), cirq.ry(U)(B))


@pytest.mark.parametrize(
    ("operations", "message"),
    [
        ([cirq.measure(A), cirq.H(A)], "mid-circuit measurement"),
        ([cirq.measure(A, B), cirq.H(A)], "mid-circuit measurement"),
        ([cirq.reset(B)], "a reset is not supported"),
        ([cirq.measure(A, key="m"), cirq.X(B).with_classical_controls("m")], "classical control"),
    ],
)
def test_ansatz_rejects_unsupported_operation_on_construction(operations, message):
    with pytest.raises(ValueError, match=message):
        qck.layers.Ansatz(cirq.Circuit(cirq.ry(T)(B), operations))


def test_qubit_with_only_a_final_measurement_stays_in_the_ansatz():
    ansatz = qck.layers.Ansatz(cirq.Circuit(cirq.ry(T)(B), cirq.measure(A)))
    assert ansatz.program.num_qubits == 2


def test_qubit_count_mismatch_raises():
    with pytest.raises(ValueError, match="2 qubits and the encoding on 3"):
        qck.layers.SwapTestPQC(2, ansatz=TWO_QUBIT_CIRCUIT).build((None, 6))


def test_feature_count_mismatch_raises():
    with pytest.raises(ValueError, match=r"2 symbols.*3 features"):
        qck.layers.SwapTestPQC(2, encoding=TWO_QUBIT_CIRCUIT).build((None, 3))


@pytest.mark.parametrize(
    ("encoding", "num_features", "word"),
    [("dual", 5, "SDE"), ("single", 2, "DS"), ("amplitude", 7, "SE")],
)
def test_output_matches_cirq_simulation_of_swap_test(rng, encoding, num_features, word):
    layer = reference.build_random_layer(
        rng, num_features, 3, encoding=encoding, ansatz=word, states_per_class=2
    )
    sample = rng.uniform(size=num_features)
    expected = []
    for class_index in range(3):
        circuits = [layer.circuit(sample, class_index, state_index) for state_index in range(2)]
        assert len(circuits[0].all_qubits()) == layer.num_qubits
        expected.append(max(map(reference.compute_ancilla_fidelity, circuits)))
    actual = keras.ops.convert_to_numpy(layer(sample[None]))[0]
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(
    "copy_model",
    [
        pytest.param(lambda model: pickle.loads(pickle.dumps(model)), id="pickle"),
        pytest.param(lambda model: qck.with_engine(model, qck.engines.Native()), id="with_engine"),
    ],
)
def test_copy_preserves_exponent_that_cirq_json_drops(rng, copy_model):
    gate = cirq.PauliInteractionGate(cirq.X, False, cirq.Y, False, exponent=0.2 * T)
    circuit = cirq.Circuit(cirq.ry(T)(A), cirq.rx(0.7)(B), gate(A, B))
    layer = reference.build_random_layer(rng, 2, encoding="single", ansatz=circuit)
    model = keras.Sequential([keras.Input((2,)), layer])
    x = rng.uniform(size=(3, 2))
    expected = reference.compute_fidelities("single", circuit, x, layer.ansatz.angles.numpy())
    np.testing.assert_allclose(copy_model(model).predict(x, verbose=0), expected, atol=1e-5)
