"""Removes the ancillas that routing moves a circuit's qubits through.

A transpiled circuit has no SWAP gates to look for: they are decomposed, merged with adjacent gates
and partly cancelled. So the gates that touch an ancilla are multiplied into an isometry, from the
source qubits involved to physical qubits. Once every ancilla has factored out of it again, what
remains is a unitary on those source qubits.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cirq
import numpy as np
import sympy

from qc_keras.circuits.generators import extract_generator
from qc_keras.circuits.rotations import MAX_GATE_QUBITS
from qc_keras.circuits.unitaries import is_equal_up_to_phase

_TOLERANCE = 1e-6


@dataclass(eq=False)
class _Block:
    """An isometry from `source_qubits` to the physical qubits `indices`. Both are big-endian."""

    indices: list[int]
    source_qubits: list[cirq.LineQubit]
    isometry: np.ndarray

    def multiply(self, matrix: np.ndarray, indices: Sequence[int]) -> np.ndarray:
        """Return the product of `matrix`, on the physical qubits `indices`, and the isometry."""
        tensor = self.isometry.reshape(*(2,) * len(self.indices), -1)
        axes = [self.indices.index(index) for index in indices]
        product = cirq.targeted_left_multiply(matrix.reshape((2, 2) * len(axes)), tensor, axes)
        return product.reshape(self.isometry.shape)


class AncillaEliminator:
    """Rewrites operations on physical qubits as operations on source qubits.

    Args:
        source_qubits: The source qubit that each physical qubit holds at the start. Every other
            physical qubit is an ancilla in |0>.
    """

    def __init__(self, source_qubits: Mapping[int, cirq.LineQubit]) -> None:
        # A physical qubit holds one source qubit, or is in a block, or is an unused ancilla.
        self._source_qubits = dict(source_qubits)
        self._blocks: dict[int, _Block] = {}
        self._operations: list[cirq.Operation] = []

    def apply(self, operation: cirq.Operation) -> None:
        """Apply the next operation, whose line qubits have physical indices."""
        indices = [qubit.x for qubit in operation.qubits]
        if all(index in self._source_qubits for index in indices):
            self._operations.append(operation.with_qubits(*map(self._source_qubits.get, indices)))
            return
        block = self._merge_blocks(indices)
        if cirq.has_unitary(operation):
            block.isometry = block.multiply(cirq.unitary(operation), indices)
        else:
            self._apply_rotation(operation, block)
        if len(indices) > 1:
            self._factor_block(block)

    def finish(
        self, final_indices: Sequence[int]
    ) -> tuple[list[cirq.Operation], list[cirq.LineQubit]]:
        """Return the operations, and the source qubit that each of `final_indices` holds."""
        for index, block in self._blocks.items():
            is_zero_state = block.isometry.size == 2 and abs(block.isometry[1, 0]) < _TOLERANCE
            if index in final_indices or not is_zero_state:
                raise _create_error(index)
        for index in final_indices:
            if index not in self._source_qubits:
                raise _create_error(index)
        return self._operations, [self._source_qubits[index] for index in final_indices]

    def _merge_blocks(self, indices: Sequence[int]) -> _Block:
        """Put the physical qubits `indices` in one block."""
        for index in indices:
            if index in self._source_qubits:
                self._blocks[index] = _Block([index], [self._source_qubits.pop(index)], np.eye(2))
            elif index not in self._blocks:
                self._blocks[index] = _Block([index], [], np.eye(2, 1))
        blocks = list(dict.fromkeys(self._blocks[index] for index in indices))
        merged_indices = [index for block in blocks for index in block.indices]
        if len(merged_indices) > MAX_GATE_QUBITS:
            raise _create_error(indices[0])
        source_qubits = [qubit for block in blocks for qubit in block.source_qubits]
        isometry = functools.reduce(np.kron, [block.isometry for block in blocks])
        merged = _Block(merged_indices, source_qubits, isometry.astype(complex))
        self._blocks.update(dict.fromkeys(merged_indices, merged))
        return merged

    def _apply_rotation(self, operation: cirq.Operation, block: _Block) -> None:
        """Apply a symbolic Pauli rotation as an RZ on a source qubit, in a suitable basis."""
        indices = [qubit.x for qubit in operation.qubits]
        extracted = extract_generator(operation.gate)
        if extracted is None:
            raise _create_error(indices[0])
        generator, exponent = extracted
        image = block.multiply(generator.matrix, indices)
        source_generator = block.isometry.conj().T @ image
        if not np.allclose(block.isometry @ source_generator, image, atol=_TOLERANCE):
            raise _create_error(indices[0])
        eigenvalues, eigenvectors = np.linalg.eigh(source_generator)
        if np.ptp(eigenvalues) < _TOLERANCE:  # Only a global phase.
            return
        rz_eigenvalues = np.repeat([0.5, -0.5], len(eigenvalues) // 2)
        if not np.allclose(eigenvalues[::-1], rz_eigenvalues, atol=_TOLERANCE):
            raise _create_error(indices[0])
        basis = eigenvectors[:, ::-1]
        self._append_unitary(basis.conj().T, block.source_qubits)
        self._operations.append(cirq.rz(exponent * sympy.pi).on(block.source_qubits[0]))
        block.isometry = block.isometry @ basis

    def _factor_block(self, block: _Block) -> None:
        """Split off each physical qubit in a fixed state, and emit the rest if it is unitary."""
        for index in list(block.indices):
            if len(block.indices) == max(1, len(block.source_qubits)):
                break
            tensor = block.isometry.reshape(*(2,) * len(block.indices), -1)
            matrix = np.moveaxis(tensor, block.indices.index(index), 0).reshape(2, -1)
            states, weights, remainders = np.linalg.svd(matrix, full_matrices=False)
            if weights[1] < _TOLERANCE:
                self._blocks[index] = _Block([index], [], states[:, :1])
                block.indices.remove(index)
                block.isometry = weights[0] * remainders[0].reshape(2 ** len(block.indices), -1)
        if len(block.indices) == len(block.source_qubits):
            self._append_unitary(block.isometry, block.source_qubits)
            for index, qubit in zip(block.indices, block.source_qubits, strict=True):
                del self._blocks[index]
                self._source_qubits[index] = qubit

    def _append_unitary(self, matrix: np.ndarray, qubits: Sequence[cirq.LineQubit]) -> None:
        if not is_equal_up_to_phase(matrix, np.eye(len(matrix))):
            # The polar factor is unitary to rounding error, whatever `_TOLERANCE` has discarded.
            left, _, right = np.linalg.svd(matrix)
            self._operations.append(cirq.MatrixGate(left @ right).on(*qubits))


def _create_error(index: int) -> ValueError:
    return ValueError(
        f"The transpiled circuit uses an ancilla, at or next to physical qubit {index}, for more"
        " than routing, so the ancilla cannot be removed. Pass the circuit from before"
        " transpilation."
    )
