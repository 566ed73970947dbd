"""Styling that the plots share: axes, class colors, legends and users' labels."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

type AxesArray = Axes | Sequence[Axes] | np.ndarray

FOREGROUND_COLOR = "#333333"
GUIDE_COLOR = "#b4bac2"

_MAX_LABEL_LENGTH = 28
_MAX_LEGEND_ENTRIES = 20
_MAX_SINGLE_COLUMN_ENTRIES = 12


def create_axes(width: float = 6.0, height: float = 4.2) -> Axes:
    """Create a figure of this size in inches, and return its only axes."""
    _, ax = plt.subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def flatten_axes(axes: AxesArray) -> np.ndarray:
    return np.asarray(axes).ravel()


def format_label(label: object) -> str:
    """Truncate a user's text, and escape it so that matplotlib does not parse it as mathtext."""
    text = " ".join(str(label).split())
    if len(text) > _MAX_LABEL_LENGTH:
        text = text[: _MAX_LABEL_LENGTH - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return text.replace("$", r"\$")


def get_class_colors(class_count: int) -> np.ndarray:
    """Return RGBA colors, shaped (classes, 4)."""
    if class_count <= 10:
        return plt.get_cmap("tab10")(np.arange(class_count))
    return plt.get_cmap("turbo")(np.linspace(0.05, 0.95, class_count))


def add_class_legend(ax: Axes, classes: Sequence | np.ndarray) -> None:
    """Add a legend to the right of `ax`, where it hides no data."""
    if len(classes) > _MAX_LEGEND_ENTRIES:
        return
    colors = get_class_colors(len(classes))
    handles = [Line2D([], [], ls="", marker="o", color=color) for color in colors]
    legend = ax.legend(
        handles,
        ["?"] * len(handles),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        handletextpad=0.1,
        ncols=2 if len(classes) > _MAX_SINGLE_COLUMN_ENTRIES else 1,
    )
    # Set the labels afterwards: some matplotlib versions drop those that start with an underscore.
    for text, label in zip(legend.get_texts(), classes, strict=True):
        text.set_text(format_label(label))


def sample_row_indices(row_count: int, max_rows: int) -> np.ndarray:
    """Draw a seeded sample, in random order so that no class is drawn over all the others."""
    return np.random.default_rng(0).choice(row_count, min(row_count, max_rows), replace=False)
