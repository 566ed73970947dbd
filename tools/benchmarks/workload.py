"""The training step that every program runs: Adam on softmax(40 F) over ten classes."""

import itertools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

NUM_CLASSES = 10
SHARPNESS = 40
LEARNING_RATE = 0.01
CUSTOM_ANSATZ_DEPTH = 10
NUM_UPLOADS = 16
NOISE_PROBABILITY = 0.001
#: Under noise, a peer that supports batches is reported at the fastest of these sizes.
NOISY_BATCH_SIZES = (256, 1024, 4096)

#: A gate's name and its qubit indices.
Gate = tuple[str, tuple[int, ...]]

_LAYER_GATES = {"S": ("ry", "rz"), "D": ("ryy", "rzz"), "E": ("cry", "crz")}


@dataclass(frozen=True)
class Workload:
    """A model and a batch size.

    `ansatz` is a word over S, D and E, or "own" for a custom circuit: ten repetitions of an S
    layer followed by CNOTs between qubits that are five apart.
    """

    program: str
    ansatz: str = "S"
    batch: int = 256
    features: int = 16
    rule: str | None = None
    encoding: str = "dual"
    states: int = 1

    @property
    def num_qubits(self) -> int:
        return self.features if self.encoding == "zz" else self.features // 2

    def build_layer(self, letter: str) -> list[Gate]:
        """List the gates of an S, D or E layer, or of the custom ansatz's CNOT layer, C."""
        qubits = range(self.num_qubits)
        if letter == "C":
            return [("cnot", (qubit, (qubit + 5) % self.num_qubits)) for qubit in qubits]
        targets = [(qubit,) for qubit in qubits] if letter == "S" else itertools.pairwise(qubits)
        return [(name, target) for target in targets for name in _LAYER_GATES[letter]]

    def build_ansatz(self) -> list[Gate]:
        word = "SC" * CUSTOM_ANSATZ_DEPTH if self.ansatz == "own" else self.ansatz
        return [gate for letter in word for gate in self.build_layer(letter)]

    def generate_weights(self) -> np.ndarray:
        """Generate the initial ansatz angles, with one row per class state."""
        angle_count = sum(name != "cnot" for name, _ in self.build_ansatz())
        shape = (NUM_CLASSES * self.states, angle_count)
        weights = np.random.default_rng(0).normal(0, 2 / np.sqrt(angle_count), shape)
        weights[:, : 2 * self.num_qubits] += np.pi / 2
        return weights.astype("float32")

    def generate_reuploading_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Generate `kernel` and `offsets`. The gate angles are `kernel @ features + offsets`."""
        rng = np.random.default_rng(2)
        shape = (NUM_UPLOADS, 2, self.num_qubits)
        kernel = rng.normal(0, 0.05, (*shape, self.features))
        offsets = rng.normal(0, 0.3, shape)
        return kernel.astype("float32"), offsets.astype("float32")

    def generate_data(self, row_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Generate features and labels. The first rows are the same for any `row_count`."""
        x = np.random.default_rng(1).random((row_count, self.features), "float32")
        spread = min(1, 4 / np.sqrt(self.features))
        x *= spread
        x += (1 - spread) / 2
        y = np.arange(row_count, dtype="int32") % NUM_CLASSES
        return x, y


def encode_as_angles(x: np.ndarray) -> np.ndarray:
    return 2 * np.arcsin(np.sqrt(x))


def compute_loss_and_gradient(fidelities: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """Compute the loss and its gradient with respect to `fidelities`, without autodiff."""
    probabilities = np.exp(SHARPNESS * fidelities)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    loss = -np.log(probabilities[np.arange(len(y)), y]).mean()
    gradient = SHARPNESS * (probabilities - np.eye(NUM_CLASSES)[y]) / len(y)
    return float(loss), gradient


def build_shift_table(workload: Workload) -> tuple[np.ndarray, np.ndarray]:
    """Build the parameter-shift offsets and coefficients, each of shape (shifts, weights)."""
    two_term_rule = [(np.pi / 2, 0.5)]
    four_term_rule = [
        (np.pi / 2, (np.sqrt(2) + 1) / (4 * np.sqrt(2))),
        (3 * np.pi / 2, -(np.sqrt(2) - 1) / (4 * np.sqrt(2))),
    ]
    gates = workload.build_ansatz()
    offsets = []
    coefficients = []
    for (name, _), unit_vector in zip(gates, np.eye(len(gates)), strict=True):
        is_controlled = name.startswith("c")
        for shift, coefficient in four_term_rule if is_controlled else two_term_rule:
            for sign in (1, -1):
                offsets.append(sign * shift * unit_vector)
                coefficients.append(sign * coefficient * unit_vector)
    return np.array(offsets), np.array(coefficients)


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_median_seconds(function: Callable[[], object], min_seconds: float = 1.5) -> float:
    """Time at least three calls, lasting at least `min_seconds` in all, and return the median."""
    durations: list[float] = []
    while len(durations) < 3 or sum(durations) < min_seconds:
        durations.append(measure_seconds(function))
    return statistics.median(durations)


def time_step(workload: Workload, run_step: Callable[[], tuple[float, np.ndarray]]) -> dict:
    """Time `run_step`, which returns the loss and the gradient at the initial weights."""
    start = time.perf_counter()
    loss, gradient = run_step()
    first_step_seconds = time.perf_counter() - start
    rate = workload.batch / measure_median_seconds(run_step)
    return {"rate": rate, "first_step": first_step_seconds, "loss": loss, "gradient": gradient}
