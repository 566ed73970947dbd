"""Lets a model inspect the batches that Keras's own loop passes to a step function."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Literal

import keras

Mode = Literal["train", "test", "predict"]


class StepMonitor(ABC):
    """Inspects the steps of one call of `fit`, `evaluate` or `predict`."""

    @property
    @abstractmethod
    def is_active(self) -> bool:
        """Whether it needs to see the next step."""

    @property
    @abstractmethod
    def needs_first_batch(self) -> bool: ...

    @abstractmethod
    def on_first_batch(self, batch: Any) -> None: ...

    @abstractmethod
    def needs_replay(self, result: Any) -> bool:
        """Tell whether a step's logs or outputs may hide an error that XLA could not raise."""

    @abstractmethod
    def replay_batch(self, batch: Any) -> None: ...


class MonitoredStep:
    """Wraps `train_function`, `test_function` or `predict_function`.

    On TensorFlow and PyTorch, these take a list of batches, or an iterator of them.
    """

    def __init__(self, model: keras.Model, function: Callable, monitor: StepMonitor) -> None:
        self.model = model
        self.function = function
        self.monitor = monitor
        self.is_compiled = bool(model.jit_compile)

    def __call__(self, *arguments: Any) -> Any:
        (data,) = arguments
        if not self.monitor.is_active:
            return self.function(data)
        batches = list(itertools.islice(data, self.model.steps_per_execution))
        if not batches:
            raise StopIteration
        if self.monitor.needs_first_batch:
            self.monitor.on_first_batch(batches[0])
        result = self.function(iter(batches) if isinstance(data, Iterator) else batches)
        if self.monitor.needs_replay(result):
            for batch in batches:
                self.monitor.replay_batch(batch)
        return result
