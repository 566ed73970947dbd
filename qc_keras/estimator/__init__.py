"""QuClassi as a scikit-learn classifier, built on the Keras layers."""

from qc_keras.estimator.classifier import QuClassiClassifier
from qc_keras.estimator.storage import is_estimator_file

__all__ = ["QuClassiClassifier", "is_estimator_file"]
