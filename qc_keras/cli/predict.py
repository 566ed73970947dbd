"""Write a label and probabilities for each row, as CSV."""

import argparse
import sys

import qc_keras as qck
from qc_keras.cli import engines, options
from qc_keras.utils.files import check_output, write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_argument(parser)
    parser.add_argument("data", metavar="DATA", help=options.DATA_HELP)
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="the output file (default: standard output)"
    )
    data_group = options.add_data_options(parser, has_labels=False)
    options.add_list_option(data_group, "--keep", "copy these columns to the output")
    engines.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if args.output:
        check_output(args.output, args.data, args.model)
    estimator = qck.QuClassiClassifier.load(args.model)
    read_options = options.get_read_options(args)
    samples = qck.data.read_for_model(args.data, estimator, keep=args.keep, options=read_options)
    rows = samples.get_prediction_rows(estimator.classes_)[: args.max_rows]
    x = samples.get_features(rows)
    copied_columns = {name: cells[rows] for name, cells in samples.copied_columns.items()}
    # Labels are derived from the probabilities, so that they agree and shots are paid for once.
    probabilities = engines.run_on_engine(
        args, lambda engine: estimator.with_engine(engine).predict_proba(x)
    )
    if probabilities is None:  # a dry run has no result
        return
    write = qck.data.write_predictions_json if args.json else qck.data.write_predictions_csv
    if not args.output:
        write(sys.stdout, estimator.classes_, probabilities, copied_columns)
        return
    with (
        write_atomically(args.output) as temporary_path,
        temporary_path.open("w", encoding="utf-8") as stream,
    ):
        write(stream, estimator.classes_, probabilities, copied_columns)
    print(f"Wrote {len(rows):,} predictions to {args.output}", file=sys.stderr)
