"""Attaches the gradient of a shift rule to any engine's fidelities."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from keras import ops

from qc_keras.backend import Tensor, backend, derive_seed, get_tiny_value
from qc_keras.circuits import Program
from qc_keras.differentiators.rules import Differentiator
from qc_keras.engines.evaluator import Evaluator

#: The evaluator's two operands. Each index is also that operand's axis in the fidelities.
_SAMPLES = 0
_STATES = 1


@dataclass(frozen=True)
class ShiftedGradient:
    """Maps symbol values to fidelities that a shift rule differentiates.

    The backward pass evaluates all the shifts of one operand in one call of the engine.

    Attributes:
        evaluator: The compiled engine.
        rule: The shift rule.
        programs: The programs of the samples and of the states.
        check_ready: Raises if `rule` cannot be used yet. Only the backward pass calls it.
    """

    evaluator: Evaluator
    rule: Differentiator
    programs: tuple[Program, Program]
    check_ready: Callable[[], None]

    def __call__(self, samples: Tensor, states: Tensor, seed: Tensor, epoch: Tensor) -> Tensor:
        symbol_values = (samples, states)
        angles = [
            ops.stop_gradient(backend.compute_gate_angles(program, values))
            for program, values in zip(self.programs, symbol_values, strict=True)
        ]
        fidelities = self.evaluator(angles[_SAMPLES], angles[_STATES], seed)
        context = (fidelities, seed, epoch, *angles)
        # Each term is zero, and only carries the gradient for one operand.
        gradient_terms = [
            backend.attach_gradient(
                (symbol_values[operand],),
                context,
                fidelities,
                functools.partial(self._compute_gradient, operand),
            )
            for operand in (_SAMPLES, _STATES)
        ]
        return fidelities + sum(gradient_terms)

    def _compute_gradient(
        self,
        operand: int,
        upstream: Tensor,
        fidelities: Tensor,
        seed: Tensor,
        epoch: Tensor,
        *angles: Tensor,
    ) -> list[Tensor]:
        """Return the gradient for the symbol values of `operand`, shaped (rows, symbols)."""
        self.check_ready()
        program = self.programs[operand]
        shifts = self.rule.compute_shifts(
            program, angles[operand], epoch, derive_seed(seed, 1 + operand)
        )
        circuits_per_row = 2 * shifts.offsets.shape[-2]
        offsets = ops.concatenate([shifts.offsets, -shifts.offsets], axis=-2)
        inputs = list(angles)
        inputs[operand] = ops.reshape(angles[operand][:, None] + offsets, (-1, program.num_angles))
        # Skip the pairs with zero upstream gradient, such as a state that is not its class's best.
        is_needed = ops.repeat(ops.not_equal(upstream, 0), circuits_per_row, axis=operand)
        shot_seed = derive_seed(seed, 3 + operand)
        shifted = self.evaluator(inputs[_SAMPLES], inputs[_STATES], shot_seed, is_needed)

        if self.rule.uses_log_differences:
            shots = self.evaluator.shots
            resolution = 1 / shots if shots else get_tiny_value(shifted)
            shifted = backend.math.log(ops.maximum(shifted, resolution))
            upstream = upstream * fidelities  # dF = F d(log F)
        if operand == _STATES:
            shifted = ops.transpose(shifted)
            upstream = ops.transpose(upstream)
        shifted = ops.reshape(shifted, (ops.shape(upstream)[0], circuits_per_row, -1))
        positive_shift, negative_shift = ops.split(shifted, 2, axis=1)
        differences = ops.sum((positive_shift - negative_shift) * upstream[:, None], axis=2)
        return [backend.matmul(differences[:, None], shifts.weights)[:, 0]]
