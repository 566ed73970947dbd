"""Finds the header, if there is one, among the first rows of a text file or a sheet."""

import functools
import itertools
import math
import statistics
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from qc_keras.data.number_parsing import is_plain_number, parse_text
from qc_keras.data.table import create_positional_names
from qc_keras.data.text import normalize_name
from qc_keras.exceptions import DataError

type Row = list[str]

_MAX_SAMPLE_ROWS = 300
_MAX_SAMPLE_CELLS = 50_000
_MAX_TITLE_ROWS = 100
_MIN_SAMPLE_ROWS = 20
_MIN_ROWS_FOR_SIGNS = 4
#: With fewer rows below it, a sample too often shows one sign of a header by chance.
_MIN_ROWS_FOR_ONE_SIGN = 10


@dataclass(frozen=True)
class HeaderHints:
    """What the caller knows about a table.

    Attributes:
        names: Column names that a header would contain.
        values: Categories, which a header would not contain.
    """

    names: Collection[str] = ()
    values: Collection[str] = ()

    @functools.cached_property
    def name_keys(self) -> set[str]:
        return set(map(normalize_name, self.names))


class Layout(NamedTuple):
    """The column names, whether a header gave them, and the index of the first row of data."""

    names: list[str]
    has_header: bool
    data_start: int


def take_sample(rows: Iterable[Row]) -> list[Row]:
    """Return the first rows, with trimmed cells."""
    sample = []
    cell_count = 0
    for row in itertools.islice(rows, _MAX_SAMPLE_ROWS):
        sample.append([cell.strip() for cell in row])
        cell_count += len(row)
        if cell_count > _MAX_SAMPLE_CELLS and len(sample) > _MIN_SAMPLE_ROWS:
            break
    return sample


def find_width(rows: Sequence[Row]) -> int:
    """Return the most common number of cells in a non-blank row. A later row wins a tie."""
    return statistics.mode([len(row) for row in reversed(rows) if any(row)] or [0])


def count_expected_names(row: Row, hints: HeaderHints) -> int:
    return len(hints.name_keys.intersection(map(normalize_name, set(row))))


def find_layout(path: str, rows: list[Row], has_header: bool | None, hints: HeaderHints) -> Layout:
    """Skip the titles in a sample of rows, and decide whether a header follows them.

    Raises:
        DataError: The sample is blank, or its first row could be either a header or data.
    """
    width = find_width(rows)
    if not width:
        raise DataError(f"{path} is empty.")
    cells = list(set(itertools.chain.from_iterable(rows)))
    numbers = dict(zip(cells, parse_text(pa.array(cells)).tolist(), strict=True))

    header_indices: list[int] = []
    for index, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        if has_header is False:
            break
        if _is_title(row, width, numbers, hints):
            continue
        later_rows = [later for later in rows[index + 1 :] if len(later) == width and any(later)]
        is_header = _is_header(row, later_rows, numbers, hints)
        if not header_indices and has_header:
            is_header = True
        if not header_indices and is_header is None:
            raise DataError(
                f"{path}: row {index + 1} differs from the rows below it, so it may be a header."
                " Pass `header` if it is one, or `no_header` if it is a sample."
            )
        if not is_header:
            break
        header_indices.append(index)

    if not header_indices:
        data_start = next(
            index
            for index, row in enumerate(rows)
            if len(row) == width or (any(row) and not _get_words(row, numbers))
        )
        return Layout(create_positional_names(width), False, data_start)

    def rank_header(index: int) -> tuple[int, int]:
        return count_expected_names(rows[index], hints), sum(map(bool, rows[index]))

    header_index = max(header_indices, key=rank_header)
    names = rows[header_index]
    has_last_cell = any(row[-1] for row in rows[header_index + 1 :] if len(row) == width)
    if len(names) == width - 1 and has_last_cell:  # R omits the header of its row names
        names = ["", *names]
    return Layout(names, True, header_index + 1)


def _get_words(row: Row, numbers: dict[str, float]) -> list[str]:
    return [cell for cell in row if math.isinf(numbers[cell])]


def _is_title(row: Row, width: int, numbers: dict[str, float], hints: HeaderHints) -> bool:
    """Return whether `row` is blank, or is text that does not span the table."""
    filled_count = sum(map(bool, row))
    if not filled_count:
        return True
    if not _get_words(row, numbers):
        return False
    has_expected_name = count_expected_names(row, hints) > 0
    if len(row) == width:
        return filled_count == 1 and width > 2 and not has_expected_name
    spans_table = len(row) == width - 1 or filled_count >= width
    return filled_count == 1 or not (spans_table or has_expected_name)


def _is_header(
    row: Row, later_rows: list[Row], numbers: dict[str, float], hints: HeaderHints
) -> bool | None:
    """Return whether `row` names the columns of `later_rows`, or `None` if that is ambiguous."""
    numeric_names = {name for name in hints.names if is_plain_number(name)}
    if numeric_names and numeric_names.issubset(row):
        return True
    filled_cells = [cell for cell in row if cell]
    is_pandas_default = filled_cells == [str(index) for index in range(max(2, len(filled_cells)))]
    if is_pandas_default and row not in later_rows:
        return True
    if later_rows and len(row) != len(later_rows[0]):
        return bool(_get_words(row, numbers))

    columns = list(zip(*later_rows, strict=True)) or [()] * len(row)
    words_over_numbers = []
    unique_words = []
    unique_word_columns = []
    numeric_columns = []
    has_recurring_word = False
    for cell, column in zip(row, columns, strict=True):
        values = np.array([numbers[later_cell] for later_cell in column])
        is_numeric = np.isfinite(values).sum() > np.isinf(values).sum()
        is_word = math.isinf(numbers[cell]) and cell not in hints.values
        # The whole header recurs where files were concatenated.
        if is_word and is_numeric and column.count(cell) <= later_rows.count(row):
            words_over_numbers.append(cell)
        elif is_numeric:
            numeric_columns.append((numbers[cell], values))
        elif is_word and cell not in column:
            unique_words.append(cell)
            unique_word_columns.append(column)
        elif is_word:
            has_recurring_word = True
    if count_expected_names(words_over_numbers + unique_words, hints):
        return True
    if words_over_numbers:
        may_be_mistyped_sample = has_recurring_word and len(numeric_columns) >= len(
            words_over_numbers
        )
        return None if may_be_mistyped_sample else True
    if not numeric_columns:
        return 2 * len(unique_words) > len(filled_cells)
    return _is_numeric_header(numeric_columns, unique_word_columns)


def _is_numeric_header(
    numeric_columns: list[tuple[float, np.ndarray]], unique_word_columns: list[tuple[str, ...]]
) -> bool | None:
    """Count the signs that a row of numbers is a header. Two suffice, and one is ambiguous.

    Args:
        numeric_columns: For each numeric column, the row's value and the values below it.
        unique_word_columns: The cells below each word that occurs only in the row.
    """
    first_values = np.array([value for value, _ in numeric_columns])
    later_values = np.column_stack([values for _, values in numeric_columns])
    if len(later_values) < _MIN_ROWS_FOR_SIGNS:
        return False
    sign_count = (
        any(min(Counter(column).values()) > 1 for column in unique_word_columns)
        + _is_only_arithmetic_sequence(first_values, later_values)
        + _is_out_of_range(first_values, later_values)
    )
    if sign_count == 1 and len(later_values) >= _MIN_ROWS_FOR_ONE_SIGN:
        return None
    return sign_count > 1


def _is_only_arithmetic_sequence(first_values: np.ndarray, later_values: np.ndarray) -> bool:
    """Return whether the first row, and no other, has three or more evenly spaced numbers."""
    if len(first_values) < 3:
        return False
    values = np.vstack([first_values, later_values])
    steps = np.diff(np.where(np.isfinite(values), values, np.nan))
    is_even = np.isclose(steps, steps[:, :1]).all(axis=1) & (steps[:, 0] != 0)
    return bool(is_even[0] and not is_even[1:].any())


def _is_out_of_range(first_values: np.ndarray, later_values: np.ndarray) -> bool:
    """Return whether most of the first row is outside its columns' ranges by more than a span."""
    later_values = np.where(np.isfinite(later_values), later_values, np.nan)
    minima = np.nanmin(later_values, axis=0)
    maxima = np.nanmax(later_values, axis=0)
    spans = maxima - minima
    is_outside = (first_values < minima - spans) | (first_values > maxima + spans)
    return bool(is_outside.sum() >= 2 and is_outside.mean() > 0.5)
