"""Noise models for `engines.Native(noise=...)`. This package does not import Keras."""

from qc_keras.noise.aer_model import AerNoise
from qc_keras.noise.all_to_all import AllToAll
from qc_keras.noise.base import Noise
from qc_keras.noise.calibrated import Calibrated
from qc_keras.noise.cirq_model import CirqNoise
from qc_keras.noise.conversion import as_noise
from qc_keras.noise.serialization import deserialize_noise, serialize_noise

__all__ = [
    "AerNoise",
    "AllToAll",
    "Calibrated",
    "CirqNoise",
    "Noise",
    "as_noise",
    "deserialize_noise",
    "serialize_noise",
]
