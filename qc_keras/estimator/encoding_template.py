"""A description of the user's `Encoding`, from which the estimator creates its own copies."""

import contextlib
import itertools
import random
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from keras import ops

from qc_keras.encodings import Encoding
from qc_keras.utils.validation import MAX_SEED

_global_generators_lock = threading.RLock()


@dataclass(frozen=True, eq=False)
class EncodingTemplate:
    """The class, config and weights of an encoding. It shares no state with that layer.

    Attributes:
        encoding_class: The layer's class, which may be the user's own subclass.
        config: The result of the layer's `get_config`.
        num_features: The input width that `weights` belong to, or `None` without weights.
        weights: The value of each weight.
        trainable_flags: The `trainable` attribute of each weight, which a Keras config omits.
    """

    encoding_class: type[Encoding]
    config: dict[str, Any]
    num_features: int | None = None
    weights: tuple[np.ndarray, ...] = ()
    trainable_flags: tuple[bool, ...] = ()

    @classmethod
    def from_layer(cls, encoding: Encoding) -> Self:
        """Record the current state of `encoding`."""
        if not (encoding.built and encoding.weights):
            return cls(type(encoding), encoding.get_config())
        return cls(
            type(encoding),
            encoding.get_config(),
            encoding.num_features,
            tuple(ops.convert_to_numpy(weight).copy() for weight in encoding.weights),
            tuple(weight.trainable for weight in encoding.weights),
        )

    @property
    def is_pretrained(self) -> bool:
        return bool(self.weights)

    @property
    def is_custom_class(self) -> bool:
        return not self.encoding_class.__module__.startswith("qc_keras.")

    def fill_seeds(self, seed: int) -> Self:
        """Return a template in which the layer and each of its initializers has a seed."""
        nested_seeds = ((seed + offset) % MAX_SEED for offset in itertools.count(1))
        config = dict(self.config)
        if "seed" in config and config["seed"] is None:
            config["seed"] = seed
        return replace(self, config=_fill_nested_seeds(config, nested_seeds))

    def create_layer(self) -> Encoding:
        """Create a new layer, which is built if the template has weights."""
        encoding = self.encoding_class.from_config(dict(self.config))
        if self.is_pretrained:
            encoding.build((None, self.num_features))
            encoding.set_weights(self.weights)
            for weight, is_trainable in zip(encoding.weights, self.trainable_flags, strict=True):
                weight.trainable = is_trainable
        return encoding

    def check_inputs(self, num_features: int, preprocess: bool) -> None:
        """Raise `ValueError` if the weights would receive other inputs than they were built for."""
        if not self.is_pretrained:
            return
        if preprocess:
            raise ValueError(
                "`encoding` is built, and preprocessing would change the inputs that its weights"
                " were trained on. Set `preprocess=False` and scale `X` as it was scaled then (for"
                " another estimator's encoding, with that estimator's `layer_inputs`), or pass an"
                f" unbuilt Encoding. Received: preprocess={preprocess!r}"
            )
        if num_features != self.num_features:
            raise ValueError(
                f"`X` has {num_features} features, but `encoding` was built with"
                f" {self.num_features}."
            )


@contextlib.contextmanager
def seed_custom_code(template: EncodingTemplate | None, seed: int) -> Iterator[None]:
    """Seed Python's and NumPy's global generators for a user's subclass, and then restore them.

    A subclass may create unseeded initializers in its own code, where `fill_seeds` cannot reach
    them. Keras seeds those from Python's global generator.
    """
    if template is None or not template.is_custom_class:
        yield
        return
    with _global_generators_lock, contextlib.ExitStack() as cleanup:
        cleanup.callback(random.setstate, random.getstate())
        cleanup.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        yield


def _fill_nested_seeds(value: Any, seeds: Iterator[int]) -> Any:
    """Copy a config, with the next of `seeds` for each `seed` entry that is `None`."""
    if isinstance(value, list):
        return [_fill_nested_seeds(item, seeds) for item in value]
    if not isinstance(value, dict):
        return value
    config = {key: _fill_nested_seeds(item, seeds) for key, item in value.items()}
    if "seed" in config and config["seed"] is None:
        config["seed"] = next(seeds)
    return config
