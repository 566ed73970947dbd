"""Run the paper's experiments, and write their tables and figures.

Finished measurements are skipped, so the same command resumes an interrupted run.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from experiments import SCRIPTS
from experiments.store import ResultStore

_ROOT = Path(__file__).resolve().parent.parent
RESULTS_DIRECTORY = _ROOT / "experiments" / "results"
DOCS_DIRECTORY = _ROOT / "docs"
_QUICK_DIRECTORY = _ROOT / "build" / "quick-experiments"
_VALIDATION_DIRECTORY = _ROOT / "build" / "validation"


def _parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m experiments", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(SCRIPTS)}")
    parser.add_argument(
        "--quick", action="store_true", help="a small trial on data that scikit-learn bundles"
    )
    parser.add_argument(
        "--validation",
        action="store_true",
        help="run `accuracy` with no test rows, into build/validation; use this to tune",
    )
    parser.add_argument(
        "--output",
        type=Path,
        metavar="DIRECTORY",
        help="for the results and the pages (default: experiments/results and docs, or"
        " build/quick-experiments with --quick)",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--fresh", action="store_true", help="discard these scripts' results first")
    mode.add_argument(
        "--report-only", action="store_true", help="write the pages from the saved results"
    )
    args = parser.parse_args(argv)
    unknown_names = sorted(set(args.names) - set(SCRIPTS))
    if unknown_names:
        parser.error(f"NAME must be one of {', '.join(SCRIPTS)}. Received: {unknown_names}")
    if args.validation:
        if args.output or args.quick or set(args.names) - {"accuracy"}:
            parser.error("--validation accepts no --output, no --quick and no NAME but `accuracy`")
        args.names = ["accuracy"]
        args.output = _VALIDATION_DIRECTORY
    if args.quick and args.output is None:
        args.output = _QUICK_DIRECTORY
    return args


def _run_scripts(args: argparse.Namespace, directory: Path) -> None:
    # Load every file first, so that --quick --fresh can never discard a full run.
    stores = {name: ResultStore.load(directory / f"{name}.json", args.quick) for name in SCRIPTS}
    selected_stores = {name: stores[name] for name in args.names or SCRIPTS}
    if args.fresh:
        for store in selected_stores.values():
            store.discard()
    for name, store in selected_stores.items():
        print(f"== {name}", flush=True)
        store.uses_validation = args.validation
        importlib.import_module(f"experiments.{name}").run_experiment(store)


def main(argv: Sequence[str] | None = None) -> None:
    args = _parse_arguments(argv)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    results_directory = args.output or RESULTS_DIRECTORY
    if not args.report_only:
        _run_scripts(args, results_directory)

    from experiments import report  # after TF_CPP_MIN_LOG_LEVEL is set, because it imports Keras

    docs_directory = args.output or DOCS_DIRECTORY
    readme_path = None if args.output else _ROOT / "README.md"
    print("Wrote", *report.write_report(results_directory, docs_directory, readme_path))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run the command again, without --fresh, to resume.")
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")
