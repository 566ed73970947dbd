"""Runs a model's own steps, many in each call. Keras's loop costs more than a small step does."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import keras
import numpy as np

from qc_keras.backend import backend
from qc_keras.backend.monitoring import Mode
from qc_keras.backend.tracing import trace_symbolically
from qc_keras.encodings.validated_inputs import mark_validated
from qc_keras.models import inspection, validation
from qc_keras.models.batches import ArrayBatches, slice_rows
from qc_keras.models.monitoring import unwrap_steps
from qc_keras.utils import chunking
from qc_keras.utils.layer_traversal import list_layers

#: A call is kept about this short, so that the progress bar moves and Ctrl-C takes effect.
_SECONDS_PER_CALL = 0.2
_MAX_STEPS_PER_CALL = 256
_MAX_VALUES_PER_CALL = 2**19


@dataclass
class _CacheEntry:
    dependencies: list[object]
    value: Any


class CompilationCache:
    """Keeps what was compiled for each mode, until the model changes."""

    def __init__(self) -> None:
        self._entries: dict[Mode, _CacheEntry] = {}

    def get_or_create[Value](
        self, model: keras.Model, mode: Mode, create: Callable[[], Value]
    ) -> Value:
        entry = self._entries.get(mode)
        if entry is None or not _are_identical(entry.dependencies, _list_dependencies(model, mode)):
            value = create()  # it may build the model, so the dependencies are listed afterwards
            entry = _CacheEntry(_list_dependencies(model, mode), value)
            self._entries[mode] = entry
        return entry.value


def _list_dependencies(model: keras.Model, mode: Mode) -> list[object]:
    # Keras replaces its own step function whenever the model must be traced again.
    getattr(model, f"make_{mode}_function")()
    dependencies = [unwrap_steps(getattr(model, f"{mode}_function")), model.jit_compile]
    dependencies.append(getattr(model, "optimizer", None))
    for item in (*list_layers(model), *model.variables):
        dependencies += [item, item.trainable]
    return dependencies


def _are_identical(first: list[object], second: list[object]) -> bool:
    return list(map(id, first)) == list(map(id, second))


def supports_fast_loop(model: keras.Model, mode: Mode) -> bool:
    """Tell whether nothing about the model or its settings needs Keras's own loop."""
    is_limited = keras.config.max_epochs() or keras.config.max_steps_per_epoch()
    return (
        model.requested_jit_compile is not False
        and not (model.run_eagerly or is_limited or backend.is_distributed(model))
        and backend.choose_compilation(model, is_safe=False) is not None
        and inspection.is_library_code(getattr(model, f"make_{mode}_function"))
    )


def should_compile(model: keras.Model) -> bool:
    return bool(backend.choose_compilation(model, inspection.is_safe_to_compile(model)))


class StepRunner:
    """Runs epochs of a model's train or test step, on arrays that passed `validate_arrays`."""

    def __init__(self, model: keras.Model, mode: Mode, batches: ArrayBatches) -> None:
        _build_for_steps(model, mode, slice_rows(batches.data, slice(batches.batch_size)))
        self._model = model
        self._mode = mode
        self._loop = backend.create_step_loop(
            model, _create_unchecked_step(model, mode), mode == "train", should_compile(model)
        )
        self._steps_per_call = 1

    @classmethod
    def from_model(cls, model: keras.Model, mode: Mode, batches: ArrayBatches) -> Self:
        return model.compilation_cache.get_or_create(model, mode, lambda: cls(model, mode, batches))

    def run_epoch(
        self,
        batches: ArrayBatches,
        shuffle_seed: int = 0,
        callbacks: keras.callbacks.CallbackList | None = None,
        hook_interval: int | None = None,
    ) -> Any:
        """Run one epoch, and return the last step's logs.

        Args:
            batches: The data.
            shuffle_seed: Selects the order of the rows.
            callbacks: Their batch hooks run before and after each call.
            hook_interval: The steps between batch hooks. By default it follows the time that
                steps take, which never affects the result.
        """
        order = batches.get_row_order(shuffle_seed)
        capacity = hook_interval or _compute_capacity(batches)
        stop_flag = "stop_training" if self._mode == "train" else "stop_evaluating"
        first_step = 0
        while first_step < batches.step_count:
            step_count = hook_interval or min(self._steps_per_call, capacity)
            next_step = first_step + step_count
            indices = order[first_step * batches.batch_size : next_step * batches.batch_size]
            if callbacks is not None:
                getattr(callbacks, f"on_{self._mode}_batch_begin")(first_step)
            logs = self._run_rows(batches, indices, capacity)
            if callbacks is not None:
                # Keras reports a whole interval even where the epoch ends sooner.
                end_step = next_step if hook_interval else min(next_step, batches.step_count)
                getattr(callbacks, f"on_{self._mode}_batch_end")(end_step - 1, logs)
                if getattr(self._model, stop_flag):
                    break
            first_step = next_step
        return logs

    def _run_rows(self, batches: ArrayBatches, indices: np.ndarray, capacity: int) -> Any:
        """Run the full batches among these rows in one call, and a partial batch in another."""
        full_count, partial_size = divmod(len(indices), batches.batch_size)
        if full_count:
            start_time = time.perf_counter()
            full_indices = indices[: full_count * batches.batch_size]
            logs = self._run_steps(batches.take_rows(full_indices), full_count, capacity)
            seconds_per_step = (time.perf_counter() - start_time) / full_count
            self._steps_per_call = max(1, int(_SECONDS_PER_CALL / seconds_per_step))
        if partial_size:
            logs = self._run_steps(batches.take_rows(indices[-partial_size:]), 1, 1)
        return logs

    def _run_steps(self, rows: Any, step_count: int, capacity: int) -> Any:
        """Stack `capacity` batches, for one compiled shape. Only the first `step_count` run."""

        def stack(array: np.ndarray) -> np.ndarray:
            return array.reshape(step_count, -1, *array.shape[1:])

        stacked = keras.tree.map_structure(stack, rows)
        return self._loop(chunking.pad_rows(stacked, capacity), step_count)


def _create_unchecked_step(model: keras.Model, mode: Mode) -> Callable:
    model_step = getattr(model, f"{mode}_step")
    encoding = validation.get_validated_encoding(model)

    def run_step(*arguments: Any) -> Any:
        batch = arguments[-1]  # on JAX the model's state precedes it
        with mark_validated(encoding, batch[0]):
            return model_step(*arguments)

    return run_step


def _compute_capacity(batches: ArrayBatches) -> int:
    values_per_row = sum(array[0].size for array in keras.tree.flatten(batches.data))
    capacity = _MAX_VALUES_PER_CALL // (batches.batch_size * values_per_row)
    return int(np.clip(capacity, 1, _MAX_STEPS_PER_CALL))


def _build_for_steps(model: keras.Model, mode: Mode, batch: Any) -> None:
    """Create the variables of the model, its loss, its metrics and its optimizer."""

    def run_forward(x: Any, y: Any, sample_weight: Any) -> Any:
        outputs = model(x)
        model.compute_metrics(x, y, outputs, sample_weight)
        return model.compute_loss(x, y, outputs, sample_weight)

    has_stock_step = inspection.is_library_code(getattr(model, f"{mode}_step"))
    if has_stock_step or backend.builds_before_steps:
        trace_symbolically(run_forward, *keras.utils.unpack_x_y_sample_weight(batch))
    if mode == "train" and model.built and not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)
