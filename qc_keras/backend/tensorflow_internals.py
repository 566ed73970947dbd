"""Every private name of TensorFlow that qc_keras uses."""

import contextlib
from collections.abc import Iterable, Iterator

import tensorflow as tf
from tensorflow.compiler.tf2xla.python.xla import optimization_barrier


def is_in_xla_context() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None


def add_optimization_barrier(tensor: tf.Tensor) -> tf.Tensor:
    """Stop XLA from merging the operation that makes `tensor` into the one that uses it."""
    return optimization_barrier(tensor)[0]


@contextlib.contextmanager
def hide_from_gradient_tapes(variables: Iterable[tf.Variable]) -> Iterator[None]:
    """Stop tapes from watching `variables`. Keras freezes a layer without telling TensorFlow."""
    watched_variables = [variable for variable in variables if variable.trainable]
    for variable in watched_variables:
        variable._trainable = False
    try:
        yield
    finally:
        for variable in watched_variables:
            variable._trainable = True
