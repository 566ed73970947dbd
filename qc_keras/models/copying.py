"""Copies the structure of a model, and then its weights."""

import functools
import inspect
import warnings
from typing import Any

import keras
import numpy as np

from qc_keras.layers import SwapTestPQC
from qc_keras.models.inspection import is_library_code
from qc_keras.utils.layer_traversal import list_layers, list_sublayers

_PLAIN_TYPES = bool, int, float, str, type(None), np.generic, np.ndarray
_COPYABLE_TYPES = keras.Layer, keras.Metric, *_PLAIN_TYPES


class LayerCopier:
    """Copies graphs with `clone_model`, and other layers from their configs.

    A layer that is used twice is copied once. The copies are not built: build them, and then call
    `copy_state`.
    """

    def __init__(self) -> None:
        self._copies: dict[int, keras.Layer] = {}
        self._config_copies: list[tuple[keras.Layer, keras.Layer]] = []
        #: Layers with a user's code and no state, which the copy shares with the original.
        self.shared_layers: list[keras.Layer] = []

    def copy_layer(self, layer: keras.Layer) -> keras.Layer:
        if not isinstance(layer, keras.Layer):
            return layer  # a bare operation in a functional model has no state
        if id(layer) not in self._copies:
            self._copies[id(layer)] = self._create_copy(layer)
        return self._copies[id(layer)]

    def _create_copy(self, layer: keras.Layer) -> keras.Layer:
        if isinstance(layer, keras.Sequential | keras.Function):
            return self._clone_graph(layer)
        if _is_stateless_user_layer(layer):
            self.shared_layers.append(layer)
            return layer
        config = self._get_live_config(layer)
        if config is None:
            return self._copy_container(layer)
        copy = type(layer).from_config(config)
        self._config_copies.append((layer, copy))
        return copy

    def _clone_graph(self, model: keras.Model) -> keras.Model:
        if isinstance(model, keras.Sequential):
            inputs = list(map(_copy_input, getattr(model, "inputs", ())))
            copy = keras.Sequential([*inputs, *map(self.copy_layer, model.layers)], name=model.name)
        else:
            # `clone_model` would compile from a config, which loses a user's own functions.
            uncompiled = keras.Model(model.input, model.output, name=model.name)
            inputs = keras.tree.map_structure(_copy_input, model.input)
            copy = keras.models.clone_model(uncompiled, inputs, clone_function=self.copy_layer)
        # The graph is what a subclass's constructor built, so the constructor does not run again.
        object.__setattr__(copy, "__class__", type(model))
        self._copy_own_attributes(model, copy)
        return copy

    def _copy_own_attributes(self, original: keras.Layer, copy: keras.Layer) -> None:
        for name, value in _get_own_attributes(original).items():
            setattr(copy, name, keras.tree.map_structure(self._copy_attribute, value))
        if not original.trainable:
            copy.trainable = False

    def _copy_attribute(self, value: Any) -> Any:
        return copy_metric(value) if isinstance(value, keras.Metric) else self.copy_layer(value)

    def _copy_container(self, layer: keras.Layer) -> keras.Layer:
        """Copy a layer whose constructor's arguments are unknown, if it holds no closure."""
        values = keras.tree.flatten(_get_own_attributes(layer))
        is_copyable = all(isinstance(value, _COPYABLE_TYPES) for value in values)
        if not is_copyable or not is_library_code(type(layer).build):
            raise ValueError(
                f"Cannot copy {type(layer).__name__}, which has weights, functions or a `build` of"
                " its own. Add `get_config`, or store each argument of its constructor in an"
                " attribute of the same name."
            )
        layer_class: Any = type(layer)
        copy = layer_class.__new__(layer_class)
        base_class = keras.Model if isinstance(layer, keras.Model) else keras.Layer
        base_class.__init__(copy, name=layer.name, dtype=layer.dtype_policy)
        copy.activity_regularizer = layer.activity_regularizer
        self._copy_own_attributes(layer, copy)
        return copy

    def _get_live_config(self, layer: keras.Layer) -> dict[str, Any] | None:
        """Get the constructor's arguments, with objects where serializing would lose something."""
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # about lambdas
                config = layer.get_config()
        except NotImplementedError:
            config = self._infer_config(layer)
        if config is None:
            return None
        if isinstance(layer, SwapTestPQC):
            config["encoding"] = self.copy_layer(layer.encoding)
            config["ansatz"] = self.copy_layer(layer.ansatz)
            config["engine"] = layer.engine
            config["differentiator"] = layer.differentiator
        for name in config:
            value = getattr(layer, name, None)
            if (
                callable(value)
                and not isinstance(value, keras.Layer)
                and not is_library_code(value)
            ):
                config[name] = value
        parameters = inspect.signature(type(layer).__init__).parameters.values()
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            return config
        # Keras adds these to every config, whether or not the constructor takes them.
        unsupported = {"name", "trainable", "dtype"} - {parameter.name for parameter in parameters}
        return {name: value for name, value in config.items() if name not in unsupported}

    def _infer_config(self, layer: keras.Layer) -> dict[str, Any] | None:
        """Take each of the constructor's arguments from the attribute of the same name."""
        config = {"name": layer.name}
        for name, parameter in inspect.signature(layer.__init__).parameters.items():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            if not hasattr(layer, name):
                return None
            config[name] = keras.tree.map_structure(self._copy_attribute, getattr(layer, name))
        return config

    def build_remaining_layers(self) -> None:
        """Build the copies of layers that were built, but that no trace has reached."""
        for original, copy in reversed(self._config_copies):
            build_config = original.get_build_config()
            if original.built and not copy.built and build_config:
                copy.build_from_config(build_config)

    def copy_state(self) -> None:
        """Give each copy the weights, the settings and the `trainable` flags of its original."""
        for original, copy in self._config_copies:
            originals = list_layers(original)
            copies = list_layers(copy)
            if _describe_structure(originals) != _describe_structure(copies):
                raise ValueError(
                    f"Cannot copy {type(original).__name__}: its config creates other layers or"
                    " weights than it has. Make `get_config` return all of its arguments."
                )
            for old_layer, new_layer in zip(originals, copies, strict=True):
                new_layer.trainable = old_layer.trainable
                if not is_library_code(old_layer):
                    _copy_plain_attributes(old_layer, new_layer)
            for old_weight, new_weight in zip(original.weights, copy.weights, strict=True):
                new_weight.assign(old_weight.numpy())
                new_weight.trainable = old_weight.trainable


def copy_metric(metric: keras.Metric) -> keras.Metric:
    return type(metric).from_config(metric.get_config())


def _copy_input(tensor: keras.KerasTensor) -> keras.KerasTensor:
    return keras.Input(
        batch_shape=tensor.shape,
        dtype=tensor.dtype,
        sparse=tensor.sparse,
        ragged=tensor.ragged,
        name=tensor.name,
    )


def _is_stateless_user_layer(layer: keras.Layer) -> bool:
    """A config cannot carry a function's closure and globals, and such a layer needs no copy."""
    if isinstance(layer, keras.layers.Lambda):
        return True
    has_state = layer.variables or layer.metrics or list_sublayers(layer)
    return layer.built and not has_state and not is_library_code(layer)


def _describe_structure(layers: list[keras.Layer]) -> list[tuple[str, list[tuple]]]:
    return [
        (type(layer).__name__, [tuple(weight.shape) for weight in layer.weights])
        for layer in layers
    ]


def _copy_plain_attributes(original: keras.Layer, copy: keras.Layer) -> None:
    """Copy numbers and strings, which a config may omit or a user may have changed since."""
    for name, value in _get_own_attributes(original).items():
        if value is not None and all(
            isinstance(v, _PLAIN_TYPES) for v in keras.tree.flatten(value)
        ):
            setattr(copy, name, keras.tree.map_structure(lambda leaf: leaf, value))
    copy.activity_regularizer = original.activity_regularizer


def _get_own_attributes(layer: keras.Layer) -> dict[str, Any]:
    """Get the attributes that a user's subclass has added to Keras's."""
    if is_library_code(layer):
        return {}
    # PyTorch keeps sublayers out of `vars`.
    sublayer_attributes = dict(getattr(layer, "named_children", tuple)())
    attributes = vars(layer) | sublayer_attributes
    keras_names = _list_keras_attributes()
    return {name: value for name, value in attributes.items() if name not in keras_names}


@functools.cache
def _list_keras_attributes() -> frozenset[str]:
    model = keras.Sequential(
        [keras.Input((1,), name="input"), keras.layers.Identity(name="output")]
    )
    functional = keras.Model(model.inputs, model.outputs, name="functional")
    functional.compile("sgd", "mse")
    run_attributes = "history", "stop_evaluating", "stop_predicting", "_eval_epoch_iterator"
    own_attributes = "compilation_cache", "requested_jit_compile", "_first_batch_hook"
    return frozenset(
        [*dir(model), *dir(functional), *run_attributes, *own_attributes, "_jax_state"]
    )
