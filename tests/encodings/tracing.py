"""Runs an encoding as compiled code does, where it cannot raise."""

import contextlib

import keras
import pytest
from keras import ops

from qc_keras.backend import backend


@contextlib.contextmanager
def trace_on_every_backend():
    """PyTorch has no XLA here. It takes the same path when it records a step."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        if keras.backend.backend() == "torch":
            monkeypatch.setattr(backend, "is_traced", lambda tensor: True)
        yield


def encode_compiled(encoding, x):
    with trace_on_every_backend():
        return ops.convert_to_numpy(backend.compile_function(encoding)(ops.convert_to_tensor(x)))
