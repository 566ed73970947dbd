"""A quantum convolutional network (Cong, Choi and Lukin, 2019), on TFQ."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cirq
import numpy as np
import sympy
import tensorflow as tf

from experiments.scoring import SHOTS, time_call
from experiments.store import Record
from qc_keras.baselines.tfq_ops import ExpectationOp, minimize, sample_expectations

_BATCH_SIZE = 16
_LEARNING_RATE = 0.05
_NUM_CONVOLUTION_SYMBOLS = 15
_NUM_POOLING_SYMBOLS = 6


def _rotate_qubits(
    qubits: Sequence[cirq.Qid], exponents: Iterator[sympy.Symbol]
) -> list[cirq.Operation]:
    return [gate(qubit) ** next(exponents) for qubit in qubits for gate in (cirq.X, cirq.Y, cirq.Z)]


def _build_network(qubits: list[cirq.Qid]) -> tuple[cirq.Circuit, list[sympy.Symbol]]:
    """Build layers that apply one two-qubit gate to all neighbours, then pool pairs of qubits."""
    circuit = cirq.Circuit()
    symbols: list[sympy.Symbol] = []
    symbol_count = _NUM_CONVOLUTION_SYMBOLS + _NUM_POOLING_SYMBOLS
    while len(qubits) > 1:
        layer_symbols = sympy.symbols(f"layer{len(qubits)}_:{symbol_count}")
        symbols += layer_symbols
        pairs = list(pairwise(qubits))
        for pair in pairs[::2] + pairs[1::2]:
            exponents = iter(layer_symbols)
            circuit += _rotate_qubits(pair, exponents)
            circuit += [gate(*pair) ** next(exponents) for gate in (cirq.XX, cirq.YY, cirq.ZZ)]
            circuit += _rotate_qubits(pair, exponents)
        for source, sink in pairs[::2]:
            exponents = iter(layer_symbols[_NUM_CONVOLUTION_SYMBOLS:])
            source_basis = _rotate_qubits([source], exponents)
            sink_basis = _rotate_qubits([sink], exponents)
            circuit += [source_basis, sink_basis]
            circuit += [cirq.CNOT(source, sink), cirq.inverse(sink_basis)]
        qubits = qubits[1::2]
    return circuit, symbols


def evaluate_model(
    circuits: Sequence[cirq.Circuit],
    labels: np.ndarray,
    test_circuits: Sequence[cirq.Circuit],
    test_labels: np.ndarray,
    seed: int,
    steps: int,
) -> Record:
    """Train and score. The last qubit's Z, shifted and scaled, is the logit of the second class."""
    rng = np.random.default_rng(seed)
    qubits = sorted(circuits[0].all_qubits())
    network, symbols = _build_network(qubits)
    expectation_op = ExpectationOp(network, symbols, [cirq.Z(qubits[-1])])
    weights = tf.Variable(rng.normal(0, 0.2, len(symbols)), dtype="float32")
    scale = tf.Variable(10.0)
    offset = tf.Variable(0.0)

    def compute_outputs(programs: tf.Tensor) -> tf.Tensor:
        return expectation_op(tf.tile(weights[None], [programs.shape[0], 1]), programs)[:, 0]

    def fit_network() -> None:
        programs = expectation_op.serialize(circuits)

        def compute_loss(indices: tf.Tensor) -> tf.Tensor:
            logits = scale * (compute_outputs(tf.gather(programs, indices)) + offset)
            targets = tf.gather(labels.astype("float32"), indices)
            return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(targets, logits))

        batches = rng.integers(len(labels), size=(steps, _BATCH_SIZE))
        minimize(compute_loss, [weights, scale, offset], _LEARNING_RATE, batches)

    def compute_accuracy(outputs: np.ndarray) -> float:
        predictions = float(scale) * (outputs + float(offset)) > 0
        return 100 * np.mean(predictions == test_labels)

    _, seconds = time_call(fit_network)
    test_outputs = compute_outputs(expectation_op.serialize(test_circuits)).numpy()
    return {
        "exact": compute_accuracy(test_outputs),
        "shots": compute_accuracy(sample_expectations(test_outputs, SHOTS, rng)),
        "parameters": len(symbols) + 2,
        "qubits": len(qubits),
        "circuits": 1,
        "fit_seconds": seconds,
    }
