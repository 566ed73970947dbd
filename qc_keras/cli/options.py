"""Define and read the options that several commands share."""

from __future__ import annotations

import argparse
import codecs
import contextlib
import csv
from collections.abc import Callable
from typing import Any

import qc_keras as qck
from qc_keras.utils.private_api import ArgumentGroup

DATA_HELP = "a table (CSV, Excel, Parquet, ARFF or LIBSVM), an .npz file, iris or mnist"
JOURNAL_HELP = "where jobs are recorded (default: $QC_KERAS_JOURNAL, else ~/.qc_keras/journal)"

ArgumentContainer = argparse.ArgumentParser | ArgumentGroup


def create_number_parser[Number](
    convert: Callable[[str], Number], is_valid: Callable[[Number], bool], expected: str
) -> Callable[[str], Number]:
    """Return an argparse `type` that converts text, and names `expected` if it is not valid."""

    def parse_number(text: str) -> Number:
        with contextlib.suppress(ValueError):
            value = convert(text)
            if is_valid(value):
                return value
        raise argparse.ArgumentTypeError(f"{text!r} is not {expected}")

    return parse_number


parse_positive_int = create_number_parser(int, lambda value: value > 0, "a positive integer")
parse_seed = create_number_parser(
    int, lambda value: 0 <= value < 2**31, "an integer from 0 to 2**31 - 1"
)


def add_count_option(container: ArgumentContainer, flag: str, **kwargs: Any) -> None:
    """Add an option that takes a positive integer. `kwargs` are those of `add_argument`."""
    container.add_argument(flag, type=parse_positive_int, metavar="N", **kwargs)


def add_list_option(container: ArgumentContainer, flag: str, help: str) -> None:
    """Add a repeatable option that takes comma-separated names."""
    container.add_argument(
        flag, action="extend", type=_parse_list, default=[], metavar="A,B", help=help
    )


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .keras file from qc-keras train")


def add_data_options(parser: argparse.ArgumentParser, has_labels: bool) -> ArgumentGroup:
    """Add the options for reading data, and return their group."""
    group = parser.add_argument_group("data")
    if has_labels:
        group.add_argument(
            "--target", metavar="COLUMN", help="the column of labels: a name, or a position from 1"
        )
        add_list_option(group, "--classes", "keep only the rows with these labels, such as 3,6")
    group.add_argument(
        "--decimal", choices=("point", "comma"), help="the decimal mark, where 1,234 is ambiguous"
    )
    group.add_argument(
        "--charset",
        type=_parse_charset,
        metavar="NAME",
        help="the character set of a text file, such as cp1251",
    )
    group.add_argument(
        "--delimiter",
        type=_parse_delimiter,
        metavar="CHARACTER",
        help="one character, tab, or space for any run of whitespace (default: detected)",
    )
    group.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row names the columns (default: detected)",
    )
    group.add_argument(
        "--sheet", metavar="NAME", help="a workbook's sheet (default: the first visible one)"
    )
    add_count_option(group, "--max-rows", help="use at most N rows")
    return group


def add_training_data_arguments(parser: argparse.ArgumentParser) -> ArgumentGroup:
    """Add DATA and the options that `read_training_data` reads, and return their group."""
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    group = add_data_options(parser, has_labels=True)
    add_list_option(group, "--features", "use only these columns")
    add_list_option(group, "--ignore", "exclude these columns")
    add_list_option(group, "--categorical", "read these columns as categories")
    return group


def add_test_and_seed_options(container: ArgumentContainer, default_seed: int | None = 0) -> None:
    container.add_argument(
        "--test",
        default="swap",
        choices=("swap", "bell", "inversion"),
        help="the circuit that measures a fidelity (default: swap)",
    )
    container.add_argument(
        "--seed",
        default=default_seed,
        type=parse_seed,
        metavar="N",
        help="the same seed reproduces a run (default: %(default)s)",
    )


def get_read_options(args: argparse.Namespace) -> qck.data.ReadOptions:
    return qck.data.ReadOptions(args.decimal, args.charset, args.delimiter, args.header, args.sheet)


def get_row_selection(args: argparse.Namespace) -> qck.data.Selection:
    return qck.data.Selection(args.classes, args.max_rows, args.seed)


def read_training_data(args: argparse.Namespace) -> qck.data.Samples:
    return qck.data.read_for_training(
        args.data,
        args.target,
        features=args.features,
        ignore=args.ignore,
        categorical=args.categorical,
        options=get_read_options(args),
    )


def read_labelled_rows(
    args: argparse.Namespace, estimator: qck.QuClassiClassifier, exclude_training_rows: bool
) -> tuple[Any, Any, bool]:
    """Return the features, the labels, and whether the rows are known to be held out."""
    return qck.data.read_labelled_rows(
        args.data,
        estimator,
        get_row_selection(args),
        target=args.target,
        unseen=exclude_training_rows,
        options=get_read_options(args),
    )


def _parse_charset(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a character set") from None


def _parse_delimiter(text: str) -> str:
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not tab, space or a delimiter character")
    return delimiter


def _parse_list(text: str) -> list[str]:
    """Split at commas. As in CSV, a name that contains a comma is enclosed in double quotes."""
    names = next(csv.reader([text], skipinitialspace=True))
    return [name.strip() for name in names if name]
