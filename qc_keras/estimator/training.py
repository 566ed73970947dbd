"""Builds the layer for one candidate, and trains it."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from qc_keras.backend.snapshots import Snapshot
from qc_keras.callbacks import Display
from qc_keras.engines import Engine, Native
from qc_keras.engines.native import create_matching_simulator
from qc_keras.estimator import inference, preprocessing
from qc_keras.estimator.candidates import Candidate
from qc_keras.estimator.encoding_template import seed_custom_code
from qc_keras.estimator.model_cache import CachedModel, acquire_model
from qc_keras.estimator.recipes.base import Plan, Recipe
from qc_keras.estimator.rows import EpochSampler, Fold, Rows
from qc_keras.layers import Ansatz, SwapTestPQC
from qc_keras.models import with_engine
from qc_keras.models.steps import StepRunner
from qc_keras.utils.progress import Progress

History = dict[str, list[float]]

#: A run short enough to repeat for every fold and candidate.
_TRIAL_EPOCHS, _TRIAL_STEPS = 8, 512


class Trainer:
    """One candidate's layer, which can be trained afresh many times.

    It takes rows as `unscaled` gives them. A trainer that `simulates` has exact fidelities and
    gradients, whatever the recipe's engine, and so costs no circuits.
    """

    def __init__(
        self,
        recipe: Recipe,
        candidate: Candidate,
        unscaled: preprocessing.Preprocessor,
        rows: Rows,
        simulates: bool,
    ) -> None:
        self.recipe, self.candidate = recipe, candidate
        self.preprocessing = preprocessing.add_encoding_scaling(
            candidate.encoding_class, unscaled, rows.x
        )
        with seed_custom_code(recipe.template, recipe.seed):
            self.pqc = pqc = SwapTestPQC(
                len(recipe.class_sizes),
                candidate.create_encoding(),
                Ansatz(recipe.params["ansatz"], recipe.initializer(), recipe.seed),
                candidate.states_per_class,
                _noiseless(recipe.engine) if simulates else recipe.engine,
                None if simulates else recipe.differentiator,
            )
            pqc.build((None, self.preprocessing.num_outputs))
        if (qubits := pqc.encoding.program.num_qubits) > (recipe.most_qubits or qubits):
            raise ValueError(
                f"This encoding needs {qubits} qubits, and n_qubits is {recipe.most_qubits}. Use"
                " fewer components, or leave the encoding to 'auto' in the default recipe."
            )
        if recipe.preprocesses:
            pqc.encoding.expect_scaled_inputs()
        self._plan, self._start = recipe.plan(candidate, pqc), Snapshot(pqc.variables)

    def brief_runs(self, folds: Sequence[Fold]) -> list[np.ndarray]:
        """For each fold, the state fidelities of its validation rows after a short run."""
        epochs = min(self._plan.epochs, _TRIAL_EPOCHS)
        total = min(self._plan.epochs * self._plan.steps_per_epoch, _TRIAL_STEPS)
        plan, results = replace(self._plan, epochs=epochs, steps_per_epoch=total // epochs), []
        for training, validation in folds:
            batches = self._begin(training, plan)
            with acquire_model(self.pqc) as cached_model:
                model = cached_model.get_training_model(self.preprocessing.dtypes[1], plan)
                runner = StepRunner.from_model(model, "train", batches)
                # With its guard, `fit` would take longer between epochs than these steps do.
                for epoch in range(epochs):
                    model.optimizer.learning_rate = plan.rate_in(epoch)
                    logs = runner.run_epoch(batches)
                if not math.isfinite(logs["loss"]):
                    raise ValueError("Training diverged. Lower the learning rate.")
                self.pqc.set_weights(cached_model.pqc.get_weights())
            results.append(self.state_fidelities(validation))
        return results

    def train(self, rows: Rows, held_out: Rows | None, given: Sequence, verbose: int) -> History:
        plan, batches = self._plan, self._begin(rows, self._plan)
        callbacks = [keras.callbacks.LearningRateScheduler(plan.rate_in), *given]
        if held_out and plan.stops_early:
            # While the rate is high, a flat loss is only noise.
            stopping = _EarlyStopping(patience=4, start_from_epoch=plan.epochs // 2)
            # Record the weights after the user's callbacks have acted on an epoch, and restore
            # them before those callbacks act on the end of training.
            restoring = keras.callbacks.LambdaCallback(on_train_end=stopping.restore_weights)
            callbacks = [restoring, *callbacks, stopping]
        # A user's callback may keep the model, or change it.
        may_share = are_all_displays(given)
        with acquire_model(self.pqc, may_share) as cached_model, contextlib.ExitStack() as stack:
            if not (verbose or self.pqc.engine.is_exact_simulator):
                what, steps = f"Training on {self.pqc.engine.name}", plan.steps_per_epoch
                progress = stack.enter_context(Progress(what, plan.epochs * steps))
                callbacks.append(_Counter(progress))
            if held_out:
                callbacks.insert(0, _Validation(cached_model, self._scaled(held_out), plan.loss))
            model = cached_model.get_training_model(self.preprocessing.dtypes[1], plan)
            options = {"epochs": plan.epochs, "verbose": verbose, "shuffle": False}
            history = model.fit(batches, callbacks=callbacks, **options).history
            self.pqc.set_weights(cached_model.pqc.get_weights())
        return {name: values for name, values in history.items() if name != "learning_rate"}

    def state_fidelities(self, rows: Rows) -> np.ndarray:
        """Without shots, as (rows, classes, states)."""
        pqc = self.pqc
        if pqc.engine.shots or pqc.engine.runs_circuits:
            pqc = with_engine(pqc, create_matching_simulator(pqc.engine))
        return inference.compute_state_fidelities(pqc, self._scaled(rows).x)

    def _scaled(self, rows: Rows) -> Rows:
        return replace(rows, x=self.preprocessing.rescale(rows.x))

    def _begin(self, rows: Rows, plan: Plan) -> EpochSampler:
        """Put the layer at its start for these rows."""
        self._start.restore()
        started = self.recipe.start(self.pqc, self._scaled(rows))
        if not self.recipe.preprocesses:  # the fast loop takes validated rows
            self.pqc.encoding.check_features(started.x)
        self.raised_labels = np.unique(rows.labels[started.weights > rows.weights])
        sizes = self.recipe.batch_size, plan.steps_per_epoch
        return EpochSampler(started, *sizes, self.recipe.seed, self.candidate.jitter)


def are_all_displays(callbacks: Sequence[keras.callbacks.Callback]) -> bool:
    """Check that no callback does more than show progress."""
    return all(isinstance(callback, Display) for callback in callbacks)


def select_displays(callbacks: Sequence[keras.callbacks.Callback]) -> list[Display]:
    """Select the callbacks that may watch a run which the search can still reject."""
    return [callback for callback in callbacks if isinstance(callback, Display)]


class _EarlyStopping(keras.callbacks.EarlyStopping):
    """Restores the best weights in `restore_weights`, instead of in `on_train_end`."""

    def __init__(self, patience: int, start_from_epoch: int) -> None:
        super().__init__(
            patience=patience, start_from_epoch=start_from_epoch, restore_best_weights=True
        )

    def restore_weights(self, logs: Any = None) -> None:
        super().on_train_end(logs)

    def on_train_end(self, logs: Any = None) -> None:
        pass


class _Validation(keras.callbacks.Callback):
    """Keras's own would compile one more step, and again for each count of rows."""

    def __init__(self, cached_model: CachedModel, rows: Rows, loss: keras.Loss) -> None:
        super().__init__()
        self._cached_model, self._rows, self._loss = cached_model, rows, loss

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        rows = self._rows
        fidelities = inference.run_compiled(self._cached_model, "__call__", rows.x)
        logs["val_accuracy"] = float(np.mean(fidelities.argmax(axis=1) == rows.labels))
        logs["val_loss"] = float(self._loss(rows.labels, fidelities, rows.weights))


class _Counter(Display):
    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress = progress

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._first = batch

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._progress.advance(batch + 1 - self._first)


def _noiseless(engine: Engine) -> Native:
    return create_matching_simulator(engine) if engine.noise is None else Native()
