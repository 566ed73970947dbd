"""Compatibility with scikit-learn's checks, pipelines and grid searches."""

import pickle

import joblib
import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from qc_keras import QuClassiClassifier

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Repeating a row changes the scaling, the folds and the batches; weighting it does not."
    ),
}


@pytest.mark.slow
def test_check_estimator(create_one_step_classifier):
    one_step_failures = {
        "check_class_weight_classifiers": "Needs full training; see the next test."
    }
    results = estimator_checks.check_estimator(
        create_one_step_classifier(),
        expected_failed_checks=EXPECTED_FAILURES | one_step_failures,
        on_skip=None,
    )
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.slow
def test_check_class_weight_classifiers():
    estimator = QuClassiClassifier(states_per_class=1)
    estimator_checks.check_class_weight_classifiers("QuClassiClassifier", estimator)


def test_pickle_keeps_the_fitted_model(fitted_classifier, iris):
    copy = pickle.loads(pickle.dumps(fitted_classifier))
    np.testing.assert_array_equal(
        copy.predict_proba(iris[0]), fitted_classifier.predict_proba(iris[0])
    )


def test_estimator_works_in_a_pipeline(create_one_step_classifier, iris):
    x = iris[0].copy()
    y = iris[1]
    x.iloc[::10, 0] = np.nan
    assert make_pipeline(SimpleImputer(), create_one_step_classifier()).fit(x, y).score(x, y) > 0.8


def search_component_counts(iris):
    """Return the accuracies with one principal component, which is noise, and with two."""
    x = np.column_stack([np.tile([0.0, 1.0], 75)] * 3 + [iris[0].iloc[:, 2]])
    estimator = QuClassiClassifier(states_per_class=1, epochs=1, random_state=0)
    grid = GridSearchCV(estimator, {"n_components": [1, 2]}, cv=2, n_jobs=2, refit=False)
    return grid.set_params(error_score="raise").fit(x, iris[1]).cv_results_["mean_test_score"]


@pytest.mark.slow
def test_grid_search_in_two_processes(iris):
    noise_accuracy, signal_accuracy = search_component_counts(iris)
    assert noise_accuracy < 0.5 < 0.8 < signal_accuracy


@pytest.mark.slow
def test_grid_search_on_a_dask_cluster(iris):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        noise_accuracy, signal_accuracy = search_component_counts(iris)
        task_counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert noise_accuracy < 0.5 < 0.8 < signal_accuracy
    assert sum(task_counts.values()) > 0
