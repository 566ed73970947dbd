"""An SVM on the fidelity kernel."""

import functools
import itertools

import cirq
import numpy as np
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from sklearn.utils import gen_batches

from qc_keras.baselines.base import C_GRID, MAX_TUNING_ROWS, Baseline
from qc_keras.encodings import Encoding
from qc_keras.engines import DEFAULT_SHOTS, Native
from qc_keras.kernel import FidelityKernel

#: The Gram matrix of this many rows takes 0.8 GB.
_MAX_TRAINING_ROWS = 10_000
_PREDICTION_BATCH_SIZE = 2000


class FidelitySVC(Baseline):
    """An SVM on the fidelity kernel, with features scaled to an interval centred on 0.5.

    It trains on at most 10,000 rows. A prediction takes one circuit for each support vector.

    Args:
        encoding: As for `FidelityKernel`.
        C: The inverse regularization strength. By default the best of four.
        bandwidth: The width of the interval, up to 1. By default the best of three.
        random_state: Seeds the folds and the shots.
    """

    def __init__(
        self,
        encoding: str | cirq.AbstractCircuit | Encoding = "dual",
        C: float | None = None,
        bandwidth: float | None = None,
        random_state: int | None = None,
    ) -> None:
        self.encoding = encoding
        self.C = C
        self.bandwidth = bandwidth
        self.random_state = random_state

    def _fit(self, x: np.ndarray, labels: np.ndarray) -> None:
        self.scaler_ = MinMaxScaler(clip=True).fit(x)
        self.kernel_ = FidelityKernel(self.encoding)
        training_rows = self._subsample_stratified(labels, _MAX_TRAINING_ROWS)
        x = x[training_rows]
        labels = labels[training_rows]
        tuning_rows = self._subsample_stratified(labels, MAX_TUNING_ROWS)
        self.bandwidth_, C = self._select_bandwidth_and_c(x[tuning_rows], labels[tuning_rows])

        scaled_x = self._scale_features(x, self.bandwidth_)
        self.model_ = SVC(kernel="precomputed", C=C).fit(self.kernel_(scaled_x), labels)
        self.support_vectors_ = scaled_x[self.model_.support_]
        self.costs_ = {
            "parameters": self.model_.dual_coef_.size + self.model_.intercept_.size,
            "qubits": 2 * self.kernel_.built_encoding.program.num_qubits + 1,
            "circuits": len(self.model_.support_),
        }

    def _select_bandwidth_and_c(self, x: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
        """Cross-validate with shot noise, as `QuClassiClassifier` scores its candidates."""

        @functools.cache
        def compute_gram_matrices(bandwidth: float) -> tuple[np.ndarray, np.ndarray]:
            compute_exact_gram = self.kernel_(self._scale_features(x, bandwidth))
            # Gaussian, because every binomial draw would change with the last bit of one entry.
            noise = np.random.default_rng(0).standard_normal(compute_exact_gram.shape)
            deviations = np.sqrt((1 - compute_exact_gram**2).clip(min=0) / DEFAULT_SHOTS)
            return compute_exact_gram, compute_exact_gram + noise * deviations

        def fit_and_predict(
            setting: tuple[float, float], training_rows: np.ndarray, validation_rows: np.ndarray
        ) -> np.ndarray:
            bandwidth, C = setting
            compute_exact_gram, noisy_gram = compute_gram_matrices(bandwidth)
            svm = SVC(kernel="precomputed", C=C)
            svm.fit(compute_exact_gram[np.ix_(training_rows, training_rows)], labels[training_rows])
            return svm.predict(noisy_gram[np.ix_(validation_rows, training_rows)])

        # Fidelity falls with the sum of the squared differences, so more features need a smaller
        # bandwidth.
        max_bandwidth = min(1, 4 / np.sqrt(x.shape[1]))
        bandwidths = [max_bandwidth, max_bandwidth / 2, max_bandwidth / 4]
        if self.bandwidth:
            bandwidths = [self.bandwidth]
        c_values = [self.C] if self.C else C_GRID
        return self._select_best(itertools.product(bandwidths, c_values), labels, fit_and_predict)

    def _scale_features(self, x: np.ndarray, bandwidth: float) -> np.ndarray:
        return 0.5 + bandwidth * (self.scaler_.transform(x) - 0.5)

    def _predict(self, x: np.ndarray, shots: int | None) -> np.ndarray:
        kernel = self.kernel_
        if shots:
            kernel = FidelityKernel(kernel.built_encoding, Native(shots, self.random_state))
        training_row_count = self.model_.shape_fit_[0]
        predictions = []
        for rows in gen_batches(len(x), _PREDICTION_BATCH_SIZE):
            batch = self._scale_features(x[rows], self.bandwidth_)
            gram = np.zeros((len(batch), training_row_count))
            gram[:, self.model_.support_] = kernel(batch, self.support_vectors_)
            predictions.append(self.model_.predict(gram))
        return np.concatenate(predictions)
