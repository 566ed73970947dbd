"""Detects rows that lie far outside the training data, as after a change of a column's unit."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from qc_keras.exceptions import OutOfRangeWarning
from qc_keras.utils.feature_statistics import subsample_evenly
from qc_keras.utils.formatting import format_list, format_value

#: In spans of the training range. A single row may lie this far outside, as heavy tails do.
_OUTLIER_TOLERANCE = 3.0
#: Likewise, for more than half of the rows of a batch that has `_MIN_ROWS_FOR_SHIFT` rows.
_SHIFT_TOLERANCE = 0.02
_MIN_ROWS_FOR_SHIFT = 10
#: A column that is at its minimum this often, such as an edge pixel, shows little of its range.
_SPARSE_FRACTION = 0.9
_MAX_SAMPLED_ROWS = 2000


@dataclass(frozen=True)
class TrainingRange:
    """The range of each column of the training data.

    Attributes:
        low: Each column's minimum.
        high: Each column's maximum.
        is_sparse: Whether a column was at its minimum in nearly every row.
    """

    low: np.ndarray
    high: np.ndarray
    is_sparse: np.ndarray

    @classmethod
    def from_data(cls, x: np.ndarray) -> Self:
        low = x.min(axis=0).astype(float)
        high = x.max(axis=0).astype(float)
        fraction_at_minimum = np.mean(subsample_evenly(x, _MAX_SAMPLED_ROWS) == low, axis=0)
        return cls(low, high, fraction_at_minimum > _SPARSE_FRACTION)

    def warn_if_out_of_range(self, x: np.ndarray, names: Sequence[str] | None) -> None:
        """Emit an `OutOfRangeWarning` that names the columns which clipping would distort."""
        minima = x.min(axis=0)
        maxima = x.max(axis=0)
        has_outlier = self._is_outside(np.array([minima, maxima]), _OUTLIER_TOLERANCE).any(axis=0)
        sample = subsample_evenly(x, _MAX_SAMPLED_ROWS)
        fraction_outside = self._is_outside(sample, _SHIFT_TOLERANCE).mean(axis=0)
        is_shifted = (fraction_outside > 0.5) & (len(x) >= _MIN_ROWS_FOR_SHIFT)
        is_used = self.high > self.low  # the model ignores a column that was constant
        indices = np.flatnonzero(((has_outlier & ~self.is_sparse) | is_shifted) & is_used).tolist()
        if not indices:
            return
        column_names = indices if names is None else [names[index] for index in indices]
        first = indices[0]
        other_columns = f" So does {format_list(column_names[1:])}." if len(indices) > 1 else ""
        warnings.warn(
            f"The column {format_value(column_names[0])} lies far outside its training range:"
            f" {minima[first]:.4g} to {maxima[first]:.4g}, against {self.low[first]:.4g} to"
            f" {self.high[first]:.4g}.{other_columns} Such values are clipped, so their predictions"
            " may be wrong. Check the units.",
            OutOfRangeWarning,
            stacklevel=4,
        )

    def _is_outside(self, values: np.ndarray, tolerance: float) -> np.ndarray:
        margin = tolerance * (self.high - self.low)
        return (values < self.low - margin) | (values > self.high + margin)
