"""Encodings whose symbols are the features: a user's circuit, and the ZZ feature map."""

import functools
import math
from collections.abc import Iterable
from itertools import combinations
from typing import Any

import cirq
import keras
import numpy as np
import sympy
from keras import ops

from qc_keras.backend import Tensor, backend, constant
from qc_keras.encodings.angle import AngleEncoding
from qc_keras.encodings.base import CIRCUIT_KIND
from qc_keras.encodings.strict_math import StrictMath
from qc_keras.exceptions import InvalidInputError
from qc_keras.utils import chunking, feature_statistics
from qc_keras.utils.formatting import format_list
from qc_keras.utils.validation import validate_int

_REMEDY = "Scale the features, or set trainable_scale=True and call the layer's adapt(x)."


class FormulaEncoding(AngleEncoding):
    """Substitutes the features into the circuit's expressions, which need not be linear."""

    input_rule = (
        "A feature is NaN or infinite, lies outside the domain of an expression, or gives an angle"
        f" too large for the layer's dtype to resolve. {_REMEDY}"
    )

    def compute_unscaled_angles(self, inputs: Tensor) -> Tensor:
        return inputs

    def insert_trainable_symbols(self, features: Tensor) -> Tensor:
        """Map the features to the values of all the circuit's symbols."""
        return features

    @functools.cached_property
    def _max_symbol_values(self) -> np.ndarray:
        """For each symbol of the program, the value at which it adds `max_angle` to a gate."""
        max_coefficients = abs(self.program.coefficients).max(axis=1).toarray().ravel()
        return self.max_angle / max_coefficients.clip(min=1e-30)

    def compute_symbol_values(self, inputs: Tensor) -> Tensor:
        arguments = self.insert_trainable_symbols(self.compute_scaled_angles(inputs))
        detached = ops.stop_gradient(arguments)
        values = self.formulas(detached, StrictMath(backend.numpy, self.max_angle), constant)
        is_in_range = ops.abs(values) <= constant(self._max_symbol_values, values)
        is_valid = ops.all(is_in_range, axis=1, keepdims=True)
        if self.formulas.trees:
            # No row is in the domain of every expression, so an invalid row cannot be replaced.
            # Its Jacobian may be NaN, and is cut off here, before it reaches the weights.
            arguments = ops.where(is_valid, arguments, detached)
        return self.require_valid_rows(is_valid, self.map_symbol_values(arguments))

    def fit_statistics(self, x: np.ndarray) -> None:
        """Fit the scale, and reduce it by the gain from the features to the gate angles."""
        if not self.trainable_scale:
            return
        self.check_resolution(x)
        self.fit_scale(x)
        sample = feature_statistics.subsample_evenly(x, chunking.SMALL_CHUNK_ROWS)
        sample = sample.astype(self.dtype)
        scaled_angles = chunking.map_in_chunks(self.compute_scaled_angles, sample)
        symbol_values = chunking.map_in_chunks(self.compute_symbol_values, sample)
        input_variance = scaled_angles.var(axis=0).sum()
        output_variance = self.program.compute_gate_angles(symbol_values).var(axis=0).sum()
        gain = math.sqrt(output_variance / input_variance) if input_variance else 0
        self.moments.assign(self.moments.numpy() * [[1], [max(1, gain)]])

    def check_features(self, x: np.ndarray) -> None:
        super().check_features(x)
        # With weights, the validity of a row changes in training. `call` checks it at each step.
        if not self.built or self.weights or x.shape[1:] != (self.num_features,):
            return
        for start in range(0, len(x), chunking.LARGE_CHUNK_ROWS):
            chunk = x[start : start + chunking.LARGE_CHUNK_ROWS].astype(float)
            with np.errstate(all="ignore"):
                values = self.formulas(chunk, StrictMath(np, self.max_angle))
            is_valid = abs(values) <= self._max_symbol_values
            if not is_valid.all():
                row, symbol_index = np.argwhere(~is_valid)[0].tolist()
                cause = self._describe_invalid_value(symbol_index, values[row, symbol_index])
                raise InvalidInputError(f"For row {start + row}, {cause}. {_REMEDY}")

    def _describe_invalid_value(self, symbol_index: int, value: float) -> str:
        if self.formulas.trees:
            subject = f"the expression {self.formulas.get_expression(symbol_index).n(4)}"
        else:
            subject = f"column {symbol_index}"
        large_angle = (
            f"an angle beyond {self.max_angle:,.0f} radians, too large for {self.compute_dtype} to"
            " resolve"
        )
        if math.isfinite(value):
            return f"{subject} is {value:.3g}, which gives {large_angle}"
        return f"{subject} is not a finite real number, or contains {large_angle}"


@keras.saving.register_keras_serializable("qc_keras")
class CircuitEncoding(FormulaEncoding):
    """Encodes the features with a user's circuit.

    Args:
        kind: A symbolic circuit from Cirq, Qiskit or OpenQASM.
        trainable_scale: Whether to train one scale factor per feature.
        trainable_symbols: The symbols, Qiskit parameters or names that are weights, not features.
        initializer: The initializer of those weights. With ones, a factor initially has no effect.

    Attributes:
        symbol_weights: The values of `trainable_symbols`, in that order.
    """

    kind_name = CIRCUIT_KIND

    def __init__(
        self,
        kind: Any,
        trainable_scale: bool = False,
        trainable_symbols: Iterable[object] = (),
        initializer: str | keras.Initializer = "ones",
        **kwargs: Any,
    ) -> None:
        super().__init__(kind, trainable_scale, **kwargs)
        if isinstance(trainable_symbols, str) or not isinstance(trainable_symbols, Iterable):
            trainable_symbols = [trainable_symbols]
        names = map(self._resolve_symbol_name, trainable_symbols)
        self.trainable_symbols = list(dict.fromkeys(names))
        self.initializer = keras.initializers.get(initializer)
        self._feature_symbols = [
            name for name in self.formulas.symbols if name not in self.trainable_symbols
        ]
        if not self._feature_symbols:
            raise ValueError(
                "`trainable_symbols` lists every symbol of the circuit, so none takes a feature."
                f" Received: {format_list(self.trainable_symbols)}"
            )

    def _resolve_symbol_name(self, symbol: object) -> str:
        name = str(getattr(symbol, "name", symbol))
        if name in self.formulas.symbols:
            return name
        # The names in an imported circuit may be prefixed with their indices.
        for index, candidate in enumerate(self.formulas.symbols):
            if candidate == f"{index}_{name}":
                return candidate
        raise ValueError(
            f"The circuit has no symbol {name!r}. `trainable_symbols` must be among"
            f" {format_list(self.formulas.symbols)}."
        )

    def create_circuit(self, num_features: int) -> cirq.AbstractCircuit:
        if num_features != len(self._feature_symbols):
            raise InvalidInputError(
                f"The encoding circuit has {len(self._feature_symbols)} symbols, one per feature,"
                f" but the input has {num_features} features."
            )
        return self.kind

    def add_weights(self) -> None:
        super().add_weights()
        if self.trainable_symbols:
            shape = (len(self.trainable_symbols),)
            self.symbol_weights = self.add_weight(shape, self.initializer, name="symbol_weights")

    def insert_trainable_symbols(self, features: Tensor) -> Tensor:
        if not self.trainable_symbols:
            return features
        weights = ops.zeros_like(features[:, :1]) + self.symbol_weights.value
        column_names = [*self._feature_symbols, *self.trainable_symbols]
        order = np.array([column_names.index(name) for name in self.formulas.symbols])
        return ops.take(ops.concatenate([features, weights], axis=1), order, axis=1)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "trainable_symbols": list(self.trainable_symbols),
            "initializer": keras.saving.serialize_keras_object(self.initializer),
        }


@keras.saving.register_keras_serializable("qc_keras")
class ZZEncoding(FormulaEncoding):
    """Prepares the states of Qiskit's `zz_feature_map(features, reps=depth)`.

    See Havlíček et al. (2019).
    """

    kind_name = "zz"
    max_features = 32

    def __init__(
        self, kind: str = "zz", trainable_scale: bool = False, depth: int = 2, **kwargs: Any
    ) -> None:
        super().__init__(kind, trainable_scale, **kwargs)
        self.depth = validate_int("depth", depth, maximum=100)

    def create_circuit(self, num_features: int) -> cirq.Circuit:
        qubits = cirq.LineQubit.range(num_features)
        x = sympy.symbols(f"x_:{num_features}")
        operations = cirq.H.on_each(qubits)
        for qubit, symbol in zip(qubits, x, strict=True):
            operations.append(cirq.rz(2 * symbol)(qubit))
        for i, j in combinations(range(num_features), 2):
            exponent = 2 * (sympy.pi - x[i]) * (sympy.pi - x[j]) / sympy.pi
            operations.append(cirq.ZZ(qubits[i], qubits[j]) ** exponent)
        return cirq.Circuit([operations] * self.depth)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "depth": self.depth}
