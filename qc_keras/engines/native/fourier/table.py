"""Evaluates many Fourier series at once, in a fixed number of tensor operations."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from qc_keras.backend import Tensor, backend, constant, take_rows
from qc_keras.engines.native.fourier.series import COEFFICIENT_TOLERANCE, Factor, Series, memoize

#: The real part of `z * REAL_FORM` is the 2x2 real matrix that multiplies (real, imaginary) by z.
REAL_FORM = np.array([[1, 1j], [-1j, 1]])


class SeriesTable:
    """Evaluates the real parts of factors that have one shape.

    Each value is `weights @ cos(frequencies @ angles + phases)`.
    """

    def __init__(self, factors: Sequence[Factor]) -> None:
        self._shape = factors[0].series.shape
        angle_indices = [np.array(factor.angle_indices, "int32") for factor in factors]
        # `take_rows` accepts -1 as padding.
        self._angle_indices = _stack_padded(angle_indices, fill_value=-1)
        cosines = [_convert_to_cosines(factor.series) for factor in factors]
        self._frequencies = _stack_padded([cosine.frequencies for cosine in cosines])
        self._phases = _stack_padded([cosine.phases for cosine in cosines])
        self._weights = _stack_padded([cosine.weights for cosine in cosines])

    def evaluate_batch_last(self, angles: Tensor) -> Tensor:
        """Map (angles, batch) to (factors, *shape, batch)."""
        phases = backend.matmul(constant(self._frequencies, angles), self._gather_angles(angles))
        cosines = backend.cos(phases + constant(self._phases, angles))
        values = backend.matmul(constant(self._weights, angles), cosines)
        return ops.reshape(values, (len(self._weights), *self._shape, -1))

    def evaluate_matrices(self, angles: Tensor) -> Tensor:
        """Map (angles, batch) to (factors, batch, *shape), the layout of a batched matmul."""
        factor_angles = backend.transpose_matrices(self._gather_angles(angles))
        phases = _multiply_by_transpose(factor_angles, self._frequencies)
        cosines = backend.cos(phases + constant(self._phases.swapaxes(1, 2), angles))
        values = _multiply_by_transpose(cosines, self._weights)
        return ops.reshape(values, (len(self._weights), -1, *self._shape))

    def _gather_angles(self, angles: Tensor) -> Tensor:
        """Map (angles, batch) to (factors, angles per factor, batch)."""
        gathered = take_rows(angles, self._angle_indices.ravel())
        return ops.reshape(gathered, (*self._angle_indices.shape, -1))


def _multiply_by_transpose(rows: Tensor, matrices: np.ndarray) -> Tensor:
    """Compute `rows @ matrices.mT`.

    Each pass has its own layout of the constant, which halves the time of the backward pass.
    """

    @ops.custom_gradient
    def multiply(rows: Tensor) -> tuple[Tensor, Callable]:
        def compute_gradient(*args: Tensor, upstream: Tensor = None) -> Tensor:
            upstream = args[0] if upstream is None else upstream
            return backend.matmul(upstream, constant(matrices, upstream))

        return backend.matmul(rows, constant(matrices.swapaxes(1, 2), rows)), compute_gradient

    return multiply(rows)


class _CosineSeries(NamedTuple):
    frequencies: np.ndarray  # (terms, angles)
    phases: np.ndarray  # (terms, 1)
    weights: np.ndarray  # (entries, terms)


@memoize
def _convert_to_cosines(series: Series) -> _CosineSeries:
    """Expand the real part of a series, using Re(exp(-ix) c) = cos(x) Re(c) + sin(x) Im(c)."""
    frequencies = []
    phases = []
    weights = []
    for frequency, coefficient in _merge_opposite_frequencies(series).terms.items():
        components = [(0.0, coefficient.real)]
        if any(frequency):  # At frequency zero the sine term vanishes.
            components.append((-np.pi / 2, coefficient.imag))
        for phase, weight in components:
            if np.abs(weight).max() > COEFFICIENT_TOLERANCE:
                frequencies.append(frequency)
                phases.append([phase])
                weights.append(weight.ravel())
    return _CosineSeries(np.array(frequencies), np.array(phases), np.array(weights).T)


def _merge_opposite_frequencies(series: Series) -> Series:
    """Build a series with the same real part, in which no two frequencies are opposite."""
    terms = []
    for frequency, coefficient in series.terms.items():
        opposite = tuple(-component for component in frequency)
        if frequency >= opposite:
            terms.append((frequency, coefficient))
        else:
            terms.append((opposite, coefficient.conj()))
    return Series.from_terms(terms)


def _stack_padded(arrays: Sequence[np.ndarray], fill_value: int = 0) -> np.ndarray:
    """Stack arrays after padding them to one shape, in which no axis is empty."""
    shape = np.max([array.shape for array in arrays], axis=0).clip(min=1)
    stacked = np.full((len(arrays), *shape), fill_value, arrays[0].dtype)
    for destination, array in zip(stacked, arrays, strict=True):
        destination[tuple(slice(length) for length in array.shape)] = array
    return stacked
