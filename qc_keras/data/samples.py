"""The features and labels that were read from one source."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from qc_keras.data.column_types import ColumnTypes
from qc_keras.data.text import normalize_label
from qc_keras.exceptions import DataError
from qc_keras.utils.formatting import format_list


@dataclass(frozen=True)
class Samples:
    """The samples of a file or of a built-in dataset.

    Attributes:
        x: An array, or a DataFrame of floats and categoricals.
        target: The name of a table's label column.
        is_test: The rows that the source itself reserves for testing, if it does.
        column_types: The types of a training table's features, inferred from all of its rows.
        source_column_count: The number of columns in a training table, features or not.
        copied_columns: Further columns of a table, as text.
    """

    source: str
    x: np.ndarray | pd.DataFrame
    y: np.ndarray | None
    target: str | None = None
    is_test: np.ndarray | None = None
    column_types: ColumnTypes | None = None
    source_column_count: int | None = None
    copied_columns: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def labels(self) -> np.ndarray:
        if self.y is None:
            raise DataError(f"{self.source} has no labels: it needs a y for each x.")
        return self.y

    def get_features(self, rows: np.ndarray) -> np.ndarray | pd.DataFrame:
        """Return these rows of `x`."""
        return self.x.iloc[rows] if isinstance(self.x, pd.DataFrame) else self.x[rows]

    def get_prediction_rows(self, model_classes: np.ndarray) -> np.ndarray:
        """Return every row, or the source's test rows: for MNIST, those of the model's digits."""
        is_selected = np.ones(len(self.x), bool) if self.is_test is None else self.is_test
        if self.source == "mnist":
            class_keys = {normalize_label(str(label)) for label in model_classes}
            digits = [digit for digit in range(10) if digit in class_keys]
            if not digits:
                raise DataError(
                    f"The model's classes are {format_list(model_classes)}, not digits."
                )
            is_selected = is_selected & np.isin(self.labels, digits)
        return np.flatnonzero(is_selected)
