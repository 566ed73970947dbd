"""QuClassi, a quantum classifier, as Keras layers over Cirq and TensorFlow Quantum."""

import importlib
from typing import TYPE_CHECKING, Any

from qc_keras import registration

if TYPE_CHECKING:
    from qc_keras import (
        baselines,
        callbacks,
        circuits,
        comparison,
        data,
        datasets,
        differentiators,
        engines,
        exceptions,
        hardware,
        layers,
        losses,
        noise,
        plots,
    )
    from qc_keras.comparison import compare
    from qc_keras.estimator import QuClassiClassifier
    from qc_keras.kernel import FidelityKernel
    from qc_keras.models import Model, Sequential, with_engine

__version__ = "0.2.0"
__all__ = [
    "FidelityKernel",
    "Model",
    "QuClassiClassifier",
    "Sequential",
    "baselines",
    "callbacks",
    "circuits",
    "compare",
    "comparison",
    "data",
    "datasets",
    "differentiators",
    "engines",
    "exceptions",
    "hardware",
    "layers",
    "losses",
    "noise",
    "plots",
    "with_engine",
]
_HOMES = {
    **dict.fromkeys(("Model", "Sequential", "with_engine"), "models"),
    "QuClassiClassifier": "estimator",
    "FidelityKernel": "kernel",
    "compare": "comparison",
}


def __getattr__(name: str) -> Any:
    """Everything loads on first use, since Keras takes seconds."""
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


registration.install_keras_import_hooks()
