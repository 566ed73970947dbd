"""Runs code symbolically, or outside the trace that is in progress."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np


class _FunctionOperation(keras.Operation):
    def __init__(self, function: Callable) -> None:
        super().__init__(name="trace")
        self._function = function

    def call(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)


def trace_symbolically(function: Callable, *args: Any, **kwargs: Any) -> Any:
    """Call `function` on the shapes of its arguments. It builds layers and computes nothing."""
    args, kwargs = keras.tree.map_structure(_to_keras_tensor, (args, kwargs))
    try:
        return _FunctionOperation(function).compute_output_spec(*args, **kwargs)
    except Exception as error:
        # Keras replaces the error with advice about `compute_output_spec`.
        original_error = error.__context__ or error
    raise original_error


def _to_keras_tensor(value: Any) -> keras.KerasTensor | None:
    if value is None or isinstance(value, keras.KerasTensor):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "iu":
        value = keras.ops.convert_to_tensor(value)  # JAX narrows int64, and warns if asked for it
    return keras.KerasTensor(tuple(value.shape), keras.backend.standardize_dtype(value.dtype))


def run_outside_trace[Result](function: Callable[..., Result], *args: Any) -> Result:
    """Call `function` on a new thread, where variables hold and take their real values.

    Traces and `keras.StatelessScope` are thread-local, and cannot be suspended in another way.
    """
    with ThreadPoolExecutor(max_workers=1) as executor:
        return executor.submit(function, *args).result()
