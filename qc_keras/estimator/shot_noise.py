"""Samples what an ideal device would measure, given exact values.

`state_fidelities` has the shape (rows, classes, states).
"""

import itertools
import math

import numpy as np

from qc_keras.circuits import TESTS

#: This many simulated predictions estimate the accuracy lost to shots to about 0.05 points.
_SIMULATED_PREDICTION_COUNT = 30_000
#: In standard deviations of one estimate. Rows with a wider margin are not sampled.
_SAFE_MARGIN = 8
_SHOT_COUNTS = [digit * 10**power for power in range(7) for digit in (1, 2, 3, 5, 7)]


def sample_means(
    expectations: np.ndarray, low_outcome: float, shots: int, rng: np.random.Generator
) -> np.ndarray:
    """Sample the mean of `shots` outcomes that are 1 or `low_outcome`, for each expectation."""
    outcome_range = 1 - low_outcome
    probabilities = np.clip((expectations - low_outcome) / outcome_range, 0, 1)
    high_counts = rng.binomial(shots, probabilities)
    return low_outcome + outcome_range * high_counts / shots


def sample_class_fidelities(
    state_fidelities: np.ndarray, shots: int, test: str, seed: int | np.random.Generator = 0
) -> np.ndarray:
    """Sample each state's fidelity with `shots` shots, and return the maximum of each class."""
    rng = np.random.default_rng(seed)
    estimates = sample_means(state_fidelities.astype(float), TESTS[test].min_score, shots, rng)
    return estimates.max(axis=2).clip(min=0)


def find_min_shots(
    state_fidelities: np.ndarray, labels: np.ndarray, test: str, tolerance: float
) -> int | None:
    """Find the shots per circuit from which the mean accuracy stays within `tolerance` of exact.

    Returns:
        The smallest such count, or `None` if the largest count that is tried is too small.
    """
    repeats = math.ceil(_SIMULATED_PREDICTION_COUNT / len(labels) / state_fidelities.shape[2])
    state_fidelities = np.tile(state_fidelities, (repeats, 1, 1))
    labels = np.tile(labels, repeats)
    class_fidelities = state_fidelities.max(axis=2)
    is_correct = class_fidelities.argmax(axis=1) == labels
    margins = np.ptp(np.sort(class_fidelities)[:, -2:], axis=1)

    def is_sufficient(shots: int) -> bool:
        is_close = margins < _SAFE_MARGIN / math.sqrt(shots)
        predictions = sample_class_fidelities(state_fidelities[is_close], shots, test).argmax(
            axis=1
        )
        added_error_count = is_correct[is_close].sum() - np.sum(predictions == labels[is_close])
        return added_error_count <= tolerance * len(labels)

    return min(itertools.takewhile(is_sufficient, reversed(_SHOT_COUNTS)), default=None)
