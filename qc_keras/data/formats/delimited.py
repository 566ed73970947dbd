"""Reads CSV and other delimited text. Every cell stays a string until its column has a type."""

import contextlib
import csv
import io
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from qc_keras.data.formats import header
from qc_keras.data.formats.header import HeaderHints, Layout, Row
from qc_keras.data.number_parsing import is_plain_number
from qc_keras.data.table import ReadOptions, Table
from qc_keras.exceptions import DataError

#: Any run of spaces and tabs.
_WHITESPACE = " "
#: In a tie, the earlier delimiter is chosen.
_DELIMITERS = ("\t", ";", "|", ",", _WHITESPACE)
_MAX_HEADER_INDEX = 20
_BLOCK_BYTES = 16 * 2**20
_ROWS_PER_BATCH = 10_000
#: A line that is appended to the file. An unclosed quotation mark absorbs it.
_END_MARKER = "\uffff"


class _Cells(NamedTuple):
    columns: list[pa.ChunkedArray]
    row_numbers: np.ndarray


def read_delimited(path: str, content: bytes, options: ReadOptions, hints: HeaderHints) -> Table:
    """Read UTF-8 `content`. Rows are numbered as a spreadsheet would show them."""
    delimiter = options.delimiter or _detect_delimiter(content, hints)
    layout = header.find_layout(path, _sample_rows(content, delimiter), options.header, hints)
    cells = _split_regular_file(content, delimiter, layout)
    if cells is None:
        cells = _split_irregular_file(path, content, delimiter, layout)
    columns = {
        index: pd.arrays.ArrowExtensionArray(pc.utf8_trim_whitespace(column))
        for index, column in enumerate(cells.columns)
    }
    frame = pd.DataFrame(columns, index=cells.row_numbers, copy=False)
    frame.columns = layout.names
    return Table(path, frame, layout.has_header, is_point_ambiguous=delimiter == ";")


def _detect_delimiter(content: bytes, hints: HeaderHints) -> str:
    """Prefer the delimiter that reveals the expected names, and then the most regular one."""
    samples = {delimiter: _sample_rows(content, delimiter) for delimiter in _DELIMITERS}

    def rank_delimiter(delimiter: str) -> tuple[int, bool, bool, float]:
        rows = samples[delimiter]
        width = header.find_width(rows)
        name_counts = [
            header.count_expected_names(row, hints)
            for row in rows[:_MAX_HEADER_INDEX]
            if len(row) > 1 or width == 1
        ]
        is_punctuation = width > 1 and delimiter != _WHITESPACE
        return max(name_counts, default=0), is_punctuation, width > 1, _measure_regularity(rows)

    delimiter = max(_DELIMITERS, key=rank_delimiter)
    if delimiter == "\t" and _are_tabs_padding(samples["\t"], samples[_WHITESPACE]):
        return _WHITESPACE
    return delimiter


def _measure_regularity(rows: list[Row]) -> float:
    """Return the fraction of the non-blank rows that have the most common width."""
    widths = [len(row) for row in rows if any(row)]
    return widths.count(header.find_width(rows)) / max(1, len(widths))


def _are_tabs_padding(tab_rows: list[Row], whitespace_rows: list[Row]) -> bool:
    """Return whether tabs only align the columns, as spaces do in the same file."""
    if header.find_width(tab_rows) <= 1:
        return False
    tab_regularity = _measure_regularity(tab_rows)
    whitespace_regularity = _measure_regularity(whitespace_rows)
    if whitespace_regularity != tab_regularity:
        return whitespace_regularity == 1
    last_row = next(row for row in reversed(tab_rows) if any(row))
    return any(
        sum(map(is_plain_number, cell.split())) > 1 and not is_plain_number(cell)
        for cell in last_row
    )


def _open_lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8")


def _parse_rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    if delimiter == _WHITESPACE:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _sample_rows(content: bytes, delimiter: str) -> list[Row]:
    def generate_rows() -> Iterator[Row]:
        # Under a wrong delimiter, a cell can exceed the length limit of the `csv` module.
        with contextlib.suppress(csv.Error):
            yield from _parse_rows(_open_lines(content), delimiter)

    return header.take_sample(generate_rows())


def _split_regular_file(content: bytes, delimiter: str, layout: Layout) -> _Cells | None:
    """Split with Arrow, which is fast. Return `None` unless every line is one complete row."""
    if delimiter == _WHITESPACE or not delimiter.isascii():
        return None
    if b'"' in content and (content.count(b'"') % 2 or f'{delimiter} "'.encode() in content):
        return None
    names = [str(index) for index in range(len(layout.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                skip_rows=layout.data_start, column_names=names, block_size=_BLOCK_BYTES
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    leading_rows = itertools.islice(_parse_rows(_open_lines(content), delimiter), layout.data_start)
    if any("\n" in cell for row in leading_rows for cell in row):
        return None
    tail = content[-64:]
    final_newline_count = tail[len(tail.rstrip(b"\r\n")) :].count(b"\n")
    line_count = content.count(b"\n") - final_newline_count + 1
    if layout.data_start + table.num_rows != line_count:
        return None
    return _Cells(table.columns, np.arange(table.num_rows) + layout.data_start + 1)


def _split_irregular_file(path: str, content: bytes, delimiter: str, layout: Layout) -> _Cells:
    """Split with the `csv` module, which allows blank lines and padding, and locates errors."""
    width = len(layout.names)
    row_numbers: list[int] = []
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    numbered_rows = _generate_data_rows(path, content, delimiter, layout)
    for batch in itertools.batched(numbered_rows, _ROWS_PER_BATCH):
        row_numbers.extend(row_number for row_number, _ in batch)
        cells = pa.array([row for _, row in batch], pa.list_(pa.large_string())).flatten()
        for index, column_chunks in enumerate(chunks):
            column_chunks.append(cells.take(np.arange(index, len(cells), width)))
    columns = [pa.chunked_array(column_chunks, pa.large_string()) for column_chunks in chunks]
    return _Cells(columns, np.array(row_numbers, int))


def _generate_data_rows(
    path: str, content: bytes, delimiter: str, layout: Layout
) -> Iterator[tuple[int, Row]]:
    """Yield the number and the cells of each row below the header."""
    width = len(layout.names)
    min_width = max((index + 1 for index, name in enumerate(layout.names) if name), default=0)
    lines = itertools.chain(_open_lines(content.rstrip(b"\r\n") + b"\n"), [_END_MARKER])
    numbered_rows = enumerate(_parse_rows(lines, delimiter), 1)
    row_number = 0
    with contextlib.suppress(csv.Error):
        for row_number, row in itertools.islice(numbered_rows, layout.data_start, None):
            if row == [_END_MARKER]:
                return
            if row and row[-1].rstrip().endswith(_END_MARKER):
                row_number -= 1
                break
            if len(row) == width:
                yield row_number, row
                continue
            filled_cells = [cell for cell in row if cell.strip()]
            if not filled_cells:
                # In a table of one column, a blank line is a row with a missing value.
                if len(row) > 1 or width == 1:
                    yield row_number, [""] * width
            elif len(row) >= min_width and not "".join(row[width:]).strip():
                yield row_number, (row + [""] * width)[:width]
            elif delimiter == "\t" and len(filled_cells) == width:  # repeated tabs
                yield row_number, filled_cells
            else:
                raise _create_width_error(path, row_number, len(row), width, delimiter)
    raise DataError(
        f"{path}, row {row_number + 1}: a quotation mark never closes, or a cell has over"
        f" {csv.field_size_limit():,} characters."
    )


def _create_width_error(
    path: str, row_number: int, cell_count: int, width: int, delimiter: str
) -> DataError:
    if cell_count > width:
        remedy = f"Put quotation marks around values that contain {delimiter!r}"
    else:
        remedy = "Complete or delete the row"
    return DataError(
        f"{path}, row {row_number}: the table has {width} cells per row and this row has"
        f" {cell_count}. {remedy}, or name another delimiter with `delimiter`."
    )
