"""Converts data to NumPy arrays, and checks that its values are real and finite."""

import re
from collections.abc import Sized
from typing import Any

import numpy as np
from keras import ops
from scipy import sparse

from qc_keras.exceptions import InvalidInputError

_NUMERIC_DTYPE = re.compile(r"\b(bool\b|u?int\d|float\d|complex\d)")


def is_array(data: object) -> bool:
    """Tell whether all rows are available at once, unlike those of a dataset or a generator."""
    return hasattr(data, "shape")


def is_dense(data: Any) -> bool:
    """Tell whether `data` is an array, a tensor or a table that is neither sparse nor ragged."""
    type_description = f"{type(data)}{getattr(data, 'layout', '')}".lower()
    is_sparse = "sparse" in type_description or "ragged" in type_description
    return hasattr(data, "__array__") and is_array(data) and not is_sparse


def is_dense_numeric(data: Any) -> bool:
    """Tell whether `data` is dense, has at least one row, and has numeric dtypes."""
    if not is_dense(data) or not len(data.shape) or not data.shape[0]:
        return False
    dtypes = data.dtypes if isinstance(getattr(data, "columns", None), Sized) else [data.dtype]
    return all(_NUMERIC_DTYPE.search(str(dtype)) for dtype in dtypes)


def as_array(data: Any) -> np.ndarray:
    if sparse.issparse(data):
        return data.toarray()
    if ops.is_tensor(data):
        return ops.convert_to_numpy(ops.convert_to_tensor(data, sparse=False))
    return np.asarray(data)


def is_complex(array: object) -> bool:
    return "complex" in str(getattr(array, "dtype", None))


def check_real(array: object) -> None:
    if is_complex(array):
        raise InvalidInputError(
            "The features are complex, and their imaginary parts would be dropped. Give the real"
            ' and imaginary parts as separate features, or use the encoding "state".'
        )


def as_real_array(data: Any) -> np.ndarray:
    """Convert the data to an array, and reject complex values."""
    x = as_array(data)
    if x.dtype == object:  # as from a DataFrame with columns of several types
        x = x.astype(complex)
        x = x if x.imag.any() else x.real
    check_real(x)
    return x


def find_nonfinite_index(x: np.ndarray) -> tuple[int, ...] | None:
    """Find the index of the first element that is NaN or infinite."""
    x = abs(x) if x.dtype.kind == "c" else x
    if x.dtype.kind != "f" or not x.size or np.isfinite([x.min(), x.max()]).all():
        return None
    return tuple(map(int, np.unravel_index(np.isfinite(x).argmin(), x.shape)))


def check_finite(x: np.ndarray, element_name: str = "feature") -> None:
    index = find_nonfinite_index(x)
    if index is None:
        return
    row, *column_index = index
    column = f", column {', '.join(map(str, column_index))}" if column_index else ""
    raise InvalidInputError(
        f"A {element_name} is NaN or infinite, first in row {row}{column}. Fill or drop them."
    )
