"""Every private name that qc_keras uses from libraries other than Keras and its backends.

`tests/backend/test_internals.py` pins each.
"""

import argparse
from typing import Any

ArgumentGroup = argparse._ArgumentGroup


def with_exponent(eigen_gate: Any, exponent: Any) -> Any:
    """Copy a Cirq gate with another exponent. Unlike `**`, this keeps the gate's class."""
    return eigen_gate._with_exponent(exponent)


def get_eigen_components(eigen_gate: Any) -> list[tuple[float, Any]]:
    """Get a Cirq gate's eigenvalues, in half turns, each with its projector."""
    return eigen_gate._eigen_components()


def get_ibm_instance(backend: Any) -> str:
    """Get the CRN of the instance that pays for an `IBMBackend`'s jobs."""
    return backend._instance


def get_ibm_session(backend: Any) -> Any:
    """Get the `requests` session that submits an `IBMBackend`'s jobs."""
    return backend._api_client._session


def get_aer_noise_passes(noise_model: Any) -> list[tuple[Any, tuple[type, ...]]]:
    """Get an Aer noise model's transpiler passes, each with the instruction types it acts on."""
    passes = noise_model._custom_noise_passes
    return [(noise_pass, tuple(getattr(noise_pass, "_ops", ()))) for noise_pass in passes]


def validate_sample_weight(sample_weight: Any, labels: Any) -> Any:
    """Validate `sample_weight` as scikit-learn's estimators do, with the same errors."""
    from sklearn.utils.validation import _check_sample_weight

    return _check_sample_weight(sample_weight, labels, dtype=float, ensure_non_negative=True)


def parse_arff(text: str) -> tuple[list[tuple[str, str | list[str]]], list[list[Any]]]:
    """Parse ARFF into (name, type) pairs and dense rows, or raise `ValueError`.

    This is the parser behind scikit-learn's `fetch_openml`. SciPy's public one rejects string
    attributes, sparse rows and non-ASCII categories.
    """
    from sklearn.externals import _arff

    try:
        document = _arff.loads(text)
    except _arff.ArffException as error:
        # Its `__str__` fails if the offending value contains a percent sign.
        message = (error.message or "").replace("%d", str(error.line))
        raise ValueError(message) from None
    return document["attributes"], document["data"]
