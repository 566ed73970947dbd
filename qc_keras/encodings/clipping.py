"""Rejects inputs that clipping to the range of a unit-range encoding would erase.

After `adapt` there is one rule: a batch is erased if more than three quarters of its nonzero values
are out of range. Zeros are not counted, because they are the same at every scale. A few rows may
all be ordinary outliers, so in a small batch only the values that are far out of range count.
"""

import numpy as np
from keras import ops

from qc_keras.backend import Tensor
from qc_keras.exceptions import InvalidInputError
from qc_keras.utils import feature_statistics

REMEDY = "Scale the features to that range, or call the layer's adapt(x) on the raw features."

#: The number of rows from which the distribution of a batch is meaningful.
_MIN_ROW_COUNT = 16

#: Clipping retains 0.58 of the standard deviation of a feature that is centred on 0, and 0.88 of
#: that of a feature that is uniform on [-0.2, 1.2].
_MIN_RETAINED_STD_RATIO = 0.7
_NEGLIGIBLE_STD = 0.02

_MAX_OUT_OF_RANGE_FRACTION = 0.75
#: A scaled value this far from 0.5 lies one span outside the range.
_FAR_DISTANCE = 1.5
#: A value within this fraction of the span from the range is not out of range.
_RANGE_TOLERANCE = 1e-3
_MAX_SAMPLED_ROWS = 1024


def check_unit_range(x: np.ndarray, max_distance: float) -> None:
    """Check finite rows for an encoding that has not been adapted."""
    if x.min() >= 0 and x.max() <= 1:
        return
    is_far = abs(x - 0.5) > max_distance
    if is_far.any():
        row, column = np.unravel_index(is_far.argmax(), x.shape)
        raise InvalidInputError(
            f"Row {row}, column {column} is {x[row, column]:.3g}, far outside the range [0, 1]."
            f" {REMEDY}"
        )
    std = x.std(axis=0)
    is_varying = std > min(_NEGLIGIBLE_STD, std.max() / 2)
    is_erased = is_varying & (x.clip(0, 1).std(axis=0) < _MIN_RETAINED_STD_RATIO * std)
    if len(x) >= _MIN_ROW_COUNT and is_erased.any():
        raise InvalidInputError(
            f"Much of column {is_erased.argmax()} lies outside the range [0, 1], so clipping would"
            f" remove its variation. {REMEDY}"
        )


def check_adapted_range(x: np.ndarray, minimum: np.ndarray, span: np.ndarray) -> None:
    """Check finite rows against the range that `adapt` learned."""
    sample = feature_statistics.subsample_evenly(x, _MAX_SAMPLED_ROWS).astype(float)
    distance = abs((sample - minimum) / span - 0.5)
    is_nonzero = sample != 0
    max_count = _MAX_OUT_OF_RANGE_FRACTION * is_nonzero.sum()
    tolerance = _RANGE_TOLERANCE + 2 * np.finfo(span.dtype).eps * abs(minimum) / span
    is_out_of_range = is_nonzero & (distance > 0.5 + tolerance)
    if is_out_of_range.sum() <= max_count:
        return

    # The outputs of a sigmoid leave their adapted range as the layers before it are trained.
    is_in_unit_range = abs(sample - 0.5) <= 0.5
    # Distinct rows are counted, because batches are padded by repeating their rows.
    if len(np.unique(sample, axis=0)) >= _MIN_ROW_COUNT:
        may_be_sigmoid = abs(minimum + span / 2 - 0.5) <= 0.5
        is_out_of_range &= ~(is_in_unit_range & may_be_sigmoid)
    else:
        is_out_of_range &= ~is_in_unit_range & (distance > _FAR_DISTANCE)
    if is_out_of_range.sum() > max_count:
        row, column = np.unravel_index(is_out_of_range.argmax(), sample.shape)
        raise InvalidInputError(
            f"{is_out_of_range.sum() / is_nonzero.sum():.0%} of the nonzero values lie outside the"
            " range that `adapt` learned, so clipping would erase them. For example, column"
            f" {column} has {sample[row, column]:.3g}, and its range is"
            f" [{minimum[column]:.3g}, {minimum[column] + span[column]:.3g}]. {REMEDY}"
        )


def is_batch_erased(inputs: Tensor, distance: Tensor, is_checked: Tensor) -> Tensor:
    """Apply `check_adapted_range` in compiled code, where every batch is treated as a small one.

    Args:
        inputs: The raw features.
        distance: The distance of each scaled feature from 0.5.
        is_checked: A mask of the values that may count as out of range.
    """
    is_far = ops.logical_and(distance > _FAR_DISTANCE, ops.abs(inputs - 0.5) > 0.5)
    far_counts = ops.cast(ops.logical_and(is_far, is_checked), "float32")
    nonzero_counts = ops.cast(ops.not_equal(inputs, 0), "float32")
    return ops.sum(far_counts - _MAX_OUT_OF_RANGE_FRACTION * nonzero_counts) > 0
