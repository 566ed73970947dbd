"""Plots a model's accuracy against the number of shots and against the noise level."""

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from qc_keras.circuits import TESTS
from qc_keras.engines import DEFAULT_SHOTS, Native
from qc_keras.engines.native import create_matching_simulator
from qc_keras.estimator.inference import compute_state_fidelities
from qc_keras.estimator.shot_noise import sample_class_fidelities
from qc_keras.exceptions import EvaluationWarning
from qc_keras.models import with_engine
from qc_keras.noise import as_noise
from qc_keras.plots import style
from qc_keras.plots.model_adapters import (
    Classifier,
    Labels,
    Samples,
    SupportedModel,
    to_class_indices,
    to_exact_classifier,
)
from qc_keras.utils.progress import track_progress
from qc_keras.utils.validation import validate_choice, validate_int

#: By default, each point is repeated until it has this many predictions, up to the maximum below.
_TARGET_PREDICTION_COUNT = 10_000
_MAX_DEFAULT_REPEATS = 5


def accuracy_against_shots(
    model: SupportedModel,
    x: Samples,
    y: Labels,
    *,
    shots: Sequence[int] = (10, 30, 100, 300, 1000, 3000, 8000),
    test: str = "swap",
    repeats: int | None = None,
    seed: int | None = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the mean accuracy on an ideal device, in a band from the worst repeat to the best.

    Args:
        model: The model to plot.
        x: Samples, in the format that `model` accepts.
        y: The labels of `x`.
        shots: The numbers of shots per circuit.
        test: The fidelity test. To compare tests, call this again with the same `ax`.
        repeats: The number of draws at each point. Defaults to five, or fewer for many samples.
        seed: The seed of the draws.
        ax: The axes to draw on. Defaults to a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: A label is not among the model's classes, or `model` is of an unsupported type.
    """
    shots = sorted(shots)
    if not shots:
        raise ValueError(f"`shots` must have at least one value. Received: shots={shots!r}")
    sweep = _AccuracySweep(to_exact_classifier(model), x, y, repeats)
    engines = [Native(shot_count, seed, test) for shot_count in shots]
    ax = sweep.draw_curve(ax, shots, sweep.compute_accuracies(engines), test)
    ax.set(xscale="log", xlabel="shots per circuit")
    ax.legend(frameon=False, loc="lower right")
    return ax


def accuracy_against_noise(
    model: SupportedModel,
    x: Samples,
    y: Labels,
    *,
    noise: Any = "depolarize:0.001",
    scales: Sequence[float] = (0, 1, 2, 4, 8, 16, 32),
    tests: Sequence[str] = tuple(TESTS),
    shots: int | None = DEFAULT_SHOTS,
    repeats: int | None = None,
    seed: int | None = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the accuracy against the noise scale, with one curve per fidelity test.

    Args:
        model: The model to plot.
        x: Samples, in the format that `model` accepts.
        y: The labels of `x`.
        noise: Any value that `Native` accepts as `noise`.
        scales: The values of `noise_scale`: how many times each error is applied.
        tests: The fidelity tests. One that cannot run is omitted, with an `EvaluationWarning`.
        shots: The number of shots per circuit. Noise mostly shrinks the margins between
            fidelities, so with `None` it appears harmless.
        repeats: The number of draws at each point. Defaults to five, or fewer for many samples.
        seed: The seed of the draws.
        ax: The axes to draw on. Defaults to a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: `noise` is unknown, or none of `tests` can run with it.
    """
    scales = sorted(scales)
    if len(scales) == 0 or len(tests) == 0:
        raise ValueError(
            "`scales` and `tests` must each have at least one value."
            f" Received: scales={scales!r}, tests={tests!r}"
        )
    noise_model = as_noise(noise)
    sweep = _AccuracySweep(to_exact_classifier(model), x, y, repeats if shots else 1)
    engines_by_test = {}
    for test in tests:
        validate_choice("tests", test, TESTS)
        engines_by_test[test] = [
            Native(shots, seed, test, noise=noise_model, noise_scale=scale) for scale in scales
        ]

    errors_by_test = {}
    for test, engines in engines_by_test.items():
        try:
            ax = sweep.draw_curve(ax, scales, sweep.compute_accuracies(engines), test)
        except ValueError as error:
            errors_by_test[test] = error
    if len(errors_by_test) == len(engines_by_test) or ax is None:
        raise errors_by_test[tests[-1]]
    for test, cause in errors_by_test.items():
        warnings.warn(f"The {test} test is left out. {cause}", EvaluationWarning, stacklevel=2)

    min_nonzero_scale = min((scale for scale in scales if scale), default=1)
    ax.set_xscale("symlog", linthresh=min_nonzero_scale, linscale=0.3)
    ax.set_xticks(scales, [f"{scale:g}" for scale in scales])
    ax.minorticks_off()
    noise_label = style.format_label(noise if isinstance(noise, str) else noise_model.name)
    shots_label = f"{shots:,} shots per circuit" if shots else "no shot noise"
    ax.set(xlabel="times each error is applied", title=f"{noise_label}, {shots_label}")
    ax.legend(frameon=False, loc="lower left")
    return ax


class _AccuracySweep:
    """Scores one classifier and one labeled dataset on a series of engines."""

    def __init__(self, classifier: Classifier, x: Samples, y: Labels, repeats: int | None) -> None:
        self._pqc = classifier.pqc_
        self._labels = to_class_indices(classifier, y, len(x))
        self._inputs = classifier.layer_inputs(x)
        if repeats is None:
            repeats = min(_MAX_DEFAULT_REPEATS, math.ceil(_TARGET_PREDICTION_COUNT / len(x)))
        self._repeats = validate_int("repeats", repeats)
        self._noiseless_fidelities = compute_state_fidelities(self._pqc, self._inputs)
        self._exact_accuracy = self._compute_accuracy(self._noiseless_fidelities.max(axis=2))

    def compute_accuracies(self, engines: list[Native]) -> np.ndarray:
        """Return the accuracies, shaped (engines, repeats)."""
        accuracies = []
        for engine in track_progress(engines, f"Scoring the {engines[0].test} test"):
            draws = self._sample_fidelities(engine)
            accuracies.append([self._compute_accuracy(fidelities) for fidelities in draws])
        return np.array(accuracies)

    def draw_curve(
        self, ax: Axes | None, positions: Sequence[float], accuracies: np.ndarray, test: str
    ) -> Axes:
        """Draw the mean and range of `accuracies`, and the exact accuracy unless `ax` has it."""
        ax = ax or style.create_axes()
        exact_label = f"exact, {self._exact_accuracy:.1%}"
        if not any(line.get_label() == exact_label for line in ax.lines):
            color = style.FOREGROUND_COLOR
            ax.axhline(self._exact_accuracy, color=color, ls="--", lw=1, label=exact_label)
        (curve,) = ax.plot(positions, accuracies.mean(axis=1), "o-", label=f"{test} test")
        minima = accuracies.min(axis=1)
        maxima = accuracies.max(axis=1)
        ax.fill_between(positions, minima, maxima, color=curve.get_color(), alpha=0.2, lw=0)
        ax.set(ylabel="accuracy")
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        return ax

    def _compute_accuracy(self, class_fidelities: np.ndarray) -> float:
        return float(np.mean(class_fidelities.argmax(axis=1) == self._labels))

    def _sample_fidelities(self, engine: Native) -> Iterator[np.ndarray]:
        """Yield the class fidelities of each repeat. Simulate once, and redraw only the shots."""
        if engine.noise is None:
            state_fidelities = self._noiseless_fidelities
        else:
            noisy_pqc = with_engine(self._pqc, create_matching_simulator(engine))
            state_fidelities = compute_state_fidelities(noisy_pqc, self._inputs)
        rng = np.random.default_rng(engine.seed)
        for _ in range(self._repeats):
            if engine.shots:
                yield sample_class_fidelities(state_fidelities, engine.shots, engine.test, rng)
            else:
                yield state_fidelities.max(axis=2)
