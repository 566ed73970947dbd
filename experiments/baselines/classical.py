"""Networks with one hidden layer, and logistic regression."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from experiments.data import Split
from experiments.scoring import time_call
from experiments.store import Record
from qc_keras.baselines import LogisticBaseline

_LEARNING_RATES = (0.003, 0.02)
_MIN_ROWS_FOR_ADAM = 1000


def choose_hidden_units(num_parameters: int, split: Split) -> int:
    """Choose the width whose size is nearest to `num_parameters`. Two classes share one output."""
    num_outputs = split.num_classes if split.num_classes > 2 else 1
    parameters_per_unit = split.x.shape[1] + 1 + num_outputs
    return max(1, round((num_parameters - num_outputs) / parameters_per_unit))


def evaluate_paper_dnn(
    split: Split, num_parameters: int, seed: int, batch_size: int = 32, epochs: int = 25
) -> Record:
    """Train with plain SGD at 0.01 on features in [0, 1], as in the paper's section 5.1."""
    split = split.scale_to_unit_range()
    network = MLPClassifier(
        choose_hidden_units(num_parameters, split),
        solver="sgd",
        learning_rate_init=0.01,
        momentum=0,
        alpha=0,
        batch_size=batch_size,
        # An integer would repeat the same shuffle in every epoch.
        random_state=np.random.RandomState(seed),
    )
    classes = np.unique(split.y)
    accuracies = []
    fit_seconds = 0.0
    for _ in range(epochs):
        _, epoch_seconds = time_call(lambda: network.partial_fit(split.x, split.y, classes=classes))
        fit_seconds += epoch_seconds
        accuracies.append(split.compute_accuracy(network.predict(split.x_test)))
    return {
        "exact": accuracies[-1],
        "parameters": _count_parameters(network),
        "fit_seconds": fit_seconds,
        "accuracy_by_epoch": accuracies,
    }


def evaluate_tuned_dnn(split: Split, num_parameters: int, seed: int) -> Record:
    """Train on standardised features. Validation selects Adam's learning rate and last epoch."""
    split = split.transform(StandardScaler().fit(split.x))
    hidden_units = choose_hidden_units(num_parameters, split)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network, seconds = time_call(lambda: _fit_tuned_dnn(split, hidden_units, seed))
    return {
        "exact": split.compute_accuracy(network.predict(split.x_test)),
        "parameters": _count_parameters(network),
        "fit_seconds": seconds,
    }


def _fit_tuned_dnn(split: Split, hidden_units: int, seed: int) -> MLPClassifier:
    if len(split.y) < _MIN_ROWS_FOR_ADAM:
        # There are too few rows for a validation split. Unlike ReLU, tanh has no dead units.
        network = MLPClassifier(
            hidden_units, solver="lbfgs", activation="tanh", alpha=0.1, random_state=seed
        )
        return network.fit(split.x, split.y)
    candidates = [
        MLPClassifier(
            hidden_units,
            learning_rate_init=learning_rate,
            batch_size=256,
            early_stopping=True,
            random_state=seed,
        ).fit(split.x, split.y)
        for learning_rate in _LEARNING_RATES
    ]
    return max(candidates, key=lambda network: network.best_validation_score_)


def evaluate_logistic_regression(split: Split, seed: int = 0) -> Record:
    model = LogisticBaseline(random_state=seed)
    _, seconds = time_call(lambda: model.fit(split.x, split.y))
    return {
        "exact": split.compute_accuracy(model.predict(split.x_test)),
        "parameters": model.costs_["parameters"],
        "fit_seconds": seconds,
    }


def _count_parameters(network: MLPClassifier) -> int:
    return sum(weights.size for weights in (*network.coefs_, *network.intercepts_))
