"""Records a PyTorch step as a graph of kernels, because most of a small step's time is Python."""

from collections.abc import Callable
from typing import Any

import keras
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from qc_keras.backend.torch_internals import OutOfPlaceAccumulation

#: Recording a step takes about as long as running this many.
STEPS_BEFORE_RECORDING = 64


class RecordedStep:
    """Runs a step directly at first, and then replays a recording of it."""

    def __init__(self, step: Callable, variables: list[keras.Variable]) -> None:
        self._step = step
        self._variables = variables
        self._call_count = 0
        self._graph: torch.fx.GraphModule | None = None

    def __call__(self, batch: Any) -> Any:
        values = [variable.value for variable in self._variables]
        self._call_count += 1
        if self._call_count < STEPS_BEFORE_RECORDING:
            # With other rounding, a seed's model would depend on whether earlier fits recorded.
            with OutOfPlaceAccumulation():
                return self._step(batch)
        if self._call_count == STEPS_BEFORE_RECORDING:
            self._graph = self._record(values, batch)
        if self._graph is None:
            return self._step(batch)
        with torch.no_grad():
            return self._graph(values, batch)

    def _record(self, values: list[torch.Tensor], batch: Any) -> torch.fx.GraphModule | None:
        """Trace the step. One that branches on a tensor's value cannot be recorded."""
        trace = make_fx(lambda *arguments: self._run_on_values(*arguments), tracing_mode="fake")
        try:
            module = trace(values, batch)
        except GuardOnDataDependentSymNode:
            return None
        _remove_identity_nodes(module)
        return module

    def _run_on_values(self, values: list[torch.Tensor], batch: Any) -> Any:
        pairs = list(zip(self._variables, values, strict=True))
        for value in values:
            value.grad = None  # the step clears only the gradients of the real weights
        with keras.StatelessScope(pairs, collect_losses=True) as scope:
            logs = self._step(batch)
        with torch.no_grad():
            for variable, value in pairs:
                new_value = scope.get_current_value(variable)
                if new_value is not value:
                    value.copy_(new_value)
        return logs


def _remove_identity_nodes(module: torch.fx.GraphModule) -> None:
    identity_kernels = torch.ops.aten.detach.default, torch.ops.aten.alias.default
    for node in module.graph.nodes:
        if node.target in identity_kernels:
            node.replace_all_uses_with(node.args[0])
    module.graph.eliminate_dead_code()
    module.recompile()
