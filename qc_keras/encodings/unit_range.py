"""The paper's encodings: a feature x in [0, 1] rotates a qubit by 2 asin(sqrt(x))."""

import math
from collections.abc import Callable
from typing import ClassVar

import cirq
import keras
import numpy as np
import sympy
from keras import ops

from qc_keras.backend import Tensor, backend
from qc_keras.encodings import clipping
from qc_keras.encodings.angle import AngleEncoding
from qc_keras.utils import feature_statistics

#: The last row of the weight `bounds` is the maximum distance of a scaled feature from 0.5.
#: Without `adapt`, it admits the new rows that a fitted scaler leaves slightly outside [0, 1].
_DEFAULT_MAX_DISTANCE = 0.75
#: `expect_scaled_inputs` stores this value, and `adapt` a larger one: the dtype's maximum. Both
#: admit any finite feature, and they tell a loaded layer whether to reject an erased batch.
_PRESCALED_MAX_DISTANCE = 2.0**100

#: Within this distance of 0 or 1, RY rotates by under 0.1 from a pole, and RZ has almost no effect.
_POLE_DISTANCE = 0.0025
#: Uniformly distributed values put 0.5% of the rows there. This is four times as many.
_MAX_POLE_FRACTION = 0.02
#: A feature with more rows at the poles is mapped to RY angles from pi / 4 to 3 pi / 4.
_POLE_MARGIN = math.sin(math.pi / 8) ** 2

RotationGate = Callable[[sympy.Symbol], cirq.Gate]


def create_rotation_circuit(gates: tuple[RotationGate, ...], symbol_count: int) -> cirq.Circuit:
    """Apply `gates` to each successive qubit, with the symbols `x_0` to `x_{symbol_count - 1}`."""
    return cirq.Circuit(
        gates[index % len(gates)](symbol).on(cirq.LineQubit(index // len(gates)))
        for index, symbol in enumerate(sympy.symbols(f"x_:{symbol_count}"))
    )


class UnitRangeEncoding(AngleEncoding):
    """Scales each feature to [0, 1] by the range from `adapt`, and clips it."""

    gates: ClassVar[tuple[RotationGate, ...]]
    input_rule = (
        "A feature is NaN, infinite or far outside the range of the encoding, which is [0, 1] or"
        f" the range from `adapt`. {clipping.REMEDY} With `trainable_scale`, its angle may instead"
        " be too large for the layer's dtype to resolve."
    )
    _has_scaled_inputs = False

    def create_circuit(self, num_features: int) -> cirq.Circuit:
        return create_rotation_circuit(self.gates, num_features)

    def add_weights(self) -> None:
        # The rows are each feature's minimum, its span, and its maximum distance from 0.5.
        self.bounds = self.add_feature_weight("bounds", [0, 1, _DEFAULT_MAX_DISTANCE])
        super().add_weights()

    def compute_unscaled_angles(self, inputs: Tensor) -> Tensor:
        minimum, span, _ = ops.unstack(self.bounds.value)
        return _compute_rotation_angles(ops.clip((inputs - minimum) / span, 0.0, 1.0))

    def compute_symbol_values(self, inputs: Tensor) -> Tensor:
        angles = self.compute_scaled_angles(inputs)
        if not self.trainable_scale:
            return angles
        is_resolved = ops.abs(ops.stop_gradient(angles)) <= self.max_angle
        return self.require_valid_rows(ops.all(is_resolved, axis=1, keepdims=True), angles)

    def find_valid_rows(self, inputs: Tensor) -> Tensor:
        minimum, span, max_distance = ops.unstack(self.bounds.value)
        distance = ops.abs((inputs - minimum) / span - 0.5)
        is_admitted = distance <= max_distance
        is_checked = ops.logical_and(is_admitted, max_distance > _PRESCALED_MAX_DISTANCE)
        is_erased = clipping.is_batch_erased(inputs, distance, is_checked)
        return ops.logical_and(
            ops.all(is_admitted, axis=1, keepdims=True), ops.logical_not(is_erased)
        )

    def check_features(self, x: np.ndarray) -> None:
        if x.ndim != 2 or not x.size:
            return
        super().check_features(x)
        if not self.built:
            clipping.check_unit_range(x, _DEFAULT_MAX_DISTANCE)
            return
        minimum, span, max_distance = ops.convert_to_numpy(self.bounds)
        if max_distance[0] < _PRESCALED_MAX_DISTANCE:
            clipping.check_unit_range(x, max_distance[0])
        elif max_distance[0] > _PRESCALED_MAX_DISTANCE and x.shape[1] == self.num_features:
            clipping.check_adapted_range(x, minimum, span)

    @staticmethod
    def compute_input_scaling(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return feature_statistics.compute_min_max_scaling(1, values)

    def expect_scaled_inputs(self) -> None:
        """Clip any finite input from now on. The range and the trained weights are unchanged."""
        self._has_scaled_inputs = True
        minimum, span, _ = ops.convert_to_numpy(self.bounds)
        self._assign_range(minimum, span)

    def fit_statistics(self, x: np.ndarray) -> None:
        self.check_resolution(x)
        minimum = x.min(axis=0)
        span = np.ptp(x, axis=0)
        if self._has_scaled_inputs:
            minimum = np.zeros_like(minimum)
            span = np.ones_like(span)
        is_constant = span == 0
        minimum = minimum - 0.5 * is_constant
        span = span + is_constant

        needs_margin = self._find_features_at_poles(x, minimum, span)
        margin = needs_margin * span * _POLE_MARGIN / (1 - 2 * _POLE_MARGIN)
        self._assign_range(minimum - margin, span + 2 * margin)
        if self.trainable_scale:
            self.fit_scale(x, is_limited=needs_margin)

    def _find_features_at_poles(
        self, x: np.ndarray, minimum: np.ndarray, span: np.ndarray
    ) -> np.ndarray:
        """Find the RY features that often leave a qubit at a pole, where the next RZ is lost."""
        sample = feature_statistics.subsample_evenly(x)
        is_near_minimum = sample <= minimum + _POLE_DISTANCE * span
        is_near_maximum = sample >= minimum + (1 - _POLE_DISTANCE) * span
        # The rows that hold the minimum and the maximum are always at a pole.
        pole_counts = (is_near_minimum | is_near_maximum).sum(axis=0) - 2
        has_next_gate = np.arange(1, self.num_features + 1) % len(self.gates) > 0
        has_next_gate[-1] = False
        return has_next_gate & (pole_counts > _MAX_POLE_FRACTION * len(sample))

    def _assign_range(self, minimum: np.ndarray, span: np.ndarray) -> None:
        max_distance = float(np.finfo(self.compute_dtype).max)
        if self._has_scaled_inputs:
            max_distance = _PRESCALED_MAX_DISTANCE
        self.bounds.assign(np.array([minimum, span, np.full(len(span), max_distance)]))


@keras.saving.register_keras_serializable("qc_keras")
class DualEncoding(UnitRangeEncoding):
    """Encodes two features per qubit. An odd last feature has no RZ after it."""

    kind_name = "dual"
    gates = cirq.ry, cirq.rz


@keras.saving.register_keras_serializable("qc_keras")
class SingleEncoding(UnitRangeEncoding):
    """Encodes one feature per qubit."""

    kind_name = "single"
    gates = (cirq.ry,)


@ops.custom_gradient
def _compute_rotation_angles(x: Tensor) -> tuple[Tensor, Callable]:
    """Compute 2 asin(sqrt(x)) on [0, 1]. The gradient, infinite at 0 and 1, is capped."""

    def compute_gradient(*args: Tensor, upstream: Tensor = None) -> Tensor:
        upstream = args[0] if upstream is None else upstream
        return upstream / backend.math.sqrt(ops.maximum(x * (1 - x), 1e-6))

    # Near 1, asin loses half of its digits and arctan2 does not.
    angles = 2 * backend.arctan2(backend.math.sqrt(x), backend.math.sqrt(1 - x))
    return angles, compute_gradient
