import contextlib

import keras
import pytest
from sklearn.datasets import load_iris

from qc_keras import QuClassiClassifier

ONE_STEP_PARAMS = {
    "encoding": "dual",
    "states_per_class": 1,
    "epochs": 1,
    "batch_size": 1000,
    "random_state": 0,
}


@pytest.fixture(scope="session")
def iris():
    """Iris as a DataFrame with named columns, and string labels."""
    dataset = load_iris(as_frame=True)
    return dataset.data, dataset.target_names[dataset.target]


@pytest.fixture(scope="session")
def fitted_classifier(iris):
    """A classifier with default parameters, fitted on the even rows of Iris."""
    x, y = iris
    return QuClassiClassifier(random_state=0).fit(x[::2], y[::2])


@contextlib.contextmanager
def disable_compilation():
    if keras.backend.backend() == "jax":
        import jax

        with jax.disable_jit():
            yield
    elif keras.backend.backend() == "torch":
        yield
    else:
        import tensorflow as tf

        tf.config.run_functions_eagerly(True)
        try:
            yield
        finally:
            tf.config.run_functions_eagerly(False)


@pytest.fixture
def single_fold(monkeypatch):
    """Makes the search validate on one fold."""
    monkeypatch.setattr("qc_keras.estimator.search._ENOUGH_VALIDATION_ROWS", 1)


@pytest.fixture
def create_one_step_classifier(single_fold):
    """A factory of classifiers that train for one step, which is not worth compiling."""
    with disable_compilation():
        yield lambda **overrides: QuClassiClassifier(**ONE_STEP_PARAMS | overrides)
