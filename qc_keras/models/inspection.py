"""Finds out what a model is made of, and so which optimizations leave its results unchanged."""

import math
from collections.abc import Iterator
from typing import Any

import keras
from keras import layers

from qc_keras.backend import keras_internals
from qc_keras.encodings import Encoding
from qc_keras.layers import quantum_layers
from qc_keras.utils.layer_traversal import list_layers

#: Deterministic layers with no assertion, which treat each row alone unless `axis` says otherwise.
_ELEMENTARY_LAYERS = (
    *(layers.InputLayer, layers.Identity, layers.ActivityRegularization, layers.Dense),
    *(layers.Activation, layers.ELU, layers.LeakyReLU, layers.PReLU, layers.ReLU, layers.Softmax),
    *(layers.LayerNormalization, layers.Normalization, layers.UnitNormalization, layers.Rescaling),
    *(layers.Flatten, layers.Permute, layers.Reshape, layers.Concatenate),
    *(layers.Add, layers.Average, layers.Maximum, layers.Minimum, layers.Multiply, layers.Subtract),
)
#: XLA would draw other random numbers, clamp an index, or run several times slower on a CPU.
_ROW_WISE_LAYERS = (
    *(layers.Embedding, layers.Conv1D, layers.Conv2D, layers.Conv3D),
    *(layers.AveragePooling1D, layers.AveragePooling2D, layers.MaxPooling1D, layers.MaxPooling2D),
    *(layers.GlobalAveragePooling1D, layers.GlobalAveragePooling2D),
    *(layers.GlobalMaxPooling1D, layers.GlobalMaxPooling2D),
)
#: These treat each row alone at inference, but a functional model can pass them `training=True`.
_TRAINING_DEPENDENT_LAYERS = (
    *(layers.BatchNormalization, layers.Dropout, layers.GaussianDropout, layers.GaussianNoise),
)
_LIBRARY_PREFIXES = "keras.", "qc_keras."


def get_first_operation(layer: keras.Layer) -> keras.Operation:
    """Get what receives the model's only input. A subclassed model is returned itself."""
    if isinstance(layer, keras.Sequential) and layer.layers:
        return get_first_operation(layer.layers[0])
    if isinstance(layer, keras.Function) and len(layer.inputs) == 1:
        return get_first_operation(layer.operations[1])
    return layer


def get_first_encoding(layer: keras.Layer) -> Encoding | None:
    """Get the encoding that receives the model's input, if one does."""
    operation = get_first_operation(layer)
    encoding = getattr(operation, "encoding", operation)
    return encoding if isinstance(encoding, Encoding) else None


def get_last_operation(layer: keras.Layer) -> keras.Operation | None:
    """Get what computes the model's only output. A subclassed model is returned itself."""
    if isinstance(layer, keras.Sequential) and layer.layers:
        return get_last_operation(layer.layers[-1])
    if isinstance(layer, keras.Function):
        return get_last_operation(layer.operations[-1]) if len(layer.outputs) == 1 else None
    return layer


def may_end_in_fidelities(model: keras.Model) -> bool:
    """Tell whether a quantum layer computes the output, or may in a subclassed or empty model."""
    operation = get_last_operation(model)
    if isinstance(operation, keras.Sequential):
        return True
    return isinstance(operation, keras.Layer) and bool(quantum_layers(operation))


def runs_circuits(model: keras.Layer) -> bool:
    """Tell whether an engine of the model runs circuits outside the Keras graph."""
    return any(layer.engine.runs_circuits for layer in quantum_layers(model))


def needs_eager_steps(model: keras.Layer) -> bool:
    """Tell whether steps must run outside a graph, where errors and Ctrl-C arrive unchanged."""
    return any(
        pqc.engine.runs_circuits or pqc.uses_sample_circuits for pqc in quantum_layers(model)
    )


def is_library_code(value: object) -> bool:
    """Tell whether a class, function or instance is plain data or comes from Keras or qc_keras."""
    return getattr(value, "__module__", "keras.").startswith(_LIBRARY_PREFIXES)


def contains_user_code(layer: keras.Layer) -> bool:
    """Tell whether the layer, or one inside it, runs a class or function of the user's."""
    return not all(map(is_library_code, _iter_callables(layer)))


def _iter_callables(root: keras.Layer) -> Iterator[object]:
    for layer in list_layers(root):
        yield layer
        if not isinstance(layer, keras.Model):
            yield from _iter_callable_attributes(layer)
    for weight in root.weights:
        yield from (weight.regularizer, weight.constraint)


def _iter_callable_attributes(owner: object) -> Iterator[object]:
    for name, value in vars(owner).items():
        # Initializers never run in a step.
        if callable(value) and "initializer" not in name:
            yield value


def is_safe_to_compile(model: keras.Model) -> bool:
    """Tell whether compiling the model's steps is known to change no result and hide no error."""
    if contains_user_code(model) or any(pqc.is_stochastic for pqc in quantum_layers(model)):
        return False
    safe_types = (*_ELEMENTARY_LAYERS, layers.BatchNormalization)
    if not all(_is_own_or_one_of(operation, safe_types) for operation in _iter_operations(model)):
        return False
    if not model.compiled:
        return True
    arguments = keras.tree.flatten(keras_internals.get_compile_arguments(model))
    return all(map(_is_safe_compile_argument, arguments))


def _is_safe_compile_argument(argument: Any) -> bool:
    if isinstance(getattr(argument, "metric", argument), keras.metrics.IoU):
        return False  # it asserts the range of the labels
    attributes = _iter_callable_attributes(argument) if hasattr(argument, "__dict__") else ()
    return all(map(is_library_code, (argument, *attributes)))


def has_independent_rows(model: keras.Model) -> bool:
    """Tell whether each row's prediction is known not to depend on the rest of its batch."""
    if contains_user_code(model):
        return False
    safe_types: tuple[type, ...] = (*_ELEMENTARY_LAYERS, *_ROW_WISE_LAYERS)
    if not any(isinstance(layer, keras.Function) for layer in list_layers(model)):
        safe_types += _TRAINING_DEPENDENT_LAYERS
    return all(
        _is_own_or_one_of(operation, safe_types) and not _may_act_on_batch_axis(operation)
        for operation in _iter_operations(model)
    )


def _iter_operations(model: keras.Model) -> Iterator[keras.Operation]:
    """Yield the model's layers and bare operations, but not the models that contain them."""
    for layer in list_layers(model):
        if isinstance(layer, keras.Function):
            yield from (item for item in layer.operations if not isinstance(item, keras.Layer))
        elif not isinstance(layer, keras.Sequential):
            yield layer


def _is_own_or_one_of(operation: keras.Operation, types: tuple[type, ...]) -> bool:
    return type(operation) in types or type(operation).__module__.startswith("qc_keras.")


def _may_act_on_batch_axis(layer: keras.Layer) -> bool:
    if isinstance(layer, layers.InputLayer):
        return layer.batch_shape[0] is not None
    axes = keras.tree.flatten(getattr(layer, "axis", -1))
    if any(axis is None or axis == 0 or axis < -1 for axis in axes):
        return True
    return any(len(shape) < 2 for shape in _list_output_shapes(layer))


def _list_output_shapes(layer: keras.Layer) -> list[tuple[int | None, ...]]:
    return [tensor.shape for tensor in keras.tree.flatten(getattr(layer, "output", []))]


def estimate_bytes_per_row(model: keras.Model) -> int | None:
    """Estimate the working memory of one row in `predict`, unless a layer's size is unknown."""
    total = sum(pqc.estimate_bytes_per_row() for pqc in quantum_layers(model))
    for layer in _iter_operations(model):
        for _, *row_shape in _list_output_shapes(layer):
            if None in row_shape:
                return None
            total += 4 * math.prod(filter(None, row_shape))
    return total
