"""Reads tables, NumPy archives and built-in datasets, types their columns and splits their rows."""

from qc_keras.data.column_types import ColumnType, ColumnTypes, infer_column_types
from qc_keras.data.provenance import ChecksumProvenance, Provenance, read_labelled_rows
from qc_keras.data.samples import Samples
from qc_keras.data.schema import Schema, fit_and_transform
from qc_keras.data.sources import read_for_model, read_for_training, read_samples
from qc_keras.data.splits import Selection, select_rows, split
from qc_keras.data.table import ReadOptions
from qc_keras.data.writing import write_predictions_csv, write_predictions_json

__all__ = [
    "ChecksumProvenance",
    "ColumnType",
    "ColumnTypes",
    "Provenance",
    "ReadOptions",
    "Samples",
    "Schema",
    "Selection",
    "fit_and_transform",
    "infer_column_types",
    "read_for_model",
    "read_for_training",
    "read_labelled_rows",
    "read_samples",
    "select_rows",
    "split",
    "write_predictions_csv",
    "write_predictions_json",
]
