"""The figures of results.md."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from PIL import Image
from sklearn.datasets import load_iris

import qc_keras as qck
from experiments import (
    ablations,
    binary_mnist,
    devices,
    iris,
    learning,
    multiclass_mnist,
    noise,
    published,
)
from experiments.report.catalog import (
    QUANTUM_TITLES,
    RECIPE_TITLES,
    STATE_SWEEP_TITLES,
    Stores,
    get_mnist_records,
)
from experiments.report.markdown import Records, compute_mean, compute_std, format_digit_set

_ACCURACY_LABEL = "held-out accuracy, %"
_LOSS_LABEL = "loss, \N{MINUS SIGN}log F"


@dataclass(frozen=True)
class FigureSpec:
    caption: str
    #: The script whose results the figure needs.
    script: str
    size_inches: tuple[float, float]
    draw: Callable[[Figure, Stores], None]

    def can_draw(self, stores: Stores) -> bool:
        return bool(stores[self.script].tasks)

    def save(self, stores: Stores, path: Path) -> None:
        figure = Figure(self.size_inches, layout="constrained")
        self.draw(figure, stores)
        figure.savefig(path, dpi=90)
        # A palette reduces the file to a third of its size.
        with Image.open(path) as image:
            quantized = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        quantized.save(path, optimize=True)


def _plot_mean_curve(
    ax: Axes, records: Records, key: str, x: ArrayLike | None = None, **style: Any
) -> None:
    """Plot the mean over seeds, if there are any records."""
    if records:
        values = np.mean([record[key] for record in records], axis=0)
        ax.plot(np.arange(len(values)) if x is None else x, values, **style)


def _configure_axes(ax: Axes, **properties: Any) -> None:
    ax.set(**properties)
    ax.spines[["top", "right"]].set_visible(False)
    legend_handles, _ = ax.get_legend_handles_labels()
    if legend_handles:
        ax.legend(frameon=False, fontsize="small")


def _draw_iris(figure: Figure, stores: Stores) -> None:
    get_records = partial(stores["iris"].get_records, iris.TASK)
    loss_ax, batch_32_ax, batch_1_ax = figure.subplots(1, 3)
    class_names = list(load_iris().target_names)
    _plot_mean_curve(loss_ax, get_records("paper S"), "loss_by_epoch", label=class_names)
    _configure_axes(loss_ax, xlabel="epoch", ylabel=_LOSS_LABEL, title="QC-S, the paper's recipe")
    for ax, suffix, batch_size in ((batch_32_ax, "", 32), (batch_1_ax, ", batch 1", 1)):
        for (recipe, label), linestyle in zip(RECIPE_TITLES.items(), ("-", "--"), strict=True):
            records = get_records(f"{recipe} S")
            _plot_mean_curve(
                ax, records, "accuracy_by_epoch", color="black", linestyle=linestyle, label=label
            )
        for size in iris.DNN_SIZES:
            records = get_records(f"DNN-{size}{suffix}")
            if records:
                epochs = 1 + np.arange(len(records[0]["accuracy_by_epoch"]))
                _plot_mean_curve(ax, records, "accuracy_by_epoch", epochs, label=f"DNN-{size}")
        title = f"Networks at batch size {batch_size}"
        _configure_axes(ax, xlabel="epoch", ylabel=_ACCURACY_LABEL, ylim=(20, 100), title=title)
    batch_32_ax.get_legend().remove()
    batch_1_ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")


def _draw_circuit(figure: Figure, stores: Stores) -> None:
    pqc = qck.layers.SwapTestPQC(3)
    pqc.build((None, 4))
    qck.plots.circuit(pqc, ax=figure.subplots())


def _draw_bloch_spheres(figure: Figure, stores: Stores) -> None:
    record = stores["learning"].get_records(learning.DIGITS, "paper")[0]
    inputs = np.array(record["inputs"])
    labels = np.array(record["labels"])
    pqc = qck.layers.SwapTestPQC(len(learning.DIGITS))
    pqc.build(inputs.shape)
    trail = qck.plots.BlochTrail()
    trail.angles = list(np.array(record["angles"], "float32"))
    trail.weights = [[*pqc.encoding.get_weights(), angles] for angles in trail.angles]
    axes_by_epoch = figure.subplots(1, 4).reshape(2, 2)
    for axes, epoch in zip(axes_by_epoch, (1, learning.EPOCHS), strict=True):
        qck.plots.bloch_spheres(pqc, inputs, labels, trail=trail, epoch=epoch, axes=axes)
        for qubit, ax in enumerate(axes):
            ax.set_title(f"epoch {epoch}, qubit {qubit}")
        for text, digit in zip(axes[-1].get_legend().get_texts(), learning.DIGITS, strict=True):
            text.set_text(digit)


@dataclass(frozen=True)
class _BarSeries:
    """One model's accuracy and its standard deviation, for each digit set."""

    title: str
    color: str
    accuracies: list[float]
    stds: list[float]


def _collect_bar_series(
    stores: Stores, digit_sets: Sequence[str], dnn_size: int
) -> list[_BarSeries]:
    network = f"DNN-{dnn_size}, tuned"
    series = []
    for model, title in {**QUANTUM_TITLES, network: network, "logistic": "Logistic"}.items():
        record_groups = [get_mnist_records(stores, digits, model) for digits in digit_sets]
        accuracies = [compute_mean(records) for records in record_groups]
        stds = [np.nan_to_num(compute_std(records)) for records in record_groups]
        is_quclassi = model in (*RECIPE_TITLES, "many states")
        series.append(_BarSeries(title, "C0" if is_quclassi else "C1", accuracies, stds))
    sources = {"Paper, quoted": published.PAPER, "QF-uNet, quoted": published.QF_UNET}
    for title, source in sources.items():
        accuracies = [source.get(digits, np.nan) for digits in digit_sets]
        series.append(_BarSeries(title, "0.7", accuracies, [0] * len(digit_sets)))
    return [item for item in series if not np.isnan(item.accuracies).all()]


def _draw_error_rates(
    digit_sets: Sequence[str], dnn_size: int, figure: Figure, stores: Stores
) -> None:
    series = _collect_bar_series(stores, digit_sets, dnn_size)
    max_error = 100 - np.nanmin([item.accuracies for item in series])
    for index, ax in enumerate(figure.subplots(1, len(digit_sets), sharey=True)):
        bars = ax.barh(
            [item.title for item in series],
            [100 - item.accuracies[index] for item in series],
            color=[item.color for item in series],
            xerr=[item.stds[index] for item in series],
            error_kw={"lw": 1},
        )
        ax.bar_label(bars, fmt="%.1f", padding=2, fontsize="small")
        title = format_digit_set(digit_sets[index])
        _configure_axes(ax, title=title, xlabel="error, %", xlim=(0, 1.25 * max_error))
    ax.set_ylim(len(series) - 0.5, -0.5)


def _draw_device_losses(figure: Figure, stores: Stores) -> None:
    ax = figure.subplots()
    for device, records in stores["devices"].tasks.get(devices.IRIS_TASK, {}).items():
        losses = records[0]["measured_loss"]
        ax.plot(1 + np.arange(len(losses)), losses, ".-", label=device)
    _configure_axes(ax, xlabel="epoch", ylabel=f"measured {_LOSS_LABEL}", ylim=(0, None))


def _draw_noise_sweep(figure: Figure, stores: Stores) -> None:
    for ax, device in zip(figure.subplots(1, 2, sharey=True), noise.DEVICES, strict=True):
        for over_rotation in noise.OVER_ROTATIONS:
            task = noise.format_task_name(device, over_rotation)
            records = stores["noise"].get_records(task, "sweep")
            if not records:
                continue
            if over_rotation:
                label = f"over-rotation {over_rotation:g} x scale"
            else:
                label = "no over-rotation"
            _plot_mean_curve(ax, records, "accuracy", records[0]["scales"], label=label, marker=".")
        paper_accuracy = published.PAPER_ON_DEVICES[noise.DIGITS][device]
        label = f"the paper's real {device}, quoted"
        ax.axhline(paper_accuracy, color="0.4", linestyle="--", linewidth=1, label=label)
        title = noise.DEVICES[device]
        _configure_axes(ax, title=title, xlabel="noise scale", ylabel=_ACCURACY_LABEL, xlim=(0, 33))


def _draw_ablations(figure: Figure, stores: Stores) -> None:
    store = stores["ablations"]
    rules_ax, shots_ax = figure.subplots(1, 2)
    for rule, records in store.tasks.get("rule", {}).items():
        epochs = np.arange(len(records[0]["loss_by_epoch"]))
        circuit_counts = epochs * records[0]["circuits_per_epoch"]
        _plot_mean_curve(rules_ax, records, "loss_by_epoch", circuit_counts / 1000, label=rule)
    _configure_axes(
        rules_ax, xlabel="circuits spent, thousands", ylabel=f"exact training {_LOSS_LABEL}"
    )
    linestyles = {min(ablations.STATE_COUNTS): "-", max(ablations.STATE_COUNTS): "--"}
    for color_index, (recipe, title) in enumerate(STATE_SWEEP_TITLES.items()):
        for state_count, linestyle in linestyles.items():
            _plot_mean_curve(
                shots_ax,
                store.get_records("states", f"{recipe} {state_count}"),
                "accuracy_by_shots",
                ablations.SHOT_COUNTS,
                label=f"{title}, {state_count} per class",
                color=f"C{color_index}",
                marker=".",
                linestyle=linestyle,
            )
    _configure_axes(shots_ax, xlabel="shots", ylabel=_ACCURACY_LABEL, xscale="log")


FIGURES = {
    "iris": FigureSpec("Iris: loss by class, and accuracy by epoch", "iris", (12, 3.3), _draw_iris),
    "circuit": FigureSpec("The 5-qubit circuit of QC-S", "iris", (6, 2.6), _draw_circuit),
    "bloch": FigureSpec(
        "The states of 0 and 6 on Bloch spheres", "learning", (12, 3), _draw_bloch_spheres
    ),
    "binary": FigureSpec(
        "Error rates on pairs of digits, with the deviation over seeds",
        "binary_mnist",
        (11, 3.2),
        partial(_draw_error_rates, binary_mnist.PAIRS, max(binary_mnist.DNN_SIZES)),
    ),
    "multiclass": FigureSpec(
        "Error rates on three to ten digits, with the deviation over seeds",
        "multiclass_mnist",
        (11, 3),
        partial(_draw_error_rates, multiclass_mnist.DIGIT_SETS, max(multiclass_mnist.DNN_SIZES)),
    ),
    "devices": FigureSpec(
        "Iris loss by epoch on fake devices", "devices", (5.5, 3.2), _draw_device_losses
    ),
    "noise": FigureSpec(
        "Accuracy as the noise is scaled up", "noise", (10, 3.4), _draw_noise_sweep
    ),
    "ablations": FigureSpec(
        "Loss by circuits; accuracy by shots", "ablations", (10, 3.4), _draw_ablations
    ),
}
