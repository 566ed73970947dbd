"""Every private name of Keras that qc_keras uses. `tests/backend/test_internals.py` pins each."""

import inspect
import sys
import threading
import traceback
from dataclasses import dataclass
from typing import Any

import keras

_LOOP_NAMES = "fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch"
_LOOP_CODE = {inspect.unwrap(getattr(keras.Model, name)).__code__ for name in _LOOP_NAMES}


def get_restored_epoch(model: keras.Model) -> int | None:
    """Get the epoch at which `BackupAndRestore` has told `fit` to resume."""
    return model._initial_epoch


def get_compile_arguments(model: keras.Model) -> dict[str, Any]:
    """Get the objects passed to `compile`. `get_compile_config` loses a user's own functions."""
    return dict(model._compile_config.config)


def disable_error_wrapping(error: BaseException) -> None:
    """Stop Keras from replacing `error` with a copy that has lost its attributes."""
    error._keras_call_info_injected = True  # type: ignore[attr-defined]


def is_inferring_shapes() -> bool:
    """Tell whether Keras is calling a layer on placeholder rows, only to infer shapes."""
    from keras.src.backend.common.symbolic_scope import in_symbolic_scope

    return in_symbolic_scope()


def is_model_input(tensor: object) -> bool:
    """Tell whether `tensor` is a symbolic tensor that `keras.Input` created."""
    history = getattr(tensor, "_keras_history", None)
    return history is not None and isinstance(history.operation, keras.layers.InputLayer)


@dataclass(frozen=True)
class RunningLoop:
    """A call of Keras's own `fit`, `evaluate`, `predict` or their `_on_batch` forms."""

    model: keras.Model
    callbacks: object
    #: On JAX, the values that the loop has taken out of the model's variables.
    state: tuple | None


def find_running_loops(thread_id: int | None = None) -> list[RunningLoop]:
    """Find Keras's loops on a thread's call stack, innermost first.

    A layer has no other way to reach a plain `keras.Model` that is running it.
    """
    innermost_frame = sys._current_frames()[thread_id or threading.get_ident()]
    loops = []
    for frame, _ in traceback.walk_stack(innermost_frame):
        if frame.f_code in _LOOP_CODE:
            names = frame.f_locals
            loops.append(RunningLoop(names["self"], names.get("callbacks"), names.get("state")))
    return loops
