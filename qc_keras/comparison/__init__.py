"""Compares models on the same cross-validation folds."""

from qc_keras.comparison.cross_validation import compare, usual_models
from qc_keras.comparison.results import Comparison

__all__ = ["Comparison", "compare", "usual_models"]
