"""The shot count and the timer that all models share."""

import time
from collections.abc import Callable

SHOTS = 8000


def time_call[T](function: Callable[[], T]) -> tuple[T, float]:
    """Return the result and the CPU seconds of all threads, which other processes do not affect."""
    start = time.process_time()
    result = function()
    return result, time.process_time() - start
