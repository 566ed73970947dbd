"""Whole models that hold quantum layers."""

from qc_keras.models.migration import with_engine
from qc_keras.models.model import Model, Sequential

__all__ = ["Model", "Sequential", "with_engine"]
