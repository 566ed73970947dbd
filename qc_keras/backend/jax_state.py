"""Keeps a model's weights when a step fails on JAX.

Keras's loops move the values out of the variables into a `state` tuple, and donate its buffers to
each compiled step. If a step raises, Keras does not put them back.
"""

import contextlib
import itertools
import signal
import threading
from collections.abc import Iterator
from typing import Any

import jax
import keras

from qc_keras.backend.keras_internals import find_running_loops
from qc_keras.backend.monitoring import MonitoredStep
from qc_keras.backend.tracing import run_outside_trace


def has_value(variable: keras.Variable) -> bool:
    try:
        return not variable.value.is_deleted()
    except TypeError:  # the loop has emptied it, so Keras calls a missing initializer
        return False


def list_state_variables(model: keras.Model, group_count: int) -> list[list[keras.Variable]]:
    """List the variables behind the state of a predict (2), test (3) or train step (4 groups)."""
    groups = [model.trainable_variables, model.non_trainable_variables]
    if group_count == 4:
        groups.append(model.optimizer.variables)
    if group_count >= 3:
        groups.append(model.metrics_variables)
    return groups


def _pair_state(model: keras.Model, state: tuple) -> list[tuple[keras.Variable, jax.Array]]:
    variables = itertools.chain(*list_state_variables(model, len(state)))
    return list(zip(variables, itertools.chain(*state), strict=True))


def _create_scope(model: keras.Model, state: tuple) -> keras.StatelessScope:
    return keras.StatelessScope(_pair_state(model, state))


def restore_variables(model: keras.Model, state: tuple) -> None:
    """Give each variable that has no value its value from `state`."""
    missing_values = [pair for pair in _pair_state(model, state) if not has_value(pair[0])]
    model.state_sync()  # or Keras would later write an older state over the variables
    for variable, value in missing_values:
        variable.assign(value)


@contextlib.contextmanager
def restore_variables_on_error() -> Iterator[None]:
    """Restore the variables of the Keras loop that runs this block, if the block raises."""
    try:
        yield
    except BaseException:
        for loop in find_running_loops():
            if loop.state is not None:
                run_outside_trace(restore_variables, loop.model, loop.state)
        raise


class MonitoredStatelessStep(MonitoredStep):
    """A step function that takes the state and an iterator, and returns the new state."""

    def __call__(self, *arguments: Any) -> Any:
        state, iterator = arguments
        try:
            data = next(iterator)
            if self.monitor.needs_first_batch:
                with _create_scope(self.model, state):
                    self.monitor.on_first_batch(self._split_batches(data)[0])
            with _defer_interrupt(is_enabled=self.is_compiled):
                result, state = self.function(state, iter([data]))
            if self.monitor.is_active and self.monitor.needs_replay(result):
                for batch in self._split_batches(data):
                    with _create_scope(self.model, state):
                        self.monitor.replay_batch(batch)
        except BaseException:
            restore_variables(self.model, state)
            raise
        return result, state

    def _split_batches(self, data: Any) -> list[Any]:
        """Undo the stacking that Keras does for `steps_per_execution`."""
        batch_count = self.model.steps_per_execution
        if batch_count == 1:
            return [data]
        if isinstance(data, list):
            return data
        return [jax.tree.map(lambda array, i=i: array[i], data) for i in range(batch_count)]


@contextlib.contextmanager
def _defer_interrupt(is_enabled: bool) -> Iterator[None]:
    """Delay Ctrl-C until the block ends. Within a compiled step it would lose the new state."""
    if not is_enabled or threading.current_thread() is not threading.main_thread():
        yield
        return
    received_signals: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: received_signals.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received_signals:
            signal.raise_signal(signal.SIGINT)
