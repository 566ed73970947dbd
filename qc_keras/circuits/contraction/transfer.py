"""Gates and noise as Pauli transfer matrices, which act on a state's real Pauli coefficients."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cirq
import numpy as np
from scipy.linalg import fractional_matrix_power

#: A transfer matrix on n qubits has 16**n entries.
MAX_QUBITS = 5

_PAULIS = np.array([cirq.PAULI_BASIS[name] for name in "IXYZ"])


class Transfer(NamedTuple):
    """A channel on `qubits`.

    If `angle` is None, the channel is `matrix`. Otherwise it is exp(theta * matrix), where theta is
    the fidelity circuit's gate angle at index `angle`.
    """

    matrix: np.ndarray
    qubits: tuple[int, ...]
    angle: int | None = None


class ScoreFactor(NamedTuple):
    """One factor of a shot's score. `table` has its mean for each basis state of `qubits`."""

    table: np.ndarray
    qubits: tuple[int, ...]


@dataclass(frozen=True)
class NoisyCircuit:
    """Channels that are applied to |0...0>, and factors whose product is a shot's score."""

    transfers: list[Transfer]
    scores: list[ScoreFactor]

    def to_json(self) -> dict[str, list]:
        """Serialize the circuit. Saved models contain these keys and this field order."""
        return {
            "transfers": [
                [transfer.matrix.tolist(), transfer.qubits, transfer.angle]
                for transfer in self.transfers
            ],
            "scores": [[factor.table.tolist(), factor.qubits] for factor in self.scores],
        }

    @classmethod
    def from_json(cls, record: Mapping[str, list]) -> "NoisyCircuit":
        """Deserialize the result of `to_json`."""
        transfers = [
            Transfer(np.array(matrix), tuple(qubits), angle_index)
            for matrix, qubits, angle_index in record["transfers"]
        ]
        scores = [ScoreFactor(np.array(table), tuple(qubits)) for table, qubits in record["scores"]]
        return cls(transfers, scores)


def convert_kraus_operators(operators: Sequence[np.ndarray]) -> np.ndarray:
    """Convert Kraus operators to a transfer matrix.

    A unitary gate has one operator. The first qubit is the most significant.
    """
    stacked = np.array(operators, complex)
    return _convert_kraus_bytes(stacked.tobytes(), stacked.shape[-1])


@functools.lru_cache(maxsize=4096)
def _convert_kraus_bytes(operator_bytes: bytes, dimension: int) -> np.ndarray:
    operators = np.frombuffer(operator_bytes, complex).reshape(-1, dimension, dimension)
    superoperator = np.sum([np.kron(operator, operator.conj()) for operator in operators], axis=0)
    return _to_pauli_basis(superoperator)


def build_rotation(
    generator: np.ndarray, qubits: tuple[int, ...], coefficients: Mapping[int, float], offset: float
) -> list[Transfer]:
    """Build exp(-i generator (offset + sum(coefficient * angle))), with one transfer per angle.

    The keys of `coefficients` are indices of the fidelity circuit's gate angles.
    """
    identity = np.eye(len(generator))
    commutator = np.kron(generator, identity) - np.kron(identity, generator.T)
    liouvillian = _to_pauli_basis(-1j * commutator)
    rotations = [
        Transfer(coefficient * liouvillian, qubits, angle_index)
        for angle_index, coefficient in coefficients.items()
    ]
    if not offset:
        return rotations
    eigenvalues, eigenvectors = np.linalg.eigh(generator)
    offset_unitary = eigenvectors * np.exp(-1j * offset * eigenvalues) @ eigenvectors.conj().T
    return [Transfer(convert_kraus_operators([offset_unitary]), qubits), *rotations]


def _to_pauli_basis(superoperator: np.ndarray) -> np.ndarray:
    num_qubits = len(superoperator).bit_length() // 2
    pauli_strings = functools.reduce(np.kron, [_PAULIS] * num_qubits).reshape(4**num_qubits, -1)
    return (pauli_strings.conj() @ superoperator @ pauli_strings.T).real / 2**num_qubits


def build_depolarizing(error_rate: float, num_qubits: int) -> np.ndarray:
    """Build the channel whose average gate infidelity, as vendors report it, is `error_rate`."""
    dimension = 2**num_qubits
    attenuation = 1 - error_rate * dimension / (dimension - 1)
    return np.diag([1] + [attenuation] * (dimension**2 - 1))


def build_relaxation(duration: float, t1: float | None, t2: float | None) -> np.ndarray:
    """Build the channel of a qubit's decay towards |0>. An unknown `t1` or `t2` is infinite."""
    population_decay = np.exp(-duration / (t1 or np.inf))
    coherence_decay = min(np.exp(-duration / (t2 or np.inf)), np.sqrt(population_decay))
    matrix = np.diag([1, coherence_decay, coherence_decay, population_decay])
    matrix[3, 0] = 1 - population_decay
    return matrix


def repeat_channel(channel: np.ndarray, exponent: float) -> np.ndarray:
    """Raise a transfer matrix or a readout confusion matrix to an integer or fractional power."""
    if float(exponent).is_integer():
        return np.linalg.matrix_power(channel, int(exponent))
    power = fractional_matrix_power(channel, exponent)
    if not np.allclose(np.imag(power), 0, atol=1e-9):
        raise ValueError(
            "The noise scale must be an integer for a channel with no real fractional power, such"
            f" as one whose flip probability exceeds 0.5. Received: scale={exponent}"
        )
    return np.real(power)


def apply_over_rotation(unitary: np.ndarray, fraction: float) -> np.ndarray:
    """Build the transfer matrix of a gate that over-rotates by `fraction` of its own angle."""

    def scale_phase(eigenvalue: complex) -> complex:
        # The small shift gives an eigenvalue of -1 the phase +pi, however it was rounded.
        return np.exp(1j * fraction * np.angle(eigenvalue + 1e-12j))

    over_rotation = cirq.map_eigenvalues(unitary, scale_phase)
    return convert_kraus_operators([over_rotation @ unitary])


def fuse_transfers(transfers: Iterable[Transfer]) -> list[Transfer]:
    """Multiply consecutive fixed one-qubit channels on the same qubit into one transfer."""
    result: list[Transfer] = []
    # For each qubit, the index in `result` of the transfer that can absorb its next channel.
    fusable_indices: dict[int, int] = {}
    for transfer in transfers:
        is_fusable = transfer.angle is None and len(transfer.qubits) == 1
        if is_fusable and transfer.qubits[0] in fusable_indices:
            index = fusable_indices[transfer.qubits[0]]
            result[index] = Transfer(transfer.matrix @ result[index].matrix, transfer.qubits)
            continue
        for qubit in transfer.qubits:
            fusable_indices.pop(qubit, None)
        if is_fusable:
            fusable_indices[transfer.qubits[0]] = len(result)
        result.append(transfer)
    return result
