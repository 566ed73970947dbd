"""`fit`, `evaluate` and `predict` on arrays, with Keras's results and less time between steps."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import keras
import numpy as np
from keras import ops
from keras.callbacks import CallbackList

from qc_keras.backend import backend, keras_internals
from qc_keras.backend.monitoring import Mode
from qc_keras.callbacks import Display
from qc_keras.encodings.validated_inputs import mark_validated
from qc_keras.exceptions import InvalidInputError
from qc_keras.layers import quantum_layers
from qc_keras.models import inspection, monitoring, validation
from qc_keras.models.batches import (
    DEFAULT_BATCH_SIZE,
    ArrayBatches,
    can_batch,
    compute_sample_weight,
    convert_array,
    count_rows,
    slice_rows,
    split_for_validation,
)
from qc_keras.models.steps import StepRunner, should_compile, supports_fast_loop
from qc_keras.utils import arrays, chunking

Verbosity = int | str
type Callbacks = Sequence[keras.callbacks.Callback] | CallbackList | None

_CHECKPOINT_CALLBACKS = keras.callbacks.ModelCheckpoint, keras.callbacks.BackupAndRestore


@dataclass(frozen=True, kw_only=True)
class FitArguments:
    """The arguments of Keras's `fit`, but for its callbacks. `x` may also be an `ArrayBatches`."""

    x: Any
    y: Any
    batch_size: int | None
    epochs: int
    verbose: Verbosity
    validation_split: float
    validation_data: Any
    shuffle: bool | str
    class_weight: Mapping | None
    sample_weight: Any
    initial_epoch: int
    steps_per_epoch: int | None
    validation_steps: int | None
    validation_batch_size: int | None
    validation_freq: int | list[int]

    def to_keras_arguments(self) -> dict[str, Any]:
        arguments = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        if isinstance(self.x, ArrayBatches):
            arguments |= {"x": self.x.iter_indefinitely(), "steps_per_epoch": self.x.step_count}
        return arguments

    def convert_to_batches(self) -> Self | None:
        """Make `x` an `ArrayBatches`, or return `None` if Keras's loop must take the data."""
        if isinstance(self.x, ArrayBatches):
            return self
        if not self._is_supported():
            return None
        data = self.x, self.y, self.sample_weight
        validation_data = self.validation_data
        if self.validation_split and validation_data is None:
            parts = split_for_validation(data, self.validation_split)
            if parts is None:
                return None
            data, validation_data = parts
        x, y, sample_weight = data
        if self.class_weight is not None:
            sample_weight = compute_sample_weight(y, self.class_weight)
        batches = ArrayBatches.from_data(x, y, sample_weight, self.batch_size, bool(self.shuffle))
        return dataclasses.replace(self, x=batches, validation_data=validation_data)

    def _is_supported(self) -> bool:
        has_class_labels = arrays.is_array(self.y) and len(self.y.shape) <= 2
        can_weight_classes = has_class_labels and self.sample_weight is None
        return (
            can_batch(self.x, self.y, self.sample_weight)
            and self.steps_per_epoch is None
            and self.shuffle != "batch"
            and isinstance(self.validation_freq, int | list)
            and (self.class_weight is None or can_weight_classes)
            and isinstance(self.class_weight, Mapping | None)
            # Keras's loop keeps its position in a generator from one epoch to the next.
            and not isinstance(self.validation_data, Iterator)
        )

    def should_validate(self, epoch: int) -> bool:
        if self.validation_data is None:
            return False
        if isinstance(self.validation_freq, list):
            return epoch + 1 in self.validation_freq
        return (epoch + 1) % self.validation_freq == 0


def _validate(model: keras.Model, arguments: FitArguments, callbacks: CallbackList) -> dict:
    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(arguments.validation_data)
    logs = model.evaluate(
        x=x,
        y=y,
        sample_weight=sample_weight,
        batch_size=arguments.validation_batch_size or arguments.batch_size,
        steps=arguments.validation_steps,
        callbacks=callbacks,
        return_dict=True,
    )
    return {f"val_{name}": value for name, value in logs.items()}


def fit(
    model: keras.Model, arguments: FitArguments, callbacks: Callbacks
) -> keras.callbacks.History:
    """Train on `arguments.x`, which is an `ArrayBatches`."""
    batches = arguments.x
    runner = StepRunner.from_model(model, "train", batches)
    callback_list = _create_callback_list(
        model, callbacks, arguments.verbose, batches.step_count, arguments.epochs, add_history=True
    )
    hook_interval = _get_hook_interval(model, callback_list, "train")
    model.stop_training = False
    callback_list.on_train_begin()
    logs = None
    first_epoch = keras_internals.get_restored_epoch(model) or arguments.initial_epoch
    for epoch in range(first_epoch, arguments.epochs):
        model.reset_metrics()
        callback_list.on_epoch_begin(epoch)
        # With this seed, a resumed run shuffles as an uninterrupted one does.
        shuffle_seed = int(ops.convert_to_numpy(model.optimizer.iterations))
        step_logs = runner.run_epoch(batches, shuffle_seed, callback_list, hook_interval)
        logs = _get_final_logs(model, step_logs)
        if arguments.should_validate(epoch):
            logs |= _validate(model, arguments, callback_list)
        callback_list.on_epoch_end(epoch, logs)
        if model.stop_training:
            break
    if arguments.epochs > 0:
        model.optimizer.finalize_variable_values(model.trainable_weights)
    callback_list.on_train_end(logs)
    return model.history


def evaluate(
    model: keras.Model,
    batches: ArrayBatches,
    verbose: Verbosity,
    callbacks: Callbacks,
    return_dict: bool,
) -> Any:
    runner = StepRunner.from_model(model, "test", batches)
    callback_list = _create_callback_list(model, callbacks, verbose, batches.step_count)
    hook_interval = _get_hook_interval(model, callback_list, "test")
    model.stop_evaluating = False
    callback_list.on_test_begin()
    model.reset_metrics()
    logs = _get_final_logs(model, runner.run_epoch(batches, 0, callback_list, hook_interval))
    if not math.isfinite(monitoring.get_loss(logs)):
        for index, batch in enumerate(batches.iter_epoch()):
            _replay_rows(model, batch, index * batches.batch_size, with_loss=True)
    callback_list.on_test_end(logs)
    return logs if return_dict else _flatten_logs(model, logs)


class ChunkedPredictor:
    """Predicts with a model whose rows are independent, in chunks that are sized by their cost."""

    def __init__(self, model: keras.Model, bytes_per_row: int) -> None:
        self.bytes_per_row = bytes_per_row
        #: Padding would change which random numbers each row's shots get.
        self.can_pad = not any(pqc.engine.shots for pqc in quantum_layers(model))
        self._model = model
        encoding = validation.get_validated_encoding(model)

        def run_model(inputs: Any) -> Any:
            with mark_validated(encoding, inputs):
                return model(inputs, training=False)

        self._run_step = backend.create_inference_function(model, run_model, should_compile(model))

    def predict(self, x: Any, batch_size: int | None, verbose: Verbosity) -> Any:
        x = keras.tree.map_structure(_as_indexable, x)
        row_count = count_rows(x)
        chunk_size = chunking.choose_chunk_size_by_cost(row_count, self.bytes_per_row)
        chunk_size = min(chunk_size, batch_size or chunk_size)

        def predict_chunk(chunk: Any) -> Any:
            inputs = chunking.pad_rows(keras.tree.map_structure(convert_array, chunk), chunk_size)
            outputs = self._run_step(keras.tree.map_structure(ops.convert_to_tensor, inputs))
            return keras.tree.map_structure(ops.convert_to_numpy, outputs)

        starts = _report_progress(self._model, range(0, row_count, chunk_size), verbose)
        outputs = chunking.map_chunks(predict_chunk, x, starts, chunk_size)
        if monitoring.contains_nan(outputs):
            for start in range(0, row_count, DEFAULT_BATCH_SIZE):
                rows = slice(start, start + DEFAULT_BATCH_SIZE)
                if monitoring.contains_nan(slice_rows(outputs, rows)):
                    _replay_rows(self._model, (slice_rows(x, rows),), start)
        return outputs


def get_predictor(model: keras.Model) -> ChunkedPredictor | None:
    """Get the model's predictor, or `None` if Keras's own batches must be kept."""

    def create_predictor() -> ChunkedPredictor | None:
        if not inspection.has_independent_rows(model):
            return None
        bytes_per_row = inspection.estimate_bytes_per_row(model)
        return None if bytes_per_row is None else ChunkedPredictor(model, bytes_per_row)

    if not model.built or not supports_fast_loop(model, "predict"):
        return None
    return model.compilation_cache.get_or_create(model, "predict", create_predictor)


def _as_indexable(data: Any) -> np.ndarray:
    """Leave a NumPy array uncast, so that only one chunk at a time is copied."""
    return data if isinstance(data, np.ndarray) else convert_array(data)


def _report_progress(model: keras.Model, starts: range, verbose: Verbosity) -> Iterator[int]:
    if verbose == 0:
        yield from starts
        return
    callbacks = _create_callback_list(model, None, verbose, len(starts))
    callbacks.on_predict_begin()
    for index, start in enumerate(starts):
        yield start
        callbacks.on_predict_batch_end(index)
    callbacks.on_predict_end()


def _replay_rows(model: keras.Model, batch: Any, first_row: int, with_loss: bool = False) -> None:
    try:
        validation.replay_batch(model, batch, with_loss)
    except InvalidInputError as error:
        raise InvalidInputError(f"In the batch that starts at row {first_row}: {error}") from None


def _get_final_logs(model: keras.Model, step_logs: dict[str, Any]) -> dict[str, Any]:
    """Get the metrics' results, or the last step's logs if a custom step logs other names."""
    results = model.get_metrics_result()
    logs = results if results.keys() == step_logs.keys() else step_logs
    return keras.tree.map_structure(_to_float_if_scalar, dict(sorted(logs.items())))


def _to_float_if_scalar(value: Any) -> Any:
    array = ops.convert_to_numpy(value)
    return float(array) if array.ndim == 0 else array


def _flatten_logs(model: keras.Model, logs: dict[str, Any]) -> Any:
    """List the values in the order of the model's metrics, and then any others by name."""
    names = []
    for metric in model.metrics:
        is_container = metric.name == "compile_metrics"
        names += [inner.name for inner in metric.metrics] if is_container else [metric.name]
    values = [logs[name] for name in names if name in logs]
    values += [logs[name] for name in sorted(logs.keys() - set(names))]
    return values[0] if len(values) == 1 else values


def _create_callback_list(
    model: keras.Model,
    callbacks: Callbacks,
    verbose: Verbosity,
    step_count: int,
    epochs: int = 1,
    add_history: bool = False,
) -> CallbackList:
    if isinstance(callbacks, CallbackList):
        return callbacks
    return CallbackList(
        callbacks,
        add_history=add_history,
        add_progbar=verbose != 0,
        model=model,
        verbose=verbose,
        epochs=epochs,
        steps=step_count,
    )


def _get_hook_interval(model: keras.Model, callbacks: CallbackList, mode: Mode) -> int | None:
    """Call batch hooks as often as Keras does if any callback acts on them."""
    hook_names = [f"on_{mode}_batch_begin", f"on_{mode}_batch_end"]
    if mode == "train":
        hook_names += ["on_batch_begin", "on_batch_end"]
    return model.steps_per_execution if _uses_hooks(callbacks, hook_names) else None


def _uses_hooks(callback: keras.callbacks.Callback, hook_names: list[str]) -> bool:
    if isinstance(callback, CallbackList):
        return any(_uses_hooks(inner, hook_names) for inner in callback.callbacks)
    if type(callback) is keras.callbacks.ProgbarLogger or isinstance(callback, Display):
        return False
    if type(callback) in _CHECKPOINT_CALLBACKS:
        return callback.save_freq not in ("epoch", False)
    return any(
        getattr(getattr(callback, name), "__func__", None)
        is not getattr(keras.callbacks.Callback, name)
        for name in hook_names
    )
