"""Executes samples that were passed as circuits with their original gates.

Engines that run gates need this; otherwise they would have to prepare each sample's state vector.
"""

from collections.abc import Sequence

import numpy as np
from keras import ops

from qc_keras.backend import Tensor, constant, derive_seed
from qc_keras.circuits import Program
from qc_keras.circuits.samples import TemplateCache, find_sample
from qc_keras.engines import Engine
from qc_keras.engines.evaluator import Evaluator

#: For each circuit structure, the gate angles of its samples, by row index.
type SampleGroups = dict[Program, dict[int, list[float]]]


class SampleCircuitCompiler:
    """Compiles the circuits of samples for one engine and ansatz, once per circuit structure."""

    def __init__(self, engine: Engine, ansatz: Program, num_states: int) -> None:
        self.engine = engine
        self._ansatz = ansatz
        self._num_states = num_states
        self._templates = TemplateCache()
        self._evaluators: dict[Program, Evaluator] = {}

    def create_batch_evaluator(self, state_vectors: np.ndarray) -> Evaluator | None:
        """Create an evaluator for exactly these rows. Return `None` unless each has a circuit."""
        samples = {}
        for row, vector in enumerate(state_vectors):
            sample = find_sample(vector)
            if sample is None:
                return None
            samples[row] = sample
        return _GroupedEvaluator(self, self._templates.group_samples(samples))

    def compile_program(self, program: Program, engine: Engine) -> Evaluator:
        return engine.compile(program, self._ansatz, self._num_states)

    def get_or_compile_evaluator(self, program: Program) -> Evaluator:
        if program not in self._evaluators:
            self._evaluators[program] = self.compile_program(program, self.engine)
        return self._evaluators[program]


class _GroupedEvaluator(Evaluator):
    """Evaluates a fixed batch with one call per circuit structure, and ignores `samples`."""

    def __init__(self, compiler: SampleCircuitCompiler, groups: SampleGroups) -> None:
        self._compiler = compiler
        self._groups = groups
        self._evaluators = [compiler.get_or_compile_evaluator(program) for program in groups]
        self.differentiable = self._evaluators[0].differentiable
        self.shots = self._evaluators[0].shots

    def __call__(
        self, samples: Tensor, states: Tensor, seed: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        def evaluate_on(engine: Engine) -> list[Tensor]:
            evaluators = [
                self._compiler.compile_program(program, engine) for program in self._groups
            ]
            return self._evaluate_groups(evaluators, states, seed, mask)

        # Each group is a separate request, so check their total cost before sending the first.
        if len(self._groups) > 1:
            self._compiler.engine.check_affordable(evaluate_on)
        fidelities = ops.concatenate(self._evaluate_groups(self._evaluators, states, seed, mask))
        grouped_rows = [row for angles_by_row in self._groups.values() for row in angles_by_row]
        return ops.take(fidelities, np.argsort(grouped_rows), axis=0)

    def _evaluate_groups(
        self, evaluators: Sequence[Evaluator], states: Tensor, seed: Tensor, mask: Tensor | None
    ) -> list[Tensor]:
        fidelities = []
        for index, angles_by_row in enumerate(self._groups.values()):
            angles = constant(list(angles_by_row.values()), states)
            group_seed = derive_seed(seed, index)
            group_needed = None if mask is None else ops.take(mask, list(angles_by_row), axis=0)
            fidelities.append(evaluators[index](angles, states, group_seed, group_needed))
        return fidelities
