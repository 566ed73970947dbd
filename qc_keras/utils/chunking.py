"""Applies a tensor function to arrays in chunks, with few distinct shapes to compile."""

from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np
from keras import ops

from qc_keras.utils.progress import track_progress

RowTransform = Callable[[np.ndarray], np.ndarray]

SMALL_CHUNK_ROWS = 256
LARGE_CHUNK_ROWS = 4096
#: Padding up to the first costs no more than the call does. Past the second, speed stops rising.
_SMALL_CHUNK_BYTES = 2**22
_LARGE_CHUNK_BYTES = 2**26


def choose_chunk_size(row_count: int, max_rows: int) -> int:
    """Choose from a small set of sizes, because each size is compiled separately."""
    if row_count <= 4 * SMALL_CHUNK_ROWS:
        return min(max_rows, SMALL_CHUNK_ROWS)
    return min(max_rows, max(LARGE_CHUNK_ROWS, round_up_to_power_of_two(row_count)))


def compute_max_rows(bytes_per_row: int) -> int:
    """Compute the largest chunk worth its memory. Keras's default of 32 rows is the smallest."""
    return _fit_rows(_LARGE_CHUNK_BYTES, bytes_per_row, 32, LARGE_CHUNK_ROWS)


def choose_chunk_size_by_cost(row_count: int, bytes_per_row: int) -> int:
    """Choose a power of two for which padding costs little, and few sizes are ever compiled."""
    small_size = _fit_rows(_SMALL_CHUNK_BYTES, bytes_per_row, 1, SMALL_CHUNK_ROWS)
    if row_count <= 4 * small_size:
        return small_size
    return min(compute_max_rows(bytes_per_row), round_up_to_power_of_two(row_count))


def _fit_rows(byte_count: int, bytes_per_row: int, minimum: int, maximum: int) -> int:
    """Find the largest power of two of rows, within the bounds, that fits in `byte_count`."""
    row_count = max(minimum, min(maximum, byte_count // max(1, bytes_per_row)))
    return 1 << (row_count.bit_length() - 1)


def round_up_to_power_of_two(value: int) -> int:
    return 1 << (value - 1).bit_length()


def pad_rows[Arrays](arrays: Arrays, row_count: int) -> Arrays:
    """Repeat the rows of each array in a nested structure until it has `row_count` rows."""

    def pad(array: np.ndarray) -> np.ndarray:
        return array if len(array) == row_count else np.resize(array, (row_count, *array.shape[1:]))

    return keras.tree.map_structure(pad, arrays)


def map_in_chunks(
    function: Callable,
    x: Any,
    max_rows: int = LARGE_CHUNK_ROWS,
    preprocess: RowTransform = lambda rows: rows,
    postprocess: RowTransform = lambda rows: rows,
) -> Any:
    """Compute `postprocess(function(preprocess(x)))` in padded chunks of at most `max_rows`.

    `function` maps tensors to tensors, and must treat each row independently. Inputs and outputs
    may be nested structures. Only the result's memory grows with the number of rows.
    """
    row_count = len(keras.tree.flatten(x)[0])
    chunk_size = choose_chunk_size(row_count, max_rows)
    starts = track_progress(range(0, row_count, chunk_size), f"Processing {row_count:,} rows")

    def process(chunk: Any) -> Any:
        padded = pad_rows(preprocess(chunk), chunk_size)
        inputs = keras.tree.map_structure(ops.convert_to_tensor, padded)
        outputs = keras.tree.map_structure(ops.convert_to_numpy, function(inputs))
        return keras.tree.map_structure(postprocess, outputs)

    return map_chunks(process, x, starts, chunk_size)


def map_chunks(function: Callable, x: Any, starts: Iterable[int], chunk_size: int) -> Any:
    """Apply `function` to the chunk at each start index, and join the results as arrays.

    Result rows past the end of `x` are padding, and are discarded.
    """
    inputs = keras.tree.flatten(x)
    row_count = len(inputs[0])
    results: list[np.ndarray] = []
    for start in starts:
        rows = slice(start, start + chunk_size)
        outputs = function(keras.tree.pack_sequence_as(x, [array[rows] for array in inputs]))
        chunks = keras.tree.flatten(outputs)
        if not results:
            results = [np.empty((row_count, *chunk.shape[1:]), chunk.dtype) for chunk in chunks]
        for result, chunk in zip(results, chunks, strict=True):
            result[rows] = chunk[: row_count - start]
    return keras.tree.pack_sequence_as(outputs, results)
