"""Keras on TensorFlow."""

import contextlib
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from qc_keras.backend import tensorflow_internals, trigonometry
from qc_keras.backend.base import Backend, Loop, Pairwise, Tensors
from qc_keras.backend.tensors import Tensor

#: A graph for batches of any size takes twice as long to build if it can split them.
_LARGEST_LIKELY_BATCH = 2**17


def _is_cpu_only() -> bool:
    return all(device.device_type == "CPU" for device in tf.config.get_visible_devices())


def _is_float32_in_xla_on_cpu(angles: Tensor) -> bool:
    return (
        tf.is_symbolic_tensor(angles)
        and angles.dtype == "float32"
        and tensorflow_internals.is_in_xla_context()
        and _is_cpu_only()
    )


def _trace_for_any_shape(polynomial: Callable, argument_count: int) -> Callable:
    """Trace once. Its dozens of operations would otherwise be a third of a model's tracing time."""
    signature = [tf.TensorSpec(None, "float32")] * argument_count
    graph = tf.function(lambda *tensors: polynomial(*tensors, tf), signature, autograph=False)

    def call(*tensors: Tensor) -> Tensor | Tensors:
        results = graph(*map(tf.stop_gradient, tensors))
        return tf.nest.map_structure(lambda r: tf.ensure_shape(r, tensors[0].shape), results)

    return call


_polynomial_sin_and_cos = _trace_for_any_shape(trigonometry.sin_and_cos, 1)
_polynomial_arctan2 = _trace_for_any_shape(trigonometry.arctan2, 2)


@tf.custom_gradient
def _compute_sin_and_cos(angles: Tensor) -> tuple[Tensors, Callable]:
    def compute_gradient(sin_gradient: Tensor, cos_gradient: Tensor) -> Tensor:
        sin, cos = _compute_sin_and_cos(angles)  # recomputed, so that it has a second derivative
        return sin_gradient * cos - cos_gradient * sin

    return _polynomial_sin_and_cos(angles), compute_gradient


@tf.custom_gradient
def _compute_arctan2(y: Tensor, x: Tensor) -> tuple[Tensor, Callable]:
    def compute_gradients(upstream: Tensor) -> Tensors:
        scaled = upstream / (x * x + y * y)
        return scaled * x, -scaled * y

    return _polynomial_arctan2(y, x), compute_gradients


@tf.custom_gradient
def _transpose_with_barrier(matrices: Tensor) -> tuple[Tensor, Callable]:
    transpose = tf.linalg.matrix_transpose

    def compute_gradient(upstream: Tensor) -> Tensor:
        return transpose(_transpose_with_barrier(transpose(upstream)))

    return tensorflow_internals.add_optimization_barrier(transpose(matrices)), compute_gradient


class TensorFlow(Backend):
    can_compile_shots = False
    builds_before_steps = False

    def is_traced(self, tensor: Tensor) -> bool:
        return tf.is_symbolic_tensor(tensor)

    def create_value_and_gradient(self, function: Pairwise) -> Callable[[Tensor, Tensor], Tensors]:
        def compute_both(source: Tensor, other: Tensor) -> Tensors:
            with tf.GradientTape() as tape:
                tape.watch(source)
                value = function(source, other)
            return value, tape.gradient(value, source)

        return compute_both

    def read_variable(self, variable: keras.Variable) -> np.ndarray:
        return np.asarray(variable.value.value().numpy())  # a quarter of the time of Keras's way

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        if not tf.config.list_logical_devices("GPU"):
            return keras.ops.matmul(left, right)
        # The only other way is a switch that would slow the user's own layers too.
        return tf.cast(tf.cast(left, "float64") @ tf.cast(right, "float64"), left.dtype)

    def transpose_matrices(self, matrices: Tensor) -> Tensor:
        if _is_float32_in_xla_on_cpu(matrices):
            return _transpose_with_barrier(matrices)
        return super().transpose_matrices(matrices)

    def sin_and_cos(self, angles: Tensor) -> tuple[Tensor, Tensor]:
        if _is_float32_in_xla_on_cpu(angles):
            return _compute_sin_and_cos(angles)
        return super().sin_and_cos(angles)

    def cos(self, angles: Tensor) -> Tensor:
        if _is_float32_in_xla_on_cpu(angles):
            return _compute_sin_and_cos(angles)[1]
        return super().cos(angles)

    def arctan2(self, y: Tensor, x: Tensor) -> Tensor:
        return _compute_arctan2(y, x) if _is_float32_in_xla_on_cpu(y) else super().arctan2(y, x)

    def fold(self, step: Callable, carry: Tensors, items: Tensors) -> Tensors:
        return tf.foldl(step, items, carry)  # ops.scan has no gradient under XLA

    def scan_reverse(self, step: Callable, carry: Tensors, items: Tensors) -> Tensors:
        return tf.scan(step, items, carry, reverse=True)

    def map_with_recomputation(self, function: Pairwise, chunks: Tensor, other: Tensor) -> Tensor:
        recomputed = tf.recompute_grad(function)
        return tf.map_fn(lambda chunk: recomputed(chunk, other), chunks, parallel_iterations=1)

    def map_in_chunks(
        self, function: Pairwise, rows: Tensor, other: Tensor, max_rows: int
    ) -> Tensor:
        if rows.shape[0] is not None:
            return super().map_in_chunks(function, rows, other, max_rows)
        if max_rows >= _LARGEST_LIKELY_BATCH:
            return function(rows, other)
        row_count = tf.shape(rows)[0]
        if tensorflow_internals.is_in_xla_context():
            # XLA cannot differentiate a branch of unknown size.
            return self._map_padded_chunks(function, rows, other, tf.minimum(row_count, max_rows))
        return tf.cond(
            row_count <= max_rows,
            lambda: function(rows, other),
            lambda: self._map_padded_chunks(function, rows, other, max_rows),
        )

    def compile_function(self, function: Callable) -> Callable:
        return tf.function(lambda *tensors: function(*tensors), jit_compile=True, autograph=False)

    def fuse_function(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """Use XLA inside a plain graph on a CPU, where each small operation costs microseconds.

        A batch of unknown size is not compiled, because XLA would compile again for every size.
        """
        compile_with_xla = functools.partial(tf.function, jit_compile=True, autograph=False)
        run_forward = compile_with_xla(function)

        # One function per input, so that the graph drops the gradients that nothing uses.
        @compile_with_xla
        def run_backward(index: int, upstream: Tensor, *tensors: Tensor) -> Tensor:
            return tf.gradients(function(*tensors), tensors[index], upstream)[0]

        @tf.custom_gradient
        def run_compiled(*tensors: Tensor) -> tuple[Tensor, Callable]:
            def compute_gradients(upstream: Tensor) -> list[Tensor]:
                return [run_backward(index, upstream, *tensors) for index in range(len(tensors))]

            return run_forward(*tensors), compute_gradients

        def call(*tensors: Tensor) -> Tensor:
            is_static = all(self.is_traced(t) and t.shape.is_fully_defined() for t in tensors)
            if is_static and _is_cpu_only() and not tensorflow_internals.is_in_xla_context():
                return run_compiled(*tensors)
            return function(*tensors)

        return call

    def _assert_all(self, is_valid: Tensor, message: str) -> Tensor:
        if tensorflow_internals.is_in_xla_context():
            return is_valid
        assertion = tf.raw_ops.Assert(condition=tf.reduce_all(is_valid), data=[f"<<{message}>>"])
        with tf.control_dependencies([assertion]):
            return tf.identity(is_valid)

    def find_assertion_message(self, error: BaseException) -> str | None:
        match = re.search(r"assertion failed: \[<<(.*)>>\]", str(error))
        return match[1].replace("\\", "") if match else None

    def _call_from_graph(
        self, run: Callable, arguments: Sequence[Tensor], likes: Sequence[Tensor], skippable: bool
    ) -> list[Tensor]:
        dtypes = [like.dtype for like in likes]
        results = tf.numpy_function(run, list(arguments), dtypes, stateful=not skippable)
        return list(map(tf.ensure_shape, tf.nest.flatten(results), (like.shape for like in likes)))

    def skip_frozen_gradients(self, model: keras.Model) -> contextlib.AbstractContextManager:
        frozen_variables = [weight.value for weight in model.non_trainable_weights]
        return tensorflow_internals.hide_from_gradient_tapes(frozen_variables)

    def is_distributed(self, model: keras.Model) -> bool:
        is_default = model.distribute_strategy is tf.distribute.get_strategy()
        return tf.distribute.has_strategy() or not is_default

    def choose_compilation(self, model: keras.Model, is_safe: bool) -> bool | None:
        # Keras leaves XLA off on a CPU. On other devices its choice stands.
        return bool(model.jit_compile) or (is_safe and _is_cpu_only())

    def create_step_loop(
        self, model: keras.Model, model_step: Callable, is_training: bool, is_compiled: bool
    ) -> Loop:
        run_step = tf.function(model_step, jit_compile=is_compiled, autograph=False)

        @tf.function(jit_compile=is_compiled, autograph=False)
        def run_steps(batches: Any, step_count: Tensor) -> Any:
            def get_batch(index: Tensor) -> Any:
                return tf.nest.map_structure(lambda array: array[index], batches)

            logs = run_step.get_concrete_function(get_batch(0)).structured_outputs
            initial_logs = tf.nest.map_structure(lambda t: tf.zeros(t.shape, t.dtype), logs)
            _, logs = tf.while_loop(
                lambda index, _: index < step_count,
                lambda index, _: (index + 1, run_step(get_batch(index))),
                (0, initial_logs),
                parallel_iterations=1,
            )
            return logs

        return lambda batches, step_count: run_steps(batches, np.array(step_count, "int32"))

    def create_inference_function(
        self, layer: keras.Layer, function: Callable, is_compiled: bool
    ) -> Callable:
        return tf.function(lambda x: function(x), jit_compile=is_compiled, autograph=False)


BACKEND = TensorFlow()
