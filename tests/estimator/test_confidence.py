"""Probabilities under shot noise, and warnings about rows outside the training range."""

import warnings

import numpy as np
import pytest
from sklearn.datasets import load_digits

from qc_keras import QuClassiClassifier
from qc_keras.engines import Native
from qc_keras.estimator.training_range import TrainingRange
from qc_keras.exceptions import OutOfRangeWarning


@pytest.fixture(scope="module")
def loaded_classifier(fitted_classifier, tmp_path_factory):
    path = tmp_path_factory.mktemp("confidence") / "model.keras"
    fitted_classifier.save(path)
    return QuClassiClassifier.load(path)


def test_probabilities_are_nearly_uniform_when_shot_noise_exceeds_the_fidelities(
    create_one_step_classifier, rng
):
    y = np.arange(300) % 3
    x = 0.4 * rng.normal(size=(3, 200))[y] + rng.normal(size=(300, 200))
    classifier = create_one_step_classifier(recipe="paper").fit(x, y)
    for test in ("swap", "inversion"):
        with pytest.warns(UserWarning, match="cannot rank the classes"):
            probabilities = classifier.with_engine(Native(1000, 0, test)).predict_proba(x)
        assert probabilities.max(axis=1).mean() < 0.42


@pytest.mark.filterwarnings("ignore:.*cannot rank")
@pytest.mark.parametrize("shots", [3, 30, 8000])
def test_mean_confidence_matches_accuracy(shots, fitted_classifier, iris):
    x, y = iris
    rows = np.tile(np.arange(1, 150, 2), 20)
    probabilities = fitted_classifier.with_engine(Native(shots, 0)).predict_proba(x.iloc[rows])
    accuracy = np.mean(fitted_classifier.classes_[probabilities.argmax(axis=1)] == y[rows])
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.06)


@pytest.mark.parametrize(("factor", "rows"), [(10, slice(None)), (0.01, slice(None)), (100, [3])])
def test_warning_names_a_column_in_other_units(factor, rows, loaded_classifier, iris):
    x = iris[0].copy()
    x.iloc[rows, 2] *= factor
    with pytest.warns(OutOfRangeWarning, match=r"'petal length \(cm\)' lies far outside") as caught:
        loaded_classifier.predict(x)
    assert caught.pop(OutOfRangeWarning).filename == __file__


def test_warning_lists_every_column_by_index_without_names():
    x = np.linspace([0, 0, 0], [1, 1, 1], 20)
    with pytest.warns(OutOfRangeWarning, match=r"column '0' .* 0 to 100, .* So does '2'\."):
        TrainingRange.from_data(x).warn_if_out_of_range(x * [100, 1, 100], None)


def test_held_out_rows_cause_no_warning(fitted_classifier, iris):
    with warnings.catch_warnings(action="error", category=UserWarning):
        fitted_classifier.with_engine(Native(8000, 0)).predict_proba(iris[0])


def test_sparse_columns_cause_no_warning():
    pixels = load_digits().data
    with warnings.catch_warnings(action="error", category=UserWarning):
        TrainingRange.from_data(pixels[:300]).warn_if_out_of_range(pixels[300:], None)
