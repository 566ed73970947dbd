"""The base class of the native engine's paths, and their cost model."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from keras import ops

from qc_keras.backend import Tensor, backend, get_tiny_value
from qc_keras.circuits import Program
from qc_keras.engines.evaluator import reduce_class_maxima

#: One float32 for the forward pass, and one for the backward pass.
_BYTES_PER_ELEMENT = 2 * 4


@dataclass(frozen=True)
class Footprint:
    """The number of real values that a forward pass computes, which models time and memory."""

    per_sample: int
    per_state: int
    per_pair: int

    def count_bytes(self, sample_count: int, state_count: int) -> int:
        """Estimate the memory of a forward and a backward pass."""
        element_count = sample_count * self.per_sample
        element_count += state_count * (self.per_state + sample_count * self.per_pair)
        return _BYTES_PER_ELEMENT * element_count

    def count_bytes_per_sample(self, state_count: int) -> int:
        """Estimate the memory that each additional sample takes."""
        return self.count_bytes(1, state_count) - self.count_bytes(0, state_count)

    def compute_max_samples(self, max_bytes: int, state_count: int) -> int:
        """Compute how many samples fit in `max_bytes` with `state_count` states: at least one."""
        available_bytes = max_bytes - self.count_bytes(0, state_count)
        return max(1, available_bytes // self.count_bytes_per_sample(state_count))

    def compute_max_states(self, max_bytes: int) -> int:
        """Compute how many states fit in `max_bytes` with one sample."""
        fixed_bytes = self.count_bytes(1, 0)
        bytes_per_state = self.count_bytes(1, 1) - fixed_bytes
        return (max_bytes - fixed_bytes) // bytes_per_state


class Path(ABC):
    """One way to compute fidelities. Construction is cheap; tables are built on the first call."""

    footprint: Footprint

    def __init__(self, encoding: Program, ansatz: Program) -> None:
        raise NotImplementedError

    @staticmethod
    def supports_programs(encoding: Program, ansatz: Program) -> bool:
        """Check that this path can simulate both programs."""
        return True

    @abstractmethod
    def __call__(self, samples: Tensor, states: Tensor) -> Tensor:
        """Map (angles, samples) and (angles, states) to (samples, states).

        Inside a path the batch is the last axis, which is the one that CPUs vectorise over.
        """

    def compute_class_maxima(
        self, samples: Tensor, states: Tensor, states_per_class: int
    ) -> Tensor:
        """Compute the highest fidelity among each class's states, as (samples, classes)."""
        return reduce_class_maxima(self(samples, states), states_per_class)


def compute_exp_without_underflow(logarithm: Tensor) -> Tensor:
    """Compute exp, but compress results below about 1e-30 (in float32) so that none is zero.

    They keep their order and the gradient of their logarithm, so a wide register can still be
    ranked and trained.
    """
    threshold = 0.8 * math.log(get_tiny_value(logarithm))
    deficit = ops.relu(threshold - ops.stop_gradient(logarithm))
    return backend.math.exp(logarithm + (deficit - backend.math.log(1 + deficit)))
