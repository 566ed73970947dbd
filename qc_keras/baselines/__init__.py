"""Self-tuning scikit-learn classifiers to compare QuClassi with."""

from qc_keras.baselines.base import Baseline
from qc_keras.baselines.classical import LogisticBaseline, RBFBaseline
from qc_keras.baselines.fidelity_svm import FidelitySVC
from qc_keras.baselines.tfq import TFQClassifier

__all__ = ["Baseline", "FidelitySVC", "LogisticBaseline", "RBFBaseline", "TFQClassifier"]
