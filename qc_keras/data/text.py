"""Converts cells to text, and compares names, labels and categories that are spelled alike."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

#: A label or a category with one of these spellings is missing. "NA" and "None" can be real ones.
MISSING_CATEGORIES = ("", "?")


def convert_to_text(cells: pd.Series) -> pa.Array:
    """Return each cell as a string, or as null if it is missing."""
    if cells.dtype != object and pd.api.types.is_string_dtype(cells.dtype):
        text = pa.array(cells, from_pandas=True).cast(pa.large_string())
        return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    if cells.dtype == object:
        strings = [str(cell) for cell in cells.to_numpy()]
        return pa.array(strings, pa.large_string(), mask=cells.isna().to_numpy())
    codes, values = pd.factorize(cells)
    distinct_text = pa.array(values.astype(str).tolist(), pa.large_string())
    return distinct_text.take(pa.array(codes, mask=codes < 0))


def factorize_text(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return each cell's index into the distinct strings, or -1 if it is null, and the strings."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        category_codes, values = factorize_text(cells.cat.categories.to_series())
        return np.append(category_codes, -1)[cells.cat.codes.to_numpy()], values
    encoded = convert_to_text(cells).dictionary_encode()
    return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()


def count_categories(cells: pd.Series) -> dict[str, int]:
    """Count the occurrences of each string that is not missing."""
    codes, values = factorize_text(cells)
    counts = np.bincount(codes[codes >= 0], minlength=len(values)).tolist()
    return {
        value: count
        for value, count in zip(values, counts, strict=True)
        if count and value.strip() not in MISSING_CATEGORIES
    }


def normalize_name(name: str) -> str:
    """Return a key that ignores letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", _fold_case(name)) or name


def normalize_category(category: str) -> str:
    """Return a key that ignores letter case, spacing and the zeros that pad an integer.

    Examples:
        >>> [normalize_category(text) for text in (" Red", "007", "7.0", "3.10")]
        ['red', '7', '7', '3.10']
    """
    return re.sub(r"^(-?)0*([0-9]+)(?:\.0*)?$", r"\1\2", _fold_case(category))


def normalize_label(label: str) -> str | float:
    """Return a key that survives a spreadsheet: 007 equals 7.0, and true equals TRUE.

    Saved models depend on this function's results, so they must never change.
    """
    key = _fold_case(label).removeprefix("'").removesuffix(".")
    return float(key) if re.fullmatch(r"[+-]?[0-9]{1,15}(\.[0-9]*)?", key) else key


def find_matches(
    queries: Iterable[str], candidates: Sequence[str], normalize: Callable[[str], Hashable]
) -> list[list[int]]:
    """For each query, return the indices of the equal candidates, or else of those with its key."""
    indices_by_text = defaultdict(list)
    indices_by_key = defaultdict(list)
    for index, candidate in enumerate(candidates):
        indices_by_text[candidate].append(index)
        indices_by_key[normalize(candidate)].append(index)
    return [indices_by_text[query] or indices_by_key[normalize(query)] for query in queries]


def _fold_case(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
