"""Draws what a fake device would measure, from the exact moments of its noisy score."""

import numpy as np
from qiskit.transpiler import Target

from qc_keras.circuits.contraction.plan import ContractionPlan
from qc_keras.circuits.contraction.transfer import NoisyCircuit
from qc_keras.circuits.fidelity_tests import SAMPLE_PREFIX
from qc_keras.hardware.jobs.scoring import Scorer
from qc_keras.hardware.providers.qiskit.noisy import (
    build_noisy_transfers,
    get_readout_error_rates,
    supports_exact_noise,
)
from qc_keras.hardware.providers.qiskit.routing import RoutedCircuit
from qc_keras.hardware.readout import ReadoutErrorRates, compute_expected_scores

_TYPICAL_STATE_COUNT = 10
_MAX_BYTES_PER_ROW = 2**32
_MAX_BYTES_PER_CHUNK = 2**27
_MIN_PROBABILITY = 1e-15


class ExactSampler:
    """Draws mean scores whose mean and variance are exact.

    So is their whole distribution, unless the readout of several bits is corrected: a shot then
    has many possible scores, and the draw keeps the shape of the uncorrected distribution.
    """

    def __init__(self, routed: RoutedCircuit, target: Target, scorer: Scorer) -> None:
        names = [parameter.name for parameter in routed.circuit.parameters]
        self._is_sample = np.array([name.startswith(SAMPLE_PREFIX) for name in names], bool)
        self._min_score = scorer.test.min_score
        names.sort(key=lambda name: not name.startswith(SAMPLE_PREFIX))
        gates = build_noisy_transfers(routed, target, names)
        error_rates = get_readout_error_rates(target, routed.measured)
        sample_angle_count = int(self._is_sample.sum())

        def create_plan(corrected_rates: ReadoutErrorRates | None, power: int) -> ContractionPlan:
            scores = compute_expected_scores(
                scorer.test, routed.measured, error_rates, corrected_rates, power
            )
            return ContractionPlan(
                NoisyCircuit(gates, scores), sample_angle_count, _TYPICAL_STATE_COUNT
            )

        self._plans = [
            create_plan(None, power=1),
            create_plan(scorer.corrected_rates, power=1),
            create_plan(scorer.corrected_rates, power=2),
        ]

    @property
    def is_within_limits(self) -> bool:
        return self._plans[0].is_within_limits(1, _MAX_BYTES_PER_ROW)

    def draw_scores(self, values: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
        """Draw a mean score for each row of values of the circuit's parameters."""
        uncorrected_mean, mean, second_moment = self._compute_moments(values)
        probability = (uncorrected_mean - self._min_score) / (1 - self._min_score)
        probability = np.clip(probability, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        deviation = rng.binomial(shots, probability) / shots - probability
        variance = (second_moment - mean**2).clip(min=0)
        return mean + deviation * np.sqrt(variance / (probability - probability**2))

    def _compute_moments(self, values: np.ndarray) -> np.ndarray:
        """Contract each distinct sample and state once: a batch has few states and many samples."""
        samples, sample_indices = np.unique(values[:, self._is_sample], axis=0, return_inverse=True)
        states, state_indices = np.unique(values[:, ~self._is_sample], axis=0, return_inverse=True)
        required_bytes = 8 * self._plans[0].element_counts.compute_total(len(samples), len(states))
        if len(values) > 1 and required_bytes > _MAX_BYTES_PER_CHUNK:
            return np.hstack([self._compute_moments(half) for half in np.array_split(values, 2)])
        grids = np.array([plan(samples.T, states.T) for plan in self._plans])
        return grids[:, sample_indices.ravel(), state_indices.ravel()]


def create_exact_sampler(
    routed: RoutedCircuit, target: Target, scorer: Scorer
) -> ExactSampler | None:
    """Return `None` if the circuit is too large for exact noise, or has an unsupported gate."""
    if not supports_exact_noise(routed):
        return None
    sampler = ExactSampler(routed, target, scorer)
    return sampler if sampler.is_within_limits else None
