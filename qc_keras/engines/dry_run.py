"""The engine that a dry run passes to the user's function in place of the real one."""

import contextlib
import random
import shutil
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Self

import keras
import numpy as np

from qc_keras.backend import keras_internals
from qc_keras.backend.snapshots import Snapshot, copy_optimizer
from qc_keras.backend.tracing import run_outside_trace
from qc_keras.circuits import FidelityCircuit
from qc_keras.engines.host_engine import HostEngine, Runner

#: Receives each request. It returns the fidelities if the journal has them, and otherwise `None`.
RequestHandler = Callable[[FidelityCircuit, np.ndarray], np.ndarray | None]

#: These write no file, and keep no state that a later run reads.
_STATELESS_CALLBACKS = (
    keras.callbacks.History,
    keras.callbacks.LearningRateScheduler,
    keras.callbacks.ProgbarLogger,
)


class DryRunEngine(HostEngine):
    """Reports each request to `handle_request` and sends nothing. Use it in a `with` block.

    Fidelities that the handler does not supply are placeholders. When the block ends, the global
    random generators are restored, and so is all state that was registered with `cleanup`.
    """

    is_paid = False

    def __init__(self, handle_request: RequestHandler, shots: int | None, test: str) -> None:
        super().__init__(shots, test)
        self.cleanup = contextlib.ExitStack()
        self._block_depth = 0  # the user's function may open `with engine:` again
        self._handle_request = handle_request
        self._thread_id = threading.get_ident()
        self._isolated_optimizers: list[keras.Optimizer] = []
        self._rng = np.random.default_rng(0)

    def __enter__(self) -> Self:
        self._block_depth += 1
        self.cleanup.callback(random.setstate, random.getstate())
        self.cleanup.callback(np.random.set_state, np.random.get_state())
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._block_depth -= 1
        if not self.is_active:
            self.cleanup.close()

    @property
    def is_active(self) -> bool:
        return self._block_depth > 0

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    def isolate_model(self, model: keras.Model) -> None:
        """Train a built model with a copy of its optimizer, and restore its variables on exit.

        The model may share its layers and its optimizer with the user's other models.
        """
        optimizer = getattr(model, "optimizer", None)
        if optimizer is None or optimizer in self._isolated_optimizers:
            return
        self.cleanup.callback(setattr, model, "optimizer", optimizer)
        model.optimizer = copy_optimizer(optimizer, model.trainable_variables)
        self._isolated_optimizers.append(model.optimizer)
        self.cleanup.callback(Snapshot.from_model(model).restore)

    def select_callbacks(self, callbacks: object) -> list[keras.callbacks.Callback]:
        """Drop each callback that could act on placeholder fidelities.

        A `BackupAndRestore` runs on a copy of its directory, so that the quote resumes at the same
        epoch as the real run.
        """
        selected = []
        for callback in keras.tree.flatten(callbacks or []):
            if isinstance(callback, keras.callbacks.CallbackList):
                selected += self.select_callbacks(callback.callbacks)
            elif isinstance(callback, keras.callbacks.BackupAndRestore):
                selected.append(self._copy_backup(callback))
            elif _runs_in_dry_run(callback):
                selected.append(callback)
        return selected

    def _copy_backup(self, backup: keras.callbacks.BackupAndRestore) -> keras.callbacks.Callback:
        directory = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()), "backup")
        if Path(backup.backup_dir).is_dir():
            shutil.copytree(backup.backup_dir, directory)
        copy = keras.callbacks.BackupAndRestore(str(directory))
        copy.runs_in_dry_run = True
        return copy

    def isolate_running_loops(self) -> None:
        """Isolate a plain Keras model that is calling a layer with this engine.

        `qc_keras.Model` isolates itself before its loop starts.
        """
        if not self.is_active:
            return
        self._filter_running_callbacks()
        for loop in keras_internals.find_running_loops(self._thread_id):
            if loop.state is None:  # JAX empties the variables only after this first call
                run_outside_trace(self.isolate_model, loop.model)

    def _filter_running_callbacks(self) -> None:
        for loop in keras_internals.find_running_loops(self._thread_id):
            if isinstance(loop.callbacks, keras.callbacks.CallbackList):
                loop.callbacks.callbacks = list(filter(_runs_in_dry_run, loop.callbacks.callbacks))

    def prepare(self, circuit: FidelityCircuit) -> Runner:
        def run(angles: np.ndarray) -> np.ndarray:
            if not self.is_active:
                raise ValueError(
                    "This model still uses the engine of a dry run that has ended. Move it to"
                    " another engine with qc_keras.with_engine(model, engine)."
                )
            self._filter_running_callbacks()
            fidelities = self._handle_request(circuit, angles)
            if fidelities is not None:
                return fidelities
            # Distinct, so that one state wins, and close, so that no gradient vanishes.
            return self._rng.uniform(0.45, 0.55, len(angles))

        return run


def _runs_in_dry_run(callback: keras.callbacks.Callback) -> bool:
    return type(callback) in _STATELESS_CALLBACKS or getattr(callback, "runs_in_dry_run", False)
