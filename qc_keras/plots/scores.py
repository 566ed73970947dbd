"""Plots how well a model separates its classes."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from qc_keras.plots import style
from qc_keras.plots.model_adapters import (
    Labels,
    Samples,
    SupportedModel,
    predict_class_indices,
    to_class_indices,
    to_exact_classifier,
)

_MAX_ANNOTATED_CLASSES = 20
_MAX_TICKS = 40
_MAX_UNROTATED_CHARACTERS = 36
_MAX_VIOLIN_SAMPLES = 2000
_VIOLIN_OPACITY = 0.5


def confusion_matrix(
    model: SupportedModel, x: Samples, y: Labels, *, ax: Axes | None = None
) -> Axes:
    """Plot the counts of true against predicted classes, shaded by fraction of the true class.

    Args:
        model: The model to plot.
        x: Samples, in the format that `model` accepts.
        y: The labels of `x`.
        ax: The axes to draw on. Defaults to a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: A label is not among the model's classes, or `model` is of an unsupported type.
    """
    classifier = to_exact_classifier(model)
    class_count = len(classifier.classes_)
    labels = to_class_indices(classifier, y, len(x))
    predictions = predict_class_indices(classifier, x)
    counts = np.zeros((class_count, class_count), int)
    np.add.at(counts, (labels, predictions), 1)
    fractions = counts / counts.sum(axis=1, keepdims=True).clip(min=1)

    figure_size = min(10, 3.4 + 0.3 * class_count)
    ax = ax or style.create_axes(figure_size, figure_size)
    ax.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    if class_count <= _MAX_ANNOTATED_CLASSES:
        for (row, column), count in np.ndenumerate(counts):
            color = "white" if fractions[row, column] > 0.5 else style.FOREGROUND_COLOR
            ax.text(column, row, str(count), ha="center", va="center", color=color, size=9)
    positions, tick_labels = _get_class_ticks(classifier.classes_)
    _set_x_ticks(ax, positions, tick_labels)
    ax.set_yticks(positions, tick_labels)
    ax.set(xlabel="predicted", ylabel="true", title=f"accuracy {counts.trace() / len(x):.1%}")
    return ax


def fidelity_distributions(
    model: SupportedModel, x: Samples, y: Labels, *, ax: Axes | None = None
) -> Axes:
    """Plot each class's fidelities with its own state (left) and the best other class (right).

    Shot noise must be small compared with the margin between the two distributions.

    Args:
        model: The model to plot.
        x: Samples, in the format that `model` accepts.
        y: The labels of `x`.
        ax: The axes to draw on. Defaults to a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: A label is not among the model's classes, or `model` is of an unsupported type.
    """
    classifier = to_exact_classifier(model)
    labels = to_class_indices(classifier, y, len(x))
    fidelities = classifier.fidelities(x)
    is_own_class = labels[:, None] == np.arange(len(classifier.classes_))
    own_fidelities = fidelities[is_own_class]
    other_fidelities = np.where(is_own_class, 0, fidelities).max(axis=1)
    rows_by_class = {}
    for class_index in np.unique(labels):
        rows = np.flatnonzero(labels == class_index)
        rows_by_class[class_index] = rows[style.sample_row_indices(len(rows), _MAX_VIOLIN_SAMPLES)]

    ax = ax or style.create_axes(min(14, 5 + 0.4 * len(rows_by_class)))
    handles = [
        _draw_violins(ax, own_fidelities, rows_by_class, "low", "tab:blue", "own class"),
        _draw_violins(
            ax, other_fidelities, rows_by_class, "high", "tab:orange", "best other class"
        ),
    ]
    ax.legend(handles=handles, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    _set_x_ticks(ax, *_get_class_ticks(classifier.classes_))
    ax.set(xlabel="true class", ylabel="fidelity", ylim=(0, 1.02))
    return ax


def _draw_violins(
    ax: Axes,
    values: np.ndarray,
    rows_by_class: dict[int, np.ndarray],
    side: Literal["low", "high"],
    color: str,
    label: str,
) -> Patch:
    """Draw one side of a violin for each class, and return a handle for the legend."""
    artists: dict[str, Any] = ax.violinplot(
        [values[rows].astype(float) for rows in rows_by_class.values()],
        list(rows_by_class),
        widths=0.85,
        side=side,
        showmedians=True,
        showextrema=False,
    )
    artists["cmedians"].set(color=color, gid=label)
    for body in artists["bodies"]:
        body.set(facecolor=color, alpha=_VIOLIN_OPACITY)
    return Patch(color=color, alpha=_VIOLIN_OPACITY, label=label)


def _get_class_ticks(classes: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return the positions and labels of at most `_MAX_TICKS` evenly spaced classes."""
    positions = np.arange(0, len(classes), 1 + len(classes) // _MAX_TICKS)
    return positions, [style.format_label(label) for label in classes[positions]]


def _set_x_ticks(ax: Axes, positions: np.ndarray, labels: list[str]) -> None:
    """Set the ticks, and rotate `labels` if they would overlap."""
    if len(labels) * max(map(len, labels)) > _MAX_UNROTATED_CHARACTERS:
        ax.set_xticks(positions, labels, rotation=45, ha="right", rotation_mode="anchor")
    else:
        ax.set_xticks(positions, labels)
