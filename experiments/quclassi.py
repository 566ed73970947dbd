"""The QuClassi models that the experiments compare, and their training and scoring."""

from typing import Any

import keras
import numpy as np

import qc_keras as qck
from experiments.data import Split
from experiments.scoring import SHOTS, time_call
from experiments.store import Record
from qc_keras.estimator.scoring import compute_costs

#: The paper's recipe; the default recipe on the same circuit; and the default recipe with an
#: automatic `states_per_class`.
MODELS: dict[str, dict[str, Any]] = {
    "paper": {"recipe": "paper", "states_per_class": 1},
    "one state": {"encoding": "dual", "states_per_class": 1},
    "many states": {"encoding": "dual"},
}
RECIPES = ("paper", "one state")


def train_model(
    split: Split,
    model: str,
    seed: int,
    callbacks: list[keras.callbacks.Callback] | None = None,
    **settings: Any,
) -> tuple[qck.QuClassiClassifier, Record]:
    """Fit one of `MODELS`, and return it with its test scores."""
    classifier = qck.QuClassiClassifier(random_state=seed, **(MODELS[model] | settings))
    _, seconds = time_call(lambda: classifier.fit(split.x, split.y, callbacks=callbacks))
    return classifier, {
        "exact": score_on_engine(qck.engines.Native(), classifier, split),
        "shots": score_on_engine(qck.engines.Native(SHOTS, seed), classifier, split),
        **compute_costs(classifier.pqc_),
        "rows": len(split.y),
        "test_rows": len(split.y_test),
        "fit_seconds": seconds,
    }


def evaluate_model(split: Split, model: str, seed: int, **settings: Any) -> Record:
    _, record = train_model(split, model, seed, **settings)
    return record


def score_on_engine(
    engine: qck.engines.Engine, classifier: qck.QuClassiClassifier, split: Split
) -> float:
    return split.compute_accuracy(classifier.with_engine(engine).predict(split.x_test))


def train_with_curves(
    split: Split, model: str, seed: int, **settings: Any
) -> tuple[qck.QuClassiClassifier, Record, qck.plots.BlochTrail]:
    """Train, and record the exact test accuracy and per-class training loss from epoch 0 on."""
    trail = qck.plots.BlochTrail()
    classifier, record = train_model(split, model, seed, [trail], **settings)
    layer = qck.with_engine(classifier.pqc_, qck.engines.Native())
    inputs = classifier.layer_inputs(np.concatenate([split.x, split.x_test]))
    accuracies = []
    losses = []
    for weights in trail.weights:
        layer.set_weights(weights)
        fidelities = keras.ops.convert_to_numpy(layer(inputs))
        train_fidelities, test_fidelities = np.split(fidelities, [len(split.y)])
        accuracies.append(split.compute_accuracy(test_fidelities.argmax(axis=1)))
        losses.append(_compute_class_losses(train_fidelities, split.y))
    return classifier, {**record, "accuracy_by_epoch": accuracies, "loss_by_epoch": losses}, trail


def _compute_class_losses(fidelities: np.ndarray, y: np.ndarray) -> list[float]:
    """Compute each class's mean of -log F over its own rows."""
    return [-np.log(fidelities[y == label, label]).mean() for label in range(fidelities.shape[1])]
