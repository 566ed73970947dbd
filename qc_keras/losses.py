"""Losses on class fidelities."""

import math
from typing import Any

import keras
from keras import ops

from qc_keras.backend import Tensor, backend, get_dtype, get_tiny_value
from qc_keras.utils.labels import convert_to_one_hot, format_label_error
from qc_keras.utils.validation import validate_choice, validate_positive

OBJECTIVES = ("softmax", "binary", "own_class")

#: If all of a sample's fidelities are below this, their softmax has no usable gradient.
_MIN_SOFTMAX_FIDELITY = 1e-9


@keras.saving.register_keras_serializable("qc_keras")
class FidelityCrossentropy(keras.losses.Loss):
    """Cross-entropy between labels (integers or one-hot) and fidelities.

    When all of a sample's fidelities are under 1e-9, as on a very wide register, the softmax has
    no usable gradient, so that sample gets the whole `"own_class"` term as well.

    Args:
        objective: `"softmax"` is the cross-entropy of `softmax(sharpness * F)`. `"binary"` is the
            paper's Eq. 14, averaged over the classes. `"own_class"` is -log F of the true class
            alone, as in its Algorithm 1.
        sharpness: The factor inside the softmax.
        own_class_weight: Adds this much of the `"own_class"` term to another objective. It keeps
            the winning fidelity large enough to measure in a few thousand shots.
        name: As in Keras.

    Raises:
        ValueError: The objective is unknown, or a number is not positive.

    Examples:
        >>> round(float(FidelityCrossentropy("own_class")([1], [[0.9, 0.5]])), 4)
        0.6931
    """

    def __init__(
        self,
        objective: str = "softmax",
        sharpness: float = 40,
        own_class_weight: float = 0,
        name: str = "fidelity_crossentropy",
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.objective = validate_choice("objective", objective, OBJECTIVES)
        self.sharpness = validate_positive("sharpness", sharpness)
        self.own_class_weight = own_class_weight
        if own_class_weight:
            self.own_class_weight = validate_positive("own_class_weight", own_class_weight)

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        with backend.preserve_variables():
            return super().__call__(*args, **kwargs)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        y_true = ops.convert_to_tensor(y_true)
        y_pred = ops.convert_to_tensor(y_pred)
        class_count = y_pred.shape[-1]
        if class_count == 1 and self.objective == "softmax" and not self.own_class_weight:
            raise ValueError(
                "The softmax objective needs at least 2 classes, but the model has 1 output, so the"
                " loss would be constant. To learn a single class, compile with"
                ' loss=FidelityCrossentropy("own_class"). For labels 0 and 1, compile with'
                ' loss="binary_crossentropy", or use num_classes=2.'
            )
        targets, is_valid = convert_to_one_hot(y_true, y_pred)
        is_one_hot = tuple(y_true.shape[1:]) == tuple(y_pred.shape[1:]) != (1,)
        losses = self._compute_losses(targets, y_pred, is_one_hot)
        # Infinity distinguishes an invalid label from the NaN of an invalid feature.
        return backend.require(is_valid, losses, format_label_error(class_count), marker=math.inf)

    def _compute_losses(self, targets: Tensor, y_pred: Tensor, may_be_soft: bool) -> Tensor:
        if may_be_soft:
            own_class_loss = ops.sum(targets * _compute_negative_log(y_pred), axis=-1)
        else:  # one logarithm per sample
            own_class_loss = _compute_negative_log(ops.sum(targets * y_pred, axis=-1))
        if self.objective == "own_class":
            return own_class_loss
        if self.objective == "binary":
            other_losses = _compute_negative_log(ops.relu(1 - y_pred) + keras.config.epsilon())
            total = own_class_loss + ops.sum((1 - targets) * other_losses, axis=-1)
            return total / y_pred.shape[-1] + self.own_class_weight * own_class_loss
        max_fidelity = ops.max(ops.stop_gradient(y_pred), axis=-1)
        logits = self.sharpness * (y_pred - ops.expand_dims(max_fidelity, -1))
        log_normalizer = backend.math.log(ops.sum(backend.math.exp(logits), axis=-1))
        has_vanished = ops.cast(max_fidelity < _MIN_SOFTMAX_FIDELITY, get_dtype(y_pred))
        weight = has_vanished + self.own_class_weight
        return log_normalizer - ops.sum(targets * logits, axis=-1) + weight * own_class_loss

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "objective": self.objective,
            "sharpness": self.sharpness,
            "own_class_weight": self.own_class_weight,
        }


def _compute_negative_log(fidelities: Tensor) -> Tensor:
    return -backend.math.log(fidelities + get_tiny_value(fidelities))
