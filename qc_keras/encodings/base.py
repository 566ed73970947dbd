"""The layer that maps features to the symbol values of an encoding circuit."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import cirq
import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from qc_keras.backend import Tensor, backend
from qc_keras.circuits.formulas import Formulas
from qc_keras.circuits.importing import is_circuit, is_qasm
from qc_keras.circuits.samples import contains_quantum_samples
from qc_keras.encodings.circuit_layer import CircuitLayer
from qc_keras.encodings.validated_inputs import is_validated
from qc_keras.exceptions import InvalidInputError
from qc_keras.utils import arrays, feature_statistics
from qc_keras.utils.validation import validate_choice, validate_int

#: The `kind_name` of an encoding whose `kind` is a circuit.
CIRCUIT_KIND = "circuit"
#: The dtype must resolve an angle to this many radians. Float32 does so up to 1,024 radians.
_ANGLE_RESOLUTION = 2**-13


@contextlib.contextmanager
def reraise_as_invalid_input() -> Iterator[None]:
    """Convert the `ValueError` of a general-purpose check to `InvalidInputError`."""
    try:
        yield
    except ValueError as error:
        raise InvalidInputError(str(error)) from None


class Encoding(CircuitLayer):
    """Maps (batch, features) to the values of a circuit's symbols.

    `Encoding(kind)` returns an instance of the subclass that implements `kind`.

    Args:
        kind: `"dual"` (the default: RY then RZ by 2 asin(sqrt(x)), two features per qubit),
            `"single"` (RY only), `"amplitude"` (the normalised vector), `"reuploading"` (trained,
            with the options `qubits` and `depth`), `"zz"` (with `depth`), `"state"` (quantum data),
            or a symbolic circuit from Cirq, Qiskit or OpenQASM. A circuit's symbols, except its
            `trainable_symbols`, take the unscaled features in natural order of name.
        trainable_scale: Whether to train one scale factor per feature.
        **kwargs: The options of the kind, and those of any Keras layer.

    Raises:
        ValueError: `kind` is unknown, or the circuit has an unsupported gate.
    """

    #: The table in `kinds.py`, which imports this module and so cannot be imported here.
    classes_by_kind: ClassVar[Mapping[str, type["Encoding"]]]

    kind_name: ClassVar[str] = "custom"
    #: The error message for an invalid row in compiled code, which cannot name the row.
    input_rule = "A feature is NaN or infinite."
    max_features = 10_000
    #: Whether the estimator should append a feature that is always 1.
    needs_constant_feature = False
    #: Whether samples are quantum states: complex vectors, or circuits.
    takes_states = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        encoding_class = cls
        if cls is Encoding:
            kind = args[0] if args else kwargs.get("kind", "dual")
            encoding_class = cls.get_class_for_kind(kind)
        return super().__new__(encoding_class, *args, **kwargs)

    @classmethod
    def get_class_for_kind(cls, kind: object) -> type["Encoding"]:
        """Look up the built-in class that implements `kind`."""
        if is_circuit(kind) or is_qasm(kind):
            return cls.classes_by_kind[CIRCUIT_KIND]
        names = [name for name in cls.classes_by_kind if name != CIRCUIT_KIND]
        return cls.classes_by_kind[validate_choice("encoding", kind, names)]

    def __init__(self, kind: Any = None, trainable_scale: bool = False, **kwargs: Any) -> None:
        super().__init__(self.kind_name if kind is None else kind, **kwargs)
        self._check_kind()
        self.trainable_scale = bool(trainable_scale)

    def _check_kind(self) -> None:
        is_named = isinstance(self.kind, str)
        if self.kind_name == CIRCUIT_KIND:
            is_valid = not is_named
            expected = "a symbolic circuit"
        else:
            is_valid = is_named and self.kind == self.kind_name
            expected = repr(self.kind_name)
        if not is_valid:
            received = f"kind={self.kind!r}" if is_named else "a circuit"
            raise ValueError(
                f"`kind` must be {expected} for {type(self).__name__}. Received: {received}"
            )

    def create_circuit(self, num_features: int) -> cirq.AbstractCircuit:
        """Create the symbolic circuit that encodes one sample."""
        raise NotImplementedError

    def add_weights(self) -> None:
        """Create the weights. `num_features` and `program` are already set."""

    def compute_symbol_values(self, inputs: Tensor) -> Tensor:
        """Map valid rows of shape (batch, features) to (batch, symbols)."""
        raise NotImplementedError

    def check_features(self, x: np.ndarray) -> None:
        """Raise `InvalidInputError`, naming the row and column, if a row cannot be encoded."""
        with reraise_as_invalid_input():
            arrays.check_finite(x)

    def find_valid_rows(self, inputs: Tensor) -> Tensor:
        """Compute a mask of shape (batch, 1). It replaces `check_features` in compiled code."""
        return ops.all(ops.isfinite(inputs), axis=1, keepdims=True)

    def fit_statistics(self, x: np.ndarray) -> None:
        """Update the weights for `adapt`, from rows that are finite and of the right width."""

    def rows(self, data: Any) -> np.ndarray:
        """Convert any supported samples to an array."""
        if contains_quantum_samples(data):
            raise InvalidInputError(
                'The samples are circuits or quantum states, which need the encoding "state".'
            )
        with reraise_as_invalid_input():
            return arrays.as_real_array(data)

    def convert_to_tensor(self, inputs: Tensor) -> Tensor:
        """Convert a batch to a dense tensor of the layer's dtype."""
        with reraise_as_invalid_input():
            arrays.check_real(inputs)
        return ops.cast(ops.convert_to_tensor(inputs, sparse=False), self.compute_dtype)

    def compute_centroids(self, x: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Compute `count` samples that represent the rows of `x`."""
        return feature_statistics.compute_centroids(x, count, rng)

    @staticmethod
    def compute_input_scaling(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute the factors and offsets with which the estimator scales each column."""
        return feature_statistics.compute_min_max_scaling(math.pi, values)

    def expect_scaled_inputs(self) -> None:
        """Declare that the estimator scales the inputs, so `adapt` must not learn their range."""

    @property
    def max_angle(self) -> float:
        """The largest angle, in radians, whose phase the layer's dtype preserves."""
        return _ANGLE_RESOLUTION / float(np.finfo(self.compute_dtype).eps)

    def build(self, input_shape: tuple) -> None:
        if len(input_shape) != 2 or input_shape[1] is None:
            raise InvalidInputError(
                "An encoding expects inputs of shape (batch, features); flatten images first."
                f" Received: input_shape={tuple(input_shape)}"
            )
        self.num_features = validate_int("features", int(input_shape[1]), maximum=self.max_features)
        circuit = self.create_circuit(self.num_features)
        if circuit is not self.kind:
            self.formulas = Formulas(circuit)
        self.input_spec = keras.InputSpec(ndim=2, axes={1: self.num_features})
        self.add_weights()

    def add_feature_weight(
        self, name: str, initial_values: ArrayLike, trainable: bool = False
    ) -> keras.Variable:
        """Add a weight with one column per feature, each initialized to `initial_values`."""
        columns = np.multiply.outer(initial_values, np.ones(self.num_features))
        return self.add_array_weight(name, columns, trainable)

    def add_array_weight(
        self, name: str, initial_values: np.ndarray, trainable: bool = True
    ) -> keras.Variable:
        """Add a weight that is initialized to an array."""
        return self.add_weight(
            name=name,
            shape=initial_values.shape,
            initializer=lambda _, dtype: ops.convert_to_tensor(initial_values.astype(dtype)),
            trainable=trainable,
        )

    def adapt(self, x: Any) -> None:
        """Learn the scale of the features from an array, a sparse matrix or a DataFrame.

        Args:
            x: Rows of raw features.

        Raises:
            ValueError: The rows have the wrong width, or a value is complex, NaN or infinite.
        """
        x = self.rows(x)
        x = x.astype(np.result_type(x.dtype, np.float32), copy=False)
        if not self.built:
            self.build(x.shape)
        if x.ndim != 2 or x.shape[1] != self.num_features or not len(x):
            raise InvalidInputError(
                f"`x` must have at least one row of {self.num_features} features."
                f" Received: x.shape={x.shape}"
            )
        with reraise_as_invalid_input():
            arrays.check_finite(x)
        self.fit_statistics(x)

    def check_resolution(self, x: np.ndarray) -> None:
        """Reject a feature, such as a timestamp, whose variation the layer's dtype would lose."""
        magnitude = abs(x.min(axis=0))
        span = np.ptp(x, axis=0)
        is_varying = span > 1e-13 * magnitude
        is_unresolved = is_varying & (span < 16 * np.finfo(self.compute_dtype).eps * magnitude)
        if is_unresolved.any():
            column = is_unresolved.argmax()
            raise InvalidInputError(
                f"Feature {column} varies by {span[column]:.3g} around {magnitude[column]:.3g},"
                f" which {self.compute_dtype} cannot resolve. Subtract its mean first."
            )

    def call(self, inputs: Tensor) -> Tensor:
        if is_validated(self, inputs):
            return self.encode_unchecked(inputs)
        inputs = self.convert_to_tensor(inputs)
        detached = ops.stop_gradient(inputs)
        if not backend.is_traced(detached):
            self.check_features(ops.convert_to_numpy(detached))
            return self.compute_symbol_values(inputs)
        # XLA cannot raise. An invalid row is computed as a row of ones, whose Jacobian is finite,
        # and then set to NaN. Both steps are selections, which pass that row a gradient of zero.
        is_valid = self.find_valid_rows(detached)
        safe_inputs = ops.where(is_valid, inputs, ops.ones_like(detached))
        return self.require_valid_rows(is_valid, self.compute_symbol_values(safe_inputs))

    def require_valid_rows(self, is_valid: Tensor, values: Tensor) -> Tensor:
        """Raise if a row is invalid or, under XLA, set that row to NaN and block its gradient.

        Args:
            is_valid: A mask of shape (batch, 1).
            values: A tensor of shape (batch, symbols).
        """
        if backend.is_traced(is_valid):
            return backend.require(is_valid, values, self.input_rule)
        mask = ops.convert_to_numpy(is_valid)
        if not mask.all():
            raise InvalidInputError(f"Cannot encode row {mask.argmin()}. {self.input_rule}")
        return values

    def encode_unchecked(self, inputs: Tensor) -> Tensor:
        """Encode a chunk of rows that have already passed `check_features` as a whole."""
        return self.compute_symbol_values(self.convert_to_tensor(inputs))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], len(self.program.symbols)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "trainable_scale": self.trainable_scale}
