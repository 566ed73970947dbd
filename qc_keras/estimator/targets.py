"""Validates and encodes labels and row weights."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets

from qc_keras.estimator.rows import Rows
from qc_keras.utils import private_api

_MAX_FRACTIONAL_CLASSES = 50


def create_dataset(
    x: np.ndarray, y: np.ndarray, sample_weight: ArrayLike | None, class_weight: dict | str | None
) -> tuple[Rows, np.ndarray]:
    """Drop the rows of zero weight, encode the labels, and normalize the weights to mean 1.

    Returns:
        The dataset, and the sorted classes that its labels index.
    """
    classes, labels = _encode_labels(y)
    weights = _compute_row_weights(classes, labels, sample_weight, class_weight)
    has_weight = weights > 0
    if not has_weight.all():
        x = x[has_weight]
        weights = weights[has_weight]
        classes, labels = _encode_labels(y[has_weight])
    if len(classes) < 2:
        raise ValueError(
            f"`y` must have at least two classes, but has only one class, {classes.tolist()[0]!r}."
        )
    weights = weights / weights.mean()
    return Rows(x, labels.astype("int32"), weights.astype("float32")), classes


def _encode_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each row's index into them."""
    try:
        classes, labels = np.unique(y, return_inverse=True)
    except TypeError:
        type_names = sorted({type(label).__name__ for label in y})
        raise ValueError(
            "`y` must have labels of one type; drop any rows that have no label."
            f" Received the types {type_names}."
        ) from None
    # scikit-learn treats any fraction as a regression target, but grades such as 2.5 are classes.
    has_repeated_values = len(classes) <= min(_MAX_FRACTIONAL_CLASSES, len(y) // 2)
    may_be_continuous = y.dtype.kind == "f" and not has_repeated_values
    check_classification_targets(y if may_be_continuous else labels)
    return classes, labels


def _compute_row_weights(
    classes: np.ndarray,
    labels: np.ndarray,
    sample_weight: ArrayLike | None,
    class_weight: dict | str | None,
) -> np.ndarray:
    weights = private_api.validate_sample_weight(sample_weight, labels)
    if isinstance(class_weight, dict):
        weights = weights * _get_class_factors(classes, class_weight)[labels]
    elif class_weight is not None:
        weights = weights * compute_sample_weight(class_weight, labels)
    if not weights.any():
        raise ValueError(
            "`sample_weight` and `class_weight` give every row a weight of zero. At least one"
            " weight must be positive."
        )
    return weights


def _get_class_factors(classes: np.ndarray, class_weight: dict) -> np.ndarray:
    """Look up each class in `class_weight`, with a default of 1."""
    unknown_labels = set(class_weight) - set(classes.tolist())
    if unknown_labels:
        raise ValueError(f"`class_weight` has labels that are not in `y`: {list(unknown_labels)}")
    factors = np.array([class_weight.get(label, 1) for label in classes.tolist()], float)
    if not np.all((factors >= 0) & np.isfinite(factors)):
        raise ValueError(
            f"`class_weight` must be finite and non-negative. Received: class_weight={class_weight}"
        )
    return factors
