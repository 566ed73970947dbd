"""Programs with no entangling gate, as one state per qubit."""

import functools
from collections.abc import Sequence

import numpy as np

from qc_keras.backend import Tensor, backend
from qc_keras.circuits import Program
from qc_keras.engines.native.complex_math import ComplexTensor
from qc_keras.engines.native.fourier.blocks import fuse_program
from qc_keras.engines.native.fourier.series import Factor, Series, memoize
from qc_keras.engines.native.fourier.table import REAL_FORM, SeriesTable

_IDENTITY = Factor(Series.from_constant(np.eye(2)))


def is_simple_product(program: Program) -> bool:
    """Check that the qubits never interact, and that each one's gates fuse into one series."""
    if not program.is_product:
        return False
    blocks = fuse_program(program)
    return len(blocks) == len({block.qubits for block in blocks})


def get_qubit_factors(program: Program, qubits: Sequence[int]) -> list[Factor]:
    """Return the unitary that a simple product program applies to each of `qubits`."""
    factors_by_qubit = {block.qubits[0]: block.factor for block in fuse_program(program)}
    return [factors_by_qubit.get(qubit, _IDENTITY) for qubit in qubits]


class QubitStateBuilder:
    """Maps (angles, batch) to the amplitudes (qubits, 2, batch). Padding qubits are in |0>."""

    def __init__(self, program: Program, qubits: Sequence[int]) -> None:
        self._program = program
        self._qubits = qubits

    @functools.cached_property
    def _table(self) -> SeriesTable:
        factors = get_qubit_factors(self._program, self._qubits)
        return SeriesTable(
            [factor.with_series(_apply_to_zero_state(factor.series)) for factor in factors]
        )

    def __call__(self, angles: Tensor) -> ComplexTensor:
        real, imag = backend.unstack(self._table.evaluate_batch_last(angles), axis=1)
        return ComplexTensor(real, imag)


@memoize
def _apply_to_zero_state(unitary: Series) -> Series:
    """Build a series whose real part stacks the real and imaginary parts of `unitary` |0>."""
    return unitary.map(lambda matrix: np.outer(REAL_FORM[:, 0], matrix[:, 0]))
