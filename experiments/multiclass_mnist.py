"""Figure 10: three to ten digits, compared with TFQ and classical networks."""

from experiments import data, digit_sets
from experiments.store import ResultStore

DIGIT_SETS = ("036", "136", "0369", "01369", data.ALL_DIGITS)
DNN_SIZES = (306, 1308)


def run_experiment(store: ResultStore) -> None:
    for digits in store.select(DIGIT_SETS, quick=DIGIT_SETS[:1]):
        digit_sets.compare_models(store, digits, DNN_SIZES)
