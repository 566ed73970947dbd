"""The stored form of a noise model: `{"kind": ..., "options": ...}`."""

from typing import Any

from qc_keras.noise.aer_model import AerNoise
from qc_keras.noise.all_to_all import AllToAll
from qc_keras.noise.base import Noise
from qc_keras.noise.calibrated import Calibrated
from qc_keras.noise.cirq_model import CirqNoise
from qc_keras.utils.validation import validate_choice

#: Saved models store these keys, so they must not change when a class is renamed.
_CLASSES_BY_KIND: dict[str, type[Noise]] = {
    "AerNoise": AerNoise,
    "AllToAll": AllToAll,
    "Calibrated": Calibrated,
    "CirqNoise": CirqNoise,
}


def serialize_noise(noise: Noise) -> dict[str, Any]:
    """Convert a built-in noise model to JSON values. A subclass raises `TypeError`."""
    for kind, noise_class in _CLASSES_BY_KIND.items():
        if type(noise) is noise_class:
            return {"kind": kind, "options": noise.get_config()}
    raise TypeError(
        f"The noise {noise.name} cannot be saved: its class must be one of"
        f" {list(_CLASSES_BY_KIND)}. Received: {type(noise).__name__}"
    )


def deserialize_noise(config: dict[str, Any]) -> Noise:
    """Recreate a noise model from the output of `serialize_noise`."""
    kind = validate_choice("kind", config["kind"], _CLASSES_BY_KIND)
    return _CLASSES_BY_KIND[kind].from_config(config["options"])
