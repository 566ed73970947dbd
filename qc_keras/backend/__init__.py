"""What `keras.ops` leaves to each backend. One subclass of `Backend` is chosen here, once."""

import importlib

import keras

from qc_keras.backend.base import Backend
from qc_keras.backend.seeds import FixedSeed, derive_seed
from qc_keras.backend.tensors import (
    Tensor,
    constant,
    drop_nonfinite_gradients,
    get_dtype,
    get_tiny_value,
    take_rows,
)
from qc_keras.utils.validation import validate_choice

_name = validate_choice("KERAS_BACKEND", keras.backend.backend(), ("tensorflow", "jax", "torch"))
backend: Backend = importlib.import_module(f"{__name__}.{_name}").BACKEND

__all__ = [
    "FixedSeed",
    "Tensor",
    "backend",
    "constant",
    "derive_seed",
    "drop_nonfinite_gradients",
    "get_dtype",
    "get_tiny_value",
    "take_rows",
]
