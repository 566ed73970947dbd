"""Cross-validate QuClassi beside TensorFlow Quantum and classical baselines."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

import qc_keras as qck
from qc_keras.cli import options
from qc_keras.utils.files import check_output, write_atomically

_FORMATTERS_BY_SUFFIX: dict[str, Callable[[qck.comparison.Comparison], str]] = {
    ".json": lambda comparison: comparison.to_json(),
    ".csv": lambda comparison: comparison.to_csv(),
    ".tex": lambda comparison: comparison.to_latex(),
}
_OUTPUT_SUFFIXES = (*_FORMATTERS_BY_SUFFIX, ".png", ".svg", ".pdf")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        default=[],
        metavar="FILE",
        help="also write a .json, .csv, .tex, .png, .svg or .pdf file; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
    options.add_training_data_arguments(parser)
    options.add_count_option(parser, "--folds", default=5, help="stratified folds (default: 5)")
    options.add_count_option(
        parser, "--repeats", default=1, help="draw the folds this many times (default: 1)"
    )
    options.add_count_option(
        parser, "--shots", default=8000, help="repetitions of each circuit (default: 8000)"
    )
    options.add_count_option(parser, "--components", help="QuClassi and TFQ get N features, by PCA")
    parser.add_argument("--jobs", type=int, metavar="N", help="parallel fits; -1 for one per core")
    parser.add_argument(
        "--seed",
        type=options.parse_seed,
        default=0,
        metavar="N",
        help="the seed of the folds and the models",
    )
    parser.add_argument(
        "--fresh", action="store_true", help="neither read nor write the cache of finished fits"
    )


def run(args: argparse.Namespace) -> None:
    for output_path in args.output:
        check_output(output_path, args.data)
        if Path(output_path).suffix.lower() not in _OUTPUT_SUFFIXES:
            raise ValueError(f"{output_path} must end in one of {', '.join(_OUTPUT_SUFFIXES)}.")
    samples = options.read_training_data(args)
    rows = qck.data.select_rows(samples, options.get_row_selection(args))
    x = samples.get_features(rows)
    if samples.column_types is not None:
        qck.data.fit_and_transform(x, samples.column_types)  # for its notes, which the folds omit
    cache_directory = os.environ.get("QC_KERAS_CACHE") or "~/.qc_keras/cache"
    comparison = qck.compare(
        x,
        samples.labels[rows],
        qck.comparison.usual_models(args.components, args.seed),
        folds=args.folds,
        repeats=args.repeats,
        shots=args.shots,
        random_state=args.seed,
        n_jobs=args.jobs,
        cache=None if args.fresh else cache_directory,
        title=Path(args.data).name,
        column_types=samples.column_types,
    )
    for output_path in args.output:
        with write_atomically(output_path) as temporary_path:
            _write_comparison(comparison, temporary_path)
        print(f"Wrote {output_path}", file=sys.stderr)
    print(comparison.to_json() if args.json else comparison)


def _write_comparison(comparison: qck.comparison.Comparison, path: Path) -> None:
    """Write text or an image, according to the suffix of `path`."""
    formatter = _FORMATTERS_BY_SUFFIX.get(path.suffix.lower())
    if formatter is not None:
        path.write_text(formatter(comparison), encoding="utf-8")
        return
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    qck.plots.model_comparison(comparison)
    plt.savefig(path, dpi=150)
    plt.close()
