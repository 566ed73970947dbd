"""Expected results of noisy tests, from Cirq's density-matrix simulator."""

import itertools

import cirq
import numpy as np

from qc_keras.circuits import TESTS


def simulate_mean_score(noisy_circuit, test, readout_error_rate=0.0):
    """Compute the mean score of a circuit with explicit noise, up to its first measurement."""
    operations = list(noisy_circuit.all_operations())
    measurement_index = next(i for i, op in enumerate(operations) if cirq.is_measurement(op))
    measured_qubits = list(operations[measurement_index].qubits)
    operations = operations[:measurement_index]
    if readout_error_rate:
        operations += cirq.bit_flip(readout_error_rate).on_each(measured_qubits)

    qubit_order = measured_qubits + sorted(noisy_circuit.all_qubits() - set(measured_qubits))
    simulator = cirq.DensityMatrixSimulator(dtype=np.complex128)
    result = simulator.simulate(cirq.Circuit(operations), qubit_order=qubit_order)
    populations = result.final_density_matrix.diagonal().real
    probabilities = populations.reshape(2 ** len(measured_qubits), -1).sum(axis=1)
    outcomes = np.array(list(itertools.product((False, True), repeat=len(measured_qubits))))
    return TESTS[test].scores(outcomes) @ probabilities


def compute_noisy_fidelities(layer, x, noise):
    """Simulate `layer.circuit(...).with_noise(noise)` per sample and class, clipped to [0, 1]."""
    test = layer.engine.test
    scores = np.empty((len(x), layer.num_classes))
    for row_index, class_index in np.ndindex(scores.shape):
        circuit = layer.circuit(x[row_index], class_index, test=test)
        scores[row_index, class_index] = simulate_mean_score(circuit.with_noise(noise), test)
    return np.clip(scores, 0, 1)
