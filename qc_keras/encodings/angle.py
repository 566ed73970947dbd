"""The base class of encodings with one angle per feature and an optional trained scale."""

import math

import numpy as np
from keras import ops

from qc_keras.backend import Tensor
from qc_keras.encodings.base import Encoding
from qc_keras.utils import chunking, feature_statistics

_CENTRE_ANGLE = math.pi / 2
#: The scale that `adapt` sets for this number of features. Fidelity decreases with the sum of
#: squared angles, so wider registers start lower. The values were chosen on validation data.
_REFERENCE_FEATURE_COUNT = 16
_REFERENCE_SCALE = 0.4
_MAX_INITIAL_SCALE = 0.8
#: The minimum standard deviation of an angle, relative to the root mean square over all features.
#: It keeps a nearly constant feature, such as a corner pixel, from being amplified.
_MIN_RELATIVE_STD = 0.25


class AngleEncoding(Encoding):
    """With `trainable_scale`, maps each angle to pi / 2 + scale * (angle - mean) / std."""

    def compute_unscaled_angles(self, inputs: Tensor) -> Tensor:
        """Map each feature to its angle before the trained scale."""
        raise NotImplementedError

    def add_weights(self) -> None:
        if self.trainable_scale:
            initial_scale = min(1, math.sqrt(_REFERENCE_FEATURE_COUNT / self.num_features))
            self.scale = self.add_feature_weight("scale", initial_scale, trainable=True)
            # The rows are the mean and the standard deviation of each unscaled angle.
            self.moments = self.add_feature_weight("moments", [_CENTRE_ANGLE, 1])

    def compute_scaled_angles(self, inputs: Tensor) -> Tensor:
        """Map each feature to its angle after the trained scale, if there is one."""
        angles = self.compute_unscaled_angles(inputs)
        if not self.trainable_scale:
            return angles
        mean, std = ops.unstack(self.moments.value)
        return _CENTRE_ANGLE + (angles - mean) * (self.scale.value / std)

    def fit_scale(self, x: np.ndarray, is_limited: np.ndarray | bool = False) -> None:
        """Set `moments` and `scale`. Where `is_limited`, angles stay within 1 radian of pi / 2."""
        sample = feature_statistics.subsample_evenly(x).astype(self.dtype)
        angles = chunking.map_in_chunks(self.compute_unscaled_angles, sample)
        mean = angles.mean(axis=0, dtype=float)
        std = angles.std(axis=0, dtype=float)
        min_std = _MIN_RELATIVE_STD * math.sqrt(np.mean(std**2))
        std = std.clip(min=min_std if min_std > 0 else 1)
        self.moments.assign(np.array([mean, std]))

        scale = _REFERENCE_SCALE * math.sqrt(_REFERENCE_FEATURE_COUNT / self.num_features)
        scale = min(_MAX_INITIAL_SCALE, scale)
        max_z_score = np.where(is_limited, abs(angles - mean).max(axis=0) / std, 0)
        self.scale.assign(scale / np.maximum(1, scale * max_z_score))
