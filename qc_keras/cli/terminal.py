"""Configure the output streams, so that standard error has only the command's own messages."""

import contextlib
import functools
import io
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator

from qc_keras.exceptions import DataError, DataWarning

_STDERR_DESCRIPTOR = 2
#: Keras wraps an error from a layer in more text, and prints the original message in bold.
_BOLD_TEXT = re.compile("\x1b\\[1m([^\x1b]*)\x1b\\[0m")
#: The messages of `qc_keras.data` name its parameters, in backticks.
_FLAGS_BY_PARAMETER = {
    "categorical": "--categorical",
    "charset": "--charset",
    "classes": "--classes",
    "column_types": "--features, --ignore or --categorical",
    "decimal": "--decimal",
    "delimiter": "--delimiter",
    "features": "--features",
    "header": "--header",
    "holdout": "--holdout",
    "ignore": "--ignore",
    "keep": "--keep",
    "no_header": "--no-header",
    "sheet": "--sheet",
    "target": "--target",
}


@contextlib.contextmanager
def configure_output() -> Iterator[None]:
    """Write UTF-8, suppress library logs, and print each distinct warning as a one-line note."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A Windows pipe would otherwise use a code page that cannot encode every label.
        sys.stdout.reconfigure(encoding="utf-8")
    logging.disable(logging.WARNING)
    try:
        with _discard_native_logs(), warnings.catch_warnings():
            # Libraries reset Python's own registry of shown warnings when they change a filter.
            print_note_once = functools.cache(_print_note)
            warnings.showwarning = lambda message, *_, **__: print_note_once(
                _format_message(message)
            )
            warnings.simplefilter("ignore", SyntaxWarning)  # from compiling TFQ's source
            yield
    finally:
        logging.disable(logging.NOTSET)


def format_error(error: Exception) -> str:
    """Return the cause of `error`, without the text that Keras and the operating system add."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    message = _format_message(error) or type(error).__name__
    wrapped_messages = _BOLD_TEXT.findall(message)
    return wrapped_messages[-1] if wrapped_messages else message


def _format_message(message: Exception | str) -> str:
    """Return the text of an error or a warning, with flags in place of the data parameters."""
    if not isinstance(message, DataError | DataWarning):
        return str(message)
    return re.sub(
        r"`(\w+)`", lambda match: _FLAGS_BY_PARAMETER.get(match[1], match[0]), str(message)
    )


def _print_note(message: str) -> None:
    print(f"Note: {message}", file=sys.stderr)


@contextlib.contextmanager
def _discard_native_logs() -> Iterator[None]:
    """Discard writes to the stderr descriptor, which TensorFlow's C++ makes at any log level."""
    if sys.stderr is not sys.__stderr__ or sys.stderr is None:
        yield
        return
    sys.stderr.flush()
    with (
        open(
            os.dup(_STDERR_DESCRIPTOR),
            "w",
            buffering=1,
            encoding=sys.stderr.encoding,
            errors="backslashreplace",
        ) as original_stderr,
        open(os.devnull, "w") as null_device,
        contextlib.redirect_stderr(original_stderr),
    ):
        os.dup2(null_device.fileno(), _STDERR_DESCRIPTOR)
        try:
            yield
        finally:
            os.dup2(original_stderr.fileno(), _STDERR_DESCRIPTOR)
