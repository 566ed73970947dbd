"""Write predictions as JSON or CSV, without reinterpreting the user's text."""

import csv
import io
import json
from types import SimpleNamespace
from typing import TextIO

import numpy as np
import pyarrow.csv

from qc_keras.data.number_parsing import is_plain_number

_ROWS_PER_WRITE = 50_000
_DECIMAL_DIGITS = 6
#: The CSV writer quotes the characters of its line terminator, so this makes it quote both.
_CRLF = "\r\n"


def write_predictions_json(
    stream: TextIO,
    classes: np.ndarray,
    probabilities: np.ndarray,
    copied_columns: dict[str, np.ndarray],
) -> None:
    """Write one JSON object. A label that JSON has no type for, such as a date, becomes text."""
    if classes.dtype.kind in "mM":  # `tolist` would convert nanoseconds to integers
        classes = classes.astype(str)
    document = {
        "classes": classes.tolist(),
        "predictions": classes[probabilities.argmax(axis=1)].tolist(),
        "probabilities": probabilities.round(_DECIMAL_DIGITS).tolist(),
        "kept": {name: cells.tolist() for name, cells in copied_columns.items()},
    }
    print(json.dumps(document, default=_format_label), file=stream)


def write_predictions_csv(
    stream: TextIO,
    classes: np.ndarray,
    probabilities: np.ndarray,
    copied_columns: dict[str, np.ndarray],
) -> None:
    """Write a header, and then each row's copied cells, predicted label and probabilities."""
    # `writerow` returns the result of `write`, which here is the formatted line.
    format_row = csv.writer(SimpleNamespace(write=str), lineterminator=_CRLF).writerow
    names = [_format_label(label) for label in classes]
    header = [escape_csv_formula(name) for name in copied_columns]
    header += ["prediction", *(f"probability_{name}" for name in names)]
    stream.write(f"{format_row(header).removesuffix(_CRLF)}\n")
    escaped_names = np.array([escape_csv_formula(name) for name in names], object)
    for start in range(0, len(probabilities), _ROWS_PER_WRITE):
        rows = slice(start, start + _ROWS_PER_WRITE)
        escaped_columns = [
            map(escape_csv_formula, cells[rows]) for cells in copied_columns.values()
        ]
        predictions = escaped_names[probabilities[rows].argmax(axis=1)]
        text_lines = map(format_row, zip(*escaped_columns, predictions, strict=True))
        number_lines = _format_number_rows(probabilities[rows])
        lines = [
            f"{text.removesuffix(_CRLF)},{numbers}\n"
            for text, numbers in zip(text_lines, number_lines, strict=True)
        ]
        stream.write("".join(lines))


def _format_label(label: object) -> str:
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def _format_number_rows(numbers: np.ndarray) -> list[str]:
    """Format with Arrow, which is several times faster than Python, but would quote all text."""
    columns = list(numbers.round(_DECIMAL_DIGITS).T)
    table = pyarrow.table(columns, names=[str(index) for index in range(len(columns))])
    buffer = io.BytesIO()
    pyarrow.csv.write_csv(table, buffer, pyarrow.csv.WriteOptions(include_header=False))
    return buffer.getvalue().decode().splitlines()


def escape_csv_formula(value: object) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate. "-1" and "+" need none."""
    text = str(value)
    is_signed_text = text.startswith(("+", "-")) and len(text) > 1 and not is_plain_number(text)
    return f"'{text}" if is_signed_text or text.startswith(("=", "@", "\t", "\r")) else text
