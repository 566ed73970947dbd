"""The `qc-keras` command. Large libraries are imported only after the arguments are parsed."""

import argparse
import atexit
import contextlib
import errno
import gc
import os
import sys
from collections.abc import Iterator, Sequence

from qc_keras import __version__
from qc_keras.cli import compare, evaluate, jobs, plot, predict, terminal, train, transpile
from qc_keras.utils.garbage_collection import skip_collections_at_exit

# As in a shell, 128 plus the number of SIGINT or SIGPIPE.
_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141


def build_parser() -> argparse.ArgumentParser:
    """Add each command from a module with `add_arguments`, `run` and a one-line docstring."""
    parser = argparse.ArgumentParser(
        prog="qc-keras",
        description="Train and use QuClassi, a quantum classifier.",
        epilog="Start with: qc-keras train iris",
    )
    parser.add_argument("--version", action="version", version=f"qc-keras {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (train, evaluate, predict, compare, plot, transpile, jobs):
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument("--debug", action="store_true", help="show tracebacks and all logs")
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    try:
        args = build_parser().parse_args(argv)
    except SystemExit as parser_exit:
        return int(parser_exit.code or 0)
    try:
        _run_command(args)
    except KeyboardInterrupt:
        print("qc-keras: interrupted.", file=sys.stderr)
        return _EXIT_INTERRUPTED
    except (ValueError, OSError, ImportError, MemoryError) as error:
        if _is_broken_pipe(error):
            # Python flushes stdout again at exit, which would print a second error.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _EXIT_BROKEN_PIPE
        if args.debug:
            raise
        print(f"qc-keras: error: {terminal.format_error(error)}", file=sys.stderr)
        return 1
    return 0


def _run_command(args: argparse.Namespace) -> None:
    output_context = contextlib.nullcontext() if args.debug else terminal.configure_output()
    with _reduce_full_collections(), output_context:
        args.run(args)
        sys.stdout.flush()


@contextlib.contextmanager
def _reduce_full_collections() -> Iterator[None]:
    """Make full collections rare. By default they take a third of the time of `train iris`."""
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], 100 * thresholds[2])
    atexit.register(skip_collections_at_exit)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _is_broken_pipe(error: Exception) -> bool:
    expected_errno = errno.EINVAL if os.name == "nt" else errno.EPIPE
    return isinstance(error, OSError) and error.errno == expected_errno and error.filename is None
