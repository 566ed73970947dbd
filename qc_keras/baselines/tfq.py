"""A TensorFlow Quantum classifier with QuClassi's features, encoding and approximate size."""

import functools
import itertools
from collections.abc import Callable
from types import ModuleType

import cirq
import numpy as np
import sympy
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from qc_keras.backend import Tensor
from qc_keras.baselines.base import C_GRID, Baseline
from qc_keras.engines import DEFAULT_SHOTS
from qc_keras.utils.optional_imports import import_extra
from qc_keras.utils.validation import validate_int

_BATCH_SIZE = 64
#: TFQ simulates the whole register, so each further pair of features doubles its time.
_MAX_FEATURES = 32


class TFQClassifier(Baseline):
    """Two features per qubit, a ZZ chain, RY and RX, and a linear readout of each qubit's Z and X.

    The circuit starts as the identity with its best readout, so training starts from a model that
    is about as accurate as logistic regression. It needs the `tfq` extra.

    Args:
        steps: The number of Adam steps, of 64 rows each, with TFQ's adjoint gradient.
        learning_rate: Adam's initial learning rate.
        n_components: More features than this are reduced by PCA.
        C: The readout's inverse regularization strength. By default the best of four.
        random_state: Seeds the batches, the folds and the shots.

    Attributes:
        weights_: The exponents of the circuit's trained gates.
    """

    def __init__(
        self,
        steps: int = 150,
        learning_rate: float = 0.01,
        n_components: int = 16,
        C: float | None = None,
        random_state: int | None = None,
    ) -> None:
        self.steps = steps
        self.learning_rate = learning_rate
        self.n_components = n_components
        self.C = C
        self.random_state = random_state

    def _fit(self, x: np.ndarray, labels: np.ndarray) -> None:
        n_components = validate_int("n_components", self.n_components, maximum=_MAX_FEATURES)
        reduction_steps = []
        if x.shape[1] > n_components:
            reduction_steps = [MinMaxScaler(), PCA(min(n_components, len(x)), random_state=0)]
        self.scaler_ = make_pipeline(*reduction_steps, MinMaxScaler(clip=True)).fit(x)
        x = self.scaler_.transform(x)
        qubit_count = (x.shape[1] + 1) // 2
        self.weights_ = np.zeros(3 * qubit_count - 1, "float32")
        self._fit_readout(x, labels)
        self._train_circuit(x, labels)
        self._fit_readout(x, labels)
        self.costs_ = {
            "parameters": self.weights_.size + self.kernel_.size + self.bias_.size,
            "qubits": qubit_count,
            "circuits": 2,  # one measured in the Z basis, and one in the X basis
        }

    def _train_circuit(self, x: np.ndarray, labels: np.ndarray) -> None:
        """Train `weights_` jointly with a copy of the readout."""
        tfq_ops = _import_tfq_ops()
        tf = tfq_ops.tf
        weights = tf.Variable(self.weights_)
        kernel = tf.Variable(self.kernel_)
        bias = tf.Variable(self.bias_)
        exponents = _compute_exponents(x)

        def compute_loss(rows: Tensor) -> Tensor:
            values = _run_circuit(tf.gather(exponents, rows), weights)
            logits = (values - self.mean_) / self.deviation_ @ kernel + bias
            logits = tf.pad(logits, [(0, 0), (1, 0)])
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.gather(labels, rows), logits)
            return tf.reduce_mean(losses)

        steps = validate_int("steps", self.steps, minimum=0)
        rng = np.random.default_rng(self.random_state)
        batches = rng.integers(len(x), size=(steps, _BATCH_SIZE))
        tfq_ops.minimize(compute_loss, [weights, kernel, bias], self.learning_rate, batches)
        self.weights_ = weights.numpy()

    def _fit_readout(self, x: np.ndarray, labels: np.ndarray) -> None:
        """Fit the linear readout. Softmax ignores a shift, so the first class's logit is 0."""
        # Fitted on exact values, it would depend on differences that shots cannot resolve.
        exact_values = compute_expectations(x, self.weights_).numpy()
        values = _import_tfq_ops().sample_expectations(
            exact_values, DEFAULT_SHOTS, np.random.default_rng(0)
        )
        scaler = StandardScaler()
        values = scaler.fit_transform(values)

        def fit_regression(C: float, rows: np.ndarray | slice) -> LogisticRegression:
            return LogisticRegression(C=C, max_iter=1000).fit(values[rows], labels[rows])

        def fit_and_predict(
            C: float, training_rows: np.ndarray, validation_rows: np.ndarray
        ) -> np.ndarray:
            return fit_regression(C, training_rows).predict(values[validation_rows])

        C = self.C or self._select_best(C_GRID, labels, fit_and_predict)
        regression = fit_regression(C, slice(None))
        coefficients = np.column_stack([regression.coef_, regression.intercept_]).astype("float32")
        if len(coefficients) > 1:
            coefficients = coefficients[1:] - coefficients[0]
        self.mean_ = scaler.mean_
        self.deviation_ = scaler.scale_
        self.kernel_ = coefficients[:, :-1].T
        self.bias_ = coefficients[:, -1]

    def _predict(self, x: np.ndarray, shots: int | None) -> np.ndarray:
        values = compute_expectations(self.scaler_.transform(x), self.weights_).numpy()
        if shots:
            rng = np.random.default_rng(self.random_state)
            values = _import_tfq_ops().sample_expectations(values, shots, rng)
        logits = (values - self.mean_) / self.deviation_ @ self.kernel_ + self.bias_
        return np.pad(logits, [(0, 0), (1, 0)]).argmax(axis=1)


def compute_expectations(x: np.ndarray, weights: np.ndarray) -> Tensor:
    """Compute the expectations of each qubit's Z and X, for features in [0, 1]."""
    return _run_circuit(_compute_exponents(x), weights)


def _compute_exponents(x: np.ndarray) -> np.ndarray:
    """Compute the dual encoding's angles in half turns, which is TFQ's unit."""
    return (2 / np.pi * np.arcsin(np.sqrt(x.clip(0, 1)))).astype("float32")


def _run_circuit(exponents: Tensor, weights: Tensor) -> Tensor:
    tf = _import_tfq_ops().tf
    row_count, feature_count = exponents.shape
    symbol_values = tf.concat([exponents, tf.tile(weights[None], [row_count, 1])], axis=1)
    return _create_expectation_op(feature_count)(symbol_values)


@functools.cache
def _create_expectation_op(feature_count: int) -> Callable[[Tensor], Tensor]:
    qubits = cirq.GridQubit.rect(1, (feature_count + 1) // 2)
    gates = [gate(qubit) for qubit in qubits for gate in (cirq.Y, cirq.Z)][:feature_count]
    gates += itertools.starmap(cirq.ZZ, itertools.pairwise(qubits))
    gates += [gate(qubit) for qubit in qubits for gate in (cirq.Y, cirq.X)]
    symbols = sympy.symbols(f"t:{len(gates)}")
    circuit = cirq.Circuit(gate**symbol for gate, symbol in zip(gates, symbols, strict=True))
    observables = [pauli(qubit) for qubit in qubits for pauli in (cirq.Z, cirq.X)]
    return _import_tfq_ops().ExpectationOp(circuit, symbols, observables)


def _import_tfq_ops() -> ModuleType:
    import_extra("tensorflow_quantum", "tfq")
    return import_extra("qc_keras.baselines.tfq_ops", "tfq")
