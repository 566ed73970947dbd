import json

import cirq
import numpy as np
import pytest
from scipy.linalg import expm

from qc_keras.circuits.contraction import transfer
from qc_keras.circuits.contraction.plan import ContractionPlan
from qc_keras.circuits.contraction.transfer import NoisyCircuit, ScoreFactor, Transfer

QUBITS = cirq.LineQubit.range(3)
NUM_ANGLES = 4
NUM_SAMPLE_ANGLES = 2


@pytest.mark.parametrize("seed", range(4))
def test_plan_matches_cirq_density_matrix(seed):
    rng = np.random.default_rng(seed)
    channel = cirq.amplitude_damp(0.1)
    transfers = []
    rotations = []
    for angle_index in rng.permutation(NUM_ANGLES).tolist():
        qubits = tuple(rng.permutation(len(QUBITS))[:2].tolist())
        matrix = rng.normal(size=(4, 4)) + 1j * rng.normal(size=(4, 4))
        generator = matrix + matrix.conj().T
        rotations.append((generator, qubits, angle_index))
        transfers += transfer.build_rotation(generator, qubits, {angle_index: 0.7}, 0.2)
        transfers.append(
            Transfer(transfer.convert_kraus_operators(cirq.kraus(channel)), qubits[:1])
        )
    table = rng.normal(size=(2, 2))

    def simulate_score(angles):
        circuit = cirq.Circuit(cirq.I.on_each(QUBITS))
        for generator, qubits, angle_index in rotations:
            unitary = expm(-1j * generator * (0.7 * angles[angle_index] + 0.2))
            targets = [QUBITS[index] for index in qubits]
            circuit.append([cirq.MatrixGate(unitary).on(*targets), channel.on(targets[0])])
        density_matrix = cirq.final_density_matrix(circuit, dtype=np.complex128)
        probabilities = density_matrix.diagonal().real.reshape(2, 2, 2)
        return np.sum(probabilities.sum(axis=1) * table)

    samples = rng.normal(size=(3, NUM_SAMPLE_ANGLES))
    states = rng.normal(size=(2, NUM_ANGLES - NUM_SAMPLE_ANGLES))
    expected = [[simulate_score([*sample, *state]) for state in states] for sample in samples]
    plan = ContractionPlan(
        NoisyCircuit(transfers, [ScoreFactor(table, (0, 2))]), NUM_SAMPLE_ANGLES, len(states)
    )
    np.testing.assert_allclose(plan(samples.T, states.T), expected, atol=1e-7)


def test_noisy_circuit_json_schema_is_unchanged():
    record = {
        "transfers": [[np.eye(4).tolist(), [1], None], [np.zeros((4, 4)).tolist(), [0], 3]],
        "scores": [[[1.0, -1.0], [0]]],
    }
    assert json.dumps(NoisyCircuit.from_json(record).to_json()) == json.dumps(record)


def test_fractional_power_of_likely_flip_raises():
    bit_flip = transfer.convert_kraus_operators(cirq.kraus(cirq.bit_flip(0.8)))
    with pytest.raises(ValueError, match=r"must be an integer.*scale=1\.5"):
        transfer.repeat_channel(bit_flip, 1.5)
