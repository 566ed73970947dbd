"""Parses numbers with a decimal point or comma, grouped digits, a percent sign or a currency."""

import contextlib
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qc_keras.data.text import convert_to_text
from qc_keras.exceptions import DataError
from qc_keras.utils.formatting import format_value

DECIMAL_MARKS = {"point": ".", "comma": ","}

#: In a column of numbers, these are missing values in any letter case.
_MISSING_MARKERS = (
    *("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"),
    *("?", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
)
_COMMON_MISSING_MARKERS = ("", "NA", "?")
_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_GROUP_SEPARATORS = f"{_SPACES}'\N{RIGHT SINGLE QUOTATION MARK}"
_SIGN = "[-+\N{MINUS SIGN}]"
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr\.?|zł|Kč)"
_UNIT = f"(?:{_CURRENCY}|%)"
#: After these symbols, the comma of 1,234 groups digits.
_GROUPED_AMOUNT_PATTERN = r"^[-(]?[$£¥₹] ?-?\d+,"
_PROBE_ROW_COUNT = 64


def _create_magnitude_pattern(mark: str) -> str:
    separator = f"[{_OTHER_MARK[mark]}{_GROUP_SEPARATORS}]"
    grouped = f"[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+"
    if mark == ".":  # Indian grouping, as in 1,20,000
        grouped += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
    return f"(?:(?:{grouped}|[0-9]+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


def _create_number_pattern(mark: str) -> str:
    """Return an RE2 pattern. As in accounting, (5) and 5- are negative."""
    magnitude = _create_magnitude_pattern(mark)
    prefix = f"{_CURRENCY}[{_SPACES}]*"
    amount = f"(?:(?:{prefix})?{magnitude}|{magnitude}[{_SPACES}]*{_UNIT})"
    notations = [
        f"{_SIGN}?{amount}",
        f"{amount}-",
        rf"\({amount}\)",
        f"{prefix}{_SIGN}{magnitude}",
        rf"{prefix}\({magnitude}\)",
    ]
    return f"^(?:{'|'.join(notations)})$"


_NUMBER_PATTERNS = {mark: _create_number_pattern(mark) for mark in _OTHER_MARK}
_PLAIN_NUMBER = re.compile(f"{_SIGN}?(?:{'|'.join(map(_create_magnitude_pattern, _OTHER_MARK))})")


def is_plain_number(text: str) -> bool:
    """Return whether `text` is a number without a unit, under either decimal mark."""
    return _PLAIN_NUMBER.fullmatch(text.strip()) is not None


def match_pattern(text: pa.Array, pattern: str) -> np.ndarray:
    """Return whether each string contains the RE2 `pattern`. A null does not."""
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def parse_text(text: pa.Array, decimal_mark: str | None = None) -> np.ndarray:
    """Return floats, with NaN for a missing value and infinity for a string that is no number.

    Without `decimal_mark`, each string is read with a point if that is possible, else a comma.

    Examples:
        >>> parse_text(pa.array(["1,5", "12%", "($1,200.50)", "NA", "tall"])).tolist()
        [1.5, 0.12, -1200.5, nan, inf]
    """
    for mark in decimal_mark or ".,":
        with contextlib.suppress(pa.ArrowInvalid):
            return _cast_plain_numbers(text, mark)
    encoded = text.fill_null("").dictionary_encode()
    distinct_text = pc.utf8_trim_whitespace(encoded.dictionary)
    values = _parse_formatted_numbers(distinct_text, decimal_mark or ".")
    if decimal_mark is None and np.isinf(values).any():
        values = np.where(np.isinf(values), _parse_formatted_numbers(distinct_text, ","), values)
    return values[encoded.indices.to_numpy()]


def parse_column(cells: pd.Series, decimal_mark: str = ".", source: str = "") -> np.ndarray:
    """Return a column as floats, with NaN for a missing value.

    Args:
        cells: Numbers or text. Error messages use its name and its index.
        decimal_mark: "." or ",".
        source: The file that `cells` is from, for error messages.

    Raises:
        DataError: A cell is not a finite number, or the cells have different units.
    """
    if cells.dtype == object:
        cells = cells.infer_objects()
    if has_numeric_dtype(cells):
        values = cells.to_numpy(float, na_value=np.nan)
    else:
        text = convert_to_text(cells)
        try:
            values = _cast_plain_numbers(text, decimal_mark)
        except pa.ArrowInvalid:
            values = parse_text(text, decimal_mark)
            _check_single_unit(cells, text, values, source)
    invalid_rows = np.flatnonzero(np.isinf(values))
    if not len(invalid_rows):
        return values
    cell = str(cells.iloc[invalid_rows[0]])
    if np.isfinite(parse_text(pa.array([cell]))[0]):
        remedy = "with `decimal`" if source else "to pandas when you read the file"
        problem = f"does not fit the decimal mark {decimal_mark!r}. Pass one mark {remedy}"
    else:
        problem = (
            "is not a finite number, but its column is numeric. Correct it, or change how training"
            " uses the column with `column_types`"
        )
    raise DataError(
        f"{_describe_cell(cells, invalid_rows[0], source)} {problem}."
        f" Invalid cells in the column: {len(invalid_rows):,}."
    )


def detect_decimal_mark(columns: Sequence[pd.Series], is_point_ambiguous: bool, source: str) -> str:
    """Return the mark of the first number in `columns` that is valid under only one mark.

    Args:
        columns: A file's numeric columns, as text.
        is_point_ambiguous: Whether 1.234 may be a thousand, as in a file with semicolons.
        source: The file, for error messages.

    Raises:
        DataError: No number determines the mark, and one, such as 1,234, depends on it.
    """
    texts = [convert_to_text(cells) for cells in columns]
    has_marks = False
    for text in [*(text[:_PROBE_ROW_COUNT] for text in texts), *texts]:
        distinct_text = text.unique()
        marked_text = distinct_text.filter(match_pattern(distinct_text, "[.,]"))
        if not len(marked_text):
            continue
        has_marks = True
        fits_point = np.isfinite(parse_text(marked_text, "."))
        fits_comma = np.isfinite(parse_text(marked_text, ","))
        decisive_rows = np.flatnonzero(fits_point != fits_comma)
        if len(decisive_rows):
            return "." if fits_point[decisive_rows[0]] else ","
    if not has_marks:
        return "."
    for cells, text in zip(columns, texts, strict=True):
        is_marked = match_pattern(text, "[.,]" if is_point_ambiguous else ",")
        marked_rows = np.flatnonzero(is_marked & ~match_pattern(text, _GROUPED_AMOUNT_PATTERN))
        with_point = parse_text(text.take(marked_rows), ".")
        with_comma = parse_text(text.take(marked_rows), ",")
        ambiguous_indices = np.flatnonzero(np.isfinite(with_point))
        if len(ambiguous_indices):
            index = ambiguous_indices[0]
            raise DataError(
                f"{_describe_cell(cells, marked_rows[index], source)} is an ambiguous number. Pass"
                f" `decimal` point for {with_point[index]:g}, or comma for {with_comma[index]:g}."
            )
    return "."


def has_numeric_dtype(cells: pd.Series) -> bool:
    return cells.dtype.kind in "biuf"


def _cast_plain_numbers(text: pa.Array, mark: str) -> np.ndarray:
    """Convert with Arrow's cast, which is fast, but raises `ArrowInvalid` for any formatting."""
    # A failing cast is slow, so a few rows are tried first.
    for part in (text[:_PROBE_ROW_COUNT], text):
        is_missing = pc.is_in(part, pa.array(_COMMON_MISSING_MARKERS, part.type))
        if is_missing.true_count:
            part = pc.if_else(is_missing, None, part)
        if mark == ",":
            part = pc.replace_substring(pc.replace_substring(part, ".", "_"), ",", ".")
        numbers = part.cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)


def _parse_formatted_numbers(text: pa.Array, mark: str) -> np.ndarray:
    """Do the work of `parse_text` for trimmed strings that are not null."""
    is_number = match_pattern(text, _NUMBER_PATTERNS[mark])
    numbers = text.filter(is_number)
    decoration = f"{_UNIT}|[+){_OTHER_MARK[mark]}{_GROUP_SEPARATORS}]"
    digits = pc.replace_substring_regex(numbers, decoration, "")
    digits = pc.replace_substring_regex(digits, "[(\N{MINUS SIGN}]", "-")
    digits = pc.replace_substring_regex(digits, "^(.*)-$", r"-\1")
    digits = pc.replace_substring(digits, ",", ".")
    divisors = np.where(match_pattern(numbers, "%"), 100, 1)

    values = np.full(len(text), np.inf)
    values[is_number] = digits.cast(pa.float64()).to_numpy() / divisors
    lowercase_text = pc.utf8_lower(text)
    for words, value in ((_MISSING_MARKERS, np.nan), (["true"], 1), (["false"], 0)):
        is_word = pc.is_in(lowercase_text, pa.array(words, text.type))
        values[is_word.to_numpy(zero_copy_only=False)] = value
    return values


def _check_single_unit(cells: pd.Series, text: pa.Array, values: np.ndarray, source: str) -> None:
    """Raise for two currencies, or for percentages among other numbers. Zero needs no unit."""
    rows = np.flatnonzero(np.isfinite(values) & (values != 0))
    units = pc.struct_field(pc.extract_regex(text.take(rows), f"(?P<unit>{_UNIT})"), "unit")
    distinct_units = units.drop_null().unique().to_pylist()
    if not distinct_units:
        return
    expected_unit = distinct_units[0]
    is_bare_number_valid = expected_unit != "%"
    is_valid = pc.equal(units, expected_unit).fill_null(is_bare_number_valid)
    invalid_rows = rows[~is_valid.to_numpy(zero_copy_only=False)]
    if len(invalid_rows):
        raise DataError(
            f"{_describe_cell(cells, invalid_rows[0], source)} is not in {expected_unit}, as other"
            " numbers in its column are. Convert the percentages or currency amounts to one unit."
        )


def _describe_cell(cells: pd.Series, row: int, source: str) -> str:
    prefix = f"{source}, row" if source else "Row"
    location = f"{prefix} {cells.index[row]}, column {format_value(cells.name)}"
    return f"{location}: {format_value(cells.iloc[row])}"
