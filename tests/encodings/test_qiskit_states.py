"""A Qiskit `Statevector`, a measured circuit or OpenQASM text as a sample of the state encoding."""

from collections import deque

import cirq
import keras
import numpy as np
import pandas as pd
import pytest

import qc_keras as qck
from qc_keras.layers import Encoding
from tests import reference

pytest.importorskip("qiskit")

from qiskit import QuantumCircuit, qasm2, transpile
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Statevector
from qiskit.transpiler import CouplingMap

CIRCUITS = [random_circuit(3, 3, seed=seed) for seed in range(4)]
STATES = [Statevector(circuit) for circuit in CIRCUITS]
VECTORS = np.array([state.reverse_qargs().data for state in STATES])
to_numpy = keras.ops.convert_to_numpy


def make_object_array(items):
    array = np.empty(len(items), object)
    for index, item in enumerate(items):
        array[index] = item
    return array


def assert_same_states(actual, expected):
    overlaps = np.sum(actual.conj() * expected, axis=1)
    np.testing.assert_allclose(abs(overlaps), 1, atol=1e-5)


@pytest.mark.parametrize(
    "collect",
    [list, tuple, deque, make_object_array, lambda items: pd.Series(make_object_array(items))],
)
def test_statevectors_are_in_qiskit_order(collect):
    assert_same_states(Encoding("state").rows(collect(STATES)), VECTORS)


def test_kinds_of_sample_can_be_mixed():
    samples = [CIRCUITS[0], STATES[1], VECTORS[2], qasm2.dumps(CIRCUITS[3])]
    assert_same_states(Encoding("state").rows(samples), VECTORS)


def test_statevector_matches_its_circuit_on_reordered_qubits():
    encoding = Encoding("state", qubits=[cirq.q(1), cirq.q(2), cirq.q(0)])
    assert_same_states(encoding.rows(STATES), encoding.rows(CIRCUITS))


def test_transpiled_and_measured_samples_match_their_sources():
    options = {"coupling_map": CouplingMap.from_line(20), "basis_gates": ["rz", "sx", "cx"]}
    samples = transpile(CIRCUITS, initial_layout=[9, 4, 6], seed_transpiler=0, **options)
    samples = [sample.measure_all(inplace=False) for sample in samples]
    assert_same_states(Encoding("state").rows(samples), VECTORS)


def test_kernel_of_circuits_and_statevectors_matches_qiskit():
    expected = abs(VECTORS.conj() @ VECTORS.T) ** 2
    np.testing.assert_allclose(qck.FidelityKernel("state")(CIRCUITS, STATES), expected, atol=1e-5)


def test_encoding_layer_takes_statevectors():
    encoding = Encoding("state")
    np.testing.assert_allclose(to_numpy(encoding(STATES)), to_numpy(encoding(VECTORS)), atol=1e-4)


def test_layer_and_model_take_statevectors():
    layer = qck.layers.SwapTestPQC(2, "state", qck.layers.Ansatz("SE", "random_normal", seed=0))
    layer.adapt(STATES, [0, 1, 0, 1])
    expected = to_numpy(layer(CIRCUITS))
    np.testing.assert_allclose(to_numpy(layer(STATES)), expected, atol=1e-5)
    np.testing.assert_allclose(
        qck.Sequential([layer]).predict(STATES, verbose=0), expected, atol=1e-5
    )


def test_test_circuit_takes_one_statevector():
    layer = qck.layers.SwapTestPQC(1, "state")
    layer.adapt(CIRCUITS[:1], [0])
    fidelity = reference.compute_ancilla_fidelity(layer.circuit(STATES[0], 0))
    assert fidelity == pytest.approx(to_numpy(layer(CIRCUITS[:1])).item(), abs=1e-5)


@pytest.mark.slow
def test_estimator_fitted_on_circuits_classifies_their_statevectors():
    circuits = [QuantumCircuit(2) for _ in range(8)]
    labels = np.arange(8) % 2
    for index, circuit in enumerate(circuits):
        circuit.ry(3 - 0.05 * index, index % 2)
    estimator = qck.QuClassiClassifier(
        encoding="state", states_per_class=1, epochs=1, random_state=0
    )
    estimator.fit(circuits, labels)
    assert estimator.score([Statevector(circuit) for circuit in circuits], labels) == 1


def test_statevectors_need_the_state_encoding():
    with pytest.raises(ValueError, match='need the encoding "state"'):
        Encoding("amplitude").rows(STATES)


def test_statevector_of_qudits_raises():
    with pytest.raises(ValueError, match="must be on qubits"):
        Encoding("state").rows([Statevector([1, 0, 0, 0], dims=(4,))])
