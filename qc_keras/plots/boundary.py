"""Plots the region that a model assigns to each class, in a plane through the feature space."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from sklearn.utils import gen_batches

from qc_keras.plots import style
from qc_keras.plots.model_adapters import (
    Labels,
    Samples,
    SupportedModel,
    predict_class_indices,
    select_samples,
    to_class_indices,
    to_exact_classifier,
)
from qc_keras.plots.planes import FeatureSpace, select_default_plane
from qc_keras.utils.validation import validate_int

_MAX_SAMPLES = 1500
_MARGIN_FRACTION = 0.06
_MAX_VALUES_PER_BATCH = 2**22


def decision_boundary(
    model: SupportedModel,
    x: Samples,
    y: Labels,
    *,
    features: Sequence[int | str] | None = None,
    resolution: int = 200,
    ax: Axes | None = None,
) -> Axes:
    """Plot the predicted class at each point of a plane, with at most 1,500 samples on top.

    With more than two features the plane is a slice and the samples lie off it, so a dot in another
    class's region is not necessarily misclassified. Misclassified samples are circled.

    Args:
        model: The model to plot.
        x: Samples, shaped (samples, features).
        y: The labels of `x`.
        features: Two columns, by name or index; the others are fixed at their medians. By default
            the plane is chosen from the model's fidelities: see the page on plots.
        resolution: The number of grid points along each axis.
        ax: The axes to draw on. Defaults to a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: `x` has fewer than two numeric columns, or `features` does not name two of them.
    """
    classifier = to_exact_classifier(model)
    shape = np.shape(x)
    if len(shape) != 2 or shape[1] < 2:
        raise ValueError(
            "`x` must be shaped (samples, features), with two or more features."
            f" Received: x.shape={shape}"
        )
    validate_int("resolution", resolution, minimum=2, maximum=1000)
    indices = style.sample_row_indices(len(x), _MAX_SAMPLES)
    labels = to_class_indices(classifier, y, len(x))[indices]
    samples = select_samples(x, indices)
    is_misclassified = predict_class_indices(classifier, samples) != labels

    space = FeatureSpace(samples)
    if features is None:
        plane = select_default_plane(classifier, space)
    else:
        plane = space.create_axis_aligned_plane(space.resolve_features(features))
    lower, upper = _compute_bounds(plane.points)
    axis_values = np.linspace(lower, upper, resolution).T
    grid = np.stack(np.meshgrid(*axis_values), axis=-1).reshape(-1, 2)
    batches = gen_batches(len(grid), _MAX_VALUES_PER_BATCH // shape[1])
    predictions = [
        predict_class_indices(classifier, plane.to_samples(grid[batch])) for batch in batches
    ]

    colors = style.get_class_colors(len(classifier.classes_))
    ax = ax or style.create_axes(6.6, 4.6)
    ax.imshow(
        np.concatenate(predictions).reshape(resolution, resolution),
        cmap=ListedColormap(0.75 + 0.25 * colors),
        vmin=-0.5,
        vmax=len(colors) - 0.5,
        extent=(lower[0], upper[0], lower[1], upper[1]),
        origin="lower",
        aspect="auto",
        interpolation="bilinear",
        interpolation_stage="rgba",
    )
    _draw_samples(ax, plane.points, colors[labels], is_misclassified)
    ax.set(xlabel=plane.axis_labels[0], ylabel=plane.axis_labels[1])
    style.add_class_legend(ax, classifier.classes_)
    return ax


def _compute_bounds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper corners of the bounding box of `points`, with a margin."""
    span = np.ptp(points, axis=0)
    margin = _MARGIN_FRACTION * np.where(span > 0, span, 1)
    return points.min(axis=0) - margin, points.max(axis=0) + margin


def _draw_samples(
    ax: Axes, points: np.ndarray, colors: np.ndarray, is_misclassified: np.ndarray
) -> None:
    marker_size = 22 if len(points) < 500 else 10
    ax.scatter(points[:, 0], points[:, 1], marker_size, color=colors, ec="white", lw=0.4)
    circled = points[is_misclassified]
    circle_size = 2.6 * marker_size
    ax.scatter(
        circled[:, 0], circled[:, 1], circle_size, fc="none", ec="black", lw=0.7, gid="wrong"
    )
