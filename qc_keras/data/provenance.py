"""Records the table that a model was trained on, so that evaluation can exclude its rows."""

import base64
import hashlib
import warnings
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from qc_keras.data import splits
from qc_keras.data.number_parsing import has_numeric_dtype
from qc_keras.data.samples import Samples
from qc_keras.data.sources import Estimator, read_for_model
from qc_keras.data.table import ReadOptions
from qc_keras.data.text import MISSING_CATEGORIES, factorize_text, normalize_label
from qc_keras.exceptions import DataError, EvaluationWarning

_CHECKSUM_DTYPE = "<u4"
#: Data with this fraction of the training rows is the training file, possibly edited.
_SAME_FILE_FRACTION = 0.9
#: Other data causes a warning if this fraction of its rows equal training rows.
_OVERLAP_WARNING_FRACTION = 0.05
_DEFAULT_OPTIONS = ReadOptions()


@dataclass(frozen=True)
class Provenance:
    """The origin of a model's training data. It holds nothing that identifies a single row.

    Attributes:
        target: The name of the label column.
        chose_classes: Whether training was restricted to some of the classes.
        source_column_count: The number of columns in the training file, if that was a table.
        row_count: The number of labelled rows in the table, for training or not.
        table_digest: The SHA-256 digest of those rows, sorted. It is empty if the source has its
            own test rows.
        split: One bit for each sorted row, set if the model was trained on it, in base64.
    """

    target: str | None = None
    chose_classes: bool = False
    source_column_count: int | None = None
    row_count: int = 0
    table_digest: str = ""
    split: str = ""

    @classmethod
    def from_training_rows(
        cls, estimator: Estimator, samples: Samples, rows: np.ndarray, classes: Sequence[str]
    ) -> Self:
        """Record that `estimator` was trained on `rows` of `samples`, restricted to `classes`."""
        if samples.is_test is not None:
            return cls(samples.target, bool(classes))
        digest, order = _compute_table_digest(samples, len(samples.x), estimator)
        is_training_row = np.zeros(len(order), bool)
        is_training_row[rows] = True
        split = base64.b64encode(np.packbits(is_training_row[order]).tobytes()).decode()
        column_count = samples.source_column_count
        return cls(samples.target, bool(classes), column_count, len(order), digest, split)

    def find_training_rows(self, samples: Samples, estimator: Estimator) -> np.ndarray | None:
        """Mark the training rows, if `samples` starts with the recorded table in any row order."""
        if not self.table_digest:
            return None
        split = np.unpackbits(np.frombuffer(base64.b64decode(self.split), np.uint8))
        if len(samples.x) >= self.row_count:
            digest, order = _compute_table_digest(samples, self.row_count, estimator)
            if digest == self.table_digest:
                is_training_row = np.zeros(len(samples.x), bool)
                is_training_row[order] = split[: self.row_count]
                return is_training_row
        if len(samples.x) >= _SAME_FILE_FRACTION * split.sum():
            warnings.warn(
                f"{samples.source} is not the table that the model was trained on, so all of its"
                " rows are scored. If it is an edited copy, the score is too high.",
                EvaluationWarning,
                stacklevel=2,
            )
        return None


@dataclass(frozen=True)
class ChecksumProvenance:
    """The origin of a model's training data, as releases 0.1.0 and 0.2.0 recorded it.

    Attributes:
        target: The name of the label column.
        chose_classes: Whether training was restricted to some of the classes.
        checksums: The sorted CRC-32 checksums of the training rows, in base64.
    """

    target: str | None
    chose_classes: bool
    checksums: str

    def find_training_rows(self, samples: Samples, estimator: Estimator) -> np.ndarray | None:
        """Mark the training rows, if `samples` contains nearly all of them."""
        training_checksums = np.frombuffer(base64.b64decode(self.checksums), _CHECKSUM_DTYPE)
        initial_values = splits.find_class_indices(samples.labels, estimator.classes_) + 1
        rows = np.ascontiguousarray(_convert_to_matrix(pd.DataFrame(samples.x, copy=False)))
        checksums = np.fromiter(map(zlib.crc32, rows, initial_values.tolist()), _CHECKSUM_DTYPE)
        # Mark the first n occurrences of each checksum that occurs n times in the training rows.
        starts = training_checksums.searchsorted(checksums, "left")
        stops = training_checksums.searchsorted(checksums, "right")
        occurrence_indices = pd.Series(checksums).groupby(checksums).cumcount().to_numpy()
        is_training_row = occurrence_indices < stops - starts

        overlap_count = int(is_training_row.sum())
        if overlap_count and overlap_count >= _SAME_FILE_FRACTION * len(training_checksums):
            return is_training_row
        # Features with few distinct values make new rows equal training rows, so keep the matches.
        if overlap_count >= _OVERLAP_WARNING_FRACTION * len(rows):
            warnings.warn(
                f"{overlap_count:,} of the {len(rows):,} rows equal rows that the model was trained"
                " on. If they are the same samples, the score is too high.",
                EvaluationWarning,
                stacklevel=2,
            )
        return None


def read_labelled_rows(
    source: str,
    estimator: Estimator,
    selection: splits.Selection,
    *,
    unseen: bool,
    target: str | None = None,
    options: ReadOptions = _DEFAULT_OPTIONS,
) -> tuple[np.ndarray | pd.DataFrame, np.ndarray, bool]:
    """Read labelled samples for a fitted estimator.

    Args:
        source: A file, or the name of a built-in dataset.
        estimator: The fitted estimator.
        selection: The filter on the rows.
        unseen: Whether to exclude the rows that `estimator` was trained on.
        target: The label column. Defaults to the one that training used.
        options: How to read the file.

    Returns:
        The features, the labels as entries of `estimator.classes_`, and whether the rows are known
        to be held out.
    """
    provenance = estimator.provenance_
    classes = estimator.classes_
    target = target or provenance.target
    samples = read_for_model(source, estimator, labelled=True, target=target, options=options)
    rows = samples.get_prediction_rows(classes)
    is_held_out = samples.is_test is not None
    if unseen and not is_held_out:
        rows, is_held_out = _exclude_training_rows(samples, estimator)
    if provenance.chose_classes and not selection.classes:
        has_known_label = splits.find_class_indices(samples.labels[rows], classes) >= 0
        if has_known_label.any():
            rows = rows[has_known_label]
    rows = splits.filter_by_class(samples, rows, selection.classes)
    rows = splits.limit_rows(samples, rows, selection)
    return samples.get_features(rows), splits.to_model_labels(samples, rows, classes), is_held_out


def _exclude_training_rows(samples: Samples, estimator: Estimator) -> tuple[np.ndarray, bool]:
    """Return the rows to score, and whether `samples` is what the model was trained on."""
    is_training_row = estimator.provenance_.find_training_rows(samples, estimator)
    if is_training_row is None:
        if samples.source == "iris":
            raise DataError(
                "The model has no record of training on the built-in iris dataset, so it is unknown"
                " which rows of iris it has seen. Use a file of rows that it was not trained on."
            )
        return np.arange(len(samples.x)), False
    if is_training_row.all():
        raise DataError(
            f"The model was trained on all of {samples.source}. Evaluate it on other rows."
        )
    warnings.warn(
        f"The model was trained on {is_training_row.sum():,} rows of {samples.source}, which are"
        " not scored.",
        EvaluationWarning,
        stacklevel=2,
    )
    return np.flatnonzero(~is_training_row), True


def _compute_table_digest(
    samples: Samples, row_count: int, estimator: Estimator
) -> tuple[str, np.ndarray]:
    """Return the digest of the first rows' features and classes, and the order that sorts them."""
    frame = pd.DataFrame(samples.x, copy=False).iloc[:row_count]
    schema = getattr(estimator, "columns_", None)
    if schema is not None and not schema.is_numeric:
        frame = frame.iloc[:, [column_type.is_feature for column_type in schema.types]]
    matrix = np.empty((row_count, frame.shape[1] + 1), "<f4")
    matrix[:, :-1] = _convert_to_matrix(frame)
    matrix[:, -1] = splits.find_class_indices(samples.labels[:row_count], estimator.classes_)
    row_bytes = matrix.view(f"V{matrix.strides[0]}").ravel()
    order = row_bytes.argsort(kind="stable")
    return hashlib.sha256(matrix[order]).hexdigest(), order


def _convert_to_matrix(frame: pd.DataFrame) -> np.ndarray:
    """Return one float per cell. Saved models depend on the result, so it must never change."""
    # Single precision drops the last digits, which change when a table is saved again.
    matrix = np.empty(frame.shape, "<f4", order="F")
    with np.errstate(over="ignore"):
        for index, (_, cells) in enumerate(frame.items()):
            if has_numeric_dtype(cells):
                matrix[:, index] = cells.to_numpy() + 0.0  # converts -0.0 to 0.0
            else:
                codes, values = factorize_text(cells)
                matrix[:, index] = np.array([*map(_hash_category, values), np.nan])[codes] + 0.0
    matrix[np.isnan(matrix)] = np.nan  # NaN has many bit patterns
    return matrix


def _hash_category(category: str) -> float:
    if category.strip() in MISSING_CATEGORIES:
        return np.nan
    key = normalize_label(category)
    return zlib.crc32(key.encode()) if isinstance(key, str) else key
