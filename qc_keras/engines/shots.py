"""Adds shot noise to exact fidelities."""

import keras
from keras import ops

from qc_keras.backend import FixedSeed, Tensor, constant, get_dtype
from qc_keras.circuits import TESTS
from qc_keras.engines.base import Engine
from qc_keras.engines.evaluator import Evaluator


def add_shot_noise(exact_evaluator: Evaluator, engine: Engine) -> Evaluator:
    """Wrap the evaluator so that it samples `engine.shots` shots, unless that is `None`."""
    if engine.shots is None:
        return exact_evaluator
    return _ShotNoiseEvaluator(exact_evaluator, engine.shots, TESTS[engine.test].min_score)


class _ShotNoiseEvaluator(Evaluator):
    """Samples what an ideal device would measure. Gradients are those of the exact fidelity.

    Each shot scores 1 on success, and `min_score` otherwise.
    """

    def __init__(self, exact_evaluator: Evaluator, shots: int, min_score: int) -> None:
        self.differentiable = exact_evaluator.differentiable
        self.shots: int = shots
        self.bytes_per_sample = exact_evaluator.bytes_per_sample
        self._exact_evaluator = exact_evaluator
        self._min_score = min_score

    def __call__(
        self, samples: Tensor, states: Tensor, seed: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        fidelities = self._exact_evaluator(samples, states, seed, mask)
        detached_fidelities = ops.stop_gradient(fidelities)
        score_range = 1 - self._min_score
        probabilities = (detached_fidelities - self._min_score) / score_range
        # NaN can hang a binomial sampler. The last term of the result restores it.
        probabilities = ops.clip(ops.where(ops.isnan(probabilities), 0.0, probabilities), 0.0, 1.0)
        success_counts = keras.random.binomial(
            ops.shape(fidelities),
            counts=constant(self.shots, fidelities),
            probabilities=probabilities,
            dtype=get_dtype(fidelities),
            seed=FixedSeed(seed),
        )
        estimates = self._min_score + score_range * (success_counts / self.shots)
        return estimates + (fidelities - detached_fidelities)
