"""The default estimator on MNIST and on small tabular datasets, and the layer on all pixels."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import qc_keras as qck
from experiments import data, tabular_datasets
from experiments.data import Split
from experiments.scoring import time_call
from experiments.store import Record, ResultStore
from qc_keras.estimator.scoring import compute_costs

MNIST_TASK = "mnist"
DEFAULT_MODEL = "default"
#: Total shots for one prediction, divided among its circuits.
SHOT_BUDGETS = (8000, 1000)
_VALIDATION_ROWS = 10_000


class MnistModel(NamedTuple):
    title: str
    #: Maps a split and a seed to a record.
    evaluate: Callable[[Split, int], Record]


def run_experiment(store: ResultStore) -> None:
    for name, dataset in (tabular_datasets.STANDARD | tabular_datasets.MANIFOLDS).items():
        if store.is_quick and name != "iris":
            continue
        splits = dataset.load_splits(store.uses_validation)
        trial = partial(_compare_with_svm, splits)
        store.measure(name, DEFAULT_MODEL, trial, seed_count=len(splits))
    if store.is_quick:
        return
    split = data.load_pixels(data.ALL_DIGITS, is_bundled=False)
    if store.uses_validation:
        x, x_validation = np.split(split.x, [-_VALIDATION_ROWS])
        y, y_validation = np.split(split.y, [-_VALIDATION_ROWS])
        split = Split(x, y, x_validation, y_validation)
    for name, model in MNIST_MODELS.items():
        store.measure(MNIST_TASK, name, partial(model.evaluate, split), seed_count=1)


def _score_by_shot_budget(
    model: keras.Model | qck.QuClassiClassifier, predict: Callable[..., np.ndarray], split: Split
) -> Record:
    """Score `model` exactly and at each shot budget. `predict` maps a model to test labels."""
    (pqc,) = qck.layers.quantum_layers(getattr(model, "model_", model))
    record: Record = {
        "exact": split.compute_accuracy(predict(model)),
        "rows": len(split.y),
        **compute_costs(pqc),
    }
    for budget in SHOT_BUDGETS:
        engine = qck.engines.Native(max(1, budget // record["circuits"]), seed=0)
        record[str(budget)] = split.compute_accuracy(predict(qck.with_engine(model, engine)))
    return record


def _evaluate_estimator(split: Split, seed: int, **settings: Any) -> Record:
    classifier = qck.QuClassiClassifier(random_state=seed, **settings)
    _, seconds = time_call(lambda: classifier.fit(split.x, split.y))
    record = _score_by_shot_budget(classifier, lambda model: model.predict(split.x_test), split)
    return record | {"encoding": classifier.encoding_, "fit_seconds": seconds}


def _compare_with_svm(splits: list[Split], split_index: int) -> Record:
    split = splits[split_index]
    svm = make_pipeline(StandardScaler(), SVC()).fit(split.x, split.y)
    record = _evaluate_estimator(split, seed=0)
    return record | {"svm": split.compute_accuracy(svm.predict(split.x_test))}


def _evaluate_mlp(split: Split, seed: int, num_components: int, hidden_units: int) -> Record:
    """Evaluate one hidden layer, with about as many weights as the re-uploading model."""
    network = MLPClassifier(
        [hidden_units], alpha=0.01, early_stopping=True, max_iter=60, random_state=seed
    )
    model = make_pipeline(PCA(num_components, random_state=0), network)
    model.fit(split.x, split.y)
    return {
        "exact": split.compute_accuracy(model.predict(split.x_test)),
        "parameters": sum(array.size for array in network.coefs_ + network.intercepts_),
    }


def _evaluate_convolutional(split: Split, seed: int) -> Record:
    keras.utils.set_random_seed(seed)
    layers = [
        keras.layers.Reshape((28, 28, 1)),
        keras.layers.Conv2D(16, 5, activation="relu"),
        keras.layers.MaxPooling2D(),
        keras.layers.Conv2D(32, 5, activation="relu"),
        keras.layers.MaxPooling2D(),
        keras.layers.Flatten(),
        keras.layers.Dropout(0.3),
        keras.layers.Dense(16, activation="sigmoid"),
        qck.layers.SwapTestPQC(num_classes=10),
    ]
    return _evaluate_layers(layers, split, sharpness=20, epochs=12, batch_size=128)


def _evaluate_on_pixels(
    split: Split, seed: int, ansatz: str, states_per_class: int, epochs: int
) -> Record:
    keras.utils.set_random_seed(seed)
    encoding = qck.layers.Encoding(trainable_scale=True)
    pqc = qck.layers.SwapTestPQC(10, encoding, ansatz, states_per_class)
    pqc.adapt(split.x, split.y)
    return _evaluate_layers([pqc], split, sharpness=40, epochs=epochs, batch_size=256)


def _evaluate_layers(
    layers: list[keras.Layer], split: Split, sharpness: float, epochs: int, batch_size: int
) -> Record:
    def predict_labels(model: keras.Model) -> np.ndarray:
        return model.predict(split.x_test, batch_size=500, verbose=0).argmax(axis=1)

    model = qck.Sequential([keras.Input(split.x.shape[1:]), *layers])
    schedule = keras.optimizers.schedules.CosineDecay(3e-3, epochs * len(split.x) // batch_size)
    loss = qck.losses.FidelityCrossentropy(sharpness=sharpness, own_class_weight=0.05)
    model.compile(keras.optimizers.Adam(schedule), loss)
    model.fit(split.x, split.y, batch_size, epochs, verbose=0)
    record = _score_by_shot_budget(model, predict_labels, split)
    record["parameters"] = sum(int(np.prod(weight.shape)) for weight in model.trainable_weights)
    return record


MNIST_MODELS = {
    "16": MnistModel("Default, `n_components=16`", partial(_evaluate_estimator, n_components=16)),
    "64": MnistModel("Default, `n_components=64`", partial(_evaluate_estimator, n_components=64)),
    "16, narrow": MnistModel(
        "Default, `n_components=16, n_qubits=2`",
        partial(_evaluate_estimator, n_components=16, n_qubits=2),
    ),
    "64, narrow": MnistModel(
        "Default, `n_components=64, n_qubits=2`",
        partial(_evaluate_estimator, n_components=64, n_qubits=2),
    ),
    "network, 16": MnistModel(
        "Classical network: 16 components, 328 hidden units",
        partial(_evaluate_mlp, num_components=16, hidden_units=328),
    ),
    "network, 64": MnistModel(
        "Classical network: 64 components, 446 hidden units",
        partial(_evaluate_mlp, num_components=64, hidden_units=446),
    ),
    "SDE": MnistModel(
        'Dual, one state, with `ansatz="SDE"` and 16 components',
        partial(
            _evaluate_estimator, n_components=16, encoding="dual", ansatz="SDE", states_per_class=1
        ),
    ),
    "pixels, S": MnistModel(
        "The layer on all 784 pixels: S, 8 states per class, a trained scale, 3 epochs",
        partial(_evaluate_on_pixels, ansatz="S", states_per_class=8, epochs=3),
    ),
    "pixels, SDE": MnistModel(
        "The same with SDE, one state per class, 2 epochs",
        partial(_evaluate_on_pixels, ansatz="SDE", states_per_class=1, epochs=2),
    ),
    "convolutional": MnistModel(
        "Two convolutions and `Dense(16)`, which do most of the work, before the layer",
        _evaluate_convolutional,
    ),
}
