"""Reads the sparse format of LIBSVM and SVMlight."""

import io
import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from qc_keras.data.table import Table
from qc_keras.exceptions import DataError
from qc_keras.utils import files

LABEL_NAME = "label"

_SAMPLE_LINE_COUNT = 20
_LINE = re.compile(rb"[-+.,\deE]+(?:\s+(?:qid|\d+):[^\s:]+)*")
_FEATURE_NAME = re.compile(r"feature \d+")


def is_libsvm(content: bytes) -> bool:
    """Return whether the file starts with labels that are followed by `index:value` pairs."""
    lines = (line.partition(b"#")[0].strip() for line in io.BytesIO(content))
    for line in itertools.islice(filter(None, lines), _SAMPLE_LINE_COUNT):
        if not _LINE.fullmatch(line):
            return False
        if b":" in line:  # a row of zeros has only a label
            return True
    return False


def read_libsvm(path: str, content: bytes) -> Table:
    """Read the labels and then the features, each of which is named by its index in the file."""
    from sklearn.datasets import load_svmlight_file

    try:
        features, labels = load_svmlight_file(io.BytesIO(content), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise DataError(f"{path} is not valid LIBSVM with one label per row: {error}") from error
    row_count, column_count = features.shape
    files.check_file_size(path, files.BYTES_PER_CELL * row_count * column_count)
    first_index = 0 if (features.indices == 0).any() else 1
    frame = pd.DataFrame(
        features[:, first_index:].toarray(),
        index=pd.RangeIndex(1, row_count + 1),
        columns=[f"feature {index}" for index in range(first_index, column_count)],
    )
    frame.insert(0, LABEL_NAME, [str(label).removesuffix(".0") for label in labels.tolist()])
    return Table(path, frame, is_libsvm=True)


def add_absent_features(table: Table, names: Sequence[str] | None, count: int) -> Table:
    """Add zeros for a model's features that no row mentions.

    Args:
        table: The result of `read_libsvm`.
        names: The names of the model's features, if it has any.
        count: The number of the model's features.
    """
    if names is None:
        first_index = 0 if "feature 0" in table.frame else 1
        names = [f"feature {first_index + index}" for index in range(count)]
    absent_names = [
        name for name in names if name not in table.frame and _FEATURE_NAME.fullmatch(name)
    ]
    files.check_file_size(table.path, files.BYTES_PER_CELL * len(table.frame) * len(absent_names))
    zeros = pd.DataFrame(0.0, index=table.frame.index, columns=absent_names)
    return replace(table, frame=pd.concat([table.frame, zeros], axis=1))
