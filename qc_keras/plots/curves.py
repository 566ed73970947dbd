"""Plots the loss and the metrics against the epoch."""

from collections.abc import Mapping, Sequence

import keras
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.pipeline import Pipeline

from qc_keras.estimator import QuClassiClassifier
from qc_keras.plots import style

type MetricHistory = Mapping[str, Sequence[float]]


def training_curves(
    history: QuClassiClassifier | Pipeline | keras.callbacks.History | MetricHistory,
    *,
    axes: style.AxesArray | None = None,
) -> np.ndarray:
    """Plot each metric in its own panel, with its validation curve if there is one.

    Args:
        history: A fitted estimator or pipeline, the result of Keras's `fit`, or a dict of lists.
        axes: One per metric, starting with the loss. With fewer, the last metrics are omitted.

    Returns:
        The axes, one per metric.

    Raises:
        ValueError: `history` has no recorded metrics.
    """
    if isinstance(history, Pipeline):
        history = history[-1]
    curves = getattr(history, "history_", None) or getattr(history, "history", history)
    if not isinstance(curves, Mapping) or not curves:
        raise ValueError(
            "`history` must be a fitted QuClassiClassifier, the result of Keras's `fit`, or a"
            f" non-empty dict of lists. Received: history={history!r}"
        )
    unique_names = dict.fromkeys(key.removeprefix("val_") for key in curves)
    metric_names = sorted(unique_names, key=lambda name: name != "loss")
    if axes is None:
        panel_count = len(metric_names)
        _, axes = plt.subplots(1, panel_count, figsize=(4 * panel_count, 3.4), layout="constrained")
    axes = style.flatten_axes(axes)
    for ax, metric_name in zip(axes, metric_names, strict=False):
        _draw_metric(ax, curves, metric_name)
    return axes


def _draw_metric(ax: Axes, curves: MetricHistory, metric_name: str) -> None:
    epoch_count = len(curves.get(metric_name, ()))
    for key, label in ((metric_name, "training"), (f"val_{metric_name}", "validation")):
        values = list(curves.get(key, ()))
        if values:
            # With Keras's `validation_freq`, only every n-th epoch has a validation value.
            epoch_interval = max(1, epoch_count // len(values))
            epochs = epoch_interval * np.arange(1, len(values) + 1)
            ax.plot(epochs, values, ".-", label=label)
    ax.set(xlabel="epoch", ylabel=style.format_label(metric_name))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
