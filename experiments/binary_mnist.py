"""Figure 9: pairs of digits, compared with TFQ and classical networks."""

from functools import partial

from experiments import data, digit_sets
from experiments.baselines import tfq_tutorial
from experiments.store import TFQ_MODULES, ResultStore

PAIRS = ("15", "36", "38", "39")
DNN_SIZES = (306, 1218)


def run_experiment(store: ResultStore) -> None:
    for digits in store.select(PAIRS, quick=PAIRS[-1:]):
        digit_sets.compare_models(store, digits, DNN_SIZES)
        images = data.load_images(digits, store.is_quick)
        images = images.subsample(max_test_rows=store.select(None, quick=20))
        trial = partial(tfq_tutorial.evaluate_model, images, steps=store.select(100, quick=1))
        store.measure(digits, "TFQ tutorial", trial, seed_count=1, required_modules=TFQ_MODULES)
