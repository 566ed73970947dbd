"""Reads samples from NumPy's .npz archives."""

import zipfile
import zlib

import numpy as np

from qc_keras.exceptions import DataError
from qc_keras.utils.files import check_archive_size
from qc_keras.utils.formatting import format_list

#: Features, and their labels if there are any.
type Subset = tuple[np.ndarray, np.ndarray | None]

_ARRAY_NAMES = {"x", "y", "x_train", "y_train", "x_test", "y_test"}


def read_npz(path: str) -> list[Subset]:
    """Return one subset for `x` and `y`, or two for `x_train`, `y_train`, `x_test` and `y_test`."""
    arrays = _load_arrays(path)
    suffixes = [suffix for suffix in ("_train", "_test") if f"x{suffix}" in arrays] or [""]
    if f"x{suffixes[0]}" not in arrays:
        raise DataError(
            f"{path} needs arrays named x and y, or x_train, y_train, x_test and y_test."
            f" It holds {format_list(arrays) or 'nothing'}."
        )
    subsets = []
    for suffix in suffixes:
        x = _validate_features(arrays[f"x{suffix}"], f"{path}: x{suffix}")
        y = arrays.get(f"y{suffix}")
        if y is not None:
            y = _validate_labels(y, len(x), f"{path}: y{suffix}")
        subsets.append((x, y))
    if len({x.shape[1] for x, _ in subsets}) > 1:
        raise DataError(f"{path}: x_train and x_test have different numbers of features.")
    return subsets


def _load_arrays(path: str) -> dict[str, np.ndarray]:
    """Return every array by its lowercase name. One with an unknown name is left empty."""
    try:
        check_archive_size(path)
    except zipfile.BadZipFile as error:
        raise DataError(f"{path} is not an .npz archive, or is truncated.") from error
    try:
        with np.load(path) as archive:
            return {
                name.lower(): np.asarray(archive[name] if name.lower() in _ARRAY_NAMES else ())
                for name in archive
            }
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(
            f"{path} is damaged, or holds Python objects, which are never loaded. Save text"
            " labels as y.astype(str)."
        ) from error


def _validate_features(x: np.ndarray, name: str) -> np.ndarray:
    if x.dtype.kind not in "biuf" or x.ndim < 2 or not x.size:
        raise DataError(
            f"{name} must hold real numbers, shaped (samples, features)."
            f" It holds {x.dtype}, shaped {x.shape}."
        )
    if not np.isfinite(x).all():
        index = np.argwhere(~np.isfinite(x))[0].tolist()
        raise DataError(f"{name}{index} is NaN or infinite.")
    return x.reshape(len(x), -1)


def _validate_labels(y: np.ndarray, row_count: int, name: str) -> np.ndarray:
    if y.shape not in ((row_count,), (row_count, 1)) or y.dtype.kind not in "biufUS":
        raise DataError(
            f"{name} must hold one label for each of the {row_count:,} samples, and not one-hot"
            f" rows. It holds {y.dtype}, shaped {y.shape}."
        )
    y = y.ravel()
    if y.dtype.kind == "f":
        invalid_rows = np.flatnonzero(~np.isfinite(y) | (y != np.round(y)))
        if len(invalid_rows):
            row = invalid_rows[0]
            raise DataError(f"{name}[{row}] is {y[row]}, but a label must be an integer or text.")
    return np.strings.decode(y) if y.dtype.kind == "S" else y
