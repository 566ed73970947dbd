"""Selects rows by class and by count, and splits them into training and held-out rows."""

import warnings
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qc_keras.data.samples import Samples
from qc_keras.data.text import find_matches, normalize_label
from qc_keras.exceptions import DataError, DataWarning, EvaluationWarning
from qc_keras.utils.formatting import format_list, format_value

type RowsByClass = dict[Hashable, np.ndarray]

DEFAULT_HOLDOUT = 0.2

_MAX_CLASSES = 1000
#: With more classes than this, the classes must average `_MIN_ROWS_PER_CLASS` rows.
_MAX_UNCHECKED_CLASSES = 30
_MIN_ROWS_PER_CLASS = 3


@dataclass(frozen=True)
class Selection:
    """A filter on rows.

    Attributes:
        classes: The labels to keep. If it is empty, every label is kept.
        max_rows: The size of a random, stratified sample of the rows that remain.
        seed: The seed of the sample and of the split.
    """

    classes: Sequence[str] = ()
    max_rows: int | None = None
    seed: int = 0


def split(
    samples: Samples, selection: Selection, holdout: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the training rows and of the held-out rows.

    Every class keeps at least one training row.
    """
    rows = filter_by_class(samples, np.arange(len(samples.x)), selection.classes)
    rows_by_class = _shuffle_and_group_by_class(samples, rows, selection.seed)
    _check_classes(samples, rows_by_class)
    if samples.is_test is None:
        fraction = DEFAULT_HOLDOUT if holdout is None else holdout
        held_out_rows = _select_holdout(rows_by_class, fraction)
    elif holdout is None:
        held_out_rows = rows[samples.is_test[rows]]
    else:
        raise DataError(
            f"`holdout` must not be set, because {samples.source} has its own test rows."
            f" Received: holdout={holdout!r}"
        )
    training_rows = np.setdiff1d(rows, held_out_rows, assume_unique=True)
    held_out_labels = set(pd.unique(samples.labels[held_out_rows]))
    untrained_labels = held_out_labels - set(pd.unique(samples.labels[training_rows]))
    if untrained_labels:
        label_list = format_list(sorted(untrained_labels))
        raise DataError(f"{samples.source} has no training rows labelled {label_list}.")
    return (
        limit_rows(samples, training_rows, selection),
        limit_rows(samples, held_out_rows, selection),
    )


def select_rows(samples: Samples, selection: Selection) -> np.ndarray:
    """Return the indices of the selected rows with none held out, for cross-validation."""
    rows = filter_by_class(samples, np.arange(len(samples.x)), selection.classes)
    _check_classes(samples, _shuffle_and_group_by_class(samples, rows, selection.seed))
    return limit_rows(samples, rows, selection)


def find_class_indices(labels: np.ndarray, model_classes: np.ndarray) -> np.ndarray:
    """Return the index of each label in `model_classes`, or -1 unless exactly one class matches."""
    codes, unique_labels = pd.factorize(labels)
    candidates = find_matches(
        map(str, unique_labels), list(map(str, model_classes)), normalize_label
    )
    unique_indices = [indices[0] if len(indices) == 1 else -1 for indices in candidates]
    return np.array(unique_indices, int)[codes]


def to_model_labels(samples: Samples, rows: np.ndarray, model_classes: np.ndarray) -> np.ndarray:
    """Replace the label of each of `rows` with the matching entry of `model_classes`."""
    labels = samples.labels[rows]
    indices = find_class_indices(labels, model_classes)
    unknown_labels = pd.unique(labels[indices < 0])
    if len(unknown_labels):
        raise DataError(
            f"{samples.source} has the label {format_list(unknown_labels)}, but the model's classes"
            f" are {format_list(model_classes)}. Correct those rows, or select the others with"
            " `classes`."
        )
    return model_classes[indices]


def filter_by_class(samples: Samples, rows: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Return the `rows` whose label is in `classes`, or all of them if `classes` is empty."""
    if not classes:
        return rows
    codes, labels = pd.factorize(samples.labels[rows], sort=True)
    matching_codes = find_matches(classes, list(map(str, labels)), normalize_label)
    missing_classes = [
        name for name, matched in zip(classes, matching_codes, strict=True) if not matched
    ]
    if missing_classes:
        raise DataError(
            f"`classes` names {format_list(missing_classes)}, but the labels in use are"
            f" {format_list(labels)}."
        )
    return rows[np.isin(codes, np.concatenate(matching_codes))]


def limit_rows(samples: Samples, rows: np.ndarray, selection: Selection) -> np.ndarray:
    """Draw `selection.max_rows` of `rows`, in proportion to the sizes of the classes."""
    if selection.max_rows is None or len(rows) <= selection.max_rows:
        return rows
    class_indices, _ = pd.factorize(samples.labels[rows], sort=True)
    indices = subsample_stratified(
        class_indices, selection.max_rows, selection.seed, break_ties_by_class=True
    )
    return rows[indices]


def subsample_stratified(
    class_indices: np.ndarray, max_rows: int, seed: int, *, break_ties_by_class: bool = False
) -> np.ndarray:
    """Return the sorted indices of random rows, with every class present in proportion.

    Args:
        class_indices: The class of each row. Every class gets one row before any gets a second.
        max_rows: The size of the sample.
        seed: The seed of the sample.
        break_ties_by_class: Whether the lowest class, and not a random one, gets a remaining row.
    """
    indices = np.random.default_rng(seed).permutation(len(class_indices))
    shuffled_classes = class_indices[indices]
    ranks_in_class = pd.Series(indices).groupby(shuffled_classes).cumcount().to_numpy()
    quantiles = ranks_in_class / np.bincount(class_indices)[shuffled_classes]
    sort_keys = [shuffled_classes, quantiles] if break_ties_by_class else [quantiles]
    return np.sort(indices[np.lexsort(sort_keys)[:max_rows]])


def _shuffle_and_group_by_class(samples: Samples, rows: np.ndarray, seed: int) -> RowsByClass:
    shuffled_rows = np.random.default_rng(seed).permutation(rows)
    indices_by_class = pd.Series(shuffled_rows).groupby(samples.labels[shuffled_rows]).indices
    return {label: shuffled_rows[indices] for label, indices in indices_by_class.items()}


def _select_holdout(rows_by_class: RowsByClass, fraction: float) -> np.ndarray:
    """Take `fraction` of each class's rows, and always leave one for training."""
    held_out_rows = []
    unscored_labels = []
    for label, rows in rows_by_class.items():
        held_out_count = min(len(rows) - 1, round(fraction * len(rows)))
        held_out_rows.append(rows[:held_out_count])
        if held_out_count == 0:
            unscored_labels.append(label)
    if fraction and unscored_labels:
        warnings.warn(
            "These classes have too few rows to hold any out, so they are trained on and not"
            f" scored: {format_list(unscored_labels)}.",
            EvaluationWarning,
            stacklevel=3,
        )
    return np.sort(np.concatenate(held_out_rows))


def _check_classes(samples: Samples, rows_by_class: RowsByClass) -> None:
    """Raise if there are too few or too many classes, and warn about near-duplicate labels."""
    labels = list(rows_by_class)
    if len(labels) < 2:
        raise DataError(
            f"Every row has the label {format_list(labels)}, but training needs two classes."
        )
    row_count = sum(map(len, rows_by_class.values()))
    plausible_class_count = max(_MAX_UNCHECKED_CLASSES, row_count // _MIN_ROWS_PER_CLASS)
    if len(labels) > min(_MAX_CLASSES, plausible_class_count):
        origin = f"The column {format_value(samples.target)}" if samples.target else samples.source
        raise DataError(
            f"{origin} has {len(labels):,} different labels in {row_count:,} rows, like a"
            " measurement or an identifier. A classifier needs a few classes, at most"
            f" {_MAX_CLASSES:,}."
        )
    labels_by_key = defaultdict(list)
    for label in labels:
        labels_by_key[normalize_label(str(label))].append(label)
    similar_labels = [
        label for group in labels_by_key.values() if len(group) > 1 for label in group
    ]
    if similar_labels:
        warnings.warn(
            f"These labels look alike, but are different classes: {format_list(similar_labels)}.",
            DataWarning,
            stacklevel=2,
        )
