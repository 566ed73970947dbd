"""Reads a table, an .npz file or a built-in dataset, for training or for a fitted model."""

import contextlib
import re
import sys
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qc_keras import datasets
from qc_keras.data import column_types
from qc_keras.data.column_types import ColumnType
from qc_keras.data.formats import libsvm, read_table
from qc_keras.data.formats.header import HeaderHints
from qc_keras.data.formats.npz import Subset, read_npz
from qc_keras.data.samples import Samples
from qc_keras.data.schema import CategoricalColumn, Schema
from qc_keras.data.table import ReadOptions, Table, create_positional_names, find_names
from qc_keras.data.text import (
    MISSING_CATEGORIES,
    count_categories,
    factorize_text,
    find_matches,
    normalize_name,
)
from qc_keras.exceptions import DataError, DataWarning
from qc_keras.utils.files import check_file_size
from qc_keras.utils.formatting import format_list

#: A fitted `QuClassiClassifier`, or an object with its `n_features_in_` and `classes_`.
Estimator = Any

_DEFAULT_OPTIONS = ReadOptions()


def read_for_training(
    source: str,
    target: str | None = None,
    *,
    features: Sequence[str] = (),
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    options: ReadOptions = _DEFAULT_OPTIONS,
) -> Samples:
    """Read labelled samples, and infer the type of each column of a table.

    Args:
        source: A file, or the name of a built-in dataset.
        target: The label column. Like the other columns, it is given by name or by position.
        features: Use only these columns, even if they identify the rows.
        ignore: Do not use these columns.
        categorical: These columns hold categories, whatever their values look like.
        options: How to read the file.
    """
    if not _is_table(source):
        if target or features or ignore or categorical:
            raise DataError(
                f"`target`, `features`, `ignore` and `categorical` are for tables, not {source}."
            )
        return _read_arrays(source)
    hints = HeaderHints(_drop_positions([target or "", *features, *ignore, *categorical]))
    table = read_table(source, options, hints)
    target_index = _find_target(table, target)
    table = _drop_unlabelled_rows(table, target_index)
    selected_indices = table.resolve_columns(features)
    if target_index in selected_indices:
        raise DataError("The `target` column cannot be one of the `features` too.")
    unused_indices = {target_index, *table.resolve_columns(ignore)}
    indices = [
        index
        for index in dict.fromkeys(selected_indices or range(table.frame.shape[1]))
        if index not in unused_indices
    ]
    indices = _drop_padding_columns(table, indices)
    if not indices:
        raise DataError(f"{source} has no column of features beside the labels.")
    types = _infer_feature_types(
        table,
        indices,
        categorical_indices=table.resolve_columns(categorical),
        allow_identifiers=not features and len(indices) > 1,
    )
    table_names = table.names
    names = [table_names[index] for index in types]
    table.find_columns(names)  # a repeated name could not be found again in the next file
    x = table.convert_columns(list(types), list(types.values()), options.decimal)
    return Samples(
        source,
        x.set_axis(names, axis=1),
        _get_labels(table, target_index),
        target=table_names[target_index] or str(target_index + 1),
        column_types=dict(zip(names, types.values(), strict=True)),
        source_column_count=table.column_count,
    )


def read_for_model(
    source: str,
    estimator: Estimator,
    *,
    labelled: bool = False,
    target: str | None = None,
    keep: Sequence[str] = (),
    options: ReadOptions = _DEFAULT_OPTIONS,
) -> Samples:
    """Read the features of `estimator`, with the types that it was trained on.

    Args:
        source: A file, or the name of a built-in dataset.
        estimator: Its columns are found by name if both sides have names, and else by order.
        labelled: Whether to read the labels too, and drop the rows that have none.
        target: The label column.
        keep: Columns to return as `copied_columns`.
        options: How to read the file.
    """
    names = list(getattr(estimator, "feature_names_in_", ())) or None
    if not _is_table(source):
        if keep:
            raise DataError(f"`keep` is for tables, not {source}.")
        return _select_array_columns(_read_arrays(source), estimator, names)

    schema: Schema | None = getattr(estimator, "columns_", None)
    types = schema.types if schema else [ColumnType.NUMBER] * estimator.n_features_in_
    expected_names = [*(names or ()), *_drop_positions([target or "", *keep])]
    table = read_table(source, options, HeaderHints(expected_names, _get_categories(schema)))
    if table.is_libsvm:
        table = libsvm.add_absent_features(table, names, estimator.n_features_in_)
    target_index = _find_target(table, target) if labelled or table.is_libsvm else None
    if labelled and target_index is not None:
        table = _drop_unlabelled_rows(table, target_index)
    copied_indices = table.resolve_columns(keep)
    other_indices = [
        index
        for index in range(table.column_count)
        if index != target_index and index not in copied_indices
    ]
    if names is None:
        indices = _match_unnamed_columns(table, other_indices, estimator)
    elif all(re.fullmatch(r"column \d+", name) for name in names):
        indices = _match_positional_columns(table, other_indices, estimator)
    else:
        table = _add_absent_excluded_columns(table, names, types)
        indices = table.find_columns(names)
    if target_index in indices:
        raise DataError("The `target` column is one of the model's features.")

    x = table.convert_columns(indices, types, options.decimal)
    if names is not None:
        x.columns = names
    elif (schema is None or schema.is_numeric) and not x.isna().any(axis=None):
        x = x.to_numpy()
    labels = _get_labels(table, target_index) if labelled and target_index is not None else None
    copied_columns = {table.names[index]: table.get_text(index) for index in copied_indices}
    return Samples(source, x, labels, copied_columns=copied_columns)


def read_samples(source: str, estimator: Estimator) -> np.ndarray | pd.DataFrame:
    """Return the rows of `source` that `estimator` should predict."""
    samples = read_for_model(source, estimator)
    return samples.get_features(samples.get_prediction_rows(estimator.classes_))


def _is_table(source: str) -> bool:
    """Return whether `source` is a table, and raise if it is a file that cannot be read."""
    if source in ("iris", "mnist"):
        return False
    path = Path(source)
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise FileNotFoundError(f"{source} {problem}. Give a table, an .npz file, iris or mnist.")
    check_file_size(source, path.stat().st_size)
    return path.suffix.lower() != ".npz"


def _read_arrays(source: str) -> Samples:
    if source == "iris":
        from sklearn.datasets import load_iris

        iris = load_iris()
        frame = pd.DataFrame(iris.data, columns=iris.feature_names)
        return Samples(source, frame, iris.target_names[iris.target])
    subsets = _read_mnist() if source == "mnist" else read_npz(source)
    if len(subsets) == 1:
        return Samples(source, *subsets[0])
    (x_train, y_train), (x_test, y_test) = subsets
    x = np.concatenate([x_train, x_test])
    y = None if y_train is None or y_test is None else np.concatenate([y_train, y_test])
    return Samples(source, x, y, is_test=np.arange(len(x)) >= len(x_train))


def _read_mnist() -> list[Subset]:
    # Keras reports a download on standard output, which belongs to the results.
    with contextlib.redirect_stdout(sys.stderr):
        return [(x.reshape(len(x), -1), y) for x, y in datasets.load_mnist()]


def _select_array_columns(
    samples: Samples, estimator: Estimator, names: list[str] | None
) -> Samples:
    x = samples.x
    if names and isinstance(x, pd.DataFrame):
        x = x.iloc[:, find_names(names, x.columns.tolist(), samples.source)]
    _check_feature_count(samples.source, x.shape[1], estimator)
    x = np.asarray(x)
    return replace(samples, x=pd.DataFrame(x, columns=names, copy=False) if names else x)


def _drop_positions(references: Sequence[str]) -> list[str]:
    return [reference for reference in references if not re.fullmatch(r"-?\d*", reference)]


def _get_categories(schema: Schema | None) -> set[str]:
    columns = schema.columns if schema else ()
    categorical_columns = [column for column in columns if isinstance(column, CategoricalColumn)]
    categories = {category for column in categorical_columns for category in column.categories}
    return categories - {column.name for column in columns}


def _find_target(table: Table, target: str | None) -> int:
    if table.is_libsvm:
        if target and target not in ("1", libsvm.LABEL_NAME) and target.lstrip("-").isdigit():
            raise DataError(f"{table.path} is LIBSVM, whose labels come first. Omit `target`.")
        return 0
    if not target:
        raise DataError(
            f"Name the column of labels with `target`. The columns of {table.path} are"
            f" {format_list(filter(None, table.names))}."
        )
    return table.resolve_columns([target])[0]


def _get_labels(table: Table, target_index: int) -> np.ndarray:
    codes, labels = factorize_text(table.get_column(target_index))
    return np.array([*(label.strip() for label in labels), ""], object)[codes]


def _drop_unlabelled_rows(table: Table, target_index: int) -> Table:
    is_unlabelled = np.isin(_get_labels(table, target_index), MISSING_CATEGORIES)
    if not is_unlabelled.any():
        return table
    if is_unlabelled.all():
        raise DataError(f"No row of {table.path} has a label.")
    unlabelled_table = replace(table, frame=table.frame[is_unlabelled])
    is_filled = [unlabelled_table.get_text(index) != "" for index in range(table.frame.shape[1])]
    sample_count = np.any(is_filled, axis=0).sum()  # a blank row is not a sample
    if sample_count:
        message = f"Left out {sample_count:,} row(s) with a missing label."
        warnings.warn(message, DataWarning, stacklevel=2)
    return replace(table, frame=table.frame[~is_unlabelled])


def _drop_padding_columns(table: Table, indices: list[int]) -> list[int]:
    """Drop the columns that have neither a name nor a value."""
    names = table.names
    return [index for index in indices if names[index] or count_categories(table.get_column(index))]


def _infer_feature_types(
    table: Table, indices: list[int], categorical_indices: list[int], allow_identifiers: bool
) -> dict[int, ColumnType]:
    """Return the type of each column that is a feature, and warn about the others."""
    types = {}
    for index in indices:
        if index in categorical_indices:
            types[index] = ColumnType.CATEGORY
        else:
            types[index] = column_types.infer_column_type(
                table.get_column(index),
                allow_identifier=allow_identifiers,
                is_index=index >= table.column_count,
            )
    names = table.names
    named_types = [(names[index] or f"column {index + 1}", types[index]) for index in indices]
    column_types.check_has_features(named_types)
    note = column_types.describe_excluded_columns(named_types)
    if note:
        warnings.warn(note, DataWarning, stacklevel=3)
    feature_types = {index: types[index] for index in indices if types[index].is_feature}
    for index in feature_types:
        if not names[index]:
            raise DataError(
                f"{table.path}: column {index + 1} has values but no name. Give it one, or exclude"
                " it with `ignore`."
            )
    return feature_types


def _match_unnamed_columns(table: Table, indices: list[int], estimator: Estimator) -> list[int]:
    """Take the columns in order for a model without names, less any identifiers."""
    indices = _drop_padding_columns(table, indices)
    names = table.names
    has_id_name = any(column_types.has_identifier_name(names[index]) for index in indices)
    if len(indices) > 1 and (has_id_name or len(indices) > estimator.n_features_in_):
        identifier_indices = [
            index
            for index in indices
            if column_types.infer_column_type(table.get_column(index)) is ColumnType.IDENTIFIER
        ]
        if identifier_indices:
            identifiers = [names[index] or f"column {index + 1}" for index in identifier_indices]
            message = f"Left out {format_list(identifiers)} (identifier)."
            warnings.warn(message, DataWarning, stacklevel=3)
        indices = [index for index in indices if index not in identifier_indices]
    _check_feature_count(table.path, len(indices), estimator)
    return indices


def _match_positional_columns(table: Table, indices: list[int], estimator: Estimator) -> list[int]:
    """Find the features of a model that was trained on a file without a header.

    The file may have all the original columns, all but the labels, or only the features.
    """
    names = list(estimator.feature_names_in_)
    provenance = getattr(estimator, "provenance_", None)
    original_count = getattr(provenance, "source_column_count", None)
    if provenance and original_count and not table.has_header:
        original_names = create_positional_names(original_count)
        if table.column_count == original_count - 1 and provenance.target in original_names:
            original_names.remove(provenance.target)
        if table.column_count == len(original_names):
            return find_names(names, original_names, table.path)
    return indices if len(indices) == len(names) else table.find_columns(names)


def _add_absent_excluded_columns(table: Table, names: list[str], types: list[ColumnType]) -> Table:
    """Add an empty column for each one that the model ignores and the file lacks."""
    excluded_names = [
        name for name, column_type in zip(names, types, strict=True) if not column_type.is_feature
    ]
    matches = find_matches(excluded_names, table.names, normalize_name)
    absent_names = [name for name, found in zip(excluded_names, matches, strict=True) if not found]
    if not absent_names:
        return table
    empty_columns = pd.DataFrame(np.nan, index=table.frame.index, columns=absent_names)
    return replace(table, frame=pd.concat([table.frame, empty_columns], axis=1))


def _check_feature_count(source: str, feature_count: int, estimator: Estimator) -> None:
    if feature_count != estimator.n_features_in_:
        raise DataError(
            f"The model takes {estimator.n_features_in_:,} features and {source} has"
            f" {feature_count:,}, with no names to match them by."
        )
