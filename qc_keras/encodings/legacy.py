"""Loads the encodings in files of releases 0.1.0 and 0.2.0, which named every class `Encoding`.

Keras derives the weight path of a layer in a `Sequential` or functional model from the name of its
class. An encoding from such a file is therefore loaded as a subclass that has the stored name.
"""

from typing import Any

import keras

from qc_keras.encodings.base import CIRCUIT_KIND, Encoding
from qc_keras.encodings.kinds import CLASSES_BY_KIND

_LEGACY_CLASS_NAME = "Encoding"
_LEGACY_CLASSES_BY_KIND: dict[str, type[Encoding]] = {
    kind: type(_LEGACY_CLASS_NAME, (encoding_class,), {"__module__": __name__})
    for kind, encoding_class in CLASSES_BY_KIND.items()
}


class _LegacyLoader(keras.Layer):
    """The class that Keras finds under the stored name. It is never instantiated."""

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> keras.Layer:
        kind = config["kind"] if isinstance(config["kind"], str) else CIRCUIT_KIND
        # An unknown kind is passed to `Encoding`, which reports it.
        return _LEGACY_CLASSES_BY_KIND.get(kind, Encoding).from_config(config)


def register_legacy_classes() -> None:
    """Register the loader, and the subclasses so that a loaded model can be saved again."""
    keras.saving.register_keras_serializable("qc_keras", _LEGACY_CLASS_NAME)(_LegacyLoader)
    for kind, legacy_class in _LEGACY_CLASSES_BY_KIND.items():
        keras.saving.register_keras_serializable("qc_keras.legacy", kind)(legacy_class)
