"""Runs a Python script in a subprocess, for tests that need a fresh interpreter."""

import subprocess
import sys

#: Garbage collection takes a third of the run time of a short process that imports Keras.
_PRELUDE = "import atexit, gc, sys; gc.disable(); atexit.register(gc.freeze)\n"


def run_in_subprocess(script, *arguments):
    """Run `script` and return its standard output. Raise if its exit status is not zero."""
    return subprocess.check_output([sys.executable, "-c", _PRELUDE + script, *arguments], text=True)
