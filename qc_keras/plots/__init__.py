"""Matplotlib plots of a trained model. Each function takes or creates axes, and returns them.

`model` is a fitted `QuClassiClassifier` or a `Pipeline` that ends in one, or a `SwapTestPQC` or a
Keras model that ends in one. Plots always use a simulator, and send nothing to a device.
"""

from qc_keras.plots.bloch import BlochTrail, bloch_spheres
from qc_keras.plots.boundary import decision_boundary
from qc_keras.plots.comparison import model_comparison
from qc_keras.plots.curves import training_curves
from qc_keras.plots.diagram import circuit
from qc_keras.plots.robustness import accuracy_against_noise, accuracy_against_shots
from qc_keras.plots.scores import confusion_matrix, fidelity_distributions

__all__ = [
    "BlochTrail",
    "accuracy_against_noise",
    "accuracy_against_shots",
    "bloch_spheres",
    "circuit",
    "confusion_matrix",
    "decision_boundary",
    "fidelity_distributions",
    "model_comparison",
    "training_curves",
]
