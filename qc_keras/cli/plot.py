"""Draw a saved model."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qc_keras as qck
from qc_keras.cli import options
from qc_keras.utils.files import check_output, write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The name of each kind's function in `qc_keras.plots`.
FUNCTION_NAMES_BY_KIND = {
    "bloch": "bloch_spheres",
    "history": "training_curves",
    "confusion": "confusion_matrix",
    "fidelities": "fidelity_distributions",
    "shots": "accuracy_against_shots",
    "noise": "accuracy_against_noise",
    "boundary": "decision_boundary",
    "circuit": "circuit",
}
#: These score the model, and so exclude its training rows.
_SCORING_KINDS = ("confusion", "fidelities", "shots", "noise")
_KINDS_REQUIRING_DATA = (*_SCORING_KINDS, "boundary")
_KINDS_IGNORING_DATA = ("history", "circuit")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_argument(parser)
    parser.add_argument(
        "data",
        metavar="DATA",
        nargs="?",
        help=f"{options.DATA_HELP}; history and circuit need none",
    )
    parser.add_argument(
        "--kind",
        choices=FUNCTION_NAMES_BY_KIND,
        default="bloch",
        help="what to draw (default: bloch)",
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="a .png, .svg or .pdf (default: MODEL-KIND.png)"
    )
    options.add_data_options(parser, has_labels=True)
    options.add_test_and_seed_options(parser)
    parser.add_argument(
        "--noise",
        metavar="NOISE",
        help="for the noise plot: as in evaluate (default: depolarize:0.001)",
    )
    options.add_count_option(
        parser, "--shots", help="for the noise plot: repetitions of each circuit (default: 8000)"
    )


def run(args: argparse.Namespace) -> None:
    import matplotlib.pyplot as plt
    from matplotlib.backend_bases import FigureCanvasBase

    output_path = args.output or f"{Path(args.model).stem}-{args.kind}.png"
    check_output(output_path, args.model, args.data)
    image_format = Path(output_path).suffix.removeprefix(".").lower()
    if image_format not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"{output_path} must end in an image suffix, such as .png, .svg or .pdf.")
    if args.data is None and args.kind in _KINDS_REQUIRING_DATA:
        raise ValueError(f"The {args.kind} plot needs labelled DATA after the model's name.")
    if args.kind != "noise" and (args.noise or args.shots):
        raise ValueError("--noise and --shots need --kind noise.")
    plt.switch_backend("agg")
    figure = _draw_figure(qck.QuClassiClassifier.load(args.model), args)
    try:
        with write_atomically(output_path) as temporary_path:
            figure.savefig(temporary_path, dpi=150)
    finally:
        plt.close(figure)
    print(f"Wrote {output_path}", file=sys.stderr)


def _draw_figure(estimator: qck.QuClassiClassifier, args: argparse.Namespace) -> Figure:
    samples = []
    if args.data and args.kind not in _KINDS_IGNORING_DATA:
        is_scoring = args.kind in _SCORING_KINDS
        x, y, _ = options.read_labelled_rows(args, estimator, exclude_training_rows=is_scoring)
        samples = [x, y]
    draw = getattr(qck.plots, FUNCTION_NAMES_BY_KIND[args.kind])
    axes = draw(estimator, *samples, **_get_plot_options(args))
    first_axes = axes.flat[0] if hasattr(axes, "flat") else axes
    return first_axes.figure


def _get_plot_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments for the function of `args.kind`."""
    if args.kind == "circuit":
        return {"test": args.test}
    if args.kind == "shots":
        return {"test": args.test, "seed": args.seed}
    if args.kind == "noise":
        values = {"noise": args.noise, "shots": args.shots, "seed": args.seed}
        return {name: value for name, value in values.items() if value is not None}
    return {}
