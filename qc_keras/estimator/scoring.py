"""Computes the metrics that `QuClassiClassifier.report` returns."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.metrics import roc_auc_score

from qc_keras.engines import Engine, Native
from qc_keras.estimator import inference, shot_noise
from qc_keras.layers import SwapTestPQC
from qc_keras.utils.feature_statistics import subsample_evenly
from qc_keras.utils.formatting import format_list

#: A `QuClassiClassifier`. Its module imports this one, so the class cannot be named here.
Estimator = Any

#: The loss of accuracy that the reported `fewest_shots` allows: half a point.
_ACCURACY_TOLERANCE = 0.005
_MAX_ROWS_FOR_SHOT_SEARCH = 10_000


def create_report(
    estimator: Estimator, x: ArrayLike, y: np.ndarray, engine: Engine
) -> dict[str, Any]:
    """Score `x` and `y` exactly and on `engine`. With no rows, each score is `None`."""
    exact_model = estimator.with_engine(Native())
    engine_model = estimator.with_engine(engine)
    pqc = exact_model.pqc_
    classes = exact_model.classes_
    unknown_labels = set(y.tolist()) - set(classes.tolist())
    if unknown_labels:
        raise ValueError(
            f"`y` has {format_list(unknown_labels)}, but the model's classes are"
            f" {format_list(classes)}."
        )
    labels = np.searchsorted(classes, y)
    has_rows = len(labels) > 0
    min_shots = _find_min_shots(exact_model, x, labels, engine.test) if has_rows else None
    engine_costs = compute_costs(engine_model.pqc_)
    report: dict[str, Any] = {
        "scored_rows": len(labels),
        "engine": engine.name,
        "test": engine.test,
        "shots": engine.shots,
        "encoding": pqc.encoding.kind_name,
        "parameters": engine_costs["parameters"],
        "qubits": engine_costs["qubits"],
        "states_per_class": pqc.states_per_class,
        "circuits_per_prediction": pqc.circuits_per_prediction,
        "fewest_shots": min_shots,
        "fewest_shots_per_prediction": (
            None if min_shots is None else min_shots * pqc.circuits_per_prediction
        ),
        "classes": classes.tolist(),
    }

    def predict_indices(model: Estimator) -> np.ndarray:
        return np.searchsorted(classes, model.predict(x)) if has_rows else labels

    predictions = predict_indices(exact_model)
    report |= _score_predictions(labels, predictions, len(classes))
    engine_scores = _score_predictions(labels, predict_indices(engine_model), len(classes))
    report |= {f"{name}_at_shots": score for name, score in engine_scores.items()}

    is_correct = predictions == labels
    precisions = _compute_group_accuracies(predictions, is_correct).to_dict()
    recalls = _compute_group_accuracies(labels, is_correct).to_dict()
    has_several_classes = len(set(labels)) > 1
    return report | {
        "precision": [precisions.get(index) for index in range(len(classes))],
        "recall": [recalls.get(index) for index in range(len(classes))],
        "auc": _compute_auc(labels, exact_model.predict_proba(x)) if has_several_classes else None,
        "majority_baseline": float(np.bincount(labels).max() / len(labels)) if has_rows else None,
    }


def compute_accuracies(labels: np.ndarray, is_correct: np.ndarray) -> dict[str, Any]:
    """Compute the accuracy, and the mean recall of the classes that occur in `labels`."""
    if not len(labels):
        return {"accuracy": None, "balanced_accuracy": None}
    recalls = _compute_group_accuracies(labels, is_correct)
    return {"accuracy": float(is_correct.mean()), "balanced_accuracy": float(recalls.mean())}


def compute_costs(pqc: SwapTestPQC) -> dict[str, int]:
    """Count the trainable parameters, the test circuit's qubits and the circuits per prediction."""
    return {
        "parameters": sum(math.prod(weight.shape) for weight in pqc.trainable_weights),
        "qubits": pqc.num_qubits,
        "circuits": pqc.circuits_per_prediction,
    }


def _find_min_shots(exact_model: Estimator, x: Any, labels: np.ndarray, test: str) -> int | None:
    inputs = exact_model.layer_inputs(subsample_evenly(x, _MAX_ROWS_FOR_SHOT_SEARCH))
    labels = subsample_evenly(labels, _MAX_ROWS_FOR_SHOT_SEARCH)
    state_fidelities = inference.compute_state_fidelities(exact_model.pqc_, inputs)
    return shot_noise.find_min_shots(state_fidelities, labels, test, _ACCURACY_TOLERANCE)


def _score_predictions(
    labels: np.ndarray, predictions: np.ndarray, class_count: int
) -> dict[str, Any]:
    confusion_matrix = np.zeros((class_count, class_count), int)
    np.add.at(confusion_matrix, (labels, predictions), 1)
    accuracies = compute_accuracies(labels, predictions == labels)
    return accuracies | {"confusion_matrix": confusion_matrix.tolist()}


def _compute_group_accuracies(groups: np.ndarray, is_correct: np.ndarray) -> pd.Series:
    """Compute the fraction of correct rows for each value that occurs in `groups`."""
    return pd.Series(is_correct).groupby(groups).mean()


def _compute_auc(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Average the one-against-the-rest AUC over the classes that occur in `labels`."""
    scores = [roc_auc_score(labels == label, probabilities[:, label]) for label in set(labels)]
    return float(np.mean(scores))
