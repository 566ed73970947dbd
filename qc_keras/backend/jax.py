"""Keras on JAX."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import keras
import numpy as np
from jax import numpy as jnp
from jax.experimental import io_callback

from qc_keras.backend import jax_state, keras_internals, trigonometry
from qc_keras.backend.base import Backend, Loop, Pairwise, Tensors, forbid_second_derivative
from qc_keras.backend.tensors import Tensor

#: New values of variables, by index.
Updates = dict[int, Tensor]

_create_nondifferentiable_zeros = jax.custom_jvp(lambda source: jnp.zeros_like(source))
_create_nondifferentiable_zeros.defjvp(forbid_second_derivative)


@jax.custom_jvp
@jax.jit
def _compute_sin_and_cos(angles: Tensor) -> tuple[Tensor, Tensor]:
    return trigonometry.sin_and_cos(angles, jnp)


@_compute_sin_and_cos.defjvp
def _compute_sin_and_cos_jvp(primals: Tensors, tangents: Tensors) -> tuple[Tensors, Tensors]:
    sin, cos = _compute_sin_and_cos(*primals)
    return (sin, cos), (cos * tangents[0], -sin * tangents[0])


_compute_arctan2 = jax.custom_jvp(jax.jit(lambda y, x: trigonometry.arctan2(y, x, jnp)))
_compute_arctan2.defjvps(
    lambda tangent, _, y, x: tangent * x / (x * x + y * y),
    lambda tangent, _, y, x: -tangent * y / (x * x + y * y),
)


@jax.custom_vjp
def _transpose_with_barrier(matrices: Tensor) -> Tensor:
    return jax.lax.optimization_barrier(matrices.mT)


_transpose_with_barrier.defvjp(
    lambda matrices: (_transpose_with_barrier(matrices), None),
    lambda _, upstream: (_transpose_with_barrier(upstream.mT).mT,),
)


def _is_float32_on_cpu(values: Tensor) -> bool:
    return values.dtype == "float32" and jax.default_backend() == "cpu"


@functools.partial(jax.jit, static_argnums=0)  # or each eager call would compile it again
def _fold(step: Callable, initial_carry: Tensors, items: Tensors) -> Tensors:
    def advance(carry: Tensors, item: Tensors) -> tuple[Tensors, None]:
        # Recomputing a step is faster than storing it, because it then stays in the CPU's cache.
        return jax.checkpoint(step)(carry, item), None

    return jax.lax.scan(advance, initial_carry, items)[0]


@functools.partial(jax.jit, static_argnums=0)
def _scan_reverse(step: Callable, initial_carry: Tensors, items: Tensors) -> Tensors:
    def advance(carry: Tensors, item: Tensors) -> tuple[Tensors, Tensors]:
        result = step(carry, item)
        return result, result

    return jax.lax.scan(advance, initial_carry, items, reverse=True)[1]


def _find_updates(old_values: list[Tensor], new_values: list[Tensor]) -> Updates:
    """Select the values that a trace changed. Returning a frozen weight would copy it."""
    pairs = enumerate(zip(old_values, new_values, strict=True))
    return {index: new for index, (old, new) in pairs if new is not old}


def _apply_updates(variables: list[keras.Variable], updates: Updates) -> None:
    for index, value in updates.items():
        variables[index].assign(value)


def _keep_float64(array: np.ndarray) -> Tensor:
    """Convert a float64 array explicitly, or `jax.jit` would round it to float32."""
    return keras.ops.convert_to_tensor(array, "float64") if array.dtype == "float64" else array


class JAX(Backend):
    math = numpy = jnp  # keras.ops rounds these functions' results to float32
    has_fast_eager_mode = False
    monitored_step_class = jax_state.MonitoredStatelessStep

    def is_traced(self, tensor: Tensor) -> bool:
        return isinstance(tensor, jax.core.Tracer)

    def create_value_and_gradient(self, function: Pairwise) -> Callable[[Tensor, Tensor], Tensors]:
        return jax.value_and_grad(function)

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        return jnp.matmul(left, right, precision="highest")

    def transpose_matrices(self, matrices: Tensor) -> Tensor:
        return _transpose_with_barrier(matrices)

    def compile_function(self, function: Callable) -> Callable:
        return jax.jit(function)

    def fuse_function(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """Compile it whole. An eager call would compile each of its operations separately."""
        return jax.jit(function, inline=True)

    def sin_and_cos(self, angles: Tensor) -> tuple[Tensor, Tensor]:
        return (
            _compute_sin_and_cos(angles)
            if _is_float32_on_cpu(angles)
            else super().sin_and_cos(angles)
        )

    def arctan2(self, y: Tensor, x: Tensor) -> Tensor:
        return _compute_arctan2(y, x) if _is_float32_on_cpu(y) else super().arctan2(y, x)

    def cos(self, angles: Tensor) -> Tensor:
        return self.sin_and_cos(angles)[1]

    def unstack(self, tensor: Tensor, axis: int = 0) -> list[Tensor]:
        # The gradient of ops.unstack pads every slice to the full size.
        return list(jnp.unstack(tensor, axis=axis))

    def fold(self, step: Callable, carry: Tensors, items: Tensors) -> Tensors:
        return _fold(step, carry, items)

    def scan_reverse(self, step: Callable, carry: Tensors, items: Tensors) -> Tensors:
        return _scan_reverse(step, carry, items)

    def is_distributed(self, model: keras.Model) -> bool:
        return super().is_distributed(model) or keras.config.is_nnx_enabled()

    def has_value(self, variable: keras.Variable) -> bool:
        return jax_state.has_value(variable)

    def preserve_variables(self) -> contextlib.AbstractContextManager:
        return jax_state.restore_variables_on_error()

    def sync_variables(self, model: keras.Model) -> None:
        model.state_sync()

    def choose_compilation(self, model: keras.Model, is_safe: bool) -> bool | None:
        return True if model.jit_compile else None

    def create_step_loop(
        self, model: keras.Model, model_step: Callable, is_training: bool, is_compiled: bool
    ) -> Loop:
        variables, layout = jax.tree.flatten(
            tuple(jax_state.list_state_variables(model, 4 if is_training else 3))
        )

        @jax.jit  # so that it is traced only once
        def run_step(values: list[Tensor], batch: Any) -> tuple[Any, Updates]:
            logs, state = model_step(jax.tree.unflatten(layout, values), batch)
            return logs, _find_updates(values, jax.tree.leaves(state))

        @jax.jit
        def run_steps(values: list[Tensor], batches: Any, step_count: Tensor) -> tuple:
            def advance(index: Tensor, carry: tuple[Any, Updates]) -> tuple[Any, Updates]:
                # Under `jax.disable_jit` the arrays are NumPy's, which take no traced index.
                batch = jax.tree.map(lambda array: jnp.asarray(array)[index], batches)
                current_values = [carry[1].get(i, value) for i, value in enumerate(values)]
                return run_step(current_values, batch)

            logs, updates = jax.eval_shape(advance, 0, (None, {}))
            initial_logs = jax.tree.map(lambda spec: jnp.zeros(spec.shape, spec.dtype), logs)
            initial_updates = {index: values[index] for index in updates}
            return jax.lax.fori_loop(0, step_count, advance, (initial_logs, initial_updates))

        def loop(batches: Any, step_count: int) -> Any:
            values = [variable.value for variable in variables]
            logs, updates = run_steps(values, jax.tree.map(_keep_float64, batches), step_count)
            _apply_updates(variables, updates)
            return jax.device_get(logs)

        return loop

    def create_inference_function(
        self, layer: keras.Layer, function: Callable, is_compiled: bool
    ) -> Callable:
        variables = layer.variables

        @jax.jit
        def run_stateless(values: list[Tensor], inputs: Any) -> tuple[Any, Updates]:
            with keras.StatelessScope(list(zip(variables, values, strict=True))) as scope:
                outputs = function(inputs)
            return outputs, _find_updates(values, list(map(scope.get_current_value, variables)))

        def call(inputs: Any) -> Any:
            outputs, updates = run_stateless([variable.value for variable in variables], inputs)
            _apply_updates(variables, updates)
            return outputs

        return call

    def map_with_recomputation(self, function: Pairwise, chunks: Tensor, other: Tensor) -> Tensor:
        return jax.lax.map(lambda chunk: jax.checkpoint(function)(chunk, other), chunks)

    def _call_from_graph(
        self, run: Callable, arguments: Sequence[Tensor], likes: Sequence[Tensor], skippable: bool
    ) -> list[Tensor]:
        for loop in keras_internals.find_running_loops():
            if loop.model.jit_compile:  # an error of the engine would cost the donated weights
                raise ValueError(
                    "This model's engine runs circuits, so `jit_compile` must be False, but it is"
                    " True. Call `compile` again now that the model is built."
                )
        shapes = [jax.ShapeDtypeStruct(like.shape, like.dtype) for like in likes]
        return io_callback(run, shapes, *arguments)

    def attach_gradient(
        self, sources: Tensors, context: Tensors, like: Tensor, gradient: Callable[..., Sequence]
    ) -> Tensor:
        # ops.custom_gradient would always trace `gradient`, and wrap the errors of a device.
        def run_backward(residuals: tuple[Tensors, Tensors], upstream: Tensor) -> tuple:
            saved_sources, saved_context = residuals
            with self.preserve_variables():
                gradients = gradient(upstream, *saved_context)
            guards = map(_create_nondifferentiable_zeros, saved_sources)
            return tuple(map(jnp.add, gradients, guards)), None

        shape = like.shape
        dtype = like.dtype
        create_zeros = jax.custom_vjp(lambda sources, context: jnp.zeros(shape, dtype))
        create_zeros.defvjp(lambda *residuals: (jnp.zeros(shape, dtype), residuals), run_backward)
        return create_zeros(sources, jax.lax.stop_gradient(context))


BACKEND = JAX()
