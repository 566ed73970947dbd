"""Logistic regression and an SVM with the RBF kernel, on standardized features."""

import itertools

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from qc_keras.baselines.base import C_GRID, Baseline

#: Each is divided by the number of features.
_GAMMA_GRID = (1, 0.2, 5)


class _StandardizedBaseline(Baseline):
    def __init__(self, C: float | None = None, random_state: int | None = None) -> None:
        self.C = C
        self.random_state = random_state

    def _fit_best(self, candidates: list[BaseEstimator], x: np.ndarray, labels: np.ndarray) -> None:
        """Standardize the features, and fit the best of `candidates` as `model_`."""
        self.scaler_ = StandardScaler().fit(x)
        x = self.scaler_.transform(x)

        def fit_and_predict(
            model: BaseEstimator, training_rows: np.ndarray, validation_rows: np.ndarray
        ) -> np.ndarray:
            return model.fit(x[training_rows], labels[training_rows]).predict(x[validation_rows])

        best_model = candidates[0]
        if len(candidates) > 1:
            best_model = self._select_best(candidates, labels, fit_and_predict)
        self.model_ = best_model.fit(x, labels)

    def _predict(self, x: np.ndarray, shots: int | None) -> np.ndarray:
        return self.model_.predict(self.scaler_.transform(x))


class LogisticBaseline(_StandardizedBaseline):
    """Logistic regression.

    Args:
        C: The inverse regularization strength. By default the best of four.
        random_state: Seeds the folds.
    """

    def _fit(self, x: np.ndarray, labels: np.ndarray) -> None:
        c_values = [self.C] if self.C else C_GRID
        self._fit_best([LogisticRegression(C=C, max_iter=1000) for C in c_values], x, labels)
        self.costs_ = {"parameters": self.model_.coef_.size + self.model_.intercept_.size}


class RBFBaseline(_StandardizedBaseline):
    """An SVM with the RBF kernel, whose width is the best of three.

    Args:
        C: The inverse regularization strength. By default the best of four.
        random_state: Seeds the folds.
    """

    def _fit(self, x: np.ndarray, labels: np.ndarray) -> None:
        c_values = [self.C] if self.C else C_GRID
        grid = itertools.product(c_values, _GAMMA_GRID)
        self._fit_best([SVC(C=C, gamma=gamma / x.shape[1]) for C, gamma in grid], x, labels)
        self.costs_ = {"parameters": self.model_.dual_coef_.size + self.model_.intercept_.size}
