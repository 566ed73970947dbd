"""The paper's recipe."""

import math
from typing import Any

import keras

from qc_keras.differentiators import EpochShift
from qc_keras.estimator.candidates import Candidate
from qc_keras.estimator.recipes.base import Plan, Recipe
from qc_keras.estimator.rows import Rows
from qc_keras.layers import SwapTestPQC
from qc_keras.losses import FidelityCrossentropy
from qc_keras.utils.validation import validate_int, validate_positive


class PaperRecipe(Recipe):
    """Algorithm 1, with the paper's own constants."""

    is_robust = False

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.differentiator = self.differentiator or EpochShift()

    def _usual_batch(self) -> int:
        return 1 if self.rows <= 1000 else 32  # past that, one step per sample takes minutes

    def only_candidate(self) -> Candidate:
        """It overfits so little that the training rows can calibrate it."""
        return Candidate(self.encoding_arguments(False), self.states or 1, 1)

    def initializer(self) -> Any:
        return keras.initializers.RandomUniform(0, math.pi, self.seed)

    def plan(self, candidate: Candidate, pqc: SwapTestPQC) -> Plan:
        # Keras averages over a batch; this sums, so each sample moves a weight as far.
        rate = self.given("learning_rate", validate_positive, 0.01) * self.batch_size
        epochs = self.given("epochs", validate_int, 25)
        steps = math.ceil(self.rows / self.batch_size)
        return Plan(epochs, steps, keras.optimizers.SGD, rate, FidelityCrossentropy("own_class"))

    def start(self, pqc: SwapTestPQC, rows: Rows) -> Rows:
        if pqc.encoding.trainable_scale and not self.has_pretrained_encoding:
            pqc.adapt(rows.x)
        return rows
