"""Shift rules. Each specifies the shifted circuits and their coefficients, and executes nothing."""

import math
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import keras
import numpy as np
from keras import ops

from qc_keras.backend import FixedSeed, Tensor, backend, constant, get_dtype
from qc_keras.circuits import Program
from qc_keras.utils.validation import (
    validate_choice,
    validate_int,
    validate_positive,
    validate_seed,
)

if TYPE_CHECKING:
    from qc_keras.differentiators.tfq import TFQEpochShift, TFQParameterShift


@dataclass(frozen=True)
class Shifts:
    """The terms of a gradient: `sum(weights * (f(angles + offsets) - f(angles - offsets)))`.

    Both tensors may have an extra leading axis, with one entry per row of `angles`.

    Attributes:
        offsets: The change of each gate angle, shaped (shifts, gate angles).
        weights: The coefficient of each difference, shaped (shifts, symbols).
    """

    offsets: Tensor
    weights: Tensor


@dataclass(frozen=True)
class Differentiator(ABC):
    """The base class of shift rules. The dataclass fields of a subclass are its saved config.

    Attributes:
        uses_epoch: Whether the shifts depend on `epoch`.
        is_random: Whether the shifts depend on `seed`.
    """

    uses_epoch: ClassVar[bool] = False
    is_random: ClassVar[bool] = False

    @abstractmethod
    def compute_shifts(
        self, program: Program, angles: Tensor, epoch: Tensor, seed: Tensor
    ) -> Shifts:
        """Compute the shifts for `angles` of `program`, which are shaped (rows, gate angles)."""

    @property
    def uses_log_differences(self) -> bool:
        """Whether the rule takes differences of log F instead of F."""
        return False

    def get_config(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


@keras.saving.register_keras_serializable("qc_keras")
@dataclass(frozen=True)
class ParameterShift(Differentiator):
    """The exact gradient: two circuits for each rotation, four for each controlled one."""

    def compute_shifts(
        self, program: Program, angles: Tensor, epoch: Tensor, seed: Tensor
    ) -> Shifts:
        terms = [
            (angle_index, shift_size, coefficient)
            for angle_index, rotation in enumerate(program.rotations)
            for shift_size, coefficient in rotation.generator.shift_rule
        ]
        angle_indices, shift_sizes, coefficients = map(np.array, zip(*terms, strict=True))
        is_shifted = angle_indices[:, None] == np.arange(program.num_angles)
        offsets = shift_sizes[:, None] * is_shifted
        weights = (coefficients[:, None] * is_shifted) @ program.coefficients.T
        return Shifts(constant(offsets, angles), constant(weights, angles))

    def for_tfq(self) -> "TFQParameterShift":
        """Convert this rule to a `tfq.differentiators.Differentiator`, for TFQ's layers and ops.

        Returns:
            A differentiator that can be attached to one op.

        Raises:
            ImportError: TensorFlow Quantum is not installed.
        """
        from qc_keras.differentiators.tfq import TFQParameterShift

        return TFQParameterShift()


@keras.saving.register_keras_serializable("qc_keras")
@dataclass(frozen=True)
class EpochShift(Differentiator):
    """The paper's Eq. 15: half the central difference, with a shift of pi / (2 sqrt(epoch)).

    In a plain Keras model, pass `callbacks.EpochClock()` to `fit` to supply the epoch.

    Args:
        difference: `"cost"` takes the difference of -log F, as the paper does.
            `"expectation"` takes that of F itself.

    Raises:
        ValueError: `difference` is neither of these.
    """

    difference: str = "cost"
    uses_epoch: ClassVar[bool] = True

    def __post_init__(self) -> None:
        validate_choice("difference", self.difference, ("cost", "expectation"))

    @property
    def uses_log_differences(self) -> bool:
        return self.difference == "cost"

    @staticmethod
    def compute_shift_size(epoch: Tensor) -> Tensor:
        return (math.pi / 2) / epoch**0.5

    def compute_shifts(
        self, program: Program, angles: Tensor, epoch: Tensor, seed: Tensor
    ) -> Shifts:
        offsets = self.compute_shift_size(epoch) * constant(program.coefficients.toarray(), angles)
        weights = constant(np.eye(len(program.symbols)) / 2, angles)
        return Shifts(offsets, weights)

    def for_tfq(self) -> "TFQEpochShift":
        """Convert this rule to a `tfq.differentiators.Differentiator` on expectations.

        Returns:
            A differentiator that can be attached to one op, and has a `set_epoch` method.

        Raises:
            ImportError: TensorFlow Quantum is not installed.
        """
        from qc_keras.differentiators.tfq import TFQEpochShift

        return TFQEpochShift(self.compute_shift_size)


@keras.saving.register_keras_serializable("qc_keras")
@dataclass(frozen=True)
class SPSA(Differentiator):
    """A stochastic estimate of the gradient from two circuits, for any number of weights.

    Args:
        perturbation: The size of the shift of every weight, in radians.
        repeats: The number of random directions to average.
        seed: The seed of the directions.

    Raises:
        ValueError: An argument is out of range.
    """

    perturbation: float = 0.1
    repeats: int = 1
    seed: int | None = None
    is_random: ClassVar[bool] = True

    def __post_init__(self) -> None:
        validate_positive("perturbation", self.perturbation)
        validate_int("repeats", self.repeats, maximum=100_000)
        validate_seed(self.seed)

    def compute_shifts(
        self, program: Program, angles: Tensor, epoch: Tensor, seed: Tensor
    ) -> Shifts:
        shape = (ops.shape(angles)[0], self.repeats, len(program.symbols))
        is_positive = keras.random.uniform(shape, seed=FixedSeed(seed)) < 0.5
        signs = 2 * ops.cast(is_positive, get_dtype(angles)) - 1
        directions = backend.matmul(signs, constant(program.coefficients.toarray(), angles))
        offsets = self.perturbation * directions
        weights = signs / (2 * self.perturbation * self.repeats)
        return Shifts(offsets, weights)
