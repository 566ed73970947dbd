"""Figure 8: the trajectories of the class states during training on digits 0 and 6."""

from functools import partial

from experiments import data, quclassi
from experiments.store import Record, ResultStore

DIGITS = "06"
EPOCHS = 10
_NUM_FEATURES = 4
# On all the images, the states would converge within the first epoch.
_MAX_ROWS = 200
_PLOTTED_ROWS = 80


def run_experiment(store: ResultStore) -> None:
    split = data.load_components(DIGITS, _NUM_FEATURES, store.is_quick).subsample(_MAX_ROWS)
    for recipe in store.select(quclassi.RECIPES, quick=("paper",)):
        store.measure(DIGITS, recipe, partial(_record_trajectory, split, recipe))


def _record_trajectory(split: data.Split, recipe: str, seed: int) -> Record:
    classifier, record, trail = quclassi.train_with_curves(split, recipe, seed, epochs=EPOCHS)
    if recipe != "paper" or seed != 0:  # only one trajectory is plotted
        return record
    plotted_split = split.subsample(_PLOTTED_ROWS)
    inputs = classifier.layer_inputs(plotted_split.x)
    return {**record, "angles": trail.angles, "inputs": inputs, "labels": plotted_split.y}
