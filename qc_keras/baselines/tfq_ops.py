"""TFQ operations for the baselines. `tfq.layers.PQC` fails under Keras 3, but its op works."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import cirq
import numpy as np
import sympy

from qc_keras.estimator.shot_noise import sample_means
from qc_keras.utils.optional_imports import import_extra

tf: Any = import_extra("tensorflow", "tfq")
Tensor = Any


class ExpectationOp:
    """Computes a circuit's expectations for rows of symbol values, with the adjoint gradient."""

    def __init__(
        self,
        circuit: cirq.Circuit,
        symbols: Sequence[sympy.Symbol],
        observables: Sequence[cirq.PauliString],
    ) -> None:
        self._tfq = import_extra("tensorflow_quantum", "tfq")
        self._op = self._tfq.differentiators.Adjoint().generate_differentiable_op(
            analytic_op=self._tfq.get_expectation_op()
        )
        self._circuit = self._tfq.convert_to_tensor([circuit])
        self._symbol_names = tf.constant([str(symbol) for symbol in symbols])
        self._observables = self._tfq.convert_to_tensor([list(observables)])

    def __call__(self, values: Tensor, prefixes: Tensor | None = None) -> Tensor:
        """Run the circuit. `prefixes`, from `serialize`, holds a preceding circuit for each row."""
        circuits = tf.repeat(self._circuit, values.shape[0])
        if prefixes is not None:
            circuits = self._tfq.append_circuit(prefixes, circuits)
        observables = tf.repeat(self._observables, values.shape[0], axis=0)
        return self._op(circuits, self._symbol_names, values, observables)

    def serialize(self, circuits: Sequence[cirq.Circuit]) -> Tensor:
        return self._tfq.convert_to_tensor(list(circuits))


def minimize(
    compute_loss: Callable[[Tensor], Tensor],
    variables: Sequence[Tensor],
    learning_rate: float,
    batches: np.ndarray,
    as_graph: bool = True,
) -> None:
    """Run Adam with a cosine decay. Keras's optimizer would require its TensorFlow backend.

    Args:
        compute_loss: Takes one row of `batches`.
        variables: The `tf.Variable`s to train.
        learning_rate: The initial learning rate.
        batches: For each step, the indices of its samples.
        as_graph: Trace the step with `tf.function`.
    """
    rate_variable = tf.Variable(learning_rate)
    optimizer = tf.compat.v1.train.AdamOptimizer(rate_variable.read_value)

    def train_step(rows: Tensor, step_rate: Tensor) -> None:
        rate_variable.assign(step_rate)
        optimizer.minimize(lambda: compute_loss(rows), var_list=variables)

    run_step = tf.function(train_step, autograph=False) if as_graph else train_step
    for index, rows in enumerate(batches):
        step_rate = learning_rate * (1 + math.cos(math.pi * index / len(batches))) / 2
        run_step(rows, np.array(step_rate, "float32"))


def sample_expectations(
    expectations: np.ndarray, shots: int, rng: np.random.Generator
) -> np.ndarray:
    """Sample Pauli expectations as an ideal device would. TFQ's own sampler cannot be seeded."""
    return sample_means(expectations, -1, shots, rng)
