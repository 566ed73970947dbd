"""Runs the literal test circuit on the host, outside the Keras graph."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
from keras import ops

from qc_keras.backend import Tensor, backend
from qc_keras.circuits import TESTS, FidelityCircuit, Program
from qc_keras.engines.base import Engine
from qc_keras.engines.evaluator import Evaluator
from qc_keras.utils.progress import Progress

#: Maps (circuits, symbols), in the order of `FidelityCircuit.symbols`, to one result per circuit.
Runner = Callable[[np.ndarray], np.ndarray]


class HostEngine(Engine):
    """Connects a runner to Keras. It has no limits, so only a dry run derives from it directly."""

    @abstractmethod
    def prepare(self, circuit: FidelityCircuit) -> Runner:
        """Prepare to run one test circuit many times.

        Args:
            circuit: The test. Its `bind` method fills in the angles.

        Returns:
            A function from (rows, angles) to each row's measured fidelity.
        """

    def compile(self, encoding: Program, ansatz: Program, num_states: int) -> Evaluator:
        circuit = FidelityCircuit(encoding, ansatz, TESTS[self.test])
        return HostEvaluator(self._create_runner(circuit), self.shots)

    def _create_runner(self, circuit: FidelityCircuit) -> Runner:
        """Create the function that Keras calls."""
        return self.prepare(circuit)


class HostEvaluator(Evaluator):
    """Passes all the needed pairs to one call of a runner."""

    def __init__(self, run: Runner, shots: int | None) -> None:
        self.shots = shots
        self._run = run

    def __call__(
        self, samples: Tensor, states: Tensor, seed: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        samples = ops.stop_gradient(samples)
        states = ops.stop_gradient(states)
        grid = ops.zeros_like(samples[:, :1] + states[None, :, 0])
        is_backward = mask is not None
        arguments = [samples, states, mask if is_backward else ops.equal(grid, 0)]
        return backend.call_host(self._evaluate, arguments, [grid], skippable=is_backward)[0]

    def _evaluate(
        self, samples: np.ndarray, states: np.ndarray, mask: np.ndarray
    ) -> list[np.ndarray]:
        fidelities = np.zeros(mask.shape)
        if mask.any():
            with Progress(f"Running {mask.sum():,} circuits"):
                fidelities[mask] = self._run(build_pair_angles(samples, states, mask))
        return [fidelities]


def build_pair_angles(samples: np.ndarray, states: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Build one row of circuit angles for each needed pair of a sample and a state."""
    if not (np.isfinite(samples).all() and np.isfinite(states).all()):
        raise ValueError(
            "A circuit angle is NaN or infinite, so nothing was run. Check that the inputs are"
            " finite and in the encoding's range, and that training has not diverged."
        )
    sample_index, state_index = np.nonzero(mask)
    return np.hstack([samples[sample_index], states[state_index]]).astype(float)
