"""Engines compute fidelities: exactly, by sampling a simulator, or on a device."""

from qc_keras.engines.base import DEFAULT_SHOTS, Engine
from qc_keras.engines.circuit_engine import CircuitEngine
from qc_keras.engines.device_engine import DeviceEngine
from qc_keras.engines.ibm import IBM
from qc_keras.engines.ionq import IonQ
from qc_keras.engines.native import Native
from qc_keras.engines.sampler import Sampler
from qc_keras.engines.tfq import TFQ

__all__ = [
    "DEFAULT_SHOTS",
    "IBM",
    "TFQ",
    "CircuitEngine",
    "DeviceEngine",
    "Engine",
    "IonQ",
    "Native",
    "Sampler",
]
