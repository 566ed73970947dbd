"""Every model on one set of digits with 16 features, as Figures 9 and 10 both need."""

from functools import partial

from experiments import data, quclassi
from experiments.baselines import classical, tfq_fair
from experiments.store import TFQ_MODULES, ResultStore

_NUM_FEATURES = 16


def compare_models(store: ResultStore, digits: str, dnn_sizes: tuple[int, ...]) -> None:
    measure = partial(store.measure, digits)
    split = data.load_components(digits, _NUM_FEATURES, store.is_quick)
    for model in quclassi.MODELS:
        settings: dict = {"epochs": store.select(None, quick=8)}
        if store.is_quick and model == "many states":
            settings["states_per_class"] = 3
        measure(model, partial(quclassi.evaluate_model, split, model, **settings))
    if digits != data.ALL_DIGITS and not store.is_quick:
        # The paper does not say which images its PCA is fitted on. Its authors' example uses all.
        pca_split = data.load_components(
            digits, _NUM_FEATURES, store.is_quick, pca_digits=data.ALL_DIGITS
        )
        measure("paper, shared PCA", partial(quclassi.evaluate_model, pca_split, "paper"))

    trial = partial(tfq_fair.evaluate_model, split, steps=store.select(150, quick=5))
    measure("TFQ fair", trial, seed_count=1, required_modules=TFQ_MODULES)
    for size in dnn_sizes:
        measure(f"DNN-{size}", partial(classical.evaluate_paper_dnn, split, size))
        measure(f"DNN-{size}, tuned", partial(classical.evaluate_tuned_dnn, split, size))
    measure("logistic", partial(classical.evaluate_logistic_regression, split), seed_count=1)
