"""Converts a model's fidelities to the probabilities that its loss trains."""

from typing import Any

import keras
import numpy as np
from scipy.special import expit, softmax

from qc_keras.layers import quantum_layers
from qc_keras.losses import FidelityCrossentropy
from qc_keras.models import batches, confidence, validation
from qc_keras.utils import arrays

_CATEGORICAL_LOSSES = (
    keras.losses.categorical_crossentropy,
    keras.losses.categorical_focal_crossentropy,
    keras.losses.sparse_categorical_crossentropy,
)


def predict_probabilities(model: keras.Model, x: Any, **predict_options: Any) -> np.ndarray:
    loss = _find_loss(model)
    pqc = quantum_layers(model)[-1]
    if not isinstance(loss, FidelityCrossentropy) or pqc.num_classes == 1:
        return _apply_output_link(loss, model.predict(x, **predict_options).astype(float))
    temperature = 1 / loss.sharpness
    if pqc.engine.shots:
        vectors = validation.convert_circuits(model, x)  # the circuits live as long as this does
        steps = predict_options.pop("steps", None)
        x = batches.merge_batches(vectors, None, None, predict_options.get("batch_size"), steps)[0]
        indices = confidence.select_simulated_rows(batches.count_rows(x))
        sample = keras.tree.map_structure(lambda array: _take_rows(array, indices), x)
        temperature = confidence.fit_shot_temperature(model, sample, temperature)
    return softmax(model.predict(x, **predict_options).astype(float) / temperature, axis=-1)


def _find_loss(model: keras.Layer) -> Any:
    """Get the model's loss, that of a model which it wraps, or else the default loss."""
    if getattr(model, "loss", None) is not None:
        return keras.losses.get(keras.tree.flatten(model.loss)[0])
    if isinstance(model, keras.Sequential):
        return _find_loss(model.layers[-1])
    return FidelityCrossentropy()


def _apply_output_link(loss: Any, outputs: np.ndarray) -> np.ndarray:
    is_categorical = getattr(loss, "fn", loss) in _CATEGORICAL_LOSSES
    if isinstance(loss, keras.Loss) and loss.get_config().get("from_logits"):
        return softmax(outputs, axis=-1) if is_categorical else expit(outputs)
    if is_categorical:
        outputs = outputs.clip(min=np.finfo(float).tiny)
        return outputs / outputs.sum(axis=-1, keepdims=True)
    return outputs


def _take_rows(array: Any, indices: np.ndarray) -> np.ndarray:
    if arrays.is_dense(array):
        return batches.convert_array(array)[indices]
    return arrays.as_array(array.tocsr()[indices])
