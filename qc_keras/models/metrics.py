"""Gives Keras's stock metrics the labels and the probabilities that they expect."""

import re
from typing import Any

import keras
from keras import ops

from qc_keras.backend import Tensor
from qc_keras.losses import FidelityCrossentropy
from qc_keras.models.inspection import get_last_operation
from qc_keras.utils.labels import convert_to_one_hot

#: The inputs of a stock metric, by the name of its class or function. The first match applies.
_INPUT_FORMATS = {
    "^(accuracy|iou|meaniou)$": "predicted_indices",
    "^sparse": "label_indices",
    "^(binary|auc|precision|recall|sensitivity|specificity|true|false)": "binary",
    "categorical|score$|^onehot|^kl": "one_hot",
}
#: Keras chooses the class for these names. With two or more classes it only ranks the outputs.
_ACCURACY_NAMES = ("accuracy", "acc")
_CLASS_SELECTION_OPTIONS = ("class_id", "top_k", "num_labels", "label_weights")


def adapt_metrics(metrics: Any, loss: Any, model: keras.Model) -> Any:
    """Wrap the stock metrics of each output whose loss is a `FidelityCrossentropy`."""
    if isinstance(loss, dict) and isinstance(metrics, dict):
        return {name: adapt_metrics(metrics[name], loss.get(name), model) for name in metrics}
    losses = keras.tree.flatten(loss)
    if len(losses) > 1 and isinstance(metrics, list | tuple) and len(metrics) == len(losses):
        return [adapt_metrics(*pair, model) for pair in zip(metrics, losses, strict=True)]
    if len(losses) > 1 or not isinstance(losses[0], FidelityCrossentropy):
        return keras.tree.map_structure(_unwrap_metric, metrics)
    is_single_class = getattr(get_last_operation(model), "num_classes", None) == 1
    return keras.tree.map_structure(
        lambda metric: _wrap_metric(metric, losses[0].sharpness, is_single_class), metrics
    )


def _wrap_metric(identifier: Any, sharpness: float, is_single_class: bool) -> Any:
    if identifier in _ACCURACY_NAMES and is_single_class:
        return OnProbabilities("binary_accuracy", sharpness, name=identifier)
    if identifier is None or identifier in _ACCURACY_NAMES:
        return identifier
    is_crossentropy = identifier in ("crossentropy", "ce")
    metric = keras.metrics.get("sparse_categorical_crossentropy" if is_crossentropy else identifier)
    if _get_input_format(metric) is None:
        return identifier
    name = identifier if isinstance(identifier, str) else getattr(metric, "name", None)
    return OnProbabilities(metric, sharpness, name=name or metric.__name__)


def _unwrap_metric(metric: Any) -> Any:
    """Files from release 0.2.0 hold wrapped metrics under other losses too."""
    if not isinstance(metric, OnProbabilities):
        return metric
    metric.metric.name = metric.name
    return metric.metric


def _get_input_format(metric: Any) -> str | None:
    """Look up the format that a stock metric expects. A user's own metric has none."""
    definitions = type(metric).__mro__ if isinstance(metric, keras.Metric) else [metric]
    for definition in definitions:
        if getattr(definition, "__module__", "").startswith("keras."):
            name = getattr(definition, "__name__", "").lower().replace("_", "")
            formats = (value for key, value in _INPUT_FORMATS.items() if re.search(key, name))
            return next(formats, None)
    return None


@keras.saving.register_keras_serializable("qc_keras")
class OnProbabilities(keras.Metric):
    """A stock metric of softmax(sharpness * F). With two classes, class 1 is the positive one.

    A single class has no softmax, so its fidelity is its probability.
    """

    def __init__(self, metric: Any, sharpness: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        metric = keras.metrics.get(metric)
        self.sharpness = sharpness
        self._input_format = _get_input_format(metric)
        self._metric_config = keras.saving.serialize_keras_object(metric)
        is_function = not isinstance(metric, keras.Metric)
        self.metric = keras.metrics.MeanMetricWrapper(metric) if is_function else metric

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        scores = ops.convert_to_tensor(y_pred, self.dtype)
        labels, _ = convert_to_one_hot(ops.convert_to_tensor(y_true, self.dtype), scores)
        class_count = scores.shape[-1]
        if class_count > 1:
            scores = ops.softmax(self.sharpness * scores)
        if self._input_format == "binary":
            options = (getattr(self.metric, name, None) for name in _CLASS_SELECTION_OPTIONS)
            if class_count == 2 and all(option is None for option in options):
                labels = labels[..., 1:]
                scores = scores[..., 1:]
            if len(getattr(sample_weight, "shape", ())) == 1:
                sample_weight = sample_weight[:, None]
        if self._input_format in ("label_indices", "predicted_indices"):
            labels = ops.argmax(labels, axis=-1)
        if self._input_format == "predicted_indices" and getattr(
            self.metric, "sparse_y_pred", True
        ):
            scores = ops.argmax(scores, axis=-1)
        self.metric.update_state(labels, scores, sample_weight=sample_weight)

    def result(self) -> Tensor:
        return self.metric.result()

    def reset_state(self) -> None:
        self.metric.reset_state()

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "metric": self._metric_config, "sharpness": self.sharpness}
