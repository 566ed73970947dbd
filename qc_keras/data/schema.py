"""The fitted rules that convert a table's columns to numeric features."""

import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qc_keras.data.column_types import (
    MAX_CATEGORIES,
    ColumnType,
    ColumnTypes,
    check_has_features,
    describe_excluded_columns,
    infer_column_types,
)
from qc_keras.data.number_parsing import parse_column
from qc_keras.data.text import (
    MISSING_CATEGORIES,
    count_categories,
    factorize_text,
    find_matches,
    normalize_category,
    normalize_label,
)
from qc_keras.exceptions import DataWarning
from qc_keras.utils.feature_statistics import subsample_evenly
from qc_keras.utils.formatting import format_list, format_value

_MAX_ROWS_FOR_MEDIANS = 2000


@dataclass(frozen=True)
class NumericColumn:
    """A column that is one feature, with `fill_value` in place of a missing value."""

    name: str
    fill_value: float


@dataclass(frozen=True)
class CategoricalColumn:
    """A column with one indicator feature for each of its `categories`.

    Attributes:
        rare_variants: Training values that have no feature, but differ from a category only in
            spelling. They are listed so that they are never matched to it.
        is_case_folded: Whether `categories` are normalized keys, as release 0.2.0 stored them.
    """

    name: str
    categories: tuple[str, ...]
    rare_variants: tuple[str, ...] = ()
    is_case_folded: bool = False

    @classmethod
    def from_counts(cls, name: str, counts: dict[str, int]) -> Self:
        """Keep the most frequent of the values that `counts` has."""
        values = sorted(counts, key=lambda value: (_fold_category(value), value))
        frequent_values = set(sorted(values, key=counts.__getitem__)[-MAX_CATEGORIES:])
        frequent_keys = {normalize_category(value) for value in frequent_values}
        rare_values = [value for value in values if value not in frequent_values]
        return cls(
            name,
            tuple(value for value in values if value in frequent_values),
            tuple(value for value in rare_values if normalize_category(value) in frequent_keys),
        )

    @property
    def similar_categories(self) -> list[str]:
        """The categories that differ from another one only in spelling."""
        key_counts = Counter(map(normalize_category, self.categories))
        return [value for value in self.categories if key_counts[normalize_category(value)] > 1]

    def find_indices(self, cells: pd.Series) -> np.ndarray:
        """Return each cell's index into `categories`, or -1."""
        codes, values = factorize_text(cells)
        if self.is_case_folded:
            matches = find_matches(map(_fold_category, values), self.categories, str)
        else:
            known_values = self.categories + self.rare_variants
            matches = find_matches(values, known_values, normalize_category)
        indices = np.array([*(found[0] if len(found) == 1 else -1 for found in matches), -1])
        indices[indices >= len(self.categories)] = -1
        return indices[codes]


@dataclass(frozen=True)
class ExcludedColumn:
    """A column that gives no feature, because its type is `reason`."""

    name: str
    reason: ColumnType


type Column = NumericColumn | CategoricalColumn | ExcludedColumn


@dataclass(frozen=True)
class Schema:
    """One rule for each column of a table, in order."""

    columns: tuple[Column, ...]

    @classmethod
    def fit(cls, frame: pd.DataFrame, column_types: ColumnTypes | None = None) -> Self:
        """Learn medians and categories, after inferring the types that `column_types` lacks."""
        types = infer_column_types(frame, column_types)
        is_numeric = [column_type is ColumnType.NUMBER for column_type in types.values()]
        medians = iter(_compute_medians(_read_numbers(frame, np.flatnonzero(is_numeric))))
        columns: list[Column] = []
        for label, column_type in types.items():
            name = str(label)
            # A column can be empty in these rows although the whole table gave it a type.
            column: Column = ExcludedColumn(name, ColumnType.EMPTY)
            if column_type is ColumnType.NUMBER:
                median = next(medians)
                if not np.isnan(median):
                    column = NumericColumn(name, median)
            elif column_type is ColumnType.CATEGORY:
                counts = count_categories(frame[label])
                if counts:
                    column = CategoricalColumn.from_counts(name, counts)
            else:
                column = ExcludedColumn(name, column_type)
            columns.append(column)
        schema = cls(tuple(columns))
        check_has_features(zip(schema.names, schema.types, strict=True))
        return schema

    @classmethod
    def from_array(cls, x: np.ndarray) -> Self:
        """Create the schema of a finite, numeric array, whose columns are all features."""
        medians = _compute_medians(subsample_evenly(x, _MAX_ROWS_FOR_MEDIANS))
        return cls(tuple(NumericColumn(str(index), value) for index, value in enumerate(medians)))

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def types(self) -> list[ColumnType]:
        return [_get_type(column) for column in self.columns]

    @property
    def is_numeric(self) -> bool:
        """Whether every column is exactly one numeric feature."""
        return all(isinstance(column, NumericColumn) for column in self.columns)

    @property
    def feature_names(self) -> list[str]:
        """The names of the columns of `transform`'s result."""
        names = []
        for column in self.columns:
            if isinstance(column, NumericColumn):
                names.append(column.name)
            elif isinstance(column, CategoricalColumn):
                names.extend(f"{column.name}={category}" for category in column.categories)
        return names

    def transform(self, table: ArrayLike) -> np.ndarray:
        """Convert a table with these columns, in this order, to (rows, features)."""
        return self.transform_with_notes(table)[0]

    def transform_with_notes(self, table: ArrayLike) -> tuple[np.ndarray, list[str]]:
        """Return the result of `transform`, and notes on the cells that it could not use."""
        frame = pd.DataFrame(table, copy=False)
        numbers, missing_counts = self._fill_numeric_columns(frame)
        features, unmatched_counts = self._add_categorical_columns(frame, numbers)
        notes = []
        if missing_counts:
            notes.append(
                f"Filled {sum(missing_counts.values()):,} missing value(s) with the training"
                f" median, in {format_list(missing_counts)}."
            )
        if unmatched_counts:
            notes.append(
                f"{sum(unmatched_counts.values()):,} cell(s) are missing, rare or new, and count"
                f" as no category, in {format_list(unmatched_counts)}."
            )
        return features, notes

    def describe(self) -> str:
        """Return a note on the columns that are encoded or left out, if there are any."""
        columns = [column for column in self.columns if isinstance(column, CategoricalColumn)]
        sizes = [f"{format_value(column.name)} as {len(column.categories)}" for column in columns]
        similar_categories = [value for column in columns for value in column.similar_categories]
        notes = []
        if sizes:
            notes.append(f"Encoded categories, with one feature for each: {', '.join(sizes)}.")
        if similar_categories:
            notes.append(
                f"These categories look alike, but differ: {format_list(similar_categories)}."
            )
        notes.append(describe_excluded_columns(zip(self.names, self.types, strict=True)))
        return " ".join(notes).strip()

    def _fill_numeric_columns(self, frame: pd.DataFrame) -> tuple[np.ndarray, dict[str, int]]:
        """Return the numeric columns, and the number of missing values in those that have any."""
        columns = {
            index: column
            for index, column in enumerate(self.columns)
            if isinstance(column, NumericColumn)
        }
        numbers = _read_numbers(frame, np.array(list(columns), int))
        is_missing = np.isnan(numbers)
        if not is_missing.any():
            return numbers, {}
        fill_values = [column.fill_value for column in columns.values()]
        counts = zip(columns.values(), is_missing.sum(axis=0).tolist(), strict=True)
        missing_counts = {column.name: count for column, count in counts if count}
        return np.where(is_missing, fill_values, numbers), missing_counts

    def _add_categorical_columns(
        self, frame: pd.DataFrame, numbers: np.ndarray
    ) -> tuple[np.ndarray, dict[str, int]]:
        """Return all features, and the number of unmatched cells in the columns that have any."""
        if self.is_numeric:
            return numbers, {}
        numeric_features = iter(numbers.T)
        features = []
        unmatched_counts = {}
        for index, column in enumerate(self.columns):
            if isinstance(column, NumericColumn):
                features.append(next(numeric_features))
            elif isinstance(column, CategoricalColumn):
                indices = column.find_indices(frame.iloc[:, index])
                features.extend(indices == category for category in range(len(column.categories)))
                if (indices < 0).any():
                    unmatched_counts[column.name] = int(np.sum(indices < 0))
        return np.array(features, float).T, unmatched_counts


def fit_and_transform(
    frame: pd.DataFrame, column_types: ColumnTypes | None
) -> tuple[Schema, np.ndarray]:
    """Return the schema of `frame` and its features, and warn about every conversion."""
    schema = Schema.fit(frame, column_types)
    features, notes = schema.transform_with_notes(frame)
    message = " ".join([schema.describe(), *notes]).strip()
    if message:
        warnings.warn(message, DataWarning, stacklevel=3)
    return schema, features


def _get_type(column: Column) -> ColumnType:
    if isinstance(column, ExcludedColumn):
        return column.reason
    return ColumnType.NUMBER if isinstance(column, NumericColumn) else ColumnType.CATEGORY


def _fold_category(value: str) -> str:
    """Return the key under which release 0.2.0 stored and sorted a category."""
    key = str(normalize_label(value)).removesuffix(".0")
    return "" if key in MISSING_CATEGORIES else key


def _read_numbers(frame: pd.DataFrame, indices: np.ndarray) -> np.ndarray:
    """Return these columns as one array, with NaN for a missing value."""
    selected = frame if len(indices) == frame.shape[1] else frame.iloc[:, indices]
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in selected.dtypes):
        numbers = selected.to_numpy()
        if not np.isinf(numbers).any():
            return numbers
    return np.array([parse_column(cells) for _, cells in selected.items()]).T


def _compute_medians(numbers: np.ndarray) -> list[float]:
    """Return each column's median, or NaN if it is empty."""
    if not np.isnan(numbers).any():  # then the medians fill only later rows, so a sample suffices
        sample = subsample_evenly(numbers, _MAX_ROWS_FOR_MEDIANS)
        return np.median(sample, axis=0).astype(float).tolist()
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanmedian(numbers, axis=0).astype(float).tolist()
