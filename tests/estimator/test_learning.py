"""What the recipes learn, against independent references."""

import random

import cirq
import keras
import numpy as np
import pytest
import sympy
from scipy.special import expit
from sklearn.datasets import make_blobs, make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score

from qc_keras import QuClassiClassifier, differentiators, engines
from qc_keras.circuits import ansatz_circuit


def test_default_accuracy_on_iris(fitted_classifier, iris):
    x, y = iris
    assert fitted_classifier.score(x[1::2], y[1::2]) >= 0.94


def test_default_accuracy_on_iris_with_shots(fitted_classifier, iris):
    x, y = iris
    assert (
        fitted_classifier.with_engine(engines.Native(shots=8000, seed=0)).score(x[1::2], y[1::2])
        >= 0.93
    )


def test_history_records_a_decreasing_loss(fitted_classifier):
    assert list(fitted_classifier.history_) == ["accuracy", "loss"]
    assert fitted_classifier.history_["loss"][-1] < fitted_classifier.history_["loss"][0]


@pytest.mark.slow
def test_search_adds_states_for_a_curved_boundary():
    x, y = make_circles(700, noise=0.1, factor=0.5, random_state=0)
    classifier = QuClassiClassifier(encoding="dual", random_state=0).fit(x[:200], y[:200])
    assert classifier.states_per_class_ > 1
    assert classifier.score(x[200:], y[200:]) > 0.95


def test_search_tries_a_lower_sharpness_for_noisy_labels(create_one_step_classifier, rng):
    classifier = create_one_step_classifier(states_per_class="auto").fit(
        rng.normal(size=(20, 2)), [0, 1] * 10
    )
    settings = [(trial["states_per_class"], trial["sharpness"]) for trial in classifier.trials_]
    assert settings == [(1, 12), (3, 12), (3, 6)]


def test_ansatz_word_and_its_circuit_give_the_same_model(create_one_step_classifier, iris):
    x, y = iris
    expected = create_one_step_classifier(ansatz="SDE").fit(x, y).fidelities(x)
    actual = create_one_step_classifier(ansatz=ansatz_circuit("SDE", 2)).fit(x, y).fidelities(x)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.slow
class TestLargeImbalancedTable:
    """Two Gaussian classes, whose true posterior has a closed form."""

    PRIOR = 0.05
    DISTANCE = 2.5

    @classmethod
    def sample_rows(cls, row_count, seed):
        rng = np.random.default_rng(seed)
        y = rng.random(row_count) < cls.PRIOR
        return rng.normal(size=(row_count, 2)) + np.outer(y, [cls.DISTANCE, 0]), y

    def compute_posterior(self, x):
        prior_log_odds = np.log(self.PRIOR / (1 - self.PRIOR))
        return expit(self.DISTANCE * x[:, 0] - self.DISTANCE**2 / 2 + prior_log_odds)

    @pytest.fixture(scope="class")
    @classmethod
    def classifier(cls):
        x, y = cls.sample_rows(10_000, seed=0)
        return QuClassiClassifier(states_per_class=1, random_state=0).fit(x, y)

    def test_log_loss_is_near_that_of_the_true_posterior(self, classifier):
        x, y = self.sample_rows(20_000, seed=1)
        min_log_loss = log_loss(y, self.compute_posterior(x))
        assert log_loss(y, classifier.predict_proba(x)[:, 1]) < 1.08 * min_log_loss

    def test_recall_is_near_that_of_the_true_posterior(self, classifier):
        x, y = self.sample_rows(20_000, seed=1)
        expected = recall_score(y, self.compute_posterior(x) > 0.5)
        assert recall_score(y, classifier.predict(x)) == pytest.approx(expected, abs=0.1)

    def test_decision_function_is_the_log_odds(self, classifier):
        x, _ = self.sample_rows(100, seed=1)
        expected = classifier.predict_proba(x)[:, 1]
        np.testing.assert_allclose(expit(classifier.decision_function(x)), expected, atol=1e-9)

    def test_history_has_validation_metrics_for_every_epoch(self, classifier):
        lengths = {len(values) for values in classifier.history_.values()}
        assert lengths == {len(classifier.history_["val_loss"])}


class TestTableWithOutliers:
    """Three blobs with outliers, a constant column, and a fourth class of one row."""

    @pytest.fixture(scope="class")
    @classmethod
    def blobs(cls):
        x, y = make_blobs(400, centers=[[0, 0], [4, 0], [0, 4]], random_state=0)
        return np.column_stack([x, np.full(400, 7.0)]), y

    @pytest.fixture(scope="class")
    @classmethod
    def classifier(cls, blobs):
        x = blobs[0][:200].copy()
        y = blobs[1][:200].copy()
        x[:3, 0] = -1e9
        x[3:6, 1] = -1e9
        x[-1, :2] = 12
        y[-1] = 3
        return QuClassiClassifier(states_per_class=1, random_state=0).fit(x, y)

    def test_accuracy_matches_a_linear_model_on_clean_data(self, classifier, blobs):
        x, y = blobs
        clean_accuracy = LogisticRegression().fit(x[:200], y[:200]).score(x[200:], y[200:])
        assert classifier.score(x[200:], y[200:]) > clean_accuracy - 0.02

    def test_class_of_one_row_is_learned(self, classifier):
        assert classifier.raised_classes_ == [3]
        assert classifier.predict([[12, 12, 7]]).tolist() == [3]

    def test_constant_column_is_ignored(self, classifier):
        assert classifier.predict([[4, 0, -1e300]]).tolist() == [1]


def fit_fidelities(iris, random_state):
    classifier = QuClassiClassifier(states_per_class=2, epochs=2, random_state=random_state)
    return classifier.fit(*iris).fidelities(iris[0])


@pytest.mark.usefixtures("single_fold")
def test_model_depends_on_random_state_and_not_on_global_seeds(iris):
    expected = fit_fidelities(iris, random_state=1)
    keras.utils.set_random_seed(5)
    np.testing.assert_array_equal(fit_fidelities(iris, random_state=1), expected)
    assert not np.allclose(fit_fidelities(iris, random_state=2), expected, atol=1e-3)


@pytest.mark.usefixtures("single_fold")
def test_seeded_fit_does_not_advance_global_generators(iris):
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    fit_fidelities(iris, random_state=1)
    assert random.getstate() == python_state
    np.testing.assert_equal(np.random.get_state(), numpy_state)


def test_paper_recipe_matches_algorithm_1():
    """There is one row per class, so the order of the rows has no effect."""

    class InitialAngleRecorder(keras.callbacks.Callback):
        def on_train_begin(self, logs=None):
            self.angles = self.model.layers[-1].ansatz.angles.numpy()[:, 0].astype(float)

    def prepare_state(angles):
        return cirq.unitary(cirq.rz(angles[1])) @ cirq.unitary(cirq.ry(angles[0]))[:, 0]

    def compute_cost(angles, sample):
        return -np.log(abs(np.vdot(prepare_state(angles), prepare_state(sample))) ** 2)

    recorder = InitialAngleRecorder()
    classifier = QuClassiClassifier(recipe="paper", random_state=0)
    classifier.fit([[10, 5], [20, 3], [12.5, 4]], [0, 1, 2], callbacks=[recorder])
    expected = recorder.angles
    assert np.all((expected >= 0) & (expected <= np.pi))
    samples = 2 * np.arcsin(np.sqrt([[0, 1], [1, 0], [0.25, 0.5]]))
    for epoch in range(1, 26):
        shifts = np.eye(2) * np.pi / (2 * np.sqrt(epoch))
        for angles, sample in zip(expected, samples, strict=True):
            gradient = [
                (compute_cost(angles + shift, sample) - compute_cost(angles - shift, sample)) / 2
                for shift in shifts
            ]
            angles -= 0.01 * np.array(gradient)
    np.testing.assert_allclose(classifier.pqc_.ansatz.angles.numpy()[:, 0], expected, atol=2e-3)
    assert len(classifier.history_["loss"]) == 25


def create_entangling_circuit(symbol_prefix):
    symbols = sympy.symbols(f"{symbol_prefix}0:4")
    qubits = cirq.LineQubit.range(2)
    return cirq.Circuit(
        [cirq.ry(symbol)(qubit) for symbol, qubit in zip(symbols[:2], qubits, strict=True)],
        cirq.CZ(*qubits),
        [cirq.rx(symbol)(qubit) for symbol, qubit in zip(symbols[2:], qubits, strict=True)],
    )


@pytest.mark.usefixtures("single_fold")
@pytest.mark.parametrize(
    "params",
    [
        {"encoding": "single"},
        {"encoding": "amplitude", "n_components": 3},
        {"encoding": create_entangling_circuit("x"), "ansatz": create_entangling_circuit("w")},
        {
            "encoding": "dual",
            "engine": engines.Native(shots=8000),
            "differentiator": differentiators.SPSA(),
        },
    ],
    ids=["single", "amplitude", "custom", "shots"],
)
@pytest.mark.slow
def test_other_configurations_are_accurate_after_save_and_load(params, iris, tmp_path):
    classifier = QuClassiClassifier(states_per_class=1, epochs=16, random_state=0, **params)
    classifier.fit(*iris).save(tmp_path / "model.keras")
    loaded = QuClassiClassifier.load(tmp_path / "model.keras")
    assert loaded.score(*iris) > 0.85
    assert (loaded.encoding, loaded.ansatz) == (classifier.encoding, classifier.ansatz)
