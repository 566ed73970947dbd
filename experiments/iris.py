"""Figures 6 and 7: Iris, by ansatz and by epoch, compared with small classical networks."""

from collections.abc import Callable
from functools import partial
from typing import Any

from experiments import data, quclassi
from experiments.baselines import classical, tfq_fair
from experiments.store import TFQ_MODULES, Record, ResultStore

TASK = "iris"
ANSATZE = ("S", "SD", "SDE")
DNN_SIZES = (12, 28, 56, 112)
LONG_RUN_EPOCHS = 200
# Each seed draws its own 45 test rows, so the default of three seeds would be too noisy.
_SEED_COUNT = 5


def run_experiment(store: ResultStore) -> None:
    def measure_model(
        name: str,
        evaluate: Callable[..., Record],
        required_modules: tuple[str, ...] = (),
        **settings: Any,
    ) -> None:
        def run_trial(seed: int) -> Record:
            return evaluate(data.load_iris(seed), seed=seed, **settings)

        store.measure(TASK, name, run_trial, _SEED_COUNT, required_modules)

    epochs = store.select(None, quick=5)
    for recipe in quclassi.RECIPES:
        measure_model(f"{recipe} S", _evaluate_with_curves, model=recipe, epochs=epochs)
    for ansatz in store.select(ANSATZE[1:], quick=ANSATZE[1:2]):
        for recipe in store.select(quclassi.RECIPES, quick=("paper",)):
            evaluate = partial(quclassi.evaluate_model, model=recipe, ansatz=ansatz, epochs=epochs)
            measure_model(f"{recipe} {ansatz}", evaluate)
    if not store.is_quick:
        measure_model("many states", quclassi.evaluate_model, model="many states")
        # This shows whether the recipe has converged within its default epochs.
        measure_model(
            "paper, longer", quclassi.evaluate_model, model="paper", epochs=LONG_RUN_EPOCHS
        )
    tfq_steps = store.select(150, quick=5)
    measure_model("TFQ fair", tfq_fair.evaluate_model, TFQ_MODULES, steps=tfq_steps)
    for size in DNN_SIZES:
        evaluate = partial(classical.evaluate_paper_dnn, num_parameters=size)
        measure_model(f"DNN-{size}", evaluate)
        # QuClassi takes one step per row, which is 26 times as many as at batch size 32.
        measure_model(f"DNN-{size}, batch 1", evaluate, batch_size=1)
        measure_model(f"DNN-{size}, tuned", classical.evaluate_tuned_dnn, num_parameters=size)
    measure_model("logistic", classical.evaluate_logistic_regression)


def _evaluate_with_curves(split: data.Split, **settings: Any) -> Record:
    _, record, _ = quclassi.train_with_curves(split, **settings)
    return record
