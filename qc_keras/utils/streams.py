"""Reads datasets and generators into arrays."""

import itertools
from typing import Any

import keras
import numpy as np

from qc_keras.utils import arrays

_INFINITE_CARDINALITY = -1  # tf.data.INFINITE_CARDINALITY


def is_stream(data: object) -> bool:
    """Tell whether `data` yields batches, as a dataset or a generator does."""
    return not (data is None or arrays.is_array(data) or keras.tree.is_nested(data))


def gather_batches(stream: Any, steps: int | None = None) -> tuple[Any, Any, Any]:
    """Concatenate the first `steps` batches of a stream, or all, into (x, y, sample_weight)."""
    if steps is None and _is_infinite(stream):
        raise ValueError("`x` must be a finite dataset, but it repeats indefinitely.")
    batches = [
        keras.utils.unpack_x_y_sample_weight(batch) for batch in itertools.islice(stream, steps)
    ]
    if not batches:
        raise ValueError("`x` must yield at least one batch, but it is empty.")
    return keras.tree.map_structure(_concatenate, *batches)


def _is_infinite(stream: Any) -> bool:
    if isinstance(stream, keras.utils.PyDataset):
        return stream.num_batches is None
    return hasattr(stream, "cardinality") and stream.cardinality() == _INFINITE_CARDINALITY


def _concatenate(*batches: Any) -> np.ndarray | None:
    return None if batches[0] is None else np.concatenate(list(map(arrays.as_array, batches)))
