"""Report the progress of long operations on standard error, unless `QC_KERAS_PROGRESS=0`."""

import datetime
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Self

#: The delay before the first report. Each interval is twice the last, which keeps logs short.
INITIAL_INTERVAL_SECONDS = 5.0
_MAX_INTERVAL_SECONDS = 300.0

_active_reporters: list["Progress"] = []


class Progress:
    """A context manager that reports from a thread, since the work may be one blocking call.

    Args:
        description: The text that starts each report, such as "Running 6 circuits".
        total: The number of steps, if it is known.
    """

    def __init__(self, description: str, total: int | None = None) -> None:
        self._description = description
        self._total_steps = total
        self._completed_steps = 0
        self._exit_event = threading.Event()

    def __enter__(self) -> Self:
        self._start_time = time.monotonic()
        _active_reporters.append(self)
        if os.environ.get("QC_KERAS_PROGRESS") != "0":
            threading.Thread(target=self._report_periodically, daemon=True).start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._exit_event.set()
        _active_reporters.remove(self)

    def advance(self, steps: int = 1) -> None:
        """Count `steps` more steps as completed."""
        self._completed_steps += steps

    @property
    def _elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    def _report_periodically(self) -> None:
        interval = INITIAL_INTERVAL_SECONDS
        while not self._exit_event.wait(interval):
            interval = min(2 * interval, _MAX_INTERVAL_SECONDS)
            # A long nested operation has more precise information, and reports instead.
            if not self._has_long_nested_operation():
                print(self._format_report(), file=sys.stderr, flush=True)

    def _has_long_nested_operation(self) -> bool:
        nested = [other for other in _active_reporters if other._start_time > self._start_time]
        return any(other._elapsed_seconds > INITIAL_INTERVAL_SECONDS / 2 for other in nested)

    def _format_report(self) -> str:
        elapsed = self._elapsed_seconds
        report = f"qc_keras: {self._description}: {_format_duration(elapsed)} so far"
        if not self._total_steps or not self._completed_steps:
            return report
        fraction = self._completed_steps / self._total_steps
        remaining = elapsed * (1 / fraction - 1)
        return f"{report}, {fraction:.0%} done, about {_format_duration(remaining)} left"


def track_progress[Item](items: Sequence[Item], description: str) -> Iterator[Item]:
    """Yield `items` and report progress, assuming that each iteration takes equally long."""
    with Progress(description, len(items)) as progress:
        for item in items:
            yield item
            progress.advance()


def _format_duration(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))
