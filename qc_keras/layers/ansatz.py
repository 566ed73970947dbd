"""The layer that holds the class states."""

import functools
import math
from collections.abc import Callable
from typing import Any

import cirq
import keras
import numpy as np
from keras import ops

from qc_keras.backend import Tensor
from qc_keras.circuits import Program, ansatz_circuit
from qc_keras.circuits.ansatze import validate_ansatz_word
from qc_keras.circuits.formulas import Formulas
from qc_keras.encodings.circuit_layer import CircuitLayer
from qc_keras.layers.state_initialization import compute_matching_angles
from qc_keras.utils.validation import validate_seed

_MAX_INITIAL_STD = 0.2


@keras.saving.register_keras_serializable("qc_keras")
class Ansatz(CircuitLayer):
    """The trained circuit of each class. A `SwapTestPQC` builds it and reads its weight.

    Args:
        kind: A word over S, D, E and C; `"ring"`; or a symbolic circuit from Cirq, Qiskit or
            OpenQASM.
        initializer: Any Keras initializer. By default every state starts close to the encoding of
            the midpoint of the features' range, so that wide registers have a gradient.
        seed: The seed of `SwapTestPQC.adapt`, and of `initializer` unless that has its own.
        regularizer: Any Keras regularizer, for `angles`.
        constraint: Any Keras constraint, for `angles`.

    Attributes:
        angles: The weight, of shape (classes, states per class, symbols), in radians.

    Raises:
        ValueError: The word is unknown, or the circuit has an unsupported gate.
    """

    def __init__(
        self,
        kind: Any = "S",
        initializer: str | Callable | None = None,
        seed: int | None = None,
        regularizer: str | Callable | None = None,
        constraint: str | Callable | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(kind, **kwargs)
        if isinstance(self.kind, str):
            validate_ansatz_word(self.kind)
        self.initializer = None if initializer is None else keras.initializers.get(initializer)
        self.seed = validate_seed(seed)
        self.regularizer = keras.regularizers.get(regularizer)
        self.constraint = keras.constraints.get(constraint)

    def prepare_circuit(self, encoding: Program) -> None:
        """Create the circuit for the encoding's number of qubits, or check that it has as many."""
        if isinstance(self.kind, str) and not self.built:
            self.formulas = _create_formulas(self.kind, encoding.num_qubits)
        elif self.program.num_qubits != encoding.num_qubits:
            raise ValueError(
                f"The widths differ: the ansatz acts on {self.program.num_qubits} qubits and the"
                f" encoding on {encoding.num_qubits}. Use cirq.I to include an idle qubit."
            )

    def add_states(self, num_classes: int, states_per_class: int, encoding: Program) -> None:
        """Create the weight `angles`."""
        # Keras supplies the default seed, so that `keras.utils.set_random_seed` applies.
        seed = keras.initializers.RandomNormal(seed=self.seed).seed

        def initialize_near_midpoint(shape: tuple, dtype: str) -> Tensor:
            midpoint = np.full((1, len(encoding.symbols)), math.pi / 2)
            mean = ops.convert_to_tensor(compute_matching_angles(self, encoding, midpoint), dtype)
            std = min(_MAX_INITIAL_STD, 1 / math.sqrt(shape[-1]))
            return mean + keras.random.normal(shape, stddev=std, dtype=dtype, seed=seed)

        self.angles = self.add_weight(
            name="angles",
            shape=(num_classes, states_per_class, len(self.formulas.symbols)),
            initializer=_apply_seed(self.initializer or initialize_near_midpoint, self.seed),
            regularizer=self.regularizer,
            constraint=self.constraint,
        )
        self.built = True

    def call(self, inputs: Tensor) -> None:
        raise TypeError(
            "An Ansatz does not act on the data, so it cannot follow another layer."
            " Pass it as SwapTestPQC(ansatz=...)."
        )

    def circuit(self, label: int, state: int = 0) -> cirq.Circuit:
        """Create the bound circuit that prepares one class state.

        Args:
            label: The index of the class.
            state: The index of the state within the class.

        Returns:
            A circuit on line qubits, with no measurement.
        """
        symbol_values = self.compute_program_values(ops.convert_to_numpy(self.angles))
        return self.program.bind(symbol_values[label, state])

    def compute_program_values(self, angles: np.ndarray) -> np.ndarray:
        """Map the circuit's symbol values to those of its program, along the last axis."""
        symbol_values = self.formulas(angles.reshape(-1, angles.shape[-1]))
        return symbol_values.reshape(*angles.shape[:-1], -1)

    def get_build_config(self) -> None:
        """Return nothing, because the `SwapTestPQC` that owns this layer builds it."""

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "initializer": keras.saving.serialize_keras_object(self.initializer),
            "seed": self.seed,
            "regularizer": keras.saving.serialize_keras_object(self.regularizer),
            "constraint": keras.saving.serialize_keras_object(self.constraint),
        }


def _apply_seed(initializer: Callable, seed: int | None) -> Callable:
    """Return a seeded copy of a random Keras initializer that has no seed, else the initializer."""
    if seed is None or not isinstance(initializer, keras.Initializer):
        return initializer
    config = initializer.get_config()
    if "seed" not in config or config["seed"] is not None:
        return initializer
    return initializer.from_config({**config, "seed": seed})


@functools.lru_cache(maxsize=16)
def _create_formulas(word: str, num_qubits: int) -> Formulas:
    return Formulas(ansatz_circuit(word, num_qubits))
