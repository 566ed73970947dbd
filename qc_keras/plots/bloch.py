"""Plots class states and samples on one Bloch sphere per qubit."""

import math
from collections.abc import Sequence

import keras
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle

from qc_keras.encodings.angle import AngleEncoding
from qc_keras.engines import Native
from qc_keras.layers import Encoding, quantum_layers
from qc_keras.plots import style
from qc_keras.plots.model_adapters import (
    Classifier,
    Labels,
    Samples,
    SupportedModel,
    get_layer_input_names,
    select_samples,
    to_class_indices,
    to_exact_classifier,
)
from qc_keras.plots.reduced_states import compute_bloch_vectors
from qc_keras.utils.validation import validate_int

_SPHERES_PER_ROW = 4
_MAX_STAR_MARKERS = 30
_MAX_CAPTION_FEATURES = 2
_MAX_SAMPLES = 600
_UNLABELED_COLOR = (0.4, 0.4, 0.4, 1)
_FAR_SIDE_OPACITY = 0.4


def _build_view_matrix(azimuth: float, elevation: float) -> np.ndarray:
    """Return the rotation whose rows point right, up and towards the viewer."""
    right = np.array([-math.sin(azimuth), math.cos(azimuth), 0])
    horizontal = math.cos(elevation) * np.array([math.cos(azimuth), math.sin(azimuth)])
    towards_viewer = np.append(horizontal, math.sin(elevation))
    return np.array([right, np.cross(towards_viewer, right), towards_viewer])


#: The viewer faces the side with y > 0, because the built-in encodings map every sample to it.
VIEW_MATRIX = _build_view_matrix(azimuth=math.radians(75), elevation=math.radians(15))


class BlochTrail(keras.callbacks.Callback):
    """Records the model's weights before training and after each epoch, for `bloch_spheres`.

    Attributes:
        angles: The ansatz's angles after each epoch. Entry 0 has their initial values.
        weights: All the model's weights, indexed like `angles`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.angles: list[np.ndarray] = []
        self.weights: list[list[np.ndarray]] = []

    def on_train_begin(self, logs: dict | None = None) -> None:
        self.angles = []
        self.weights = []
        self._record_weights()

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        self._record_weights()

    def _record_weights(self) -> None:
        layers = quantum_layers(self.model)
        if not layers or not layers[-1].built:
            raise ValueError(
                "BlochTrail needs a model with a SwapTestPQC that is built before `fit`. Start the"
                f" model with a `keras.Input`. Received: model={self.model!r}"
            )
        self.angles.append(layers[-1].ansatz.angles.numpy().copy())
        self.weights.append([np.array(weight) for weight in self.model.get_weights()])


def bloch_spheres(
    model: SupportedModel,
    x: Samples | None = None,
    y: Labels | None = None,
    *,
    qubits: Sequence[int] | None = None,
    trail: BlochTrail | None = None,
    epoch: int | None = None,
    axes: style.AxesArray | None = None,
) -> np.ndarray:
    """Plot each class state as a star and each sample as a dot, on one sphere per qubit.

    Markers on the far side are fainter. With more than 30 states, small diamonds replace the stars.
    Each sphere's caption names its features. An entangled qubit is drawn from its reduced state,
    so it lies inside the sphere.

    Args:
        model: The model to plot.
        x: Samples. At most 600 are drawn.
        y: The labels of `x`, which set the colors of the dots.
        qubits: The qubits to draw. Defaults to the first four, or to one for each of `axes`.
        trail: A `BlochTrail` that was passed to `fit`. It adds the trajectory of each state.
        epoch: Draw the model as it was after this epoch of `trail`; 0 is the initial model.
        axes: Ordinary 2-D axes, one per qubit. Defaults to a new figure.

    Returns:
        The axes, one per qubit.

    Raises:
        ValueError: A qubit or `epoch` is out of range, or `trail` recorded another model.
    """
    classifier, angle_history = _restore_epoch(to_exact_classifier(model), trail, epoch)
    pqc = classifier.pqc_
    ansatz = pqc.ansatz
    if axes is not None:
        axes = style.flatten_axes(axes)
    qubits = _select_qubits(qubits, ansatz.program.num_qubits, axes)
    state_values = ansatz.compute_program_values(angle_history)
    trajectories = [compute_bloch_vectors(ansatz.program, state_values, qubit) for qubit in qubits]

    if axes is None:
        axes = _create_sphere_axes(len(qubits))
    class_colors = style.get_class_colors(pqc.num_classes)
    input_names = get_layer_input_names(classifier, getattr(x, "columns", None))
    for ax, qubit, trajectory in zip(axes, qubits, trajectories, strict=True):
        _draw_sphere(ax, f"qubit {qubit}")
        caption = _describe_qubit_features(qubit, pqc.encoding, input_names)
        ax.text(0, -1.27, caption, ha="center", va="top", size="small", gid="features")
        _draw_states(ax, trajectory @ VIEW_MATRIX.T, class_colors)

    if x is not None:
        indices = style.sample_row_indices(len(x), _MAX_SAMPLES)
        layer_inputs = classifier.layer_inputs(select_samples(x, indices))
        symbol_values = keras.ops.convert_to_numpy(pqc.encoding(layer_inputs))
        if y is None:
            sample_colors = np.tile(_UNLABELED_COLOR, (len(indices), 1))
        else:
            sample_colors = class_colors[to_class_indices(classifier, y, len(x))[indices]]
        for ax, qubit in zip(axes, qubits, strict=True):
            vectors = compute_bloch_vectors(pqc.encoding.program, symbol_values, qubit)
            _draw_samples(ax, vectors, sample_colors)

    top_right_ax = axes[min(len(axes), _SPHERES_PER_ROW) - 1]
    style.add_class_legend(top_right_ax, classifier.classes_)
    return axes


def _restore_epoch(
    classifier: Classifier, trail: BlochTrail | None, epoch: int | None
) -> tuple[Classifier, np.ndarray]:
    """Return the classifier at `epoch`, and its angles up to that epoch.

    The angles are shaped (steps, classes, states, symbols). `classifier` is not modified.
    """
    current_angles = classifier.pqc_.ansatz.angles.numpy()
    if trail is None:
        if epoch is not None:
            raise ValueError(
                "`epoch` needs `trail`, a BlochTrail that was passed to `fit`."
                f" Received: epoch={epoch!r}, trail=None"
            )
        return classifier, current_angles[None]
    if not trail.angles or trail.angles[0].shape != current_angles.shape:
        raise ValueError("`trail` did not record this model. Pass it in the `callbacks` of `fit`.")
    if epoch is None:
        return classifier, np.array([*trail.angles, current_angles])
    validate_int("epoch", epoch, minimum=0, maximum=len(trail.angles) - 1)
    restored = classifier.with_engine(Native())
    # Align the weights from the end. An estimator trains only the last layers of its model, and a
    # bare layer is only the last layer of the model that was recorded.
    weights = restored.model_.weights
    for weight, value in zip(reversed(weights), reversed(trail.weights[epoch]), strict=False):
        weight.assign(value)
    return restored, np.array(trail.angles[: epoch + 1])


def _select_qubits(
    qubits: Sequence[int] | None, qubit_count: int, axes: np.ndarray | None
) -> list[int]:
    """Validate `qubits` against the register and `axes`, or choose the default."""
    if qubits is None:
        max_spheres = _SPHERES_PER_ROW if axes is None else len(axes)
        qubits = range(min(qubit_count, max_spheres))
    qubits = [validate_int("qubit", qubit, minimum=0, maximum=qubit_count - 1) for qubit in qubits]
    if axes is not None and len(axes) != len(qubits):
        raise ValueError(
            f"`axes` must have one entry per qubit. Received: {len(axes)} axes, qubits={qubits}"
        )
    if not qubits:
        raise ValueError(f"`qubits` must have at least one entry. Received: qubits={qubits}")
    return qubits


def _describe_qubit_features(qubit: int, encoding: Encoding, input_names: list[str]) -> str:
    """Return a caption that names the features which the gates on `qubit` encode."""
    generic_caption = "a mix of the features"
    program = encoding.program
    if encoding.takes_states:
        return ""
    if not isinstance(encoding, AngleEncoding) or len(program.symbols) != len(input_names):
        return generic_caption
    angle_indices = [
        gate.angle for gate in program.gates if qubit in gate.qubits and gate.angle is not None
    ]
    feature_indices = np.unique(program.coefficients.tocsc()[:, angle_indices].nonzero()[0])
    if len(feature_indices) > _MAX_CAPTION_FEATURES or encoding.formulas.trees:
        return generic_caption
    return "\n".join(style.format_label(input_names[index]) for index in feature_indices)


def _apply_depth_opacity(colors: np.ndarray, depths: np.ndarray, opacity: float = 1) -> np.ndarray:
    """Set the alpha of each color, lower where a negative depth puts it on the far side."""
    alphas = opacity * np.where(depths < 0, _FAR_SIDE_OPACITY, 1)
    return np.column_stack([colors[:, :3], alphas])


def _create_sphere_axes(sphere_count: int) -> np.ndarray:
    column_count = min(sphere_count, _SPHERES_PER_ROW)
    row_count = math.ceil(sphere_count / _SPHERES_PER_ROW)
    figure = plt.figure(figsize=(3 * column_count + 1.4, 3.9 * row_count), layout="compressed")
    return np.array(
        [figure.add_subplot(row_count, column_count, index + 1) for index in range(sphere_count)]
    )


def _draw_sphere(ax: Axes, title: str) -> None:
    """Draw the outline, three great circles, and the labels of the X and Z eigenstates."""
    ax.add_patch(Circle((0, 0), 1, facecolor="#f5f7fa", edgecolor=style.GUIDE_COLOR, zorder=0))
    angles = np.linspace(0, 2 * np.pi, 181)
    equator = np.array([np.cos(angles), np.sin(angles), np.zeros_like(angles)])
    for shift in range(3):
        right, up, depths = VIEW_MATRIX @ np.roll(equator, shift, axis=0)
        for is_masked, line_style in ((depths < 0, "-"), (depths > 0, ":")):
            masked_up = np.where(is_masked, np.nan, up)
            ax.plot(right, masked_up, line_style, color=style.GUIDE_COLOR, lw=0.7, zorder=1)
    label_positions = {
        r"$|0\rangle$": (0, 1.12),
        r"$|1\rangle$": (0, -1.13),
        r"$|{+}\rangle$": 1.17 * VIEW_MATRIX[:2, 0],
        r"$|{-}\rangle$": -1.17 * VIEW_MATRIX[:2, 0],
    }
    for label, (right, up) in label_positions.items():
        ax.text(right, up, label, ha="center", va="center", color=style.FOREGROUND_COLOR)
    ax.set(xlim=(-1.27, 1.27), ylim=(-1.55, 1.24), aspect="equal", title=title)
    ax.set_axis_off()


def _draw_states(ax: Axes, trajectory: np.ndarray, class_colors: np.ndarray) -> None:
    """Draw `trajectory`, shaped (steps, classes, states, 3) in the view's coordinates."""
    colors = np.repeat(class_colors, trajectory.shape[2], axis=0)
    state_count = len(colors)
    uses_stars = state_count <= _MAX_STAR_MARKERS
    trajectory = trajectory.reshape(len(trajectory), state_count, 3)
    if len(trajectory) > 1:
        segments = list(trajectory[..., :2].swapaxes(0, 1))
        line_width = 1.4 if uses_stars else 0.4
        lines = LineCollection(segments, colors=colors, lw=line_width, zorder=3, gid="trails")
        ax.add_collection(lines)
        if uses_stars:
            initial = trajectory[0]
            ax.scatter(initial[:, 0], initial[:, 1], 24, fc="white", ec=colors, zorder=3)
    right, up, depths = trajectory[-1].T
    marker_size = 260 - 6 * state_count if uses_stars else max(9, 900 / state_count)
    ax.scatter(
        right,
        up,
        marker_size,
        color=_apply_depth_opacity(colors, depths),
        marker="*" if uses_stars else "D",
        edgecolors=style.FOREGROUND_COLOR,
        lw=0.7 if uses_stars else 0.4,
        zorder=4,
        gid="states",
    )


def _draw_samples(ax: Axes, bloch_vectors: np.ndarray, colors: np.ndarray) -> None:
    right, up, depths = VIEW_MATRIX @ bloch_vectors.T
    colors = _apply_depth_opacity(colors, depths, opacity=0.55)
    ax.scatter(right, up, 13, color=colors, lw=0, zorder=2, gid="samples")
