"""The operations that differ between backends, with their default implementations."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import keras
import numpy as np
from keras import ops

from qc_keras.backend import keras_internals
from qc_keras.backend.monitoring import MonitoredStep
from qc_keras.backend.tensors import Tensor, constant, get_dtype
from qc_keras.circuits import Program
from qc_keras.exceptions import InvalidInputError

Tensors = tuple[Tensor, ...]
Pairwise = Callable[[Tensor, Tensor], Tensor]
#: Maps stacked batches, and the number of them to run, to the last step's logs.
Loop = Callable[[Any, int], Any]


def forbid_second_derivative(*_: Any, **__: Any) -> NoReturn:
    raise NotImplementedError(
        "A shift rule and TFQ's adjoint method give no second derivative. Use engines.Native()"
        " with no differentiator."
    )


class Backend(ABC):
    #: Has functions such as `cos` and `log`, in the precision of their inputs.
    math: Any = ops
    #: Functions with NumPy's names and arguments, which PyTorch's own do not all have.
    numpy: Any = ops
    #: Whether a compiled graph can hold a binomial sampler.
    can_compile_shots = True
    #: Whether a few calls are faster uncompiled. JAX would compile each operation separately.
    has_fast_eager_mode = True
    #: Whether Keras's `fit` builds the loss and the metrics before the first step.
    builds_before_steps = True
    #: Wraps the step functions of Keras's own loop.
    monitored_step_class = MonitoredStep

    @abstractmethod
    def is_traced(self, tensor: Tensor) -> bool:
        """Tell whether the tensor is symbolic, so that its values cannot be read."""

    @abstractmethod
    def map_with_recomputation(self, function: Pairwise, chunks: Tensor, other: Tensor) -> Tensor:
        """Compute `function(chunk, other)` one chunk at a time, in the backward pass too."""

    @abstractmethod
    def create_value_and_gradient(self, function: Pairwise) -> Callable[[Tensor, Tensor], Tensors]:
        """Make a scalar function also return its gradient with respect to its first argument."""

    def has_value(self, variable: keras.Variable) -> bool:
        """Tell whether the variable can be read. A failed step can empty it on JAX."""
        return True

    def read_variable(self, variable: keras.Variable) -> np.ndarray:
        """Copy the variable's value to a NumPy array."""
        return np.array(ops.convert_to_numpy(variable))

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        """Multiply matrices without a GPU's rounding to TF32."""
        return ops.matmul(left, right)

    def transpose_matrices(self, matrices: Tensor) -> Tensor:
        """Swap the last two axes into a copy. XLA's products with a transposed view are slow."""
        return ops.swapaxes(matrices, -1, -2)

    def sin_and_cos(self, angles: Tensor) -> tuple[Tensor, Tensor]:
        return self.math.sin(angles), self.math.cos(angles)

    def cos(self, angles: Tensor) -> Tensor:
        return self.math.cos(angles)

    def arctan2(self, y: Tensor, x: Tensor) -> Tensor:
        return self.math.arctan2(y, x)

    def unstack(self, tensor: Tensor, axis: int = 0) -> list[Tensor]:
        return list(ops.unstack(tensor, axis=axis))

    def fold(self, step: Callable, carry: Tensors, items: Tensors) -> Tensors:
        """Apply `functools.reduce` along the first axis, as a loop that compiles once."""
        for item in zip(*map(self.unstack, items), strict=True):
            carry = step(carry, item)
        return carry

    def scan_reverse(self, step: Callable, carry: Tensors, items: Tensors) -> Tensors:
        """Fold from the last item to the first, and stack every result in the items' order."""
        results = []
        for item in reversed(list(zip(*map(self.unstack, items), strict=True))):
            carry = step(carry, item)
            results.append(carry)
        return tuple(ops.stack(tensors) for tensors in zip(*reversed(results), strict=True))

    def compile_function(self, function: Callable) -> Callable:
        """Compile the function with XLA, if the backend has it."""
        return function

    def fuse_function(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """Compile the function by itself where the graph around it would run it slowly."""
        return function

    def compute_gate_angles(self, program: Program, values: Tensor) -> Tensor:
        """Map a tensor of symbol values, one row per circuit, to the program's gate angles."""
        if program.angles_are_symbols:
            return values
        coefficients = constant(program.coefficients.toarray(), values)
        return self.matmul(values, coefficients) + constant(program.offsets, values)

    def map_in_chunks(
        self, function: Pairwise, rows: Tensor, other: Tensor, max_rows: int
    ) -> Tensor:
        """Compute `function(rows, other)`, which has a row for each, `max_rows` at a time."""
        row_count = rows.shape[0]
        if not isinstance(row_count, int) or row_count <= max_rows:  # JAX has symbolic sizes
            return function(rows, other)
        return self._map_padded_chunks(function, rows, other, max_rows)

    def _map_padded_chunks(
        self, function: Pairwise, rows: Tensor, other: Tensor, chunk_size: int
    ) -> Tensor:
        row_count = ops.shape(rows)[0]
        padded_count = (row_count + chunk_size - 1) // chunk_size * chunk_size
        indices = ops.minimum(ops.arange(padded_count), row_count - 1)
        chunks = ops.reshape(ops.take(rows, indices, axis=0), (-1, chunk_size, rows.shape[1]))
        results = self.map_with_recomputation(function, chunks, other)
        return ops.reshape(results, (-1, ops.shape(results)[-1]))[:row_count]

    def require(
        self, is_valid: Tensor, values: Tensor, message: str, marker: float = np.nan
    ) -> Tensor:
        """Return `values` if all are valid. XLA cannot raise, so there the rest become `marker`."""
        if self.is_traced(is_valid):
            return ops.where(self._assert_all(is_valid, message), values, constant(marker, values))
        if not np.all(ops.convert_to_numpy(is_valid)) and not keras_internals.is_inferring_shapes():
            with self.preserve_variables():
                raise InvalidInputError(message)
        return values

    def _assert_all(self, is_valid: Tensor, message: str) -> Tensor:
        """Return the mask, so that both passes wait for an assertion if the graph has any."""
        return is_valid

    def find_assertion_message(self, error: BaseException) -> str | None:
        """Extract the message of a failed `require` from a graph's error, if it holds one."""
        return None

    def call_host(
        self,
        function: Callable[..., Sequence[np.ndarray]],
        arguments: Sequence[Tensor],
        likes: Sequence[Tensor],
        skippable: bool = False,
    ) -> list[Tensor]:
        """Run NumPy code once, in a graph or not. Results have the shapes and dtypes of `likes`.

        A graph may drop a `skippable` call whose results it does not use.
        """
        dtypes = [get_dtype(like) for like in likes]

        def run(*values: Any) -> list[np.ndarray]:
            try:
                results = function(*map(np.asarray, values))
            except Exception as error:
                keras_internals.disable_error_wrapping(error)
                raise
            return list(map(np.asarray, results, dtypes))

        if any(map(self.is_traced, arguments)):
            return self._call_from_graph(run, arguments, likes, skippable)
        return list(map(ops.convert_to_tensor, run(*map(ops.convert_to_numpy, arguments))))

    def _call_from_graph(
        self, run: Callable, arguments: Sequence[Tensor], likes: Sequence[Tensor], skippable: bool
    ) -> list[Tensor]:
        raise NotImplementedError("This backend traces no graphs.")

    def attach_gradient(
        self, sources: Tensors, context: Tensors, like: Tensor, gradient: Callable[..., Sequence]
    ) -> Tensor:
        """Create zeros shaped as `like` that pass `gradient(upstream, *context)` to `sources`.

        `gradient` is never called if nothing trainable precedes the sources. Differentiating its
        result raises.
        """

        @ops.custom_gradient
        def create_nondifferentiable_zeros(source: Tensor) -> tuple[Tensor, Callable]:
            return ops.zeros_like(source), forbid_second_derivative

        @ops.custom_gradient
        def create_zeros(*tensors: Tensor) -> tuple[Tensor, Callable]:
            template, *saved_context = tensors[len(sources) :]

            def compute_gradients(*args: Tensor, upstream: Tensor = None) -> Tensors:
                gradients = gradient(args[0] if upstream is None else upstream, *saved_context)
                guarded = map(ops.add, gradients, map(create_nondifferentiable_zeros, sources))
                return *guarded, *[None] * (1 + len(saved_context))

            return ops.zeros_like(template), compute_gradients

        return create_zeros(*sources, *map(ops.stop_gradient, [like, *context]))

    def preserve_variables(self) -> contextlib.AbstractContextManager:
        """Keep the weights of the model that runs this block, if the block raises."""
        return contextlib.nullcontext()

    def sync_variables(self, model: keras.Model) -> None:
        """Write the latest step's state to the variables, after Keras's loop has raised."""
        return None

    def skip_frozen_gradients(self, model: keras.Model) -> contextlib.AbstractContextManager:
        """Compute no gradient, within the block, that only a frozen layer would receive."""
        return contextlib.nullcontext()

    def is_distributed(self, model: keras.Model) -> bool:
        """Tell whether the model's steps are spread over devices, which needs Keras's loop."""
        return keras.distribution.distribution() is not None

    @abstractmethod
    def choose_compilation(self, model: keras.Model, is_safe: bool) -> bool | None:
        """Decide whether the fast loop compiles the model. `None` selects Keras's own loop.

        Args:
            model: A model for which `jit_compile=False` was not requested.
            is_safe: Whether compilation is known to leave its results and errors unchanged.
        """

    @abstractmethod
    def create_step_loop(
        self, model: keras.Model, model_step: Callable, is_training: bool, is_compiled: bool
    ) -> Loop:
        """Create a function that runs `model_step`, a train or test step, many times per call."""

    @abstractmethod
    def create_inference_function(
        self, layer: keras.Layer, function: Callable, is_compiled: bool
    ) -> Callable:
        """Wrap a function of tensors so that each call uses the layer's current variables."""
