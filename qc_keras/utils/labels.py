"""Class labels, as integers or one-hot rows."""

from typing import Any

import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from qc_keras.exceptions import InvalidInputError

Tensor = Any

_SUM_TOLERANCE = 1e-2  # accepts rows that were rounded to two digits


def format_label_error(class_count: int | None) -> str:
    max_label = "the last class" if class_count is None else class_count - 1
    return (
        f"A label is out of range: each must be an integer from 0 to {max_label}, or a one-hot row"
        " that is non-negative and sums to 1."
    )


def convert_to_one_hot(labels: Tensor, fidelities: Tensor) -> tuple[Tensor, Tensor]:
    """Convert labels to rows shaped as the fidelities, and a mask of the valid labels."""
    class_count = fidelities.shape[-1]
    rank = len(fidelities.shape)
    if len(labels.shape) == rank - 1:
        labels = ops.expand_dims(labels, -1)
    if len(labels.shape) != rank or labels.shape[-1] not in (1, class_count):
        raise InvalidInputError(
            f"Labels must be integers, or one-hot over {class_count} classes. Received labels of"
            f" shape {tuple(labels.shape)} for fidelities of shape {tuple(fidelities.shape)}."
        )
    if labels.shape[-1] == 1:
        matches = ops.equal(labels, ops.convert_to_tensor(np.arange(class_count), labels.dtype))
        return ops.cast(matches, fidelities.dtype), ops.any(matches, axis=-1)
    sums_to_one = ops.abs(ops.sum(labels, axis=-1) - 1) < _SUM_TOLERANCE
    return labels, ops.logical_and(sums_to_one, ops.all(labels >= 0, axis=-1))


def convert_to_class_indices(y: ArrayLike, row_count: int, class_count: int) -> np.ndarray:
    """Convert an array of labels to each row's class index.

    Raises:
        ValueError: The shape is wrong, or a label is out of range. The first such row is named.
    """
    labels = np.asarray(y)
    is_one_hot = labels.shape == (row_count, class_count) and class_count > 1
    if not is_one_hot and labels.shape not in ((row_count,), (row_count, 1)):
        raise InvalidInputError(
            f"There are {row_count:,} rows of features, but labels of shape {labels.shape}. Labels"
            f" must be integers, or one-hot over {class_count} classes."
        )
    if is_one_hot:
        is_valid = (abs(labels.sum(axis=1) - 1) < _SUM_TOLERANCE) & (labels >= 0).all(axis=1)
    else:
        labels = labels.ravel()
        is_valid = np.isin(labels, np.arange(class_count))
    if not is_valid.all():
        row = is_valid.argmin()
        label = labels[row : row + 1].tolist()[0]
        raise InvalidInputError(f"{format_label_error(class_count)} Row {row} has {label!r}.")
    return labels.argmax(axis=1) if is_one_hot else labels.astype(int)
