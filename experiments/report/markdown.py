"""Statistics over records, and their Markdown formatting."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from experiments.data import ALL_DIGITS
from experiments.store import Record

Records = Sequence[Record]


def _collect_values(records: Records, key: str) -> list[float]:
    return [record[key] for record in records if key in record]


def compute_mean(records: Records, key: str = "exact") -> float:
    """Compute the mean over seeds, or NaN if no record has `key`."""
    values = _collect_values(records, key)
    return float(np.mean(values)) if values else math.nan


def compute_std(records: Records, key: str = "exact") -> float:
    """Compute the sample standard deviation, or NaN for fewer than two seeds."""
    values = _collect_values(records, key)
    return float(np.std(values, ddof=1)) if len(values) > 1 else math.nan


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    separator = ["---"] * len(header)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, separator, *rows])


def format_number(value: float | None, format_spec: str = ".2f") -> str:
    """Format `value`, or return an empty string for None and NaN."""
    return "" if value is None or math.isnan(value) else format(value, format_spec)


def format_mean(records: Records, key: str = "exact", format_spec: str = ".2f") -> str:
    return format_number(compute_mean(records, key), format_spec)


def format_mean_and_std(records: Records, key: str = "exact") -> str:
    """Format the mean, with the standard deviation if there are several seeds."""
    mean = format_mean(records, key)
    std = format_number(compute_std(records, key))
    return f"{mean} ± {std}" if std else mean


def format_accuracy(records: Records) -> str:
    """Format the exact accuracy, followed in parentheses by the accuracy with shots."""
    exact = format_mean_and_std(records)
    sampled = format_mean(records, "shots")
    return f"{exact} ({sampled})" if sampled else exact


def format_range(records: Records, key: str = "parameters") -> str:
    """Format the minimum and the maximum, or one value if they are equal."""
    values = _collect_values(records, key)
    bounds = sorted({min(values), max(values)}) if values else []
    return " to ".join(f"{bound:,}" for bound in bounds)


def format_digit_set(digits: str) -> str:
    return "all ten" if digits == ALL_DIGITS else f"({','.join(digits)})"


def join_with_and(words: Sequence[str]) -> str:
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"
