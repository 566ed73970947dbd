"""Import optional dependencies on first use."""

import importlib
from types import ModuleType

_HINTS_BY_EXTRA = {
    "tfq": " TensorFlow Quantum has wheels only for Linux x86-64 and Python 3.12;"
    " elsewhere use engines.Native or engines.Sampler, which give the same fidelities.",
}


def import_extra(module_name: str, extra: str) -> ModuleType:
    """Import `module_name`, or raise an `ImportError` with the command that installs `extra`."""
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        hint = _HINTS_BY_EXTRA.get(extra, "")
        raise ImportError(
            f"The optional dependency {error.name} is not installed. In a clone of qc_keras, run:"
            f' pip install ".[{extra}]" (the extra is qc-keras[{extra}]).{hint}'
        ) from error
