"""Keras callbacks."""

from typing import Any

import keras

from qc_keras.layers import quantum_layers


class Display(keras.callbacks.Callback):
    """A callback that only shows progress: it needs neither the model nor every batch."""

    runs_in_dry_run = True


class EpochClock(keras.callbacks.Callback):
    """Tells every `EpochShift` in the model the epoch, counted from 1.

    It follows `fit`'s own count, so `initial_epoch` resumes the schedule. `qc_keras.Sequential`
    and `qc_keras.Model` add it themselves.

    Args:
        *differentiators: Any results of `EpochShift().for_tfq()` to drive as well.
    """

    runs_in_dry_run = True

    def __init__(self, *differentiators: Any) -> None:
        super().__init__()
        self._differentiators = differentiators

    def on_epoch_begin(self, epoch: int, logs: dict | None = None) -> None:
        self._set_epoch(epoch + 1)

    def on_train_end(self, logs: dict | None = None) -> None:
        self._set_epoch(None)
        # A later `fit` without this callback must trace again, and so raise.
        if not getattr(self.model, "adds_epoch_clock", False):
            self.model.train_function = None

    def _set_epoch(self, epoch: int | None) -> None:
        for target in (*quantum_layers(self.model), *self._differentiators):
            target.set_epoch(epoch)
