"""Score a saved model on labelled rows."""

import argparse

import qc_keras as qck
from qc_keras.cli import engines, options
from qc_keras.cli.report import print_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_argument(parser)
    parser.add_argument("data", metavar="DATA", help=options.DATA_HELP)
    options.add_data_options(parser, has_labels=True)
    engines.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    estimator = qck.QuClassiClassifier.load(args.model)
    x, y, is_held_out = options.read_labelled_rows(args, estimator, exclude_training_rows=True)
    scores = engines.run_on_engine(
        args, lambda engine: estimator.report(x, y, engines.ensure_shots(engine, args))
    )
    if scores is not None:  # a dry run has no result
        print_report({"held_out": is_held_out, **scores}, args.json)
