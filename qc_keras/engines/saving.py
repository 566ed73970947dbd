"""Serializes a model's engine. An engine that could cost money or hold a secret is left out."""

import contextlib
import warnings
from typing import Any

from qc_keras.engines.base import Engine
from qc_keras.engines.native import Native
from qc_keras.engines.tfq import TFQ
from qc_keras.exceptions import EngineLeftOutWarning

_SAVED_ENGINES: dict[str, type[Engine]] = {"Native": Native, "TFQ": TFQ}


def serialize_engine(engine: Engine) -> dict[str, Any]:
    if type(engine) in _SAVED_ENGINES.values():
        with contextlib.suppress(TypeError):  # a noise model with no Cirq JSON
            return {"kind": type(engine).__name__, "options": engine.get_config()}
    return {"left_out": engine.name}


def deserialize_engine(config: dict[str, Any]) -> Engine:
    if "kind" in config:
        with contextlib.suppress(ImportError):
            return _SAVED_ENGINES[config["kind"]].from_config(config["options"])
    name = config.get("left_out") or f"{config['kind']} (not installed here)"
    warnings.warn(
        f"This model was saved on the engine {name}, and now runs on the exact Native simulator."
        " Use qc_keras.with_engine to move it to another engine.",
        EngineLeftOutWarning,
        stacklevel=2,
    )
    return Native()
