"""The tables of accuracy.md, and the README's headline table."""

from experiments import accuracy, tabular_datasets
from experiments.report.markdown import (
    Records,
    compute_mean,
    format_mean,
    format_range,
    format_table,
)
from experiments.store import ResultStore

#: Column titles, keyed by record key.
Columns = dict[str, str]

_SCORE_COLUMNS = {
    "exact": "Exact",
    **{str(shots): f"{shots:,} shots" for shots in accuracy.SHOT_BUDGETS},
}
_COST_COLUMNS = {"circuits": "Circuits", "qubits": "Qubits"}
_HEADLINE_MODELS = ("16", "64", "64, narrow")


def render_fields(store: ResultStore) -> dict[str, str]:
    cost_columns = _COST_COLUMNS | {"parameters": "Weights"}
    return {
        "mnist": _render_mnist(store, tuple(accuracy.MNIST_MODELS), cost_columns),
        "standard_datasets": _render_datasets(store, tabular_datasets.STANDARD),
        "manifold_datasets": _render_datasets(store, tabular_datasets.MANIFOLDS),
    }


def render_headline(store: ResultStore) -> str:
    return _render_mnist(store, _HEADLINE_MODELS, _COST_COLUMNS)


def _format_cells(records: Records, score_columns: Columns, cost_columns: Columns) -> list[str]:
    score_cells = [format_mean(records, key) for key in score_columns]
    cost_cells = [format_range(records, key) for key in cost_columns]
    return score_cells + cost_cells


def _render_mnist(store: ResultStore, models: tuple[str, ...], cost_columns: Columns) -> str:
    rows = []
    for model in models:
        records = store.get_records(accuracy.MNIST_TASK, model)
        if records:
            cells = _format_cells(records, _SCORE_COLUMNS, cost_columns)
            rows.append([accuracy.MNIST_MODELS[model].title, *cells])
    header = ["MNIST, ten classes", *_SCORE_COLUMNS.values(), *cost_columns.values()]
    return format_table(header, rows)


def _render_datasets(store: ResultStore, datasets: dict[str, tabular_datasets.Dataset]) -> str:
    score_columns = _SCORE_COLUMNS | {"svm": "RBF SVM"}
    rows = []
    dataset_means = []
    for name, dataset in datasets.items():
        records = store.get_records(name, accuracy.DEFAULT_MODEL)
        if records:
            cells = _format_cells(records, score_columns, _COST_COLUMNS)
            rows.append([f"`{name}`", dataset.description, f"{records[0]['rows']:,}", *cells])
            dataset_means.append({key: compute_mean(records, key) for key in score_columns})
    rows.append(["Mean", "", "", *_format_cells(dataset_means, score_columns, _COST_COLUMNS)])
    header = ["Table", "Data", "Training rows", *score_columns.values(), *_COST_COLUMNS.values()]
    return format_table(header, rows)
