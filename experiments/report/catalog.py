"""The title of each model, and the store that holds each digit set's records."""

from experiments import binary_mnist, multiclass_mnist
from experiments.report.markdown import Records
from experiments.store import ResultStore

#: Each script's store, keyed by script name.
Stores = dict[str, ResultStore]

RECIPE_TITLES = {"paper": "Paper's recipe", "one state": "Dual, one state"}
#: For tables and plots in which the number of states varies.
STATE_SWEEP_TITLES = {**RECIPE_TITLES, "one state": "Dual"}
QUANTUM_TITLES = {
    **RECIPE_TITLES,
    "many states": "Dual, many states",
    "TFQ fair": "TFQ, fair",
    "TFQ tutorial": "TFQ, tutorial",
}
DIGIT_SETS = (*binary_mnist.PAIRS, *multiclass_mnist.DIGIT_SETS)


def get_mnist_records(stores: Stores, digits: str, model: str) -> Records:
    """Get a model's records with 16 features."""
    script = "binary_mnist" if len(digits) == 2 else "multiclass_mnist"
    return stores[script].get_records(digits, model)
