"""The tensors of a noisy circuit, and the indices that connect them."""

import functools
import itertools
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qc_keras.circuits.contraction.transfer import NoisyCircuit, Transfer, fuse_transfers

#: The Pauli coefficients of a qubit in |0>.
_ZERO_STATE = np.array([1.0, 0, 0, 1])
#: The partial trace over a qubit that is not measured.
_TRACE = np.array([1.0, 0, 0, 0])
#: Maps a function of one bit to its coefficients on I, X, Y and Z.
_BIT_TO_PAULI = np.array([[1, 0, 0, 1], [1, 0, 0, -1]]) / 2


class Node(NamedTuple):
    """A constant tensor, with the network index of each axis."""

    array: np.ndarray
    indices: tuple[int, ...]


class FourierBasis(NamedTuple):
    """The vector cos(frequencies * angle + phases), which weights the terms of one rotation."""

    angle_index: int
    frequencies: np.ndarray
    phases: np.ndarray
    #: The network index that connects this vector to the tensor of the rotation's terms.
    term_index: int


@dataclass(frozen=True)
class Network:
    """A tensor network in which every index connects exactly two tensors.

    Only `fourier_bases` depend on the gate angles.
    """

    constants: list[Node]
    fourier_bases: list[FourierBasis]

    @classmethod
    def from_circuit(cls, circuit: NoisyCircuit) -> "Network":
        """Build the network whose contraction is the circuit's expected score."""
        index_counter = itertools.count()
        nodes = []
        fourier_bases = []
        # For each qubit, the output index of the last tensor on it.
        open_indices: dict[int, int] = {}

        def pop_open_indices(qubits: tuple[int, ...]) -> tuple[int, ...]:
            for qubit in set(qubits) - open_indices.keys():
                open_indices[qubit] = next(index_counter)
                nodes.append(Node(_ZERO_STATE, (open_indices[qubit],)))
            return tuple(open_indices.pop(qubit) for qubit in qubits)

        for matrix, qubits, angle_index in fuse_transfers(_select_light_cone(circuit)):
            input_indices = pop_open_indices(qubits)
            output_indices = tuple(next(index_counter) for _ in qubits)
            open_indices.update(zip(qubits, output_indices, strict=True))
            indices = output_indices + input_indices
            shape = (4,) * len(indices)
            if angle_index is None:
                nodes.append(Node(matrix.reshape(shape), indices))
            else:
                terms, frequencies, phases = _expand_fourier_series(matrix.tobytes(), len(matrix))
                term_index = next(index_counter)
                fourier_bases.append(FourierBasis(angle_index, frequencies, phases, term_index))
                nodes.append(Node(terms.reshape(-1, *shape), (term_index, *indices)))
        for table, qubits in circuit.scores:
            coefficients = table.ravel() @ functools.reduce(np.kron, [_BIT_TO_PAULI] * len(qubits))
            input_indices = pop_open_indices(qubits)
            nodes.append(Node(coefficients.reshape((4,) * len(qubits)), input_indices))
        nodes += [Node(_TRACE, (index,)) for index in open_indices.values()]
        return cls(_merge_small_nodes(nodes), fourier_bases)


def contract_nodes(first: Node, second: Node) -> Node:
    """Sum the product of two nodes over the indices that both have."""
    shared = [index for index in first.indices if index in second.indices]
    first_axes = [first.indices.index(index) for index in shared]
    second_axes = [second.indices.index(index) for index in shared]
    free_indices = tuple(index for index in first.indices + second.indices if index not in shared)
    return Node(np.tensordot(first.array, second.array, (first_axes, second_axes)), free_indices)


def _select_light_cone(circuit: NoisyCircuit) -> list[Transfer]:
    """Select the transfers in the backward light cone of the measured qubits.

    A channel preserves the trace, so one outside the light cone does not affect the score.
    """
    cone_qubits = {qubit for factor in circuit.scores for qubit in factor.qubits}
    selected = []
    for transfer in reversed(circuit.transfers):
        if cone_qubits.intersection(transfer.qubits):
            cone_qubits.update(transfer.qubits)
            selected.append(transfer)
    return selected[::-1]


@functools.lru_cache(maxsize=1024)
def _expand_fourier_series(
    matrix_bytes: bytes, dimension: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Write exp(angle * matrix) as the sum of term * cos(frequency * angle + phase)."""
    matrix = np.frombuffer(matrix_bytes).reshape(dimension, dimension)
    eigenvalues, eigenvectors = np.linalg.eigh(1j * matrix)
    eigenvalues = eigenvalues.round(10)
    series = []
    for frequency in np.unique(eigenvalues[eigenvalues >= 0]):
        basis = eigenvectors[:, eigenvalues == frequency]
        # A positive frequency also accounts for its negative, whose projector is the conjugate.
        multiplicity = 2 if frequency else 1
        term = basis @ basis.conj().T * multiplicity
        series.append((term.real, frequency, 0.0))
        if frequency:
            series.append((term.imag, frequency, -np.pi / 2))
    terms, frequencies, phases = map(np.array, zip(*series, strict=True))
    return terms, frequencies, phases


def _merge_small_nodes(nodes: list[Node]) -> list[Node]:
    """Contract adjacent nodes while that enlarges no tensor, preserving their time order."""
    remaining = dict(enumerate(nodes))
    node_ids_by_index = defaultdict(set)
    for node_id, node in remaining.items():
        for index in node.indices:
            node_ids_by_index[index].add(node_id)
    pending_indices = list(node_ids_by_index)[::-1]
    while pending_indices:
        node_ids = sorted(node_ids_by_index[pending_indices.pop()])
        if len(node_ids) < 2:
            continue
        first, second = (remaining[node_id] for node_id in node_ids)
        shared = set(first.indices) & set(second.indices)
        if min(first.array.size, second.array.size) > 16 ** len(shared):
            continue
        larger_id, smaller_id = node_ids if first.array.size > second.array.size else node_ids[::-1]
        for index in remaining.pop(smaller_id).indices:
            if index in shared:
                node_ids_by_index[index].clear()
            else:
                node_ids_by_index[index].discard(smaller_id)
                node_ids_by_index[index].add(larger_id)
        remaining[larger_id] = contract_nodes(first, second)
        pending_indices += remaining[larger_id].indices
    return list(remaining.values())
