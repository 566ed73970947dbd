"""Moves a model to another engine."""

import functools
from typing import Any

import keras

from qc_keras.backend import keras_internals
from qc_keras.backend.snapshots import copy_optimizer
from qc_keras.engines.base import Engine, validate_engine
from qc_keras.layers import quantum_layers
from qc_keras.models.copying import copy_metric
from qc_keras.models.model import Functional, KerasFunctional, Model, Sequential
from qc_keras.models.rebinding import copy_to_engine


def with_engine(model: Any, engine: Engine) -> Any:
    """Copy a model to another engine, and leave the original as it is.

    Args:
        model: A Keras model or layer that holds a `SwapTestPQC`, or a fitted estimator.
        engine: What the copy runs on.

    Returns:
        A copy, with the weights, the compile settings and the optimizer's state. The copy of any
        Keras model is a `qc_keras.Model`.

    Raises:
        ValueError: The model has no quantum layer, the engine cannot run its circuits, or the copy
            would still use a layer of the original.
    """
    validate_engine(engine)
    if hasattr(model, "with_engine"):
        return model.with_engine(engine)
    if not isinstance(model, keras.Layer) or not quantum_layers(model):
        raise ValueError(f"`with_engine` needs a model with a SwapTestPQC. Received: {model!r}")
    copy = copy_to_engine(model, engine)
    if isinstance(copy, keras.Model):
        model_class: type = type(copy)
        object.__setattr__(copy, "__class__", _get_guarded_class(model_class))
        if model.compiled:
            _compile_like(copy, model)
    return copy


@functools.cache
def _get_guarded_class(model_class: type) -> type:
    """Get a class that is both `model_class` and a `qc_keras.Model`, and is saved as the former."""
    if issubclass(model_class, Model):
        return model_class
    if model_class in (keras.Sequential, KerasFunctional):
        return Sequential if model_class is keras.Sequential else Functional
    guarded_class = type(
        model_class.__name__, (model_class, Model), {"__module__": model_class.__module__}
    )
    package, separator, name = keras.saving.get_registered_name(model_class).rpartition(">")
    if separator:
        register = keras.saving.register_keras_serializable(package, name)
        register(guarded_class)
        register(model_class)  # the class that the name loads as
    return guarded_class


def _compile_like(copy: Model, original: keras.Model) -> None:
    arguments = keras_internals.get_compile_arguments(original)
    for name in ("metrics", "weighted_metrics"):
        arguments[name] = keras.tree.map_structure(
            lambda item: copy_metric(item) if isinstance(item, keras.Metric) else item,
            arguments[name],
        )
    if original.optimizer is not None:
        arguments["optimizer"] = copy_optimizer(original.optimizer, copy.trainable_variables)
    jit_compile = getattr(original, "requested_jit_compile", arguments["jit_compile"])
    if not all(pqc.supports_jit for pqc in quantum_layers(original) + quantum_layers(copy)):
        jit_compile = "auto"
    # Keras's own method, so that the loss and the metrics mean what they do in the original.
    keras.Model.compile(copy, **arguments | {"jit_compile": jit_compile})
    copy.requested_jit_compile = jit_compile
