"""The paper's TFQ baseline: the two-class model of TFQ's MNIST tutorial, on 17 qubits."""

import cirq
import numpy as np
import sympy
import tensorflow as tf

from experiments.data import Split
from experiments.scoring import SHOTS, time_call
from experiments.store import Record
from qc_keras.baselines.tfq_ops import ExpectationOp, minimize, sample_expectations

_IMAGE_SIZE = 4
_BATCH_SIZE = 32
_LEARNING_RATE = 0.03
_PIXEL_QUBITS = cirq.GridQubit.rect(_IMAGE_SIZE, _IMAGE_SIZE)
_READOUT_QUBIT = cirq.GridQubit(_IMAGE_SIZE, 0)


def convert_to_bits(images: np.ndarray) -> np.ndarray:
    """Resize to 4x4, flatten and threshold."""
    resized = tf.image.resize(images[..., None], (_IMAGE_SIZE, _IMAGE_SIZE)).numpy()
    return resized.reshape(len(images), -1) > 0.5


class TutorialModel:
    """A layer of XX, then one of ZZ, from each pixel to the readout, whose Z is the output."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        symbols = sympy.symbols(f"w:{2 * len(_PIXEL_QUBITS)}")
        couplings = [
            gate(pixel, _READOUT_QUBIT) for gate in (cirq.XX, cirq.ZZ) for pixel in _PIXEL_QUBITS
        ]
        circuit = cirq.Circuit(
            cirq.X(_READOUT_QUBIT),
            cirq.H(_READOUT_QUBIT),
            [gate**symbol for gate, symbol in zip(couplings, symbols, strict=True)],
            cirq.H(_READOUT_QUBIT),
        )
        self._expectation_op = ExpectationOp(circuit, symbols, [cirq.Z(_READOUT_QUBIT)])
        # With the tutorial's uniform initialisation, a short run often stays on a plateau.
        self.weights = tf.Variable(self._rng.normal(0, 0.05, len(symbols)), dtype=tf.float32)

    def compute_outputs(self, bits: np.ndarray) -> tf.Tensor:
        """Simulate each unique image once, because most 4x4 binary images are duplicates."""
        unique_bits, inverse_indices = np.unique(bits, axis=0, return_inverse=True)
        circuits = [
            cirq.Circuit(cirq.X(_PIXEL_QUBITS[index]) for index in np.flatnonzero(row))
            for row in unique_bits
        ]
        symbol_values = tf.tile(self.weights[None], [len(unique_bits), 1])
        outputs = self._expectation_op(symbol_values, self._expectation_op.serialize(circuits))
        return tf.gather(outputs[:, 0], inverse_indices)

    def fit(self, bits: np.ndarray, labels: np.ndarray, steps: int) -> None:
        def compute_hinge_loss(indices: np.ndarray) -> tf.Tensor:
            signs = 2 * labels[indices].astype("float32") - 1
            return tf.reduce_mean(tf.nn.relu(1 - signs * self.compute_outputs(bits[indices])))

        batches = self._rng.integers(len(bits), size=(steps, _BATCH_SIZE))
        minimize(compute_hinge_loss, [self.weights], _LEARNING_RATE, batches, as_graph=False)


def compute_max_accuracy(bits: np.ndarray, labels: np.ndarray) -> float:
    """Compute the highest accuracy, in percent, that any classifier can reach on these rows."""
    _, inverse_indices = np.unique(bits, axis=0, return_inverse=True)
    counts = [np.bincount(inverse_indices, labels == label) for label in (0, 1)]
    return 100 * float(np.max(counts, axis=0).sum()) / len(labels)


def evaluate_model(images: Split, seed: int, steps: int) -> Record:
    bits = convert_to_bits(images.x)
    test_bits = convert_to_bits(images.x_test)
    model = TutorialModel(seed)
    _, seconds = time_call(lambda: model.fit(bits, images.y, steps))
    outputs = model.compute_outputs(test_bits).numpy()
    sampled_outputs = sample_expectations(outputs, SHOTS, np.random.default_rng(seed))
    return {
        "exact": images.compute_accuracy(outputs > 0),
        "shots": images.compute_accuracy(sampled_outputs > 0),
        "ceiling": compute_max_accuracy(test_bits, images.y_test),
        "parameters": model.weights.shape[0],
        "steps": steps,
        "fit_seconds": seconds,
    }
