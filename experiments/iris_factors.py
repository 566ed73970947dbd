"""Why the paper's recipe scores below the paper's Iris accuracy: vary one factor at a time.

Every variant is reported and none is selected, so nothing is tuned on the test rows.
"""

import functools
from dataclasses import dataclass, replace

import keras
import numpy as np
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

import qc_keras as qck
from experiments.data import Split
from experiments.store import Record, ResultStore

TASK = "iris"
BASELINE_VARIANT = "The paper's recipe"
SMALL_SPLIT_VARIANT = "26 test flowers, not stratified"
_SEED_COUNT = 30


@dataclass(frozen=True)
class Variant:
    test_rows: int = 45
    is_stratified: bool = True
    #: The range that each feature is scaled to.
    feature_range: tuple[float, float] = (0, 1)
    divides_by_maximum: bool = False
    #: Whether `adapt` initialises the states. Otherwise their angles are uniform in [0, pi].
    initializes_from_data: bool = False
    #: Indices into (sepal length, sepal width, petal length, petal width). RY encodes the first
    #: and the third.
    feature_order: tuple[int, ...] = (0, 1, 2, 3)
    epochs: int = 25
    has_exact_gradients: bool = False
    objective: str = "own_class"


#: Keyed by factor, then by the difference from the paper's recipe.
VARIANTS: dict[str, dict[str, Variant]] = {
    "": {BASELINE_VARIANT: Variant()},
    "Split": {SMALL_SPLIT_VARIANT: Variant(test_rows=26, is_stratified=False)},
    "Scaling": {
        "Divided by each feature's maximum": Variant(divides_by_maximum=True),
        "To [0.15, 0.85], off the poles": Variant(feature_range=(0.15, 0.85)),
    },
    "Start": {"On each class's mean": Variant(initializes_from_data=True)},
    "Feature order": {
        "Widths on RY, lengths on RZ": Variant(feature_order=(1, 0, 3, 2)),
        "Sepals on RY, petals on RZ": Variant(feature_order=(0, 2, 1, 3)),
        "Petals on RY, sepals on RZ": Variant(feature_order=(2, 0, 3, 1)),
    },
    "Steps": {
        "100 epochs": Variant(epochs=100),
        "Exact gradients, not Eq. 15": Variant(has_exact_gradients=True),
    },
    "Loss": {"The softmax of 10 F": Variant(objective="softmax")},
}


def run_experiment(store: ResultStore) -> None:
    for variants in store.select(VARIANTS.values(), quick=[VARIANTS[""]]):
        for name, variant in variants.items():
            store.measure(TASK, name, functools.partial(_evaluate_variant, variant), _SEED_COUNT)


@functools.cache
def _get_compiled_model(has_exact_gradients: bool, objective: str) -> qck.Sequential:
    """Get a model that many fits share, which is safe because plain SGD has no slot variables."""
    rule = None if has_exact_gradients else qck.differentiators.EpochShift()
    model = qck.Sequential([keras.Input((4,)), qck.layers.SwapTestPQC(3, differentiator=rule)])
    model.compile(keras.optimizers.SGD(0.01), qck.losses.FidelityCrossentropy(objective, 10))
    return model


def _load_split(variant: Variant, seed: int) -> Split:
    x, y = load_iris(return_X_y=True)
    x, x_test, y, y_test = train_test_split(
        x[:, variant.feature_order],
        y,
        test_size=variant.test_rows,
        stratify=y if variant.is_stratified else None,
        random_state=seed,
    )
    if variant.divides_by_maximum:
        maximum = x.max(axis=0)
        return Split(x / maximum, y, (x_test / maximum).clip(max=1), y_test)
    split = Split(x, y, x_test, y_test).scale_to_unit_range()
    low, high = variant.feature_range
    return replace(split, x=low + (high - low) * split.x, x_test=low + (high - low) * split.x_test)


def _evaluate_variant(variant: Variant, seed: int) -> Record:
    split = _load_split(variant, seed)
    model = _get_compiled_model(variant.has_exact_gradients, variant.objective)
    pqc = model.layers[0]
    pqc.ansatz.angles.assign(np.random.default_rng(seed).uniform(0, np.pi, (3, 1, 4)))
    if variant.initializes_from_data:
        pqc.adapt(split.x, split.y, learn_scale=False)
    model.optimizer.iterations.assign(0)  # the iteration count seeds the shuffle
    model.fit(split.x, split.y, batch_size=1, epochs=variant.epochs, verbose=0)
    train_predictions = model.predict(split.x, verbose=0).argmax(axis=1)
    test_predictions = model.predict(split.x_test, verbose=0).argmax(axis=1)
    return {
        "exact": split.compute_accuracy(test_predictions),
        "training": 100 * np.mean(train_predictions == split.y),
    }
