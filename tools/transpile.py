"""Run `qc-keras transpile`. Pass --help for the options."""

import sys

from qc_keras.cli import main

if __name__ == "__main__":
    sys.exit(main(["transpile", *sys.argv[1:]]))
