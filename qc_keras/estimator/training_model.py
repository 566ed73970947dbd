"""The compiled model that trains a layer."""

import keras
from keras import ops

from qc_keras.backend import Tensor
from qc_keras.backend.snapshots import Snapshot
from qc_keras.estimator.recipes.base import Plan
from qc_keras.layers import SwapTestPQC
from qc_keras.losses import FidelityCrossentropy
from qc_keras.models import Sequential


class TrainingModel:
    """In a shared model the hyperparameters are variables, so new values need no compilation."""

    def __init__(self, pqc: SwapTestPQC, dtype: str, plan: Plan, is_shared: bool) -> None:
        self.model = Sequential([keras.Input((pqc.encoding.num_features,), dtype=dtype), pqc])
        self._encoding = pqc.encoding
        self._variables: list[keras.Variable] = []
        hyperparameters = _list_hyperparameters(plan)
        if is_shared:
            self._variables = [
                keras.Variable(0.0, dtype=pqc.dtype, trainable=False) for _ in hyperparameters
            ]
            self.model.hyperparameters = self._variables
            hyperparameters = self._variables
        loss = FidelityCrossentropy(plan.loss.objective)
        loss.sharpness, loss.own_class_weight, self._penalty = hyperparameters
        self.model.compile(plan.optimizer(plan.rate), loss, metrics=["accuracy"])
        self.model.optimizer.build(self.model.trainable_variables)
        self._initial_optimizer_state = Snapshot(self.model.optimizer.variables)

    def reset(self, plan: Plan) -> None:
        """Discard the optimizer's state, and set the hyperparameters of `plan`."""
        self._initial_optimizer_state.restore()
        if hasattr(self._encoding, "kernel"):  # the layer's other training models set it too
            self._encoding.kernel.regularizer = self._compute_group_lasso if plan.penalty else None
        for variable, value in zip(self._variables, _list_hyperparameters(plan), strict=False):
            variable.assign(value)

    def _compute_group_lasso(self, kernel: Tensor) -> Tensor:
        """Draw all the weights of a feature to zero together, which leaves noisy features out."""
        feature_norms = ops.sqrt(ops.sum(kernel**2, axis=(0, 1, 2)) + 1e-8)
        return self._penalty * self._encoding.kernel_unit * ops.sum(feature_norms)


def _list_hyperparameters(plan: Plan) -> list:
    return [plan.loss.sharpness, plan.loss.own_class_weight, plan.penalty]
