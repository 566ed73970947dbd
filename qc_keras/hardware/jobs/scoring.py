"""Converts measured bits to a fidelity or a histogram."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from qc_keras.circuits.fidelity_tests import FidelityTest
from qc_keras.hardware.readout import ReadoutErrorRates, build_score_factors


class Outcomes(NamedTuple):
    """What one circuit measured: rows of bits, and the fraction of the shots that gave each row."""

    bits: np.ndarray
    fractions: np.ndarray


class Scorer:
    """Computes a test's mean score, correcting the readout errors in `corrected_rates` if given."""

    def __init__(self, test: FidelityTest, corrected_rates: ReadoutErrorRates | None) -> None:
        self.test = test
        self.corrected_rates = corrected_rates
        self._factors = []
        if corrected_rates:
            self._factors = build_score_factors(test, len(corrected_rates), corrected_rates)

    def __call__(self, outcomes: Outcomes) -> float:
        if not self._factors:
            return float(self.test.scores(outcomes.bits) @ outcomes.fractions)
        bits = outcomes.bits.T.astype(np.intp)
        shape = (2,) * self.test.bits_per_factor
        values = [table.reshape(shape)[tuple(bits[indices])] for indices, table in self._factors]
        return float(np.prod(values, axis=0) @ outcomes.fractions)


def compute_histogram(outcomes: Outcomes) -> dict[str, float]:
    """Compute the probability of each bit string."""
    probabilities: dict[str, float] = defaultdict(float)
    for bits, fraction in zip(outcomes.bits, outcomes.fractions, strict=True):
        bit_string = "".join(map(str, bits.astype(int)))
        probabilities[bit_string] += float(fraction)
    return dict(sorted(probabilities.items()))
