"""Assigns rows of work to the qubit partitions of circuits.

A *partition* is a subset of a device's qubits that holds one test, so a circuit runs one test per
partition. A *slot* is one partition of one circuit.
"""

import bisect
from collections.abc import Sequence
from itertools import pairwise

import numpy as np


def pack_rows(rows: Sequence[int], sample_indices: np.ndarray, partition_count: int) -> np.ndarray:
    """Assign rows to as few circuits as possible, keeping each sample in one partition.

    Partitions differ in their noise. A sample's classes are compared, and its shifts are
    subtracted from each other, so they must be subject to the same noise.

    Args:
        rows: The rows to run, in ascending order.
        sample_indices: The sample of every row of the request.
        partition_count: The maximum number of partitions to use.

    Returns:
        The row in each (circuit, partition), or -1 for an empty slot.
    """
    row_array = np.asarray(rows)
    sample_changes = np.flatnonzero(np.diff(sample_indices[row_array])) + 1
    sample_ends = np.r_[sample_changes, len(row_array)]

    def find_boundaries(circuit_count: int) -> list[int]:
        """Fill each partition in turn with as many whole samples as fit."""
        boundaries = [0]
        for _ in range(partition_count):
            sample_count = np.searchsorted(sample_ends, boundaries[-1] + circuit_count, "right")
            boundaries.append(int(sample_ends[sample_count - 1]) if sample_count else 0)
        return boundaries

    def can_hold_all_rows(circuit_count: int) -> bool:
        return find_boundaries(circuit_count)[-1] == len(row_array)

    circuit_count = bisect.bisect_left(range(len(row_array)), True, key=can_hold_all_rows)
    columns = [
        np.pad(row_array[start:end], (0, circuit_count - (end - start)), constant_values=-1)
        for start, end in pairwise(find_boundaries(circuit_count))
        if end > start
    ]
    return np.stack(columns, axis=1)
