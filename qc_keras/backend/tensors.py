"""Tensor helpers that are the same on every backend."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

Tensor = Any


def get_dtype(tensor: Tensor) -> str:
    return keras.backend.standardize_dtype(tensor.dtype)


def constant(array: ArrayLike, like: Tensor) -> Tensor:
    """Convert an array to a tensor with the dtype of `like`."""
    return ops.convert_to_tensor(np.asarray(array, dtype=get_dtype(like)))


def get_tiny_value(like: Tensor) -> float:
    """Get a number below any useful fidelity, whose logarithm and reciprocal are finite."""
    return 16 * float(np.finfo(get_dtype(like)).tiny)


@ops.custom_gradient
def drop_nonfinite_gradients(values: Tensor) -> tuple[Tensor, Callable]:
    """Pass `values` on, and replace each NaN or infinity in their gradient with zero."""

    def compute_gradient(*args: Tensor, upstream: Tensor = None) -> Tensor:
        upstream = args[0] if upstream is None else upstream
        return ops.where(ops.isfinite(upstream), upstream, ops.zeros_like(upstream))

    return ops.copy(values), compute_gradient


def take_rows(tensor: Tensor, indices: np.ndarray) -> Tensor:
    """Gather distinct rows of a matrix. The index -1 selects a row whose values do not matter.

    The gradient is another gather. The default one is a scatter, which XLA runs as a slow loop.
    """
    if indices.tolist() == list(range(tensor.shape[0])):
        return tensor
    inverse_indices = np.zeros(tensor.shape[0], "int32")
    inverse_indices[indices[indices >= 0]] = np.flatnonzero(indices >= 0)
    is_taken = np.isin(np.arange(len(inverse_indices)), indices)[:, None]

    @ops.custom_gradient
    def take(matrix: Tensor) -> tuple[Tensor, Callable]:
        def compute_gradient(*args: Tensor, upstream: Tensor = None) -> Tensor:
            upstream = args[0] if upstream is None else upstream
            return ops.take(upstream, inverse_indices, axis=0) * constant(is_taken, upstream)

        return ops.take(matrix, indices.clip(min=0), axis=0), compute_gradient

    return take(tensor)
