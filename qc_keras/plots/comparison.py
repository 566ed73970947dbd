"""Plots the result of `qc_keras.compare`, with error bars."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from qc_keras.plots import style


def model_comparison(comparison: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each model's mean accuracy and 95% interval, its folds, and its accuracy with shots.

    Args:
        comparison: The result of `qc_keras.compare`.
        ax: The axes to draw on. Defaults to a new figure.

    Returns:
        The axes.
    """
    summaries = comparison.summary()
    ax = ax or style.create_axes(7, 1.5 + 0.42 * len(summaries))
    positions = np.arange(len(summaries))

    for position, fold_scores in enumerate(comparison.scores.values()):
        accuracies = [score["accuracy"] for score in fold_scores]
        label = "folds" if position == 0 else None
        fold_positions = [position] * len(accuracies)
        ax.plot(accuracies, fold_positions, "|", color=style.GUIDE_COLOR, ms=12, label=label)

    means = np.array([summary["accuracy"] for summary in summaries])
    half_widths = np.array([summary["half_interval"] for summary in summaries])
    clipped_errors = [np.minimum(half_widths, means), np.minimum(half_widths, 1 - means)]
    ax.errorbar(
        means, positions, xerr=clipped_errors, fmt="o", capsize=3, label="mean, 95% interval"
    )

    shot_accuracies = np.array([summary["accuracy_at_shots"] for summary in summaries], float)
    if np.isfinite(shot_accuracies).any():
        label = f"{comparison.shots:,} shots"
        ax.plot(shot_accuracies, positions + 0.25, "^", color="tab:orange", label=label)

    ax.set_yticks(positions, [style.format_label(summary["model"]) for summary in summaries])
    ax.set(xlabel="cross-validated accuracy", ylim=(len(summaries) - 0.4, -0.6))
    ax.set_title(style.format_label(comparison.title), loc="left", pad=24)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        borderpad=0,
        fontsize="small",
    )
    return ax
