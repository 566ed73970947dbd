"""`QuClassiClassifier.report` against scikit-learn's metrics, and its estimate of the shots."""

import numpy as np
import pytest
from scipy.stats import binom, norm
from sklearn import metrics

from qc_keras import QuClassiClassifier
from qc_keras.engines import Native
from qc_keras.estimator import shot_noise

Y = np.tile([1, 2] + [0] * 18, 20)
X = np.random.default_rng(0).normal(1.5 * np.column_stack([Y == 1, Y == 2]))


@pytest.fixture(scope="module")
def classifier():
    params = {"encoding": "dual", "states_per_class": 1, "epochs": 8, "random_state": 0}
    return QuClassiClassifier(**params).fit(X, Y)


@pytest.fixture(scope="module")
def report(classifier):
    return classifier.report(X, Y, Native(100))


def test_majority_baseline_is_the_fraction_of_the_largest_class(report):
    assert report["majority_baseline"] == 0.9


def test_balanced_accuracy_matches_scikit_learn(report, classifier):
    expected = metrics.balanced_accuracy_score(Y, classifier.predict(X))
    assert report["balanced_accuracy"] == pytest.approx(expected)


def test_auc_matches_scikit_learn(report, classifier):
    expected = metrics.roc_auc_score(Y, classifier.predict_proba(X), multi_class="ovr")
    assert report["auc"] == pytest.approx(expected)


def test_precision_and_recall_match_scikit_learn(report, classifier):
    precision, recall, _, _ = metrics.precision_recall_fscore_support(
        Y, classifier.predict(X), average=None, zero_division=np.nan
    )
    np.testing.assert_allclose(np.array(report["precision"], float), precision)
    np.testing.assert_allclose(np.array(report["recall"], float), recall)


def test_scores_are_none_without_rows(classifier):
    report = classifier.report(X[:0], Y[:0], Native(100))
    assert report["recall"] == [None] * 3
    for key in ("accuracy", "accuracy_at_shots", "auc", "fewest_shots", "majority_baseline"):
        assert report[key] is None


def test_unknown_label_is_rejected(classifier):
    with pytest.raises(ValueError, match="`y` has '7'"):
        classifier.report(X[:2], [0, 7], Native(100))


def test_min_shots_match_the_binomial_distribution():
    """The other class has fidelity 0, so the inversion test errs only when every shot fails."""
    state_fidelities = np.array([[[0.0], [0.1]]])
    assert binom.pmf(0, 70, 0.1) < 0.002 < binom.pmf(0, 50, 0.1)
    assert shot_noise.find_min_shots(state_fidelities, np.array([1]), "inversion", 0.002) == 70


def test_min_shots_ignore_ties_that_happen_to_be_correct():
    """With few shots both estimates are nearly always 0, and a tie goes to the first class."""
    state_fidelities = np.array([[[0.00011], [0.0001]]])
    one_shot_estimates = shot_noise.sample_class_fidelities(
        np.tile(state_fidelities, (99, 1, 1)), 1, "inversion"
    )
    assert not one_shot_estimates.argmax(axis=1).any()
    # The margin is 1e-5, and the difference of the estimates has a variance of 2.1e-4 / shots.
    assert norm.sf(1e-5 / (2.1e-4 / 3e6) ** 0.5) > 0.08 > norm.sf(1e-5 / (2.1e-4 / 5e6) ** 0.5)
    min_shots = shot_noise.find_min_shots(state_fidelities, np.array([0]), "inversion", 0.08)
    assert min_shots == 5_000_000
