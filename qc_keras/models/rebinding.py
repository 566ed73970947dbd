"""Copies a model's layers to another engine, and proves that the copy uses only that engine."""

import warnings
from typing import Any

import keras

from qc_keras.engines.base import Engine
from qc_keras.exceptions import EngineLeftOutWarning
from qc_keras.layers import quantum_layers
from qc_keras.layers.swap_test import trace_quantum_layers
from qc_keras.models import inspection
from qc_keras.models.copying import LayerCopier


def copy_to_engine(model: keras.Layer, engine: Engine) -> keras.Layer:
    """Create an uncompiled copy, of the same class, whose quantum layers all use `engine`."""
    copier = LayerCopier()
    with warnings.catch_warnings(action="ignore", category=EngineLeftOutWarning):
        copy = copier.copy_layer(model)
    _check_no_shared_state(copy, model)
    if inspection.contains_user_code(model):
        _build_and_verify(copy, model, copier)
    copier.build_remaining_layers()
    _check_no_shared_state(copy, model)
    copier.copy_state()
    for pqc in quantum_layers(copy):
        pqc.rebind(engine)
    return copy


def _check_no_shared_state(copy: keras.Layer, original: keras.Layer) -> None:
    original_ids = set(map(id, [*quantum_layers(original), *original.weights]))
    for item in (*quantum_layers(copy), *copy.weights):
        if id(item) in original_ids:
            raise ValueError(
                f"Cannot copy {original.name!r}: its constructor reuses the existing {item.name!r}."
                " Create layers in the constructor, or pass them to it as arguments."
            )


def _build_and_verify(copy: keras.Layer, original: keras.Layer, copier: LayerCopier) -> None:
    """Trace the copy, to prove that a user's code calls its quantum layers and no others."""
    arguments = _create_symbolic_arguments(original)
    if arguments is None:
        if copier.shared_layers:
            raise ValueError(
                f"Cannot verify a copy of {original.name!r}, because its input shape is unknown."
                " Give it a keras.Input, or call it once first."
            )
        return  # the constructors have created every layer and closure anew
    called_layers = trace_quantum_layers(copy, *arguments[0], **arguments[1])
    if not called_layers or not set(map(id, called_layers)) <= set(map(id, quantum_layers(copy))):
        raise ValueError(
            f"A copy of {original.name!r} would keep the old engine, because its code reaches a"
            " SwapTestPQC through a closure or a global variable. Use that layer directly in the"
            " model, or through an attribute of the layer that calls it."
        )


def _create_symbolic_arguments(layer: keras.Layer) -> tuple[list, dict[str, Any]] | None:
    """Create positional and keyword arguments like those that the layer was built for."""
    if isinstance(layer, keras.Function):
        return [layer.input], {}
    if getattr(layer, "inputs", None):
        return layer.inputs, {}
    takes_states = any(pqc.encoding.takes_states for pqc in quantum_layers(layer))

    def create_tensors(shapes: Any) -> Any:
        dtype = "complex64" if takes_states else None
        return keras.tree.map_shape_structure(lambda s: keras.KerasTensor(s, dtype), shapes)

    config = layer.get_build_config() or {}
    if "shapes_dict" in config:
        shapes = config["shapes_dict"].items()
        return [], {name.removesuffix("_shape"): create_tensors(shape) for name, shape in shapes}
    return ([create_tensors(config["input_shape"])], {}) if config.get("input_shape") else None
