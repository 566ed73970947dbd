"""Fuses a program's gates into fewer, larger blocks."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from qc_keras.circuits import Program
from qc_keras.circuits.program import Gate
from qc_keras.engines.native.fourier.series import MAX_TERMS, Factor, Series, memoize


@dataclass(frozen=True, eq=False)
class Block:
    """A matrix on `qubits`, in ascending order. Its columns for impossible inputs are zero."""

    qubits: tuple[int, ...]
    factor: Factor

    def compose(self, later: "Block") -> "Block":
        """Create the block that applies this one and then `later`."""
        qubits = tuple(sorted({*self.qubits, *later.qubits}))
        earlier_series = _embed_series(self.factor.series, self.qubits, qubits)
        later_series = _embed_series(later.factor.series, later.qubits, qubits)
        series = _compose_series(earlier_series, later_series)
        return Block(qubits, Factor(series, self.factor.angle_indices + later.factor.angle_indices))


#: Decides whether to fuse an earlier block with a later one.
FusionPredicate = Callable[[Block, Block], bool]


@functools.lru_cache(maxsize=8)  # Every path calls this while the engine compares their costs.
def fuse_program(program: Program, should_fuse: FusionPredicate | None = None) -> list[Block]:
    """Fuse the gates of a program, which acts on |0...0>."""
    return fuse_gates(program.gates, starts_from_zero=True, should_fuse=should_fuse)


def fuse_gates(
    gates: Iterable[Gate], starts_from_zero: bool, should_fuse: FusionPredicate | None = None
) -> list[Block]:
    """Merge each gate with the blocks directly before it, without making any block wider.

    Args:
        gates: The gates, in the order in which they are applied.
        starts_from_zero: Whether the gates act on |0...0>.
        should_fuse: An additional condition on each merge.
    """
    blocks: dict[Block, None] = {}  # An ordered set.
    last_block_by_qubit: dict[int, Block] = {}
    for gate in gates:
        qubits = tuple(sorted(gate.qubits))
        is_zero = tuple(starts_from_zero and qubit not in last_block_by_qubit for qubit in qubits)
        factor = Factor.from_gate(gate)
        series = _embed_series(factor.series, gate.qubits, qubits)
        block = Block(qubits, factor.with_series(_mask_impossible_inputs(series, is_zero)))

        predecessors = dict.fromkeys(
            last_block_by_qubit[qubit] for qubit in qubits if qubit in last_block_by_qubit
        )
        for earlier in predecessors:
            has_successor = any(last_block_by_qubit[q] is not earlier for q in earlier.qubits)
            if has_successor or not _can_fuse(earlier, block):
                continue
            if should_fuse is None or should_fuse(earlier, block):
                del blocks[earlier]
                block = earlier.compose(block)
        blocks[block] = None
        last_block_by_qubit.update(dict.fromkeys(block.qubits, block))
    return list(blocks)


def _can_fuse(earlier: Block, later: Block) -> bool:
    """Check that the fused block is no wider than its parts, and has at most `MAX_TERMS` terms."""
    fused_width = len({*earlier.qubits, *later.qubits})
    if fused_width > max(len(earlier.qubits), len(later.qubits)):
        return False
    # Terms often cancel, so a product that exceeds the limit by a small factor is still computed.
    if not earlier.factor.can_multiply(later.factor, 2 * MAX_TERMS):
        return False
    return len(earlier.compose(later).factor.series.terms) <= MAX_TERMS


def _embed_series(series: Series, qubits: tuple[int, ...], register: tuple[int, ...]) -> Series:
    """Extend a matrix on `qubits` to one on `register`, which contains them."""
    positions = tuple(register.index(qubit) for qubit in qubits)
    return _embed_at_positions(series, positions, len(register))


@memoize  # Keyed by relative positions, so that equal gates on different qubits share an entry.
def _embed_at_positions(series: Series, positions: tuple[int, ...], qubit_count: int) -> Series:
    if positions == tuple(range(qubit_count)):
        return series
    idle_positions = [position for position in range(qubit_count) if position not in positions]
    axis_order = np.argsort([*positions, *idle_positions])

    def embed(matrix: np.ndarray) -> np.ndarray:
        tensor = np.kron(matrix, np.eye(2 ** len(idle_positions)))
        tensor = tensor.reshape((2,) * (2 * qubit_count))
        tensor = tensor.transpose([*axis_order, *(axis_order + qubit_count)])
        return tensor.reshape(2**qubit_count, -1)

    return series.map(embed)


@memoize
def _mask_impossible_inputs(series: Series, is_zero: tuple[bool, ...]) -> Series:
    """Zero the columns in which a qubit that is known to be 0 would be 1."""
    if not any(is_zero):
        return series
    column_mask: np.ndarray = np.ones(1)
    for qubit_is_zero in is_zero:
        column_mask = np.kron(column_mask, [1, 0] if qubit_is_zero else [1, 1])
    return series.map(lambda matrix: matrix * column_mask)


@memoize
def _compose_series(earlier: Series, later: Series) -> Series:
    return earlier.multiply(later, lambda first, second: second @ first)
