"""Reads one sheet of an Excel workbook. Each cell keeps the type that it has there."""

import warnings
import zipfile

import pandas as pd

from qc_keras.data.formats import header
from qc_keras.data.table import ReadOptions, Table
from qc_keras.exceptions import DataError, DataWarning
from qc_keras.utils import files
from qc_keras.utils.formatting import format_list, format_value


def read_workbook(path: str, options: ReadOptions, hints: header.HeaderHints) -> Table:
    """Read `options.sheet`, or else the first visible sheet."""
    if zipfile.is_zipfile(path):
        files.check_archive_size(path)
    with pd.ExcelFile(path) as workbook:
        sheet_name = _select_sheet(path, workbook, options.sheet)
        if workbook.engine == "openpyxl":  # pandas allocates the empty cells too
            sheet = workbook.book[sheet_name]
            cell_count = (sheet.max_row or 0) * (sheet.max_column or 0)
            files.check_file_size(path, files.BYTES_PER_CELL * cell_count)
        parsed = workbook.parse(sheet_name, header=None, dtype=object, keep_default_na=False)
    cells = parsed.to_numpy(object, copy=True)
    for index, cell in enumerate(cells.flat):
        if isinstance(cell, str):
            cells.flat[index] = cell.strip() or None
    frame = pd.DataFrame(cells, index=parsed.index + 1, dtype=object)
    frame = frame[frame.notna().any(axis=1).cummax()]  # drops the blank rows above the table

    text_rows = (
        ["" if pd.isna(cell) else str(cell) for cell in row]
        for row in frame.itertuples(index=False, name=None)
    )
    layout = header.find_layout(path, header.take_sample(text_rows), options.header, hints)
    data = frame.iloc[layout.data_start :].set_axis(layout.names, axis=1)
    return Table(path, data, layout.has_header)


def _select_sheet(path: str, workbook: pd.ExcelFile, sheet_name: str | None) -> str:
    if sheet_name is not None:
        if sheet_name not in workbook.sheet_names:
            raise DataError(
                f"`sheet` is {format_value(sheet_name)}, but the sheets of {path} are"
                f" {format_list(workbook.sheet_names)}."
            )
        return sheet_name
    if workbook.engine == "openpyxl":
        sheets = workbook.book.worksheets
        visible_names = [sheet.title for sheet in sheets if sheet.sheet_state == "visible"]
    else:
        visible_names = [sheet.name for sheet in workbook.book.sheets() if not sheet.visibility]
    if not visible_names:
        raise DataError(f"{path} has no visible sheet. Name a hidden one with `sheet`.")
    if len(workbook.sheet_names) > 1:
        warnings.warn(
            f"Read only the first visible sheet, {format_value(visible_names[0])}. Name another"
            " with `sheet`.",
            DataWarning,
            stacklevel=2,
        )
    return visible_names[0]
