"""A table as a file holds it, and the options for reading one."""

import functools
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qc_keras.data import number_parsing
from qc_keras.data.column_types import ColumnType
from qc_keras.data.text import convert_to_text, factorize_text, find_matches, normalize_name
from qc_keras.exceptions import DataError
from qc_keras.utils.formatting import format_list, format_value


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Each option that is `None` is detected.

    Attributes:
        decimal: `"point"` or `"comma"`.
        charset: The encoding of a text file.
        delimiter: One character. A space stands for any run of spaces and tabs.
        header: Whether the first row, after any titles, names the columns.
        sheet: The name of a workbook's sheet.
    """

    decimal: str | None = None
    charset: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Table:
    """The cells of a file, with the dtypes that it declares.

    Attributes:
        frame: The cells. Its index holds the row numbers for error messages. A column label may be
            empty or repeated.
        has_header: If false, the labels are those of `create_positional_names`.
        index_column_count: The number of columns, at the end, that the file stores as its index.
        is_point_ambiguous: Whether 1.234 may be a thousand.
        is_libsvm: Whether the first column holds the labels, and any absent feature is zero.
    """

    path: str
    frame: pd.DataFrame
    has_header: bool = True
    index_column_count: int = 0
    is_point_ambiguous: bool = False
    is_libsvm: bool = False

    @property
    def names(self) -> list[str]:
        return self.frame.columns.tolist()

    @property
    def column_count(self) -> int:
        """The number of columns that have a position, which excludes the index."""
        return self.frame.shape[1] - self.index_column_count

    @functools.cached_property
    def _columns(self) -> list[pd.Series]:
        return [cells for _, cells in self.frame.items()]

    def get_column(self, index: int) -> pd.Series:
        return self._columns[index]

    def get_text(self, index: int) -> np.ndarray:
        """Return a column as an array of strings, with an empty one for a missing value."""
        text = convert_to_text(self.get_column(index))
        return text.fill_null("").to_numpy(zero_copy_only=False)

    def resolve_columns(self, references: Sequence[str]) -> list[int]:
        """Find each column by its name, or else by its position from 1, or from -1 at the end."""
        names = self.names
        indices_by_position = {}
        for index in range(self.column_count if references else 0):
            indices_by_position[str(index + 1)] = index
            indices_by_position[str(index - self.column_count)] = index
        return [
            indices_by_position[reference]
            if reference in indices_by_position and reference not in names
            else self.find_columns([reference])[0]
            for reference in references
        ]

    def find_columns(self, names: Sequence[str]) -> list[int]:
        """Find each column by its name."""
        advice = " It has no header: use positions, such as 3, or pass `header` if it has one."
        return find_names(names, self.names, self.path, "" if self.has_header else advice)

    def convert_columns(
        self, indices: Sequence[int], types: Sequence[ColumnType], decimal: str | None
    ) -> pd.DataFrame:
        """Return these columns, as floats if their type is `NUMBER` and else as categoricals."""
        columns = [self.get_column(index) for index in indices]
        columns = [cells.infer_objects() if cells.dtype == object else cells for cells in columns]
        if decimal:
            decimal_mark = number_parsing.DECIMAL_MARKS[decimal]
        else:
            numeral_columns = [
                cells
                for cells, column_type in zip(columns, types, strict=True)
                if column_type is ColumnType.NUMBER and not number_parsing.has_numeric_dtype(cells)
            ]
            decimal_mark = number_parsing.detect_decimal_mark(
                numeral_columns, self.is_point_ambiguous, self.path
            )
        converted = {}
        for position, (index, cells) in enumerate(zip(indices, columns, strict=True)):
            if types[position] is ColumnType.NUMBER:
                converted[position] = number_parsing.parse_column(cells, decimal_mark, self.path)
            else:
                converted[position] = _convert_to_categorical(self.get_column(index))
        return pd.DataFrame(converted, index=pd.RangeIndex(len(self.frame)))


def _convert_to_categorical(cells: pd.Series) -> pd.Categorical:
    """Merge only the strings that are displayed identically, such as two encodings of an accent."""
    codes, values = factorize_text(cells)
    canonical_values = [
        unicodedata.normalize("NFC", value).replace("\N{NO-BREAK SPACE}", " ") for value in values
    ]
    merged_codes, categories = pd.factorize(np.array(canonical_values, object))
    return pd.Categorical.from_codes(np.append(merged_codes, -1)[codes], categories)


def create_positional_names(count: int) -> list[str]:
    return [f"column {index + 1}" for index in range(count)]


def find_names(
    names: Sequence[str], available_names: Sequence[str], source: str, advice: str = ""
) -> list[int]:
    """Return the index of each of `names`. An exact match is preferred to a normalized one."""
    matches = find_matches(names, available_names, normalize_name)
    missing_names = [name for name, indices in zip(names, matches, strict=True) if not indices]
    if missing_names:
        raise DataError(
            f"{source} has no column named {format_list(missing_names)}."
            f" Its columns are {format_list(filter(None, available_names))}.{advice}"
        )
    names_by_index: dict[int, str] = {}
    for name, indices in zip(names, matches, strict=True):
        if len(indices) > 1:
            raise DataError(
                f"{source}: columns {indices[0] + 1} and {indices[1] + 1} are both named"
                f" {format_value(name)}. Rename one of them."
            )
        earlier_name = names_by_index.setdefault(indices[0], name)
        if earlier_name != name:
            raise DataError(
                f"{source} has one column for both {format_list([earlier_name, name])}."
            )
    return [indices[0] for indices in matches]
