"""Calibrates probabilities under shot noise."""

import math
import warnings
from typing import Any

import keras
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from qc_keras.engines.native import create_matching_simulator
from qc_keras.exceptions import ShotNoiseWarning
from qc_keras.layers import quantum_layers
from qc_keras.models.rebinding import copy_to_engine

#: Enough rows to estimate the fraction of changed predictions to two points.
_SIMULATED_ROW_COUNT = 512
#: Between two classes, shots that carry no information would change half of the predictions.
_MAX_CHANGED_FRACTION = 0.2
#: Fidelities differ by at most 1, so past this temperature their softmax is flat.
_MAX_TEMPERATURE = 100.0


def select_simulated_rows(row_count: int) -> np.ndarray:
    """Select evenly spaced row indices, with repeats if there are few rows."""
    return np.arange(_SIMULATED_ROW_COUNT) * row_count // _SIMULATED_ROW_COUNT


def fit_shot_temperature(model: keras.Layer, inputs: Any, temperature: float) -> float:
    """Fit the softmax temperature that stays calibrated under the engine's shot noise.

    The inputs are simulated exactly and with shots, at no cost on a device. The result makes the
    sampled probabilities the best forecast of the exact ones, which use `temperature`. It warns
    if the shots often change the predicted class.
    """
    engine = quantum_layers(model)[-1].engine
    if not engine.shots:
        return temperature
    min_temperature = max(temperature, 1 / engine.shots)  # one count is never strong evidence
    try:
        exact_model = copy_to_engine(model, create_matching_simulator(engine, None, 0))
        sampled_model = copy_to_engine(model, create_matching_simulator(engine, engine.shots, 0))
    except ValueError:  # only a device can run it, so allow for one standard deviation of noise
        return math.hypot(min_temperature, 1 / math.sqrt(engine.shots))
    exact = keras.ops.convert_to_numpy(exact_model(inputs)).astype(float)
    sampled = keras.ops.convert_to_numpy(sampled_model(inputs)).astype(float)
    changed_fraction = np.mean(exact.argmax(-1) != sampled.argmax(-1))
    if changed_fraction > _MAX_CHANGED_FRACTION:
        warnings.warn(
            f"{engine.shots:,} shots of the {engine.test} test cannot rank the classes: in"
            f" simulation they change the prediction for {changed_fraction:.0%} of these rows. Use"
            " more shots, or a model with larger fidelities.",
            ShotNoiseWarning,
            stacklevel=3,
        )
    targets = softmax(exact / temperature, axis=-1)

    def compute_crossentropy(log_temperature: float) -> float:
        return -np.sum(targets * log_softmax(sampled / math.exp(log_temperature), axis=-1))

    bounds = math.log(min_temperature), math.log(_MAX_TEMPERATURE * max(1, min_temperature))
    return math.exp(minimize_scalar(compute_crossentropy, bounds=bounds).x)
