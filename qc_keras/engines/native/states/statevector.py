"""The full state vector of a program, stage by stage. Between stages the batch axis is last."""

import functools
import math
from collections import defaultdict

import numpy as np
from keras import ops

from qc_keras.backend import Tensor, backend, constant
from qc_keras.circuits import Program
from qc_keras.circuits.program import Gate
from qc_keras.engines.native.complex_math import ComplexTensor
from qc_keras.engines.native.fourier.blocks import Block, fuse_gates
from qc_keras.engines.native.fourier.series import Series, memoize
from qc_keras.engines.native.fourier.table import REAL_FORM, SeriesTable
from qc_keras.engines.native.states.cascade import Cascade, count_cascade_gates
from qc_keras.engines.native.states.phases import PhaseRun, extract_phase_runs

#: Fixed gates on up to this many adjacent qubits are multiplied into one matrix.
_MAX_FIXED_GROUP_QUBITS = 4


@functools.lru_cache(maxsize=8)
def get_state_builder(program: Program) -> "StateBuilder":
    """Return the cached builder of the program's state vector."""
    return StateBuilder(program)


class StateBuilder:
    """Maps (angles, batch) to the amplitudes (batch, 2**qubits).

    Attributes:
        element_count: The number of real values that it computes for each state.
    """

    def __init__(self, program: Program) -> None:
        gates = program.gates
        num_qubits = program.num_qubits
        self._dimension = 2**num_qubits
        self._cascade = None
        self.element_count = 0
        cascade_length = count_cascade_gates(gates)
        if cascade_length == len(gates) or cascade_length >= self._dimension:
            self._cascade = Cascade(gates[:cascade_length], num_qubits)
            self.element_count = self._cascade.element_count
            gates = gates[cascade_length:]

        self._stages: list[PhaseRun | FixedGateLayer | BlockSequence] = []
        for stage in extract_phase_runs(gates, num_qubits):
            if isinstance(stage, PhaseRun):
                self._stages.append(stage)
            elif not stage:
                continue
            elif all(gate.angle is None and len(gate.qubits) == 1 for gate in stage):
                self._stages.append(FixedGateLayer(stage, num_qubits))
            else:
                starts_from_zero = self._cascade is None and not self._stages
                self._stages.append(BlockSequence(stage, num_qubits, starts_from_zero))
        self.element_count += sum(stage.element_count for stage in self._stages)

    def __call__(self, angles: Tensor) -> ComplexTensor:
        if self._cascade is None:
            zero_state = constant(np.eye(self._dimension, 1), angles)
            state = ComplexTensor(zero_state, 0 * zero_state)
        else:
            state = self._cascade(angles)
        for stage in self._stages:
            state = stage(state, angles)
        return state.transpose(1, 0)


class FixedGateLayer:
    """Applies fixed one-qubit gates, such as H on each qubit, as one 2-D matmul per qubit group."""

    def __init__(self, gates: list[Gate], num_qubits: int) -> None:
        qubit_matrices = [np.eye(2)] * num_qubits
        for gate in gates:
            (qubit,) = gate.qubits
            qubit_matrices[qubit] = gate.matrix @ qubit_matrices[qubit]
        group_count = math.ceil(num_qubits / _MAX_FIXED_GROUP_QUBITS)
        groups = np.array_split(np.array(qubit_matrices), group_count)
        self._matrices = [functools.reduce(np.kron, group) for group in groups]
        self._dimension = 2**num_qubits
        self.element_count = 4 * self._dimension * group_count

    def __call__(self, state: ComplexTensor, angles: Tensor) -> ComplexTensor:
        def multiply(real_matrix: np.ndarray, state: ComplexTensor) -> ComplexTensor:
            columns = state.reshape(len(real_matrix), -1)
            return columns.map(functools.partial(backend.matmul, constant(real_matrix, angles)))

        for matrix in self._matrices:
            if not matrix.imag.any():
                state = multiply(matrix.real, state)
            elif not matrix.real.any():
                state = multiply(matrix.imag, state)  # The omitted factor i is a global phase.
            else:
                by_real = multiply(matrix.real, state)
                by_imag = multiply(matrix.imag, state)
                state = ComplexTensor(by_real.real - by_imag.imag, by_real.imag + by_imag.real)
            # Move this group's axis last. After the final group, the qubits are in order again.
            state = state.reshape(len(matrix), self._dimension // len(matrix), -1)
            state = state.transpose(1, 0, 2)
        return state.reshape(self._dimension, -1)


class BlockSequence:
    """Applies fused blocks in order, each as one transpose and one matmul."""

    def __init__(self, gates: list[Gate], num_qubits: int, starts_from_zero: bool) -> None:
        self._num_qubits = num_qubits
        self._blocks = fuse_gates(gates, starts_from_zero)
        self.element_count = 2 * 2**num_qubits * (2 * len(self._blocks) + 1)

    @functools.cached_property
    def _tables(self) -> list[tuple[list[Block], SeriesTable]]:
        """The blocks of each width, with the table of their matrices."""
        blocks_by_width = defaultdict(list)
        for block in self._blocks:
            blocks_by_width[len(block.qubits)].append(block)
        tables = []
        for blocks in blocks_by_width.values():
            factors = [
                block.factor.with_series(_to_real_form(block.factor.series)) for block in blocks
            ]
            tables.append((blocks, SeriesTable(factors)))
        return tables

    def __call__(self, initial_state: ComplexTensor, angles: Tensor) -> ComplexTensor:
        matrices: dict[Block, Tensor] = {}
        for blocks, table in self._tables:
            block_matrices = backend.unstack(table.evaluate_matrices(angles))
            matrices.update(zip(blocks, block_matrices, strict=True))

        dimension = 2**self._num_qubits
        # Broadcast to (batch, 2 * dimension), with the real parts before the imaginary parts.
        batch_ones = ops.ones_like(angles[0])[:, None]
        state = batch_ones * ops.transpose(ops.concatenate(initial_state.parts))
        qubit_order = list(range(self._num_qubits))
        for block in self._blocks:
            other_qubits = [qubit for qubit in qubit_order if qubit not in block.qubits]
            new_order = [*block.qubits, *other_qubits]
            state = _reorder_qubits(state, qubit_order, new_order)
            qubit_order = new_order
            row_count = 2 * 2 ** len(block.qubits)
            state = ops.reshape(state, (-1, row_count, 2 * dimension // row_count))
            state = backend.matmul(matrices[block], state)
        state = _reorder_qubits(state, qubit_order, sorted(qubit_order))
        real, imag = backend.unstack(ops.reshape(state, (-1, 2, dimension)), axis=1)
        return ComplexTensor(real, imag).transpose(1, 0)


def _reorder_qubits(state: Tensor, old_order: list[int], new_order: list[int]) -> Tensor:
    """Transpose the qubit axes. Qubits that stay adjacent move as one, to keep the rank low."""
    new_runs: list[list[int]] = []
    for qubit in new_order:
        old_index = old_order.index(qubit)
        if new_runs and new_runs[-1][-1] == old_index - 1:
            new_runs[-1].append(old_index)
        else:
            new_runs.append([old_index])
    old_runs = sorted(new_runs)
    state = ops.reshape(state, (-1, *(2 ** len(run) for run in old_runs)))
    return ops.transpose(state, (0, *(1 + old_runs.index(run) for run in new_runs)))


@memoize
def _to_real_form(series: Series) -> Series:
    """Build a series whose real part acts on a vector's stacked real and imaginary parts."""
    return series.map(lambda matrix: np.kron(REAL_FORM, matrix))
