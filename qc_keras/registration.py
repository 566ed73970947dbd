"""Registers our classes with Keras when it is imported, since `import qc_keras` defers that."""

import importlib
import pkgutil
import sys
from pathlib import Path
from types import ModuleType

import wrapt


def install_keras_import_hooks() -> None:
    """Install hooks that import `qc_keras.models`, which registers every class, after Keras.

    If a submodule of `qc_keras` is what imports Keras, the hooks wait until that submodule is fully
    initialized, to avoid a circular import.
    """
    submodules = pkgutil.iter_modules([str(Path(__file__).parent)], "qc_keras.")
    pending_modules = {"keras", *(submodule.name for submodule in submodules)} - {__name__}

    def on_import(module: ModuleType) -> None:
        pending_modules.discard(module.__name__)
        # A module that is in `sys.modules` before its hook has run is still being initialized.
        is_initializing = not pending_modules.isdisjoint(sys.modules)
        if "keras" not in pending_modules and not is_initializing:
            importlib.import_module("qc_keras.models")

    for name in sorted(pending_modules):
        wrapt.register_post_import_hook(on_import, name)
