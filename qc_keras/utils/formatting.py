"""Formats users' values for messages, and tables as plain text."""

from collections.abc import Iterable, Sequence

_MAX_VALUE_LENGTH = 40
_MAX_LIST_LENGTH = 12


def format_value(value: object) -> str:
    """Quote a value as text, truncating a long one."""
    text = str(value)
    if len(text) > _MAX_VALUE_LENGTH:
        text = text[: _MAX_VALUE_LENGTH - 1] + "..."
    return repr(text)


def format_list(values: Iterable[object]) -> str:
    """Quote and join the first few values, and count the rest.

    Examples:
        >>> format_list(["a", 7])
        "'a', '7'"
    """
    values = list(values)
    text = ", ".join(map(format_value, values[:_MAX_LIST_LENGTH]))
    omitted_count = len(values) - _MAX_LIST_LENGTH
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def format_table(rows: Sequence[Sequence[str]], left_aligned_count: int = 1) -> list[str]:
    """Pad cells into one line per row, aligning the first `left_aligned_count` columns left."""
    format_specs = []
    for index, column in enumerate(zip(*rows, strict=True)):
        alignment = "<" if index < left_aligned_count else ">"
        format_specs.append(f"{alignment}{max(map(len, column))}")
    return ["  ".join(map(format, row, format_specs)).rstrip() for row in rows]
