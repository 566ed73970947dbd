"""The programs that `tools/benchmark.py` times, each in a separate process."""
