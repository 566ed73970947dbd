"""Copies of layers that keep their compiled code, for later fits and predictions to reuse.

Compilation is most of a small fit's time, and TensorFlow never frees what it has compiled.
"""

import contextlib
import json
import threading
from collections.abc import Callable, Iterator
from typing import Any

import keras

from qc_keras.backend import backend
from qc_keras.estimator.recipes.base import Plan
from qc_keras.estimator.training_model import TrainingModel
from qc_keras.layers import SwapTestPQC
from qc_keras.models import with_engine
from qc_keras.models.inspection import contains_user_code

#: Enough for the searches on a few tables.
_MAX_CACHED_MODELS = 48
#: Config keys that affect only the initial weights, and so not the compiled code.
_INITIALIZATION_KEYS = {"name", "seed", "spread", "initializer", "shared_object_id", "build_config"}

_idle_models: list[tuple[tuple, "CachedModel"]] = []
_lock = threading.Lock()


class CachedModel:
    """A layer, and the training models and inference functions compiled around it."""

    def __init__(self, pqc: SwapTestPQC, is_shared: bool) -> None:
        self.pqc = pqc
        self._is_shared = is_shared
        self._training_models: dict[tuple, TrainingModel] = {}
        self._inference_functions: dict[str, Callable] = {}

    def get_training_model(self, dtype: str, plan: Plan) -> keras.Model:
        """Get a model compiled for `plan`, with an optimizer that has taken no step."""
        key = dtype, plan.loss.objective, plan.optimizer, bool(plan.penalty)
        if key not in self._training_models:
            self._training_models[key] = TrainingModel(self.pqc, dtype, plan, self._is_shared)
        self._training_models[key].reset(plan)
        return self._training_models[key].model

    def discard_training_models(self) -> None:
        """Also remove their weight penalty, which a loaded layer does not have."""
        self._training_models.clear()
        for weight in self.pqc.encoding.weights:
            weight.regularizer = None

    def get_inference_function(self, method_name: str) -> Callable:
        if method_name not in self._inference_functions:
            is_compiled = self.pqc.supports_jit and not contains_user_code(self.pqc)
            self._inference_functions[method_name] = backend.create_inference_function(
                self.pqc, getattr(self.pqc, method_name), is_compiled
            )
        return self._inference_functions[method_name]


@contextlib.contextmanager
def acquire_model(pqc: SwapTestPQC, may_share: bool = True) -> Iterator[CachedModel]:
    """Get exclusive use of a cached model that has the layer's weights.

    A stochastic, noisy or circuit-executing layer bypasses the cache, and is used itself.
    """
    if pqc.is_stochastic or not (may_share and pqc.engine.is_exact_simulator):
        if not hasattr(pqc, "cached_model"):
            pqc.cached_model = CachedModel(pqc, is_shared=False)
        yield pqc.cached_model
        pqc.cached_model.discard_training_models()
        return
    key = _create_cache_key(pqc)
    model = _pop_idle_model(key) or CachedModel(with_engine(pqc, pqc.engine), is_shared=True)
    model.pqc.set_weights(pqc.get_weights())
    yield model
    with _lock:  # after an error the model is not returned, because its state is unknown
        _idle_models.append((key, model))
        del _idle_models[:-_MAX_CACHED_MODELS]


def _pop_idle_model(key: tuple) -> CachedModel | None:
    with _lock:
        for index, (idle_key, _) in enumerate(_idle_models):
            if idle_key == key:
                return _idle_models.pop(index)[1]
    return None


def _create_cache_key(pqc: SwapTestPQC) -> tuple:
    config = json.dumps(_remove_initialization_keys(pqc.get_config()), default=repr)
    weight_specs = [(tuple(weight.shape), weight.trainable) for weight in pqc.weights]
    return type(pqc.encoding), config, pqc.encoding.num_features, weight_specs


def _remove_initialization_keys(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    return {
        key: _remove_initialization_keys(value)
        for key, value in config.items()
        if key not in _INITIALIZATION_KEYS
    }
