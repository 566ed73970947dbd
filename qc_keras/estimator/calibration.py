"""Fits the softmax temperature that converts fidelities to probabilities."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

#: The search interval for the logarithm of the temperature, relative to the mean top fidelity.
_LOG_TEMPERATURE_BOUNDS = (-14.0, 3.0)


def compute_log_loss(
    fidelities: np.ndarray, labels: np.ndarray, weights: np.ndarray, temperature: float
) -> float:
    """Compute the weighted log loss with smoothed targets, as in Platt scaling.

    The targets allow for one error in as many rows as were seen. Without this smoothing, a few
    rows with no error would yield probabilities of 1.
    """
    log_probabilities = log_softmax(fidelities.astype(float) / temperature, axis=1)
    smoothing = 1 / (len(labels) + 2)
    true_class_terms = log_probabilities[np.arange(len(labels)), labels]
    runner_up_terms = np.sort(log_probabilities, axis=1)[:, -2:][:, 0]
    row_terms = (1 - smoothing) * true_class_terms + smoothing * runner_up_terms
    return -np.average(row_terms, weights=weights)


def fit_temperature(
    fidelities: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Return the temperature that minimizes the log loss, and that loss."""
    # Wide registers have very small fidelities, so the search is relative to their magnitude.
    scale = float(fidelities.max(axis=1).mean()) or 1.0
    result = minimize_scalar(
        lambda exponent: compute_log_loss(fidelities, labels, weights, scale * np.exp(exponent)),
        bounds=_LOG_TEMPERATURE_BOUNDS,
        options={"xatol": 0.01},
    )
    return scale * float(np.exp(result.x)), float(result.fun)
