"""Cuts arrays into batches for the fast loop, as Keras's own loop would."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, Self

import keras
import numpy as np

from qc_keras.utils import arrays, streams

DEFAULT_BATCH_SIZE = 32  # as in Keras


class ArrayBatches:
    """The batches of `data`, which is (x, y, sample_weight) as NumPy arrays in any structure."""

    def __init__(self, data: Any, batch_size: int, shuffle: bool = False) -> None:
        self.data = data
        self.batch_size = batch_size
        self.row_count = count_rows(data)
        self.step_count = math.ceil(self.row_count / batch_size)
        self._shuffle = shuffle

    @classmethod
    def from_data(
        cls, x: Any, y: Any, sample_weight: Any, batch_size: int | None, shuffle: bool = False
    ) -> Self:
        """Convert data for which `can_batch` holds."""
        if keras.tree.is_nested(y) and arrays.is_array(sample_weight):
            sample_weight = keras.tree.map_structure(lambda _: sample_weight, y)
        data = keras.utils.pack_x_y_sample_weight(x, y, sample_weight)
        data = keras.tree.map_structure(convert_array, data)
        return cls(data, batch_size or DEFAULT_BATCH_SIZE, shuffle)

    def get_row_order(self, seed: int) -> np.ndarray:
        """Get the indices of the rows of the next epoch."""
        if self._shuffle:
            return np.random.default_rng(seed).permutation(self.row_count)
        return np.arange(self.row_count)

    def take_rows(self, indices: np.ndarray) -> Any:
        return keras.tree.map_structure(lambda array: array.take(indices, axis=0), self.data)

    def iter_epoch(self, seed: int = 0) -> Iterator[Any]:
        order = self.get_row_order(seed)
        for start in range(0, len(order), self.batch_size):
            yield self.take_rows(order[start : start + self.batch_size])

    def iter_indefinitely(self) -> Iterator[Any]:
        """Yield the batches of one epoch after another, for Keras's own loop."""
        for seed in itertools.count():
            yield from self.iter_epoch(seed)


def can_batch(x: Any, y: Any = None, sample_weight: Any = None) -> bool:
    """Tell whether the data is dense numeric arrays of one length. Keras's loop takes the rest."""
    leaves = keras.tree.flatten([x, [item for item in (y, sample_weight) if item is not None]])
    if y is None and sample_weight is not None:
        return False
    return all(map(arrays.is_dense_numeric, leaves)) and len({a.shape[0] for a in leaves}) == 1


def convert_array(data: Any) -> np.ndarray:
    """Convert an array, a tensor or a pandas object as Keras does: floats to `floatx`."""
    array = arrays.as_array(data)
    if hasattr(data, "iloc") and array.ndim == 1:
        array = array[:, None]
    return array.astype(keras.config.floatx(), copy=False) if array.dtype.kind in "fO" else array


def count_rows(data: Any) -> int:
    return next(array for array in keras.tree.flatten(data) if array is not None).shape[0]


def merge_batches(
    x: Any, y: Any, sample_weight: Any, batch_size: int | None, steps: int | None
) -> tuple[Any, Any, Any]:
    """Get all the rows that Keras would read, as arrays.

    On a device they are then one request, which takes the fewest jobs and is sent whole or not at
    all.
    """
    if streams.is_stream(x):
        return streams.gather_batches(x, steps)
    if steps and batch_size:
        return slice_rows((x, y, sample_weight), slice(steps * batch_size))
    return x, y, sample_weight


def split_for_validation(data: tuple, fraction: float) -> tuple[tuple, tuple] | None:
    """Split off the last rows, or return `None` if either part would be empty."""
    row_count = count_rows(data)
    split_index = math.floor(row_count * (1 - fraction))
    if not 0 < split_index < row_count:
        return None
    return slice_rows(data, slice(split_index)), slice_rows(data, slice(split_index, None))


def slice_rows(data: Any, rows: slice) -> Any:
    def slice_array(array: Any) -> Any:
        return None if array is None else getattr(array, "iloc", array)[rows]

    return keras.tree.map_structure(slice_array, data)


def compute_sample_weight(y: Any, class_weight: Mapping) -> np.ndarray:
    """Look up each row's class weight, which is 1 for a class that is not listed."""
    labels = arrays.as_array(y)
    if labels.ndim == 2:
        labels = labels[:, 0] if labels.shape[1] == 1 else labels.argmax(axis=1)
    labels = np.round(labels.astype(float))
    weights = np.ones(len(labels), keras.config.floatx())
    for label, weight in class_weight.items():
        weights[labels == int(label)] = weight
    return weights
