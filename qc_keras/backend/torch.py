"""Keras on PyTorch."""

from collections.abc import Callable
from typing import Any

import keras
import torch
from torch.utils.checkpoint import checkpoint

from qc_keras.backend import torch_internals
from qc_keras.backend.base import Backend, Loop, Pairwise, Tensors
from qc_keras.backend.tensors import Tensor
from qc_keras.backend.torch_recording import RecordedStep


class PyTorch(Backend):
    math = torch  # keras.ops casts these functions' inputs, which costs more than they do

    def is_traced(self, tensor: Tensor) -> bool:
        return tensor.is_meta or torch_internals.is_fake_tensor(tensor)

    def create_value_and_gradient(self, function: Pairwise) -> Callable[[Tensor, Tensor], Tensors]:
        @torch.enable_grad()
        def compute_both(source: Tensor, other: Tensor) -> Tensors:
            value = function(source.requires_grad_(), other)
            return value, *torch.autograd.grad(value, source)

        return compute_both

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        return left @ right  # TF32 is off unless the user asks for it

    def map_with_recomputation(self, function: Pairwise, chunks: Tensor, other: Tensor) -> Tensor:
        results = [checkpoint(function, chunk, other, use_reentrant=False) for chunk in chunks]
        return torch.stack(results)

    def is_distributed(self, model: keras.Model) -> bool:
        return super().is_distributed(model) or torch.distributed.is_initialized()

    def choose_compilation(self, model: keras.Model, is_safe: bool) -> bool | None:
        # `jit_compile=True` asks for torch.compile, which Keras's loop applies.
        return None if model.jit_compile else is_safe

    def create_step_loop(
        self, model: keras.Model, model_step: Callable, is_training: bool, is_compiled: bool
    ) -> Loop:
        optimizer_variables = model.optimizer.variables if is_training else []
        variables = [*model.variables, *optimizer_variables, *model.metrics_variables]
        steps_by_signature: dict[tuple, RecordedStep] = {}

        def loop(batches: Any, step_count: int) -> Any:
            tensors = list(map(keras.ops.convert_to_tensor, keras.tree.flatten(batches)))
            run_step = model_step
            if is_compiled:
                signature = tuple((tensor.shape, tensor.dtype) for tensor in tensors)
                new_step = RecordedStep(model_step, variables)
                run_step = steps_by_signature.setdefault(signature, new_step)
            model.train(is_training)
            with torch.set_grad_enabled(is_training):
                for index in range(step_count):
                    batch = [tensor[index] for tensor in tensors]
                    logs = run_step(keras.tree.pack_sequence_as(batches, batch))
            return logs

        return loop

    def create_inference_function(
        self, layer: keras.Layer, function: Callable, is_compiled: bool
    ) -> Callable:
        @torch.no_grad()
        def call(inputs: Any) -> Any:
            layer.eval()
            return function(inputs)

        return call


BACKEND = PyTorch()
