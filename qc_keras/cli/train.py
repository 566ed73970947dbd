"""Fit a model, score it on held-out rows and save it."""

from __future__ import annotations

import argparse
import math
import statistics
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qc_keras as qck
from qc_keras.cli import engines, options
from qc_keras.cli.report import Report, print_report
from qc_keras.utils.files import check_output, validate_model_path
from qc_keras.utils.formatting import format_list

if TYPE_CHECKING:
    import cirq
    import numpy as np

_MNIST_COMPONENTS = 16

_parse_fraction = options.create_number_parser(
    float, lambda value: 0 <= value < 1, "a fraction such as 0.2"
)
_parse_non_negative_int = options.create_number_parser(
    int, lambda value: value >= 0, "a non-negative integer"
)
_parse_positive_float = options.create_number_parser(
    float, lambda value: 0 < value < math.inf, "a positive number"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="the model file (default: DATA's name, as .keras)"
    )
    data_group = options.add_training_data_arguments(parser)
    options.add_count_option(
        data_group, "--folds", help="also cross-validate on all the rows, in N folds"
    )
    data_group.add_argument(
        "--holdout",
        type=_parse_fraction,
        metavar="FRACTION",
        help="the fraction of each class to score and not train on (default: 0.2)",
    )
    _add_model_options(parser.add_argument_group("model"))
    options.add_list_option(
        parser, "--class-weight", "balanced, or weights such as rare=5,common=1"
    )
    engines.add_arguments(parser)


def _add_model_options(group: options.ArgumentGroup) -> None:
    group.add_argument(
        "--ansatz",
        default="S",
        help="a word over S, D, E and C; ring; or a .qasm file (default: S)",
    )
    group.add_argument(
        "--encoding",
        default="auto",
        help="such as dual, reuploading or zz, or a .qasm file (default: chosen on the data)",
    )
    group.add_argument(
        "--no-preprocess", action="store_true", help="pass the features to the encoding unchanged"
    )
    options.add_count_option(group, "--qubits", help="the maximum number of qubits per state")
    group.add_argument(
        "--components",
        type=_parse_non_negative_int,
        metavar="N",
        help="reduce to N features by PCA; 0 for none (default: 16 for mnist, else by the data)",
    )
    options.add_count_option(
        group, "--states", help="states per class (default: chosen on the data)"
    )
    group.add_argument("--paper", action="store_true", help="train by the paper's recipe")
    group.add_argument(
        "--differentiator",
        choices=("parameter-shift", "epoch-shift", "spsa"),
        help="a shift rule (default: the recipe's own)",
    )
    options.add_count_option(group, "--epochs", help="passes over the rows")
    options.add_count_option(group, "--batch-size", help="rows per step")
    group.add_argument(
        "--learning-rate",
        type=_parse_positive_float,
        metavar="RATE",
        help="the optimizer's learning rate",
    )


def run(args: argparse.Namespace) -> None:
    output_path = args.output or f"{Path(args.data).stem}.keras"
    check_output(output_path, args.data)
    validate_model_path(output_path)
    if args.folds and (args.engine != "native" or args.noise):
        raise ValueError("--folds runs on the native engine, with no noise.")
    samples = options.read_training_data(args)
    selection = options.get_row_selection(args)
    training_rows, held_out_rows = qck.data.split(samples, selection, args.holdout)
    # This imports Keras, which takes seconds, so errors in the data are reported before it.
    from qc_keras.cli.progress import open_progress_bar

    params = _get_estimator_params(args, samples.labels)
    cross_validation = _cross_validate(args, samples, params) if args.folds else None

    def fit_and_score(engine: qck.engines.Engine) -> tuple[qck.QuClassiClassifier, Report]:
        estimator = qck.QuClassiClassifier(engine=engine, **params)
        start_time = time.perf_counter()
        with open_progress_bar() as progress_bar:
            x_train = samples.get_features(training_rows)
            estimator.fit(
                x_train,
                samples.labels[training_rows],
                callbacks=[progress_bar],
                column_types=samples.column_types,
            )
        seconds = round(time.perf_counter() - start_time, 2)
        x_test = samples.get_features(held_out_rows)
        y_test = samples.labels[held_out_rows]
        scores = estimator.report(x_test, y_test, engines.ensure_shots(engine, args))
        return estimator, {"training_rows": len(training_rows), "seconds": seconds, **scores}

    result = engines.run_on_engine(args, fit_and_score)
    if result is None:  # a dry run has no result
        return
    estimator, scores = result
    estimator = estimator.with_engine(qck.engines.Native())
    estimator.provenance_ = qck.data.Provenance.from_training_rows(
        estimator, samples, training_rows, args.classes
    )
    estimator.save(output_path)
    report = {"model": output_path, "held_out": True, **scores}
    if cross_validation is not None:
        report["cross_validation"] = cross_validation
    print_report(report, args.json)


def _get_estimator_params(args: argparse.Namespace, labels: np.ndarray) -> dict[str, Any]:
    """Return the estimator's constructor arguments, except `engine`."""
    default_components = _MNIST_COMPONENTS if args.data == "mnist" else None
    differentiators = {
        "parameter-shift": qck.differentiators.ParameterShift(),
        "epoch-shift": qck.differentiators.EpochShift(),
        "spsa": qck.differentiators.SPSA(seed=args.seed),
    }
    return {
        "ansatz": _read_if_qasm_file(args.ansatz) or args.ansatz.upper(),
        "encoding": _read_if_qasm_file(args.encoding) or args.encoding,
        "preprocess": not args.no_preprocess,
        "n_qubits": args.qubits,
        "states_per_class": args.states or "auto",
        "n_components": default_components if args.components is None else args.components,
        "random_state": args.seed,
        "differentiator": differentiators.get(args.differentiator),
        "recipe": "paper" if args.paper else "default",
        "epochs": args.epochs,
        "batch_size": args.batch_size,
        "learning_rate": args.learning_rate,
        "class_weight": _parse_class_weight(args.class_weight, labels),
    }


def _read_if_qasm_file(name: str) -> cirq.AbstractCircuit | None:
    if not name.lower().endswith(".qasm"):
        return None
    from qc_keras.circuits.importing import read_circuit_text

    return qck.circuits.from_qasm(read_circuit_text(name), angles_as_symbols=True)


def _parse_class_weight(entries: list[str], labels: np.ndarray) -> dict | str | None:
    """Convert `["balanced"]` or `LABEL=NUMBER` entries to the estimator's `class_weight`."""
    if not entries:
        return None
    if entries == ["balanced"]:
        return "balanced"
    labels_by_name = {str(label): label for label in set(labels.tolist())}
    weights = {}
    for entry in entries:
        name, _, weight = entry.rpartition("=")
        try:
            weights[labels_by_name[name]] = float(weight)
        except (KeyError, ValueError):
            raise ValueError(
                "--class-weight takes balanced, or LABEL=NUMBER for"
                f" {format_list(sorted(labels_by_name))}. Received: {entry!r}"
            ) from None
    return weights


def _cross_validate(
    args: argparse.Namespace, samples: qck.data.Samples, params: dict[str, Any]
) -> dict[str, Any]:
    """Return the mean, the standard deviation and each fold's value of both accuracies."""
    rows = qck.data.select_rows(samples, options.get_row_selection(args))
    model_name = ""
    comparison = qck.compare(
        samples.get_features(rows),
        samples.labels[rows],
        {model_name: qck.QuClassiClassifier(**params)},
        folds=args.folds,
        random_state=args.seed,
        column_types=samples.column_types,
    )
    summary: dict[str, Any] = {"folds": args.folds}
    for metric in ("accuracy", "balanced_accuracy"):
        values = [fold_scores[metric] for fold_scores in comparison.scores[model_name]]
        summary[metric] = statistics.mean(values)
        summary[f"{metric}_deviation"] = statistics.stdev(values)
        summary[f"{metric}_by_fold"] = values
    return summary
