"""QuClassi as Keras layers."""

from qc_keras.encodings import Encoding
from qc_keras.layers.ansatz import Ansatz
from qc_keras.layers.preprocessing import IdentityPreprocessing, Preprocessing
from qc_keras.layers.swap_test import SwapTestPQC, quantum_layers

__all__ = [
    "Ansatz",
    "Encoding",
    "IdentityPreprocessing",
    "Preprocessing",
    "SwapTestPQC",
    "quantum_layers",
]
