"""Copies of the state that training changes."""

from collections.abc import Iterable
from typing import Self

import keras
import numpy as np

from qc_keras.backend import backend
from qc_keras.utils.layer_traversal import list_layers


def is_finite(value: np.ndarray) -> bool:
    return value.dtype.kind in "OSU" or bool(np.isfinite(value).all())


class Snapshot:
    """The values of some variables at one time."""

    def __init__(self, variables: Iterable[keras.Variable]) -> None:
        self._values = [(variable, backend.read_variable(variable)) for variable in variables]

    @classmethod
    def from_model(cls, model: keras.Model) -> Self:
        """Copy the weights, seeds, metrics and optimizer state, but no frozen layer's weights."""
        frozen_layers = (layer for layer in list_layers(model) if not layer.trainable)
        frozen_ids = {id(w) for layer in frozen_layers for w in layer.weights if not w.trainable}
        variables = [variable for variable in model.variables if id(variable) not in frozen_ids]
        optimizer = getattr(model, "optimizer", None)
        if optimizer is not None:
            if model.built and not optimizer.built:
                optimizer.build(model.trainable_variables)  # TensorFlow would defer it to a step
            variables += optimizer.variables
        return cls(variables + model.metrics_variables)

    def has_corrupt_variables(self, only_trainable: bool = False) -> bool:
        """Tell whether a variable has since lost its value, or gained a NaN or an infinity."""
        for variable, saved_value in self._values:
            if only_trainable and not variable.trainable:
                continue
            if not backend.has_value(variable):
                return True
            if not is_finite(backend.read_variable(variable)) and is_finite(saved_value):
                return True
        return False

    def restore(self) -> None:
        for variable, saved_value in self._values:
            variable.assign(saved_value)


def copy_optimizer(optimizer: keras.Optimizer, variables: list[keras.Variable]) -> keras.Optimizer:
    """Create an optimizer for `variables`, with the configuration and the state of `optimizer`."""
    inner_optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    # A user's learning rate schedule need not be registered.
    custom_objects = {type(inner_optimizer).__name__: type(inner_optimizer)}
    for value in vars(inner_optimizer).values():
        if callable(value) and not isinstance(value, keras.Variable):
            definition = value if hasattr(value, "__name__") else type(value)
            custom_objects[definition.__name__] = definition
    with keras.saving.custom_object_scope(custom_objects):
        copy = type(optimizer).from_config(optimizer.get_config())
    if optimizer.built:
        copy.build(variables)
        # The shapes differ if layers were frozen or unfrozen after training.
        if _list_shapes(copy) == _list_shapes(optimizer):
            copy.set_weights([variable.numpy() for variable in optimizer.variables])
    return copy


def _list_shapes(optimizer: keras.Optimizer) -> list[tuple[int, ...]]:
    return [tuple(variable.shape) for variable in optimizer.variables]
