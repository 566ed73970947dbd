"""Encodes features as amplitudes, by uniformly controlled RY gates (Möttönen et al., 2005)."""

import math
from collections.abc import Callable, Iterator, Mapping

import cirq
import keras
import numpy as np
import sympy
from keras import ops

from qc_keras.backend import Tensor, backend, constant
from qc_keras.encodings.base import Encoding
from qc_keras.exceptions import InvalidInputError
from qc_keras.utils import feature_statistics

#: A norm below this fraction of the largest amplitude is treated as zero.
_MIN_NORM = 1e-6


@keras.saving.register_keras_serializable("qc_keras")
class AmplitudeEncoding(Encoding):
    """Encodes nonzero vectors of any length and norm. A trained scale multiplies the features."""

    kind_name = "amplitude"
    input_rule = "A sample is all zeros or contains NaN or infinity, so it has no amplitudes."
    max_features = 4096
    needs_constant_feature = True  # It preserves the norm of a sample through normalisation.

    def create_circuit(self, num_features: int) -> cirq.Circuit:
        num_qubits = max(1, (num_features - 1).bit_length())
        return cirq.Circuit(generate_cascade(cirq.ry, num_qubits))

    def add_weights(self) -> None:
        if self.trainable_scale:
            self.scale = self.add_feature_weight("scale", 1, trainable=True)

    def load_own_variables(self, store: Mapping[str, np.ndarray]) -> None:
        # Release 0.1.0 stored a second, unused weight after `scale`.
        if self.trainable_scale and len(store.keys()) == 2:
            store = {"0": store["0"]}
        super().load_own_variables(store)

    def compute_symbol_values(self, inputs: Tensor) -> Tensor:
        vectors = inputs * self.scale.value if self.trainable_scale else inputs
        return compute_cascade_angles(vectors, self.program.num_qubits)

    def find_valid_rows(self, inputs: Tensor) -> Tensor:
        is_nonzero = ops.any(ops.not_equal(inputs, 0), axis=1, keepdims=True)
        return ops.logical_and(super().find_valid_rows(inputs), is_nonzero)

    def check_features(self, x: np.ndarray) -> None:
        super().check_features(x)
        if x.ndim == 2:
            check_nonzero_rows(x)

    def compute_centroids(self, x: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        norms = np.linalg.norm(x, axis=1, keepdims=True).clip(1e-30)
        return super().compute_centroids(x / norms, count, rng)

    @staticmethod
    def compute_input_scaling(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        std = np.maximum(values.std(axis=0), np.ptp(values, axis=0) / 100)
        factors = feature_statistics.invert_nonzero(std * math.sqrt(values.shape[1]))
        return factors, -values.mean(axis=0) * factors


def check_nonzero_rows(x: np.ndarray) -> None:
    """Reject a row that cannot be normalised. Backends may flush subnormal numbers to zero."""
    min_magnitude = np.finfo(np.result_type(x.dtype, np.float32)).tiny
    is_nonzero = (abs(x) >= min_magnitude).any(axis=1)
    if not is_nonzero.all():
        raise InvalidInputError(f"Row {is_nonzero.argmin()} is all zeros, so it has no amplitudes.")


def generate_cascade(
    gate: Callable[[sympy.Symbol], cirq.Gate], num_qubits: int, first_symbol_index: int = 0
) -> Iterator[cirq.Operation]:
    """Rotate each qubit by an independent angle for each basis state of the preceding qubits."""
    qubits = cirq.LineQubit.range(num_qubits)
    symbols = sympy.numbered_symbols("x_", start=first_symbol_index)
    for level, target in enumerate(qubits):
        gray_code = _compute_gray_code(level)
        for flipped_bit in gray_code ^ np.roll(gray_code, -1):
            yield gate(next(symbols)).on(target)
            if flipped_bit:
                yield cirq.CNOT(qubits[level - int(flipped_bit).bit_length()], target)


def compute_level_angles(branch_angles: Tensor, level: int) -> Tensor:
    """Convert the rotation for each basis state of the controls to one level's gate angles."""
    signs = (-1.0) ** np.bitwise_count(np.arange(2**level)[:, None] & _compute_gray_code(level))
    return backend.matmul(branch_angles, constant(signs / 2**level, branch_angles))


def compute_cascade_angles(vectors: Tensor, num_qubits: int) -> Tensor:
    """Compute the symbol values of the RY cascade, with finite gradients for any nonzero vector."""
    max_magnitude = ops.max(ops.abs(ops.stop_gradient(vectors)), axis=1, keepdims=True)
    norms = ops.pad(vectors / max_magnitude, [(0, 0), (0, 2**num_qubits - vectors.shape[1])])
    level_angles = []
    for level in reversed(range(num_qubits)):
        zero_branch, one_branch = ops.unstack(ops.reshape(norms, (-1, 2**level, 2)), axis=2)
        squared_norms = ops.square(zero_branch) + ops.square(one_branch)
        is_zero = squared_norms < _MIN_NORM**2
        branch_angles = 2 * backend.math.arctan2(one_branch, ops.where(is_zero, 1.0, zero_branch))
        level_angles.append(compute_level_angles(branch_angles, level))
        norms = ops.where(is_zero, 0.0, backend.math.sqrt(ops.where(is_zero, 1.0, squared_norms)))
    return ops.concatenate(level_angles[::-1], axis=1)


def _compute_gray_code(bit_count: int) -> np.ndarray:
    indices = np.arange(2**bit_count)
    return indices ^ (indices >> 1)
