"""Lists the layers inside a layer or a model."""

import keras


def list_sublayers(layer: keras.Layer) -> list[keras.Layer]:
    """List the layers that `layer` holds directly, including a model's input layers."""
    return keras.Model.layers.fget(layer)  # Keras defines the property for models only


def list_layers(layer: keras.Layer) -> list[keras.Layer]:
    """List `layer` and every layer nested in it, once each, depth first."""
    layers_by_id = {id(layer): layer}
    for sublayer in list_sublayers(layer):
        layers_by_id |= {id(nested): nested for nested in list_layers(sublayer)}
    return list(layers_by_id.values())
