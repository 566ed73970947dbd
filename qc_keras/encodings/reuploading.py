"""Data re-uploading (Pérez-Salinas et al., 2020): every angle is a trained function of a sample."""

import math
from itertools import pairwise
from typing import Any

import cirq
import keras
import numpy as np
import sympy
from keras import ops

from qc_keras.backend import Tensor, backend
from qc_keras.circuits.rotations import MAX_GATES
from qc_keras.encodings.base import Encoding
from qc_keras.encodings.merging import merge_rotations
from qc_keras.encodings.unit_range import create_rotation_circuit
from qc_keras.utils import feature_statistics
from qc_keras.utils.validation import validate_int, validate_seed

MAX_WEIGHTS = 20_000_000

#: Adam updates every weight by about the learning rate, and the updates of all uploads and features
#: add up. Dividing these gains by their counts keeps a qubit's rotation per step independent of the
#: size. On MNIST's validation images, at 2 and 8 qubits and depths 16 to 192, the best learning
#: rate was then near 0.02.
_KERNEL_GAIN = 140
_OFFSET_GAIN = 8
#: At that learning rate, a shallow encoding of 64 features diverges with a higher gain than this.
_MAX_SHALLOW_GAIN = 2


@keras.saving.register_keras_serializable("qc_keras")
class ReuploadingEncoding(Encoding):
    """Applies `depth` pairs of RY and RZ to each qubit, by affine functions of all the features.

    Without entangling gates, a qubit's rotations are composed into one pair before any circuit is
    created, so the circuit is that of `"dual"` at any depth.

    Args:
        kind: Always `"reuploading"`. `Encoding("reuploading", ...)` creates this class.
        trainable_scale: Must be false, because `kernel` already scales the features.
        qubits: The number of qubits.
        depth: The number of uploads per qubit.
        entangle: Whether to put CZ gates between neighbouring qubits after each upload but the
            last. The circuit then contains every rotation.
        spread: The initial standard deviation of a qubit's total rotation, for standardised
            features.
        seed: The seed of the initial weights.

    Attributes:
        kernel: A weight of shape (depth, 2, qubits, features). The angles are `kernel_unit` times
            its product with the standardised features, plus `offset_unit` times `offsets`.
    """

    kind_name = "reuploading"
    input_rule = (
        "A feature is NaN or infinite, or gives an angle too large for the layer's dtype to"
        " resolve. Scale the features, or call the layer's adapt(x) on the raw features."
    )

    def __init__(
        self,
        kind: str = "reuploading",
        trainable_scale: bool = False,
        qubits: int = 8,
        depth: int = 16,
        entangle: bool = False,
        spread: float = 0.6,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        if trainable_scale:
            raise ValueError(
                "`trainable_scale` must be false for re-uploading, whose kernel already scales the"
                f" features. Received: trainable_scale={trainable_scale!r}"
            )
        super().__init__(kind, **kwargs)
        self.qubits = validate_int("qubits", qubits, maximum=MAX_GATES // 2)
        max_depth = MAX_GATES // (3 * self.qubits) if entangle else MAX_GATES
        self.depth = validate_int("depth", depth, maximum=max_depth)
        self.entangle = bool(entangle)
        self.spread = float(spread)
        self.seed = validate_seed(seed)
        self._has_scaled_inputs = False

    def create_circuit(self, num_features: int) -> cirq.Circuit:
        angle_count = 2 * self.depth * self.qubits
        if angle_count * num_features > MAX_WEIGHTS:
            raise ValueError(
                f"This encoding has {angle_count * num_features:,} weights, and the limit is"
                f" {MAX_WEIGHTS:,}. Reduce `depth`, `qubits` or the number of features."
            )
        if not self.entangle:
            return create_rotation_circuit((cirq.ry, cirq.rz), 2 * self.qubits)
        qubits = cirq.LineQubit.range(self.qubits)
        symbols = iter(sympy.symbols(f"x_:{angle_count}"))
        operations: list[cirq.Operation] = []
        for upload_index in range(self.depth):
            if upload_index > 0:
                operations.extend(cirq.CZ(*pair) for pair in pairwise(qubits))
            for gate in (cirq.ry, cirq.rz):
                operations.extend(gate(next(symbols))(qubit) for qubit in qubits)
        return cirq.Circuit(operations)

    def add_weights(self) -> None:
        num_features = self.num_features
        # Beyond 16 features, their updates add up almost linearly, not as the square root.
        feature_factor = max(math.sqrt(num_features), num_features / 4)
        size_factor = self.depth * math.sqrt(self.qubits) * feature_factor
        self.kernel_unit = min(
            1, _MAX_SHALLOW_GAIN / math.sqrt(num_features), _KERNEL_GAIN / size_factor
        )
        self.offset_unit = min(1, _OFFSET_GAIN / self.depth)

        shape = self.depth, 2, self.qubits
        kernel_std = self.spread / math.sqrt(2 * self.depth * num_features) / self.kernel_unit
        max_offset = math.pi / self.offset_unit
        # JAX takes seconds to compile its random functions, so NumPy draws the values. Keras
        # supplies the default seed, so that `keras.utils.set_random_seed` applies.
        rng = np.random.default_rng(keras.initializers.RandomNormal(seed=self.seed).seed)
        kernel = rng.normal(0, kernel_std, (*shape, num_features))
        self.kernel = self.add_array_weight("kernel", kernel)
        self.offsets = self.add_array_weight("offsets", rng.uniform(-max_offset, max_offset, shape))
        # The rows are the mean of each feature, and the reciprocal of its standard deviation.
        self.moments = self.add_feature_weight("moments", [0, 1])
        self._merge_rotations = backend.fuse_function(merge_rotations)

    def _standardize(self, inputs: Tensor) -> Tensor:
        mean, inverse_std = ops.unstack(self.moments.value)
        return (inputs - mean) * inverse_std

    def find_valid_rows(self, inputs: Tensor) -> Tensor:
        return super().find_valid_rows(self._standardize(inputs))

    def compute_symbol_values(self, inputs: Tensor) -> Tensor:
        kernel = ops.reshape(self.kernel_unit * self.kernel.value, (-1, self.num_features))
        offsets = ops.reshape(self.offset_unit * self.offsets.value, (-1, 1))
        angles = backend.matmul(kernel, ops.transpose(self._standardize(inputs))) + offsets
        is_valid = ops.all(ops.abs(ops.stop_gradient(angles)) <= self.max_angle, axis=0)
        if not self.entangle:
            # The compiled sine of a very large angle is NaN, which would reach the gradient.
            angles = ops.where(is_valid, angles, 0.0)
            angles = self._merge_rotations(ops.reshape(angles, (self.depth, 2, self.qubits, -1)))
        return self.require_valid_rows(is_valid[:, None], ops.transpose(angles))

    def fit_statistics(self, x: np.ndarray) -> None:
        if self._has_scaled_inputs:
            return
        self.check_resolution(x)
        sample = feature_statistics.subsample_evenly(x).astype(float)
        # The lower bound keeps a nearly constant feature, such as a corner pixel, from being
        # amplified.
        std = np.maximum(sample.std(axis=0), np.ptp(x, axis=0) / 8)
        self.moments.assign(np.array([sample.mean(axis=0), feature_statistics.invert_nonzero(std)]))

    @staticmethod
    def compute_input_scaling(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Standardise only halfway, because in full that amplifies minor principal components."""
        std = values.std(axis=0, dtype=float)
        factors = feature_statistics.invert_nonzero(np.sqrt(std * std.mean()))
        return factors, -values.mean(axis=0, dtype=float) * factors

    def expect_scaled_inputs(self) -> None:
        self._has_scaled_inputs = True

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "qubits": self.qubits,
            "depth": self.depth,
            "entangle": self.entangle,
            "spread": self.spread,
            "seed": self.seed,
        }
