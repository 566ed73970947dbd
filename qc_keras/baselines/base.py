"""The base class of the baselines: input validation, and tuning by cross-validation."""

import warnings
from collections.abc import Callable, Iterable
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from qc_keras.data import ColumnTypes, fit_and_transform
from qc_keras.data.splits import subsample_stratified
from qc_keras.estimator.rows import Rows

#: The inverse regularization strengths to try. In a tie, the earlier one is chosen.
C_GRID = (1.0, 10.0, 0.1, 100.0)
MAX_TUNING_ROWS = 2000
_FOLD_COUNT = 5


class Baseline(ClassifierMixin, BaseEstimator):
    """The base class of the baselines. Subclasses receive float arrays and class indices.

    Attributes:
        costs_: The number of `parameters` and, for a quantum model, of `qubits` and of `circuits`
            per prediction.
    """

    costs_: dict[str, int]
    random_state: int | None

    def _fit(self, x: np.ndarray, labels: np.ndarray) -> None:
        raise NotImplementedError

    def _predict(self, x: np.ndarray, shots: int | None) -> np.ndarray:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike, column_types: ColumnTypes | None = None) -> Self:
        """Tune the hyperparameters by cross-validation, and then train on all the rows.

        Args:
            X: An array, or a DataFrame, which may have categorical columns and missing values.
            y: The labels.
            column_types: As in `QuClassiClassifier.fit`.

        Returns:
            This estimator.

        Raises:
            ValueError: A feature or a label is not valid, or there is only one class.
        """
        self.columns_ = None
        features = X
        if isinstance(X, pd.DataFrame) and X.size:
            self.columns_, features = fit_and_transform(X, column_types)
        elif column_types:
            raise ValueError(f"`column_types` needs a DataFrame. Received: {type(X).__name__}")
        x, y = validate_data(self, features, y)
        validate_data(self, X, skip_check_array=True)  # records the original column names
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(
                "`y` must have at least two classes, but has only one class,"
                f" {self.classes_.tolist()[0]!r}."
            )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._fit(x.astype(float), labels)
        return self

    def predict(self, X: ArrayLike, shots: int | None = None) -> np.ndarray:
        """Predict the class of each row.

        Args:
            X: Rows as in `fit`.
            shots: A quantum model samples each circuit this many times, as an ideal device would.

        Returns:
            One label for each row.

        Raises:
            ValueError: The columns differ from those of the training data.
        """
        check_is_fitted(self)
        x = validate_data(self, X, reset=False, skip_check_array=bool(self.columns_))
        if self.columns_:
            x = self.columns_.transform(x)
        return self.classes_[self._predict(x.astype(float), shots)]

    @property
    def _split_seed(self) -> int:
        return 0 if self.random_state is None else self.random_state

    def _select_best[Setting](
        self,
        settings: Iterable[Setting],
        labels: np.ndarray,
        fit_and_predict: Callable[[Setting, np.ndarray, np.ndarray], np.ndarray],
    ) -> Setting:
        """Select the setting with the highest cross-validated accuracy.

        Args:
            settings: The candidates.
            labels: The class index of every row.
            fit_and_predict: Takes a setting, the indices of training rows and those of validation
                rows, and returns the predicted labels of the validation rows.
        """
        dataset = Rows(np.arange(len(labels)), labels, np.ones(len(labels)))
        dataset = dataset.take(self._subsample_stratified(labels, MAX_TUNING_ROWS))
        folds = dataset.folds(_FOLD_COUNT, _FOLD_COUNT, self._split_seed)

        def count_correct(setting: Setting) -> int:
            correct_count = 0
            for training, validation in folds:
                predictions = fit_and_predict(setting, training.x, validation.x)
                correct_count += int(np.sum(predictions == validation.labels))
            return correct_count

        return max(settings, key=count_correct)

    def _subsample_stratified(self, labels: np.ndarray, max_rows: int) -> np.ndarray:
        """Return the sorted indices of random rows, with every class present in proportion."""
        return subsample_stratified(labels, max_rows, self._split_seed)
