"""`compare`: its statistics, output formats, cache and command."""

import csv
import importlib.util
import io
import json

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import make_circles
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import qc_keras as qck
from qc_keras.exceptions import QCKerasWarning
from tests.cli.test_commands import run_command, run_successfully

X, Y = make_circles(120, noise=0.15, factor=0.4, random_state=0)
#: Special to spreadsheets, LaTeX and Matplotlib.
MARKUP_NAME = r"=1&$x_{2}$ \input%"
MODELS = {
    "neighbours": KNeighborsClassifier(),
    MARKUP_NAME: KNeighborsClassifier(1),
    "dummy": DummyClassifier(),
}
#: Nadeau and Bengio's factor on the standard error, for 12 folds of 30 test and 90 training rows.
CORRECTION = np.sqrt(1 + 12 * 30 / 90)


@pytest.fixture(scope="module")
def comparison():
    return qck.compare(X, Y, MODELS, folds=4, repeats=3, title=MARKUP_NAME)


def compute_fold_accuracies(model_name):
    splitter = RepeatedStratifiedKFold(n_splits=4, n_repeats=3, random_state=0)
    return cross_val_score(MODELS[model_name], X, Y, cv=splitter)


def test_accuracy_matches_cross_val_score(comparison):
    expected = compute_fold_accuracies("neighbours").mean()
    assert comparison.summary()[0]["accuracy"] == pytest.approx(expected)


def test_statevectors_reach_the_models_in_cirq_order():
    quantum_info = pytest.importorskip("qiskit.quantum_info")

    class SecondAmplitudeClassifier(DummyClassifier):
        def predict(self, X):
            return abs(X[:, 1]).round().astype(int)

    # Qiskit's "10" has qubit 1 set, which is index 1 in Cirq's order.
    states = [quantum_info.Statevector.from_label(label) for label in ["01", "10"] * 2]
    comparison = qck.compare(states, [0, 1] * 2, {"probe": SecondAmplitudeClassifier()}, folds=2)
    assert comparison.summary()[0]["accuracy"] == 1


def test_interval_uses_the_corrected_variance(comparison):
    standard_error = stats.sem(compute_fold_accuracies("neighbours")) * CORRECTION
    expected = stats.t.ppf(0.975, 11) * standard_error
    assert comparison.summary()[0]["half_interval"] == pytest.approx(expected)


def test_p_values_are_from_a_corrected_paired_test_against_the_first_model(comparison):
    result = stats.ttest_rel(*map(compute_fold_accuracies, ["neighbours", MARKUP_NAME]))
    expected = 2 * stats.t.sf(abs(result.statistic / CORRECTION), 11)
    p_values = [summary["p_value"] for summary in comparison.summary()]
    assert p_values[0] is None
    assert p_values[1] == pytest.approx(expected)
    assert p_values[2] < 1e-3


def test_balanced_accuracy_of_a_constant_classifier_is_one_half(comparison):
    assert comparison.summary()[2]["balanced_accuracy"] == 0.5


def test_csv_escapes_formulas(comparison):
    rows = list(csv.DictReader(io.StringIO(comparison.to_csv())))
    assert rows[1]["model"] == f"'{MARKUP_NAME}"


def test_latex_escapes_the_title_and_model_names(comparison):
    assert comparison.to_latex().count(r"=1\&\$x\_\{2\}\$ \textbackslash{}input\%") == 2


def test_json_and_text_keep_model_names(comparison):
    assert json.loads(comparison.to_json())["summary"][1]["model"] == MARKUP_NAME
    assert MARKUP_NAME in str(comparison)


def test_plot_escapes_math_text(comparison):
    ax = qck.plots.model_comparison(comparison)
    ax.figure.canvas.draw()
    assert ax.get_yticklabels()[1].get_text() == MARKUP_NAME.replace("$", r"\$")


class CountingClassifier(DummyClassifier):
    """Counts the fits of all its clones, and raises `KeyboardInterrupt` in one of them."""

    fit_count = 0
    interrupted_fit = None

    def fit(self, X, y):
        CountingClassifier.fit_count += 1
        if self.fit_count == self.interrupted_fit:
            raise KeyboardInterrupt
        return super().fit(X, y)


@pytest.fixture
def counting_models(monkeypatch):
    monkeypatch.setattr(CountingClassifier, "fit_count", 0)
    return {"counting": CountingClassifier()}


def test_interrupted_run_resumes_from_the_cache(counting_models, tmp_path, monkeypatch):
    monkeypatch.setattr(CountingClassifier, "interrupted_fit", 5)
    with pytest.raises(KeyboardInterrupt):
        qck.compare(X, Y, counting_models, folds=6, cache=tmp_path)
    with pytest.warns(QCKerasWarning, match="4 of 6"):
        qck.compare(X, Y, counting_models, folds=6, cache=tmp_path)
    assert CountingClassifier.fit_count == 7


def test_cache_is_not_reused_for_other_data(counting_models, tmp_path):
    qck.compare(X, Y, counting_models, folds=2, cache=tmp_path)
    qck.compare(X + 1, Y, counting_models, folds=2, cache=tmp_path)
    assert CountingClassifier.fit_count == 4


def test_dask_backend_gives_the_same_accuracies(comparison):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.Client(processes=False, dashboard_address=None, protocol="inproc://"),
        joblib.parallel_config(backend="dask"),
    ):
        parallel_comparison = qck.compare(X, Y, MODELS, folds=4, repeats=3, n_jobs=2)
    expected = [summary["accuracy"] for summary in comparison.summary()]
    assert [summary["accuracy"] for summary in parallel_comparison.summary()] == expected


def test_command_runs_and_warns_without_tfq(tmp_path, monkeypatch):
    create_models = qck.comparison.usual_models
    find_spec = importlib.util.find_spec

    def create_fast_models(*args):
        models = create_models(*args)
        models["QuClassi"].set_params(encoding="dual", states_per_class=1, epochs=2)
        models["QuClassi, the paper's recipe"].set_params(epochs=2)
        return models

    def find_spec_without_tfq(name, *args):
        return None if name == "tensorflow_quantum" else find_spec(name, *args)

    monkeypatch.setattr(importlib.util, "find_spec", find_spec_without_tfq)
    monkeypatch.setattr(qck.comparison, "usual_models", create_fast_models)
    outputs = [f"-o{tmp_path / name}" for name in ("result.csv", "result.tex", "result.png")]
    result = run_successfully("compare", "iris", "--folds", 2, "--json", *outputs)
    summaries = json.loads(result.out)["summary"]
    assert "TensorFlow Quantum is left out" in result.err
    assert len(summaries) == 5
    assert (summaries[0]["qubits"], summaries[0]["circuits"]) == (5, 3)
    assert summaries[0]["accuracy_at_shots"] > 0.8
    assert len(list(tmp_path.glob("result.*"))) == 3


def test_command_rejects_more_folds_than_rows_in_a_class():
    assert "each class needs at least 51 rows" in run_command("compare", "iris", "--folds", 51).err


def test_column_types_are_inferred_once_from_all_rows():
    # Within one fold, these values would be too scattered to be categories.
    y = np.arange(24) % 2
    table = pd.DataFrame({"id": range(24), "site": [f"s{index % 12}" for index in range(24)]})
    models = {"logistic": qck.baselines.LogisticBaseline()}
    with pytest.warns(qck.exceptions.DataWarning, match=r"Left out 'id' \(identifier\)\."):
        comparison = qck.compare(table, y, models, folds=3)
    assert np.mean([scores["accuracy"] for scores in comparison.scores["logistic"]]) > 0.6
