"""Adapts estimators, pipelines, Keras models and bare layers to the interface that plots use."""

from collections.abc import Sequence

import keras
import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from qc_keras.circuits.samples import contains_quantum_samples
from qc_keras.engines import Engine, Native
from qc_keras.estimator import QuClassiClassifier
from qc_keras.layers import SwapTestPQC
from qc_keras.models import with_engine
from qc_keras.models.validation import convert_circuits

type SupportedModel = QuClassiClassifier | Pipeline | keras.Layer
type Samples = np.ndarray | pd.DataFrame | Sequence
type Labels = np.ndarray | pd.Series | Sequence
type FeatureNames = np.ndarray | pd.Index | Sequence

_BATCH_SIZE = 1024


class _KerasAdapter:
    """Gives a Keras model or layer the part of `QuClassiClassifier`'s interface that plots use."""

    def __init__(self, model: keras.Layer) -> None:
        last_layer = model
        while isinstance(last_layer, keras.Model) and last_layer.layers:
            last_layer = last_layer.layers[-1]
        if not isinstance(last_layer, SwapTestPQC) or not last_layer.built:
            raise ValueError(
                "A plot needs a fitted QuClassiClassifier or a Pipeline that ends in one, or a"
                f" built SwapTestPQC or a Keras model that ends in one. Received: model={model!r}"
            )
        self.model_ = model
        self.pqc_ = last_layer
        self.classes_ = np.arange(last_layer.num_classes)

    def with_engine(self, engine: Engine) -> "_KerasAdapter":
        return _KerasAdapter(with_engine(self.model_, engine))

    def layer_inputs(self, x: Samples) -> np.ndarray:
        return _compute_last_layer_inputs(self.model_, self._to_array(x))

    def fidelities(self, x: Samples) -> np.ndarray:
        return _call_in_batches(self.model_, self._to_array(x))

    def predict(self, x: Samples) -> np.ndarray:
        return self.fidelities(x).argmax(axis=1)

    def _to_array(self, x: Samples) -> np.ndarray:
        return np.asarray(convert_circuits(self.model_, x))


class _PipelineAdapter:
    """Gives a `Pipeline` the same interface, by applying its transformers to the samples first."""

    def __init__(self, transformers: Pipeline, classifier: "Classifier") -> None:
        self.transformers = transformers
        self.classifier = classifier
        self.model_: keras.Layer = classifier.model_
        self.pqc_: SwapTestPQC = classifier.pqc_
        self.classes_: np.ndarray = classifier.classes_

    def with_engine(self, engine: Engine) -> "_PipelineAdapter":
        return _PipelineAdapter(self.transformers, self.classifier.with_engine(engine))

    def layer_inputs(self, x: Samples) -> np.ndarray:
        return self.classifier.layer_inputs(self.transformers.transform(x))

    def fidelities(self, x: Samples) -> np.ndarray:
        return self.classifier.fidelities(self.transformers.transform(x))

    def predict(self, x: Samples) -> np.ndarray:
        return self.classifier.predict(self.transformers.transform(x))


type Classifier = QuClassiClassifier | _KerasAdapter | _PipelineAdapter


def to_exact_classifier(model: SupportedModel) -> Classifier:
    """Adapt `model`, and replace its engine with `Native()` unless it is an exact simulator."""
    classifier: Classifier
    if isinstance(model, Pipeline):
        classifier = to_exact_classifier(model[-1])
        return _PipelineAdapter(model[:-1], classifier) if len(model) > 1 else classifier
    if isinstance(model, QuClassiClassifier):
        check_is_fitted(model)
        classifier = model
    else:
        classifier = _KerasAdapter(model)
    if classifier.pqc_.engine.is_exact_simulator:
        return classifier
    return classifier.with_engine(Native())


def get_layer_input_names(
    classifier: Classifier, feature_names: FeatureNames | None = None
) -> list[str]:
    """Name each input of the quantum layer.

    `feature_names` names the inputs of `classifier`, and is used if it stores no names itself.
    """
    if isinstance(classifier, _PipelineAdapter):
        transformers = classifier.transformers
        has_names = all(hasattr(step, "get_feature_names_out") for step in transformers)
        output_names = transformers.get_feature_names_out() if has_names else None
        return get_layer_input_names(classifier.classifier, output_names)

    input_count = classifier.pqc_.encoding.num_features
    if isinstance(classifier, QuClassiClassifier):
        if classifier.n_components_:
            return [f"component {index + 1}" for index in range(input_count)]
        if hasattr(classifier, "feature_names_in_"):
            columns = classifier.columns_
            feature_names = columns.feature_names if columns else classifier.feature_names_in_
    elif getattr(classifier.model_, "layers", [classifier.pqc_])[0] is not classifier.pqc_:
        return [f"input {index}" for index in range(input_count)]

    if (
        feature_names is not None
        and len(feature_names) == input_count
        and all(isinstance(name, str) for name in feature_names)
    ):
        return list(feature_names)
    return [f"feature {index}" for index in range(input_count)]


def to_class_indices(classifier: Classifier, y: Labels, sample_count: int) -> np.ndarray:
    """Convert labels, or one-hot rows, to indices into `classifier.classes_`."""
    labels = np.asarray(y)
    if labels.ndim == 0 or len(labels) != sample_count or sample_count == 0:
        raise ValueError(
            f"`y` must have one label for each of the {sample_count} samples in `x`, and at least"
            f" one. Received: y.shape={labels.shape}"
        )
    if labels.ndim == 2 and labels.shape[1] == len(classifier.classes_):
        return labels.argmax(axis=1)
    labels = labels.ravel()
    indices = pd.Index(classifier.classes_).get_indexer(labels)
    unknown_labels = labels[indices < 0].tolist()
    if unknown_labels:
        raise ValueError(
            f"In `y`, the label {unknown_labels[0]!r} is not among the model's classes,"
            f" {classifier.classes_.tolist()}."
        )
    return indices


def predict_class_indices(classifier: Classifier, x: Samples) -> np.ndarray:
    return to_class_indices(classifier, classifier.predict(x), len(x))


def select_samples(x: Samples, indices: np.ndarray) -> Samples:
    """Index `x` by position. A data frame stays one, and circuits come back as a list."""
    if contains_quantum_samples(x):
        circuits = list(x)
        return [circuits[index] for index in indices]
    if isinstance(x, pd.DataFrame):
        return x.iloc[indices]
    return np.asarray(x)[indices]


def _compute_last_layer_inputs(model: keras.Layer, x: np.ndarray) -> np.ndarray:
    if isinstance(model, SwapTestPQC):
        return x
    last_layer = model.layers[-1]
    if isinstance(model, keras.Sequential):
        for layer in model.layers[:-1]:
            x = _call_in_batches(layer, x)
    else:
        x = _call_in_batches(keras.Model(model.input, last_layer.input), x)
    return _compute_last_layer_inputs(last_layer, x)


def _call_in_batches(layer: keras.Layer, x: np.ndarray) -> np.ndarray:
    outputs = (layer(x[start : start + _BATCH_SIZE]) for start in range(0, len(x), _BATCH_SIZE))
    return np.concatenate([keras.ops.convert_to_numpy(output) for output in outputs])
