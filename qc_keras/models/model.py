"""`qck.Model` and `qck.Sequential`."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
import numpy as np

from qc_keras.backend import backend
from qc_keras.backend.tracing import trace_symbolically
from qc_keras.callbacks import EpochClock
from qc_keras.engines.dry_run import DryRunEngine
from qc_keras.layers import quantum_layers
from qc_keras.losses import FidelityCrossentropy
from qc_keras.models import batches, inspection, loops, monitoring, probabilities, validation
from qc_keras.models.batches import ArrayBatches
from qc_keras.models.loops import Callbacks, Verbosity
from qc_keras.models.metrics import adapt_metrics
from qc_keras.models.steps import CompilationCache, supports_fast_loop
from qc_keras.utils import arrays, chunking, streams
from qc_keras.utils.layer_traversal import list_sublayers

_register = keras.saving.register_keras_serializable("qc_keras")


@_register
class Model(keras.Model):
    """A `keras.Model` for quantum layers. Build it in the same ways.

    It validates its data, keeps its weights after any error, and trains faster. `compile` needs no
    loss, `EpochShift` needs no callback, and there is `predict_proba`. To give a plain Keras model
    the same, wrap it: `Sequential([model])` shares its weights.

    Examples:
        >>> from qc_keras.layers import SwapTestPQC
        >>> inputs = keras.Input((2,))
        >>> model = Model(inputs, SwapTestPQC(num_classes=3)(inputs))
        >>> model.predict_proba(np.array([[0.2, 0.7]]), verbose=0).shape
        (1, 3)
    """

    adds_epoch_clock = True
    #: The argument of `compile`. Keras keeps only what `"auto"` resolves to for its own loop.
    requested_jit_compile: bool | str = "auto"
    _first_batch_hook: monitoring.FirstBatchHook | None = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        is_functional = cls is Model and _has_inputs_and_outputs(args, kwargs)
        return super().__new__(Functional if is_functional else cls)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if not _has_inputs_and_outputs(args, kwargs):
            super().__init__(*args, **kwargs)
            return
        # Keras makes such a subclass functional by replacing its base class. It would also replace
        # the base of this class, and so change every other subclass, so that is done here instead.
        for subclass in type(self).__mro__:
            if Model in subclass.__bases__ and subclass is not Functional:
                bases = (Functional if base is Model else base for base in subclass.__bases__)
                subclass.__bases__ = tuple(bases)
        Functional.__init__(self, *args, **kwargs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if args:
            args = (validation.convert_circuits(self, args[0]), *args[1:])
            validation.validate_dtypes(self, args[0])
            validation.validate_precision(self, args[0], is_single_batch=True)
        return super().__call__(*args, **kwargs)

    @functools.cached_property
    def compilation_cache(self) -> CompilationCache:
        return CompilationCache()

    @keras.Model.run_eagerly.getter
    def run_eagerly(self) -> bool:
        return super().run_eagerly or inspection.needs_eager_steps(self)

    @keras.Model.jit_compile.getter
    def jit_compile(self) -> bool:
        return super().jit_compile and not inspection.needs_eager_steps(self)

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        run_eagerly: bool = False,
        steps_per_execution: int = 1,
        jit_compile: bool | str = "auto",
        auto_scale_loss: bool = True,
    ) -> None:
        """As in Keras. If the model ends in fidelities, `loss` defaults to `FidelityCrossentropy`.

        Under that loss, stock metrics receive its probabilities. Under any other, they receive the
        model's outputs.
        """
        if loss is None and inspection.may_end_in_fidelities(self):
            loss = FidelityCrossentropy()
        super().compile(
            optimizer=optimizer,
            loss=loss,
            loss_weights=loss_weights,
            metrics=adapt_metrics(metrics, loss, self),
            weighted_metrics=adapt_metrics(weighted_metrics, loss, self),
            run_eagerly=run_eagerly,
            steps_per_execution=steps_per_execution,
            jit_compile=jit_compile,
            auto_scale_loss=auto_scale_loss,
        )
        self.requested_jit_compile = jit_compile

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        return config and config | {"jit_compile": self.requested_jit_compile}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Keras's own method skips any class that overrides `compile`.
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.optimizer is not None and self.built:
            self.optimizer.build(self.trainable_variables)

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Verbosity = "auto",
        callbacks: Callbacks = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool | str = True,
        class_weight: Mapping | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | list[int] = 1,
    ) -> keras.callbacks.History:
        """As in Keras, with many steps per call on arrays. It tells `EpochShift` the epoch.

        Returns:
            Keras's `History`.

        Raises:
            ValueError: A feature, a label or a weight is invalid. An epoch that met one is undone.
        """
        x = self._prepare_data(x, y, sample_weight)
        if isinstance(validation_data, tuple | list):
            validation_data = (self._prepare_data(*validation_data), *validation_data[1:])
        arguments = loops.FitArguments(
            x=x,
            y=y,
            batch_size=batch_size,
            epochs=epochs,
            verbose=verbose,
            validation_split=validation_split,
            validation_data=validation_data,
            shuffle=shuffle,
            class_weight=class_weight,
            sample_weight=sample_weight,
            initial_epoch=initial_epoch,
            steps_per_epoch=steps_per_epoch,
            validation_steps=validation_steps,
            validation_batch_size=validation_batch_size,
            validation_freq=validation_freq,
        )
        with self._guard_training(x) as guard, contextlib.ExitStack() as sessions:
            user_callbacks = self._select_callbacks(keras.tree.flatten(callbacks or []))
            callbacks = [guard, *self._create_epoch_clock(), *user_callbacks]
            for pqc in quantum_layers(self):
                sessions.enter_context(pqc.engine.open_session())
            if self.compiled and self.optimizer is not None and supports_fast_loop(self, "train"):
                array_arguments = arguments.convert_to_batches()
                if array_arguments is not None:
                    return loops.fit(self, array_arguments, callbacks)
            return super().fit(callbacks=callbacks, **arguments.to_keras_arguments())

    def train_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        """As in Keras. A batch with an invalid row raises `ValueError`, and changes no weight."""
        x = self._prepare_data(x, y, sample_weight, is_single_batch=True)
        with self._guard_training(x) as guard:
            guard.take_snapshot()
            logs = super().train_on_batch(x, y, sample_weight, *args, **kwargs)
            guard.check_result(logs, "this batch")
        return logs

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Verbosity = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Callbacks = None,
        return_dict: bool = False,
        **kwargs: Any,
    ) -> Any:
        """As in Keras, with many steps per call on arrays.

        Returns:
            The loss and the metrics.

        Raises:
            ValueError: A feature, a label or a weight is invalid.
        """
        # Keras's `fit` passes a further keyword, and then `evaluate` reads the data that it cached.
        if not kwargs:
            x = self._prepare_data(x, y, sample_weight)
            callbacks = self._select_callbacks(callbacks)
            if inspection.runs_circuits(self):
                x, y, sample_weight = batches.merge_batches(x, y, sample_weight, batch_size, steps)
                batch_size = batches.count_rows(x)
                steps = None
            is_in_memory = steps is None and batches.can_batch(x, y, sample_weight)
            if self.compiled and is_in_memory and supports_fast_loop(self, "test"):
                array_batches = ArrayBatches.from_data(x, y, sample_weight, batch_size)
                with monitoring.translate_errors(self):
                    return loops.evaluate(self, array_batches, verbose, callbacks, return_dict)
        with self._guard_steps(x):
            return super().evaluate(
                x, y, batch_size, verbose, sample_weight, steps, callbacks, return_dict, **kwargs
            )

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        x = self._prepare_data(x, y, sample_weight, is_single_batch=True)
        with self._guard_steps(x):
            return super().test_on_batch(x, y, sample_weight, *args, **kwargs)

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Verbosity = "auto",
        steps: int | None = None,
        callbacks: Callbacks = None,
    ) -> Any:
        """As in Keras. Where rows cannot affect each other, it sizes the batches by their cost.

        Returns:
            The model's outputs, which are fidelities if it ends in a `SwapTestPQC`.

        Raises:
            ValueError: A feature is invalid.
        """
        x = self._prepare_data(x)
        callbacks = self._select_callbacks(callbacks)
        if inspection.runs_circuits(self):
            x = batches.merge_batches(x, None, None, batch_size, steps)[0]
            batch_size = batches.count_rows(x)
            steps = None
        elif steps is None and not callbacks and batches.can_batch(x):
            predictor = loops.get_predictor(self)
            if predictor is not None and predictor.can_pad:
                with monitoring.translate_errors(self):
                    return predictor.predict(x, batch_size, verbose)
            if predictor is not None and batch_size is None:
                batch_size = chunking.compute_max_rows(predictor.bytes_per_row)
        with self._guard_steps(x):
            return super().predict(x, batch_size, verbose, steps, callbacks)

    def predict_on_batch(self, x: Any) -> Any:
        x = self._prepare_data(x, is_single_batch=True)
        with self._guard_steps(x):
            return super().predict_on_batch(x)

    def predict_proba(self, x: Any, **kwargs: Any) -> np.ndarray:
        """Predict the probabilities that the loss trains.

        Under `FidelityCrossentropy` they are its softmax, flattened where shot noise requires it.
        Under a categorical cross-entropy they are the normalized fidelities. Under any other loss,
        and for a single class, each fidelity is its own class's probability.

        Args:
            x: Anything that `predict` takes.
            **kwargs: For `predict`.

        Returns:
            An array of shape (samples, classes).

        Raises:
            ValueError: The model does not end in a `SwapTestPQC`.
        """
        if not inspection.may_end_in_fidelities(self):
            raise ValueError("`predict_proba` needs a model whose one output is a SwapTestPQC's.")
        return probabilities.predict_probabilities(self, x, **kwargs)

    def summary(
        self,
        line_length: int | None = None,
        positions: list[float] | None = None,
        print_fn: Callable | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        """As in Keras, followed by each quantum layer's own summary."""
        super().summary(line_length, positions, print_fn, *args, **kwargs)
        for pqc in quantum_layers(self):
            pqc.summary(print_fn)

    def save(self, filepath: str | os.PathLike, *args: Any, **kwargs: Any) -> None:
        if self._validate_before_writing():
            super().save(filepath, *args, **kwargs)

    def save_weights(self, filepath: str | os.PathLike, *args: Any, **kwargs: Any) -> None:
        if self._validate_before_writing():
            super().save_weights(filepath, *args, **kwargs)

    def export(self, filepath: str | os.PathLike, *args: Any, **kwargs: Any) -> None:
        if inspection.runs_circuits(self):
            raise ValueError(
                "This model's engine runs circuits from Python, so an exported file could not"
                " serve. Export qc_keras.with_engine(model, qc_keras.engines.Native()), which gives"
                " the exact fidelities."
            )
        validation.check_finite_weights(self)
        super().export(filepath, *args, **kwargs)

    def make_train_function(self, force: bool = False) -> Callable:
        super().make_train_function(force)
        return monitoring.monitor_steps(self, "train", self._first_batch_hook)

    def make_test_function(self, force: bool = False) -> Callable:
        super().make_test_function(force)
        return monitoring.monitor_steps(self, "test", self._first_batch_hook)

    def make_predict_function(self, force: bool = False) -> Callable:
        super().make_predict_function(force)
        return monitoring.monitor_steps(self, "predict", self._first_batch_hook)

    def _validate_before_writing(self) -> bool:
        """Raise for non-finite weights. Return false in a dry run, which writes nothing."""
        validation.check_finite_weights(self)
        return self._get_dry_run_engine() is None

    def _get_dry_run_engine(self) -> DryRunEngine | None:
        engines = (pqc.engine for pqc in quantum_layers(self))
        return next((e for e in engines if isinstance(e, DryRunEngine) and e.is_active), None)

    def _select_callbacks(self, callbacks: Callbacks) -> Any:
        engine = self._get_dry_run_engine()
        if engine is not None and not isinstance(callbacks, keras.callbacks.CallbackList):
            return engine.select_callbacks(callbacks)
        return callbacks or []

    def _create_epoch_clock(self) -> list[EpochClock]:
        rules = (pqc.differentiator for pqc in quantum_layers(self))
        return [EpochClock()] if any(rule and rule.uses_epoch for rule in rules) else []

    def _prepare_data(
        self, x: Any, y: Any = None, sample_weight: Any = None, *, is_single_batch: bool = False
    ) -> Any:
        """Validate arrays, and build the model for them. Returns `x` in a form that Keras takes."""
        x = validation.convert_circuits(self, x)
        validation.validate_dtypes(self, x)
        validation.validate_precision(self, x, is_single_batch=is_single_batch)
        if not self.built and batches.can_batch(x):
            first_row = batches.slice_rows(x, slice(1))
            self._build_for_batch(keras.tree.map_structure(batches.convert_array, first_row))
        if quantum_layers(self):
            validation.validate_arrays(self, x, y, sample_weight)
        return x

    def _build_for_batch(self, x: Any) -> None:
        if type(self).call is not keras.Model.call:  # a model may have only a custom train step
            trace_symbolically(self, x)

    @contextlib.contextmanager
    def _guard_steps(self, x: Any, guard: monitoring.TrainingGuard | None = None) -> Iterator[None]:
        """Validate a stream's first batch as it passes, and leave the model usable after errors."""

        def on_first_batch(inputs: Any) -> None:
            if not self.built:
                self._build_for_batch(inputs)
                if guard is not None:
                    guard.take_snapshot()  # the earlier one has none of the new weights
            validation.validate_arrays(self, inputs)

        is_stream = streams.is_stream(x) and not isinstance(x, ArrayBatches)
        self._first_batch_hook = on_first_batch if is_stream else None
        try:
            with monitoring.translate_errors(self):
                yield
        finally:
            self._first_batch_hook = None

    @contextlib.contextmanager
    def _guard_training(self, x: Any) -> Iterator[monitoring.TrainingGuard]:
        dry_run_engine = self._get_dry_run_engine()
        if dry_run_engine is not None:
            dry_run_engine.isolate_model(self)
        guard = monitoring.TrainingGuard(self)
        with contextlib.ExitStack() as stack:
            stack.enter_context(guard.restore_on_error())
            stack.enter_context(self._guard_steps(x, guard))
            if inspection.runs_circuits(self):
                stack.enter_context(backend.skip_frozen_gradients(self))
            yield guard


def _has_inputs_and_outputs(args: tuple, kwargs: dict[str, Any]) -> bool:
    return len(args) == 2 or "outputs" in kwargs


def _get_keras_functional_class() -> type:
    inputs = keras.Input((1,), name="probe_input")
    return type(keras.Model(inputs, inputs, name="probe"))


#: The class of `keras.Model(inputs, outputs)`, which Keras does not export.
KerasFunctional: Any = _get_keras_functional_class()


@_register
class Functional(KerasFunctional, Model):
    """The class of `Model(inputs, outputs)`."""


@_register
class Sequential(keras.Sequential, Model):
    """A `keras.Sequential` with all that `qc_keras.Model` adds."""

    def build(self, input_shape: tuple | None = None) -> None:
        encoding = inspection.get_first_encoding(self)
        if encoding is not None and encoding.takes_states and input_shape is not None:
            self._use_complex_input(input_shape)
        super().build(input_shape)

    def _use_complex_input(self, input_shape: tuple) -> None:
        """Left to itself, Keras creates a real input, and drops the imaginary parts of states."""
        layers = self.layers
        sublayers = list_sublayers(self)
        if arrays.is_complex(sublayers[0]):
            return
        for _ in sublayers:
            self.pop(rebuild=False)
        for layer in (keras.Input(batch_shape=input_shape, dtype="complex64"), *layers):
            self.add(layer, rebuild=False)
