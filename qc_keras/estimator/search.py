"""Tries the recipe's candidates on validation rows, and trains the winner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qc_keras.estimator.calibration import fit_temperature
from qc_keras.estimator.candidates import Candidate, Trial
from qc_keras.estimator.preprocessing import Preprocessor
from qc_keras.estimator.recipes.base import NEARLY_SOLVED, Recipe
from qc_keras.estimator.rows import Fold, Rows
from qc_keras.estimator.shot_noise import sample_class_fidelities
from qc_keras.estimator.training import History, Trainer, are_all_displays, select_displays

#: With this many rows, the standard error of an accuracy is about a point.
_ENOUGH_VALIDATION_ROWS, _MOST_VALIDATION_ROWS = 1000, 3000
#: A final run whose accuracy with shots falls this far under its trial's has collapsed.
_COLLAPSE = 0.1


@dataclass(frozen=True)
class Outcome:
    trainer: Trainer
    history: History
    #: On the first fold's validation rows, which the model has seen unless they were held out.
    final: Trial
    #: The fairest measure of the model: `final`, or else its candidate's trial.
    judged: Trial
    trials: list[Trial]


class Search:
    """Only the final run uses the recipe's engine. `trials` lists all that was tried before it."""

    def __init__(self, recipe: Recipe, unscaled: Preprocessor, rows: Rows, verbose: int) -> None:
        self._recipe, self._unscaled, self._rows, self._verbose = recipe, unscaled, rows, verbose
        self.trials: list[Trial] = []
        self._best_trainer: Trainer | None = None
        self._folds = self.folds_of(rows)

    def folds_of(self, rows: Rows) -> list[Fold]:
        recipe = self._recipe
        parts = max(10 if recipe.holds_out else 5, len(rows) // _MOST_VALIDATION_ROWS)
        if recipe.holds_out:  # rows that are held out for good must not be most of a rare class
            return rows.folds(parts, 1, recipe.seed, least=10)
        count = min(parts, math.ceil(_ENOUGH_VALIDATION_ROWS * parts / len(rows)))
        return rows.folds(parts, count, recipe.seed)

    def run(self, callbacks: Sequence) -> Outcome:
        """Train the best candidate. Only `Display` callbacks see a run that is then rejected."""
        if candidate := self._recipe.only_candidate():
            return self._train(candidate, callbacks)
        best, remaining = self._best(), list(self.trials)
        while True:
            remaining = [trial for trial in remaining if trial is not best]
            # A long run can shrink the fidelities where a short one did not. Never pay twice.
            engine = self._recipe.engine
            is_as_tried = not engine.runs_circuits and engine.noise is None
            may_retry = remaining and self._recipe.judging_shots and is_as_tried
            if not may_retry:
                return self._train(best.candidate, callbacks, best)
            outcome = self._train(best.candidate, select_displays(callbacks), best)
            if outcome.final.accuracy > best.accuracy - _COLLAPSE:
                return self.accept(outcome, callbacks)
            best = min(remaining, key=lambda trial: trial.log_loss)

    def accept(self, outcome: Outcome, callbacks: Sequence) -> Outcome:
        """Repeat a run that only `Display` callbacks saw, if `callbacks` holds any others."""
        if are_all_displays(callbacks):
            return outcome
        trial = None if outcome.judged is outcome.final else outcome.judged
        return self._train(outcome.trainer.candidate, callbacks, trial)

    def _best(self) -> Trial:
        """A stage ends after two candidates that bring nothing, or one if little is left."""
        best: Trial | None = None
        for stage in self._recipe.stages():
            misses = 0
            for candidate in stage(best):
                trainer = Trainer(
                    self._recipe, candidate, self._unscaled, self._rows, simulates=True
                )
                trial = self._try(trainer)
                if best is None or trial.beats(best, self._recipe.slack):
                    best, misses, self._best_trainer = trial, 0, trainer
                elif (misses := misses + 1) >= (1 if best.log_loss < NEARLY_SOLVED else 2):
                    break
        assert best is not None
        return best

    def _try(self, trainer: Trainer) -> Trial:
        by_state, rows = trainer.brief_runs(self._folds), [fold.validation for fold in self._folds]
        by_fold = [(part, of.labels, of.weights) for part, of in zip(by_state, rows, strict=True)]
        trial = self._judge(trainer, *map(np.concatenate, zip(*by_fold, strict=True)))
        self.trials.append(trial)
        if self._verbose:
            print(trial)
        return trial

    def _judge(self, trainer: Trainer, by_state: np.ndarray, *targets: np.ndarray) -> Trial:
        scores, circuits = by_state.max(axis=2), trainer.pqc.circuits_per_prediction
        temperature, loss = fit_temperature(scores, *targets)
        if shots := self._recipe.judging_shots:
            scores = sample_class_fidelities(
                by_state, max(1, shots // circuits), self._recipe.engine.test
            )
            _, loss = fit_temperature(scores, *targets)
        labels, weights = targets
        accuracy = float(np.average(scores.argmax(axis=1) == labels, weights=weights))
        qubits = trainer.pqc.encoding.program.num_qubits
        return Trial(trainer.candidate, circuits, qubits, loss, accuracy, temperature)

    def _train(
        self, candidate: Candidate, callbacks: Sequence, trial: Trial | None = None
    ) -> Outcome:
        recipe, (training, validation) = self._recipe, self._folds[0]
        trainer = self._best_trainer
        is_as_tried = recipe.engine.is_exact_simulator and not recipe.differentiator
        if not (trainer and trainer.candidate is candidate and is_as_tried):
            trainer = Trainer(recipe, candidate, self._unscaled, self._rows, simulates=False)
        rows, held_out = (training, validation) if recipe.holds_out else (self._rows, None)
        history = trainer.train(rows, held_out, callbacks, self._verbose)
        by_state = trainer.state_fidelities(validation)
        final = self._judge(trainer, by_state, validation.labels, validation.weights)
        # Unless they were held out, the model has seen those rows, and they would flatter it.
        judged = final if recipe.holds_out or trial is None else trial
        return Outcome(trainer, history, final, judged, self.trials or [final] * recipe.holds_out)
