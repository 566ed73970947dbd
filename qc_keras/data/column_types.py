"""Infers the type of each column of a table from all of its rows."""

import enum
import re
from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qc_keras.data.number_parsing import has_numeric_dtype, match_pattern, parse_text
from qc_keras.data.text import convert_to_text, count_categories, normalize_category
from qc_keras.exceptions import DataError
from qc_keras.utils.formatting import format_list

MAX_CATEGORIES = 20

_IDENTIFIER_NAME = re.compile(
    r"(?i:|id|index|uuid|unnamed: \d+|.*[ _.-]id|id[ _.-].*)|.*[a-z]I[dD]"
)
#: Such as PC 17599, V57, 12A and 7000-13.
_CODE_PATTERN = r"^\pL.*\d|^\d+[-/]?\p{Lu}|^\d+[-/]\d+"
#: Such as $1.2M and <5%, which `parse_text` does not read.
_AMOUNT_PATTERN = r"^\PL*\d\PL*%$|^\PL*\p{Sc}\PL*\d ?\pL{0,3}$|^\PL*\d ?\pL{0,3} ?\p{Sc}$"
_MIN_ORDERED_ROW_NUMBERS = 10
#: With fewer rows, a measurement in integers is too often free of repeats by chance.
_MIN_SHUFFLED_ROW_NUMBERS = 30
_MIN_DISTINCT_FRACTION = 0.98
_PROBE_ROW_COUNT = 200


class ColumnType(enum.StrEnum):
    """What a column holds. Only numbers and categories become features."""

    NUMBER = "number"
    CATEGORY = "category"
    IDENTIFIER = "identifier"
    TEXT = "text"
    DATE = "date"
    EMPTY = "empty"

    @property
    def is_feature(self) -> bool:
        return self in (ColumnType.NUMBER, ColumnType.CATEGORY)


#: The value of a `ColumnType`, by column label.
type ColumnTypes = Mapping[Hashable, str]


def infer_column_types(
    frame: pd.DataFrame, declared_types: ColumnTypes | None = None
) -> dict[Hashable, ColumnType]:
    """Return the type of every column: the one in `declared_types`, or else the inferred one."""
    declared_types = declared_types or {}
    unknown_labels = [label for label in declared_types if label not in frame.columns]
    if unknown_labels:
        raise ValueError(
            f"`column_types` names {format_list(unknown_labels)}, but the columns of `X` are"
            f" {format_list(frame.columns)}."
        )
    unknown_types = [value for value in declared_types.values() if value not in list(ColumnType)]
    if unknown_types:
        raise ValueError(
            f"The values of `column_types` must be among {format_list(ColumnType)}."
            f" Received: {format_list(unknown_types)}"
        )
    if frame.columns.has_duplicates:
        duplicates = frame.columns[frame.columns.duplicated()].unique()
        raise ValueError(f"`X` must have unique column names. Repeated: {format_list(duplicates)}")
    column_types = {}
    for label, cells in frame.items():
        if label in declared_types:
            column_types[label] = ColumnType(declared_types[label])
        else:
            column_types[label] = infer_column_type(cells, allow_identifier=frame.shape[1] > 1)
    return column_types


def infer_column_type(
    cells: pd.Series, *, allow_identifier: bool = True, is_index: bool = False
) -> ColumnType:
    """Infer the type of one column.

    Args:
        cells: The column, with its name.
        allow_identifier: If false, the column is typed by its values even if it identifies rows.
        is_index: Whether the file marks the column as an index, which counts as the name `id`.
    """
    if cells.dtype == object:
        cells = cells.infer_objects()
    if cells.dtype.kind in "mM":
        return ColumnType.DATE
    has_id_name = is_index or has_identifier_name(str(cells.name))
    if isinstance(cells.dtype, pd.CategoricalDtype):
        counts = count_categories(cells)
        if not counts:
            return ColumnType.EMPTY
        min_fraction = 0.5 if has_id_name else _MIN_DISTINCT_FRACTION
        is_distinct = len(counts) > max(MAX_CATEGORIES, min_fraction * sum(counts.values()))
        return ColumnType.IDENTIFIER if allow_identifier and is_distinct else ColumnType.CATEGORY

    text = None if has_numeric_dtype(cells) else convert_to_text(cells)
    values = cells.to_numpy(float, na_value=np.nan) if text is None else parse_text(text)
    if np.isnan(values).all():
        return ColumnType.EMPTY
    if allow_identifier and _is_identifier(cells, values, has_id_name):
        return ColumnType.IDENTIFIER
    if text is None:
        return ColumnType.NUMBER
    if np.isinf(values).any():
        return _infer_type_with_words(cells, text)
    return ColumnType.CATEGORY if _has_numeric_categories(cells, text) else ColumnType.NUMBER


def has_identifier_name(name: str) -> bool:
    return _IDENTIFIER_NAME.fullmatch(name) is not None


def describe_excluded_columns(columns: Iterable[tuple[Hashable, ColumnType]]) -> str:
    """Return a note on those of the (name, type) pairs that are not features, if there are any."""
    names_by_type: dict[ColumnType, list[Hashable]] = {}
    for name, column_type in columns:
        if not column_type.is_feature:
            names_by_type.setdefault(column_type, []).append(name)
    groups = [f"{format_list(names)} ({reason})" for reason, names in names_by_type.items()]
    return f"Left out {'; '.join(groups)}. Override this with `column_types`." if groups else ""


def check_has_features(columns: Iterable[tuple[Hashable, ColumnType]]) -> None:
    """Raise `DataError` unless one of the (name, type) pairs is a feature."""
    columns = list(columns)
    if not any(column_type.is_feature for _, column_type in columns):
        message = f"No column holds numbers or categories. {describe_excluded_columns(columns)}"
        raise DataError(message.strip())


def _is_identifier(cells: pd.Series, values: np.ndarray, has_id_name: bool) -> bool:
    """Return whether the column numbers the rows, or is named like `id` and mostly distinct."""
    if not has_id_name:
        return _is_row_number(values)
    if np.any(values[np.isfinite(values)] % 1):
        return False
    counts = count_categories(cells[~np.isnan(values)])
    return 2 * len(counts) > sum(counts.values())


def _is_row_number(values: np.ndarray) -> bool:
    """Return whether `values` count upwards, or are distinct and fill half of their range."""
    first_values = values[:_PROBE_ROW_COUNT]
    if np.any(first_values > np.floor(first_values)):  # settles most columns quickly
        return False
    values = values[~np.isnan(values)]
    if len(values) < _MIN_ORDERED_ROW_NUMBERS or np.any(values != np.round(values)):
        return False
    if np.isinf(values).any():
        return False
    steps = np.diff(values)
    if steps.min() > 0 and np.median(steps) == 1:
        return True
    min_distinct_count = _MIN_DISTINCT_FRACTION * len(values)
    is_dense = min_distinct_count <= np.ptp(values) + 1 <= 2 * len(values)
    if len(values) < _MIN_SHUFFLED_ROW_NUMBERS or not is_dense:
        return False
    return len(pd.unique(values)) >= min_distinct_count


def _has_numeric_categories(cells: pd.Series, text: pa.Array) -> bool:
    """Return whether a few numerals are declared as strings, or would merge, as 3.1 and 3.10."""
    if len(text[:_PROBE_ROW_COUNT].unique()) > 2 * MAX_CATEGORIES:  # settles most columns quickly
        return False
    counts = count_categories(cells)
    if len(counts) > MAX_CATEGORIES or _is_scattered(list(counts.values())):
        return False
    if _is_declared_string(cells):
        return True
    # Only trailing zeros can distinguish codes: 0.5, .5 and 5e-1 are one number.
    keys = {normalize_category(value) for value in counts}
    decimals = [float(key) for key in keys if re.fullmatch(r"[0-9]+\.[0-9]+", key)]
    return len(set(decimals)) < len(decimals)


def _infer_type_with_words(cells: pd.Series, text: pa.Array) -> ColumnType:
    """Type a column that has non-numeric text. As `NUMBER`, it will raise when it is parsed."""
    value_counts = pc.value_counts(text)
    values = pc.utf8_trim_whitespace(value_counts.field("values"))
    numbers = parse_text(values)
    is_present = ~np.isnan(numbers)
    values = values.filter(is_present)
    counts = value_counts.field("counts").to_numpy()[is_present]
    is_word = np.isinf(numbers[is_present])
    word_fraction = counts[is_word].sum() / counts.sum()

    is_scattered = _is_scattered(list(count_categories(cells).values()))
    has_few_values = len(values) <= MAX_CATEGORIES and not is_scattered
    if has_few_values:
        is_mistyped_number = counts[is_word].sum() == 1 and word_fraction < 0.5
    else:
        is_mostly_numeric = word_fraction < 0.5 or is_word.mean() < 0.5
        has_codes = match_pattern(values.filter(is_word), _CODE_PATTERN).sum() >= 2
        has_fractions = np.any(numbers[np.isfinite(numbers)] % 1)
        has_varied_words = is_word.sum() >= 5 and word_fraction >= 0.1 and not has_fractions
        is_mistyped_number = is_mostly_numeric and not (has_codes or has_varied_words)
    if is_mistyped_number and not (_is_declared_string(cells) and not is_scattered):
        return ColumnType.NUMBER
    if not is_scattered:
        return ColumnType.CATEGORY
    has_amounts = match_pattern(values, _AMOUNT_PATTERN).mean() > 0.5
    return ColumnType.NUMBER if has_amounts else ColumnType.TEXT


def _is_scattered(counts: list[int]) -> bool:
    """Return whether the most frequent values, which would become features, are too rare."""
    row_count = sum(counts)
    covered_row_count = sum(sorted(counts)[-MAX_CATEGORIES:])
    return len(counts) > max(5, row_count / 2) or covered_row_count <= row_count / 5


def _is_declared_string(cells: pd.Series) -> bool:
    """Return whether the dtype is `"string"`. pandas never infers that one, unlike `"str"`."""
    return isinstance(cells.dtype, pd.StringDtype) and cells.dtype.na_value is pd.NA
