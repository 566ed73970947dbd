"""One reader for each file format."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path

import chardet
from pandas.io.common import get_handle

from qc_keras.data.formats import arff, delimited, libsvm, parquet, workbook
from qc_keras.data.formats.header import HeaderHints
from qc_keras.data.table import ReadOptions, Table
from qc_keras.exceptions import DataError, DataWarning, FileTooLargeError
from qc_keras.utils import files

#: What spreadsheets write. A table has too few words to distinguish Windows's code pages.
_DETECTED_CHARSETS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def read_table(path: str, options: ReadOptions, hints: HeaderHints) -> Table:
    """Read a workbook or a Parquet file by its suffix, and any text file by its content."""
    suffix = Path(path).suffix.lower()
    is_workbook = suffix in (".xlsx", ".xlsm", ".xls")
    if options.sheet is not None and not is_workbook:
        raise DataError(f"`sheet` applies only to an Excel workbook, and {path} is not one.")
    if is_workbook:
        with _report_damage(path):
            table = workbook.read_workbook(path, options, hints)
    elif suffix in (".parquet", ".pq"):
        with _report_damage(path):
            table = parquet.read_parquet(path)
    else:
        table = _read_text_table(path, options, hints)
    if table.frame.empty:
        raise DataError(f"{path} has no rows of data. If its only row is one, pass `no_header`.")
    return table


def _read_text_table(path: str, options: ReadOptions, hints: HeaderHints) -> Table:
    content = _read_as_utf8(path, options.charset)
    if arff.is_arff(content):
        return arff.read_arff(path, content)
    if options.delimiter is None and libsvm.is_libsvm(content):
        return libsvm.read_libsvm(path, content)
    return delimited.read_delimited(path, content, options, hints)


def _read_as_utf8(path: str, charset: str | None) -> bytes:
    """Decompress a file according to its suffix, and convert it to UTF-8."""
    with _report_damage(path), get_handle(path, "rb", compression="infer", is_text=False) as file:
        content = file.handle.read(files.MAX_BYTES + 1)
    files.check_file_size(path, len(content))
    if charset is None:
        charset = chardet.detect(
            content, max_bytes=len(content) + 1, include_encodings=_DETECTED_CHARSETS
        )["encoding"]
        if charset is None:
            raise DataError(f"{path} is not text, and its suffix is not that of a known format.")
        if not charset.lower().startswith(("ascii", "utf-8")):
            message = f"Read {path} as {charset}. Name another encoding with `charset`."
            warnings.warn(message, DataWarning, stacklevel=2)
    try:
        return content.decode(charset).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        raise DataError(
            f"{path} is not {charset} text ({error}). Name its encoding with `charset`."
        ) from None


@contextlib.contextmanager
def _report_damage(path: str) -> Iterator[None]:
    try:
        yield
    except (DataError, FileTooLargeError, PermissionError, MemoryError):
        raise
    except Exception as error:  # each library has its own exception classes
        raise DataError(
            f"{path} is damaged, truncated or not a {Path(path).suffix} file: {error}"
        ) from error
