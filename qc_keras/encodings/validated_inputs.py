"""Lets a loop that validated all of its rows beforehand skip the checks in each step.

The checks take up to a quarter of a small compiled step.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import keras

from qc_keras.backend import Tensor

_validated: ContextVar[tuple[keras.Layer | None, Tensor]] = ContextVar(
    "validated_inputs", default=(None, None)
)


@contextlib.contextmanager
def mark_validated(encoding: keras.Layer | None, inputs: Tensor) -> Iterator[None]:
    """Declare that `inputs` passed `encoding.check_features`, and that the caller rejects NaN.

    The mark applies to this one tensor object, so any value computed from it is checked again.
    """
    token = _validated.set((encoding, inputs))
    try:
        yield
    finally:
        _validated.reset(token)


def is_validated(encoding: keras.Layer, inputs: Tensor) -> bool:
    marked_encoding, marked_inputs = _validated.get()
    return encoding is marked_encoding and inputs is marked_inputs
