"""The result of `Engine.compile`, and the only interface between engines and differentiators."""

from abc import ABC, abstractmethod

from keras import ops

from qc_keras.backend import Tensor


class Evaluator(ABC):
    """Computes the fidelity of every sample with every class state, from their gate angles."""

    #: Whether backpropagation through a call is exact. If not, a shift rule must wrap it.
    differentiable = False
    shots: int | None = None
    #: The estimated working memory, in bytes, that each additional sample of a batch takes.
    bytes_per_sample = 0

    @abstractmethod
    def __call__(
        self, samples: Tensor, states: Tensor, seed: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        """Map (samples, angles) and (states, angles) to (samples, states).

        The last argument is a boolean mask of that shape. Entries where it is false may be
        skipped, and then hold any finite number. Sampled values are unbiased estimates, so they
        can fall outside [0, 1].
        """

    def compute_class_maxima(
        self, samples: Tensor, states: Tensor, seed: Tensor, states_per_class: int
    ) -> Tensor:
        """Compute the highest fidelity among each class's states, as (samples, classes)."""
        return reduce_class_maxima(self(samples, states, seed), states_per_class)


def reduce_class_maxima(fidelities: Tensor, states_per_class: int) -> Tensor:
    """Reduce (samples, states) to (samples, classes) by the maximum over each class's states."""
    if states_per_class == 1:
        return fidelities
    class_count = fidelities.shape[1] // states_per_class
    grouped = ops.reshape(ops.transpose(fidelities), (class_count, states_per_class, -1))
    # `ops.max` is unsuitable: on a tie, a shift rule would run the circuits of every tied state,
    # and under JAX 0.10's XLA its gradient can miss the maximum.
    max_indices = ops.argmax(grouped, axis=1)[:, None]
    is_maximum = ops.equal(max_indices, ops.arange(states_per_class)[:, None])
    return ops.transpose(ops.sum(ops.where(is_maximum, grouped, 0.0), axis=1))
