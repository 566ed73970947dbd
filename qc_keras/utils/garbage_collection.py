"""Reduce the time that a process spends on garbage collection."""

import gc
import sys


def skip_collections_at_exit() -> None:
    """Freeze all tracked objects, so that the collections at interpreter exit ignore them.

    Does nothing if PyTorch has imported Triton, which would report frozen objects as leaks.
    """
    if "triton" not in sys.modules:
        gc.freeze()
