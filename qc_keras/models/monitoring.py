"""Turns the NaN with which compiled code marks a bad row into an error, and undoes its effects."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from qc_keras.backend import backend
from qc_keras.backend.monitoring import Mode, MonitoredStep, StepMonitor
from qc_keras.backend.snapshots import Snapshot
from qc_keras.exceptions import InvalidInputError
from qc_keras.layers import quantum_layers
from qc_keras.losses import FidelityCrossentropy
from qc_keras.models import inspection, validation
from qc_keras.utils import arrays
from qc_keras.utils.labels import format_label_error
from qc_keras.utils.layer_traversal import list_layers

#: Receives the inputs of the first batch of a stream.
FirstBatchHook = Callable[[Any], None]


class TrainingGuard(keras.callbacks.Callback):
    """Undoes an epoch that met a bad row. It acts only between epochs, so steps cost no more."""

    runs_in_dry_run = True

    def __init__(self, model: keras.Model) -> None:
        super().__init__()
        self.set_model(model)
        self._snapshot: Snapshot | None = None

    def take_snapshot(self) -> None:
        self._snapshot = Snapshot.from_model(self.model)

    def on_epoch_begin(self, epoch: int, logs: dict | None = None) -> None:
        self.take_snapshot()

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        self.check_result(logs, f"epoch {epoch + 1}")

    def check_result(self, logs: Any, period: str) -> None:
        """Restore the snapshot and raise if the loss or a trained weight is no longer finite."""
        assert self._snapshot is not None
        loss = get_loss(logs)
        if math.isfinite(loss) and not self._snapshot.has_corrupt_variables(only_trainable=True):
            return
        if not quantum_layers(self.model):
            return
        self._snapshot.restore()
        raise InvalidInputError(
            f"{_explain_loss(self.model, loss)} The weights are as they were before {period}."
        )

    @contextlib.contextmanager
    def restore_on_error(self) -> Iterator[None]:
        """Undo the epoch after a bad row. Steps that ran circuits are kept if they are finite."""
        try:
            yield
        except BaseException as error:
            is_bad_row = isinstance(error, InvalidInputError)
            must_undo = is_bad_row and not inspection.runs_circuits(self.model)
            if self._snapshot and (must_undo or self._snapshot.has_corrupt_variables()):
                self._snapshot.restore()
            raise


@contextlib.contextmanager
def translate_errors(model: keras.Model) -> Iterator[None]:
    """Leave the model usable after any error, and unwrap an error about an invalid row."""
    try:
        yield
    except BaseException as error:
        backend.sync_variables(model)
        message = backend.find_assertion_message(error)
        if message is not None:
            raise InvalidInputError(message) from None
        if type(error) is ValueError and isinstance(error.__context__, InvalidInputError):
            raise error.__context__ from None  # Keras wraps the errors of a loss
        raise


def get_loss(logs: Any) -> float:
    """Get the loss from a step's logs, given as a dictionary, a list or one number."""
    return float(logs.get("loss", 0) if isinstance(logs, dict) else keras.tree.flatten(logs)[0])


def contains_nan(outputs: Any) -> bool:
    dense_outputs = map(arrays.as_array, filter(arrays.is_dense, keras.tree.flatten(outputs)))
    return any(array.dtype.kind in "fV" and np.isnan(array).any() for array in dense_outputs)


def _explain_loss(model: keras.Model, loss: float) -> str:
    """List the causes of a loss that is not finite. A compiled step cannot report which it was."""
    if math.isinf(loss):
        if any(isinstance(item, FidelityCrossentropy) for item in keras.tree.flatten(model.loss)):
            return format_label_error(getattr(model, "output_shape", [None])[-1])
        return "The loss is infinite. Check `y` and `sample_weight`, or reduce `learning_rate`."
    input_rules = dict.fromkeys(getattr(layer, "input_rule", "") for layer in list_layers(model))
    return (
        "The loss or a weight is NaN. Check `x`, `y` and `sample_weight` for non-finite values, or"
        f" reduce `learning_rate`. Possible causes in `x`: {' '.join(filter(None, input_rules))}"
    )


class _BatchMonitor(StepMonitor):
    """Reports the first batch of a stream, and replays a batch for which XLA gave NaN."""

    def __init__(self, model: keras.Model, mode: Mode, hook: FirstBatchHook | None) -> None:
        self._model = model
        self._mode = mode
        self._first_batch_hook = hook
        self._checks_results = mode != "train" and bool(model.jit_compile)

    @property
    def is_active(self) -> bool:
        return self.needs_first_batch or self._checks_results

    @property
    def needs_first_batch(self) -> bool:
        return self._first_batch_hook is not None

    def on_first_batch(self, batch: Any) -> None:
        assert self._first_batch_hook is not None
        self._first_batch_hook(keras.utils.unpack_x_y_sample_weight(batch)[0])
        self._first_batch_hook = None

    def needs_replay(self, result: Any) -> bool:
        if not self._checks_results:
            return False
        if self._mode == "test":
            return not math.isfinite(get_loss(result))
        return contains_nan(result)

    def replay_batch(self, batch: Any) -> None:
        validation.replay_batch(self._model, batch, with_loss=self._mode == "test")


def monitor_steps(model: keras.Model, mode: Mode, hook: FirstBatchHook | None) -> Callable:
    """Give one of the model's step functions a new monitor, for the loop that is about to run."""
    function = unwrap_steps(getattr(model, f"{mode}_function"))
    if quantum_layers(model):
        monitor = _BatchMonitor(model, mode, None if backend.is_distributed(model) else hook)
        function = backend.monitored_step_class(model, function, monitor)
    setattr(model, f"{mode}_function", function)
    return function


def unwrap_steps(function: Callable) -> Callable:
    return function.function if isinstance(function, MonitoredStep) else function
