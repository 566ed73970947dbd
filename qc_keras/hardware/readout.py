"""Readout errors: their confusion matrices, their correction and their effect on a test's score.

The score of each test is a product of factors over single bits, or over pairs in the Bell test.
Readout errors are independent between bits, so each factor can be replaced by one whose mean under
those errors is the true factor. This correction is unbiased at any width, and needs no 2^n matrix.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from qc_keras.circuits.contraction import transfer
from qc_keras.circuits.contraction.transfer import ScoreFactor
from qc_keras.circuits.fidelity_tests import FidelityTest

#: For each measured bit, the probabilities of reading 0 as 1 and of reading 1 as 0.
ReadoutErrorRates = Sequence[Sequence[float]]

#: Above this sum of a bit's two error rates, correction adds more variance than it removes bias.
_MAX_CORRECTED_ERROR_RATE = 0.5


def build_confusion_matrix(error_rates: Iterable[Sequence[float]]) -> np.ndarray:
    """Build the probability of each measured bit string (column) given each true one (row)."""
    bit_matrices = [
        np.array([[1 - zero_to_one, zero_to_one], [one_to_zero, 1 - one_to_zero]])
        for zero_to_one, one_to_zero in error_rates
    ]
    return functools.reduce(np.kron, bit_matrices)


def scale_readout_error_rates(error_rates: ReadoutErrorRates, scale: float) -> list[list[float]]:
    """Compute the error rates that result from applying each bit's readout error `scale` times."""
    scaled_rates = []
    for bit_rates in error_rates:
        matrix = transfer.repeat_channel(build_confusion_matrix([bit_rates]), scale)
        scaled_rates.append([matrix[0, 1].item(), matrix[1, 0].item()])
    return scaled_rates


def build_score_factors(
    test: FidelityTest, bit_count: int, corrected_rates: ReadoutErrorRates | None = None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Split the score of one shot into factors that correct the errors in `corrected_rates`.

    Returns:
        For each factor, the indices of its bits, and its value for each outcome of those bits.
    """
    outcomes = itertools.product((False, True), repeat=test.bits_per_factor)
    true_scores = test.scores(np.array(list(outcomes)))
    rates = np.array(corrected_rates or np.zeros((bit_count, 2)))
    rates[rates.sum(axis=1) > _MAX_CORRECTED_ERROR_RATE] = 0
    factors = []
    for bit_indices in np.arange(bit_count).reshape(test.bits_per_factor, -1).T:
        confusion_matrix = build_confusion_matrix(rates[bit_indices])
        factors.append((bit_indices, np.linalg.solve(confusion_matrix, true_scores)))
    return factors


def compute_expected_scores(
    test: FidelityTest,
    qubits: Sequence[int],
    error_rates: ReadoutErrorRates,
    corrected_rates: ReadoutErrorRates | None = None,
    power: int = 1,
) -> list[ScoreFactor]:
    """Compute the mean of each score factor, for each true value of its qubits.

    Args:
        test: The fidelity test that defines the score.
        qubits: The measured qubits, in the order of the test's bits.
        error_rates: The readout errors that occur.
        corrected_rates: The readout errors that the score corrects, if any.
        power: The moment to compute: 1 for the mean score, or 2 for the mean squared score.
    """
    rates = np.array(error_rates)
    scores = []
    for bit_indices, values in build_score_factors(test, len(qubits), corrected_rates):
        means = build_confusion_matrix(rates[bit_indices]) @ values**power
        scores.append(ScoreFactor(means, tuple(qubits[index] for index in bit_indices)))
    return scores
