"""Labelled, weighted rows: how they are split and batched."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import entropy

from qc_keras.models.batches import ArrayBatches

_FEW_ROWS = 5
#: A model whose log loss is over this share of a guesser's has not learned.
_NO_BETTER_THAN_GUESSING = 0.8


@dataclass(frozen=True)
class Rows:
    x: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, index: np.ndarray) -> "Rows":
        return Rows(self.x[index], self.labels[index], self.weights[index])

    def beats_guessing(self, log_loss: float) -> bool:
        return log_loss < _NO_BETTER_THAN_GUESSING * entropy(np.bincount(self.labels, self.weights))

    def with_lone_rows_raised(self) -> "Rows":
        """A class of very few rows, well clear of the rest, weighs as much as `_FEW_ROWS` rows.

        The crowd would otherwise push its state away. A rare label amid the crowd is left alone:
        making room for it would cost the other classes.
        """
        counts = np.bincount(self.labels)[self.labels]
        is_rare = counts < _FEW_ROWS
        if is_rare.all() or not is_rare.any() or np.iscomplexobj(self.x):
            return self
        crowd = self.x[~is_rare]
        low, high = crowd.min(axis=0), crowd.max(axis=0)
        is_clear = (np.abs(self.x - (low + high) / 2) > 0.55 * (high - low)).any(axis=1)
        weights = np.where(is_rare & is_clear, self.weights * _FEW_ROWS / counts, self.weights)
        return Rows(self.x, self.labels, weights.astype(self.weights.dtype))

    def folds(self, parts: int, count: int, seed: int, least: int = 2) -> list["Fold"]:
        """The first `count` folds of a stratified split into `parts`.

        A class with fewer than `least` rows always trains. scikit-learn's splitters would refuse
        it, or hold out its only row.
        """
        order = np.random.default_rng(seed).permutation(len(self))
        order = order[np.argsort(self.labels[order], kind="stable")]
        order = order[np.bincount(self.labels)[self.labels[order]] >= least]
        if not len(order):
            return [Fold(self, self)]
        part = np.full(len(self), -1)
        part[order] = np.arange(len(order)) % parts
        held_out = [part == index for index in range(min(count, len(order)))]
        return [Fold(self.take(~mask), self.take(mask)) for mask in held_out]


class Fold(NamedTuple):
    training: Rows
    validation: Rows


class EpochSampler(ArrayBatches):
    """Shuffled passes over the rows, end to end. Every batch is full, so a step compiles once."""

    def __init__(
        self, rows: Rows, batch_size: int, step_count: int, seed: int, jitter: float
    ) -> None:
        super().__init__((rows.x, rows.labels, rows.weights), batch_size)
        self.step_count = step_count
        self._jitter = jitter
        self._pending_indices = np.empty(0, int)
        self._order_rng, self._jitter_rng = np.random.default_rng(seed).spawn(2)

    def get_row_order(self, seed: int) -> np.ndarray:
        epoch_size = self.step_count * self.batch_size
        pass_count = math.ceil((epoch_size - len(self._pending_indices)) / self.row_count)
        passes = [self._order_rng.permutation(self.row_count) for _ in range(pass_count)]
        indices = np.concatenate([self._pending_indices, *passes])
        self._pending_indices = indices[epoch_size:]
        return indices[:epoch_size]

    def take_rows(self, indices: np.ndarray) -> tuple[np.ndarray, ...]:
        x, labels, weights = super().take_rows(indices)
        if self._jitter:
            x += self._jitter * self._jitter_rng.standard_normal(x.shape, x.dtype)
        return x, labels, weights
