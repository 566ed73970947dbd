"""What Keras callbacks see of a fit, and what the estimator keeps of their changes."""

import keras
import numpy as np
import pytest

from qc_keras import QuClassiClassifier
from qc_keras.callbacks import Display
from qc_keras.estimator.training import Trainer

X = np.random.default_rng(0).normal(size=(60, 6))
Y = X[:, 0] * X[:, 1] > 0


class RunRecorder(keras.callbacks.Callback):
    """Records the weights at the end of each run."""

    def __init__(self):
        super().__init__()
        self.runs = []

    def on_train_end(self, logs=None):
        self.runs.append(self.model.get_weights())


class RunCounter(Display):
    run_count = 0

    def on_train_end(self, logs=None):
        self.run_count += 1


def assert_only_run_is_the_fitted_model(recorder, classifier):
    assert len(recorder.runs) == 1
    for actual, expected in zip(recorder.runs[0], classifier.pqc_.get_weights(), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.slow
def test_callback_does_not_see_a_collapsed_run(create_one_step_classifier, monkeypatch):
    train = Trainer.train
    trained = []

    def record_training(trainer, *args):
        trained.append(trainer)
        return train(trainer, *args)

    def mock_state_fidelities(trainer, rows):
        has_collapsed = trained[:1] == [trainer]
        return np.eye(2)[1 - rows.labels if has_collapsed else rows.labels][..., None]

    monkeypatch.setattr(Trainer, "train", record_training)
    monkeypatch.setattr(Trainer, "state_fidelities", mock_state_fidelities)
    recorder = RunRecorder()
    classifier = create_one_step_classifier(encoding="auto").fit(X, Y, callbacks=[recorder])
    assert classifier.pqc_ is not trained[0].pqc
    assert_only_run_is_the_fitted_model(recorder, classifier)


@pytest.mark.parametrize("linear_accuracy", [0.0, 2.0], ids=["reduced", "reduced then whole"])
def test_callback_sees_one_run_on_a_wide_table(
    linear_accuracy, create_one_step_classifier, rng, monkeypatch
):
    monkeypatch.setattr("qc_keras.estimator.recipes.DefaultRecipe.first_components", lambda *_: 2)
    monkeypatch.setattr("qc_keras.estimator.fitting._linear_accuracy", lambda *_: linear_accuracy)
    y = np.arange(40) % 2
    x = rng.normal(size=(40, 4)) + 5 * y[:, None]
    recorder = RunRecorder()
    classifier = create_one_step_classifier().fit(x, y, callbacks=[recorder])
    assert len(classifier.trials_) == (2 if linear_accuracy else 1)
    assert_only_run_is_the_fitted_model(recorder, classifier)


def test_passive_callback_does_not_change_the_model(create_one_step_classifier):
    expected = create_one_step_classifier(encoding="auto").fit(X, Y)
    actual = create_one_step_classifier(encoding="auto").fit(X, Y, callbacks=[RunRecorder()])
    np.testing.assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-4)


def test_display_callback_does_not_repeat_the_run(create_one_step_classifier):
    counter = RunCounter()
    create_one_step_classifier(encoding="auto").fit(X, Y, callbacks=[counter])
    assert counter.run_count == 1


def test_run_that_cannot_be_rejected_is_not_repeated(create_one_step_classifier):
    counter = RunCounter()
    create_one_step_classifier().fit(X, Y, callbacks=[counter, RunRecorder()])
    assert counter.run_count == 1


@pytest.fixture
def holdout_classifier(monkeypatch):
    """A classifier that holds rows out, and so uses early stopping of its own."""
    monkeypatch.setattr("qc_keras.estimator.recipes.default._MANY_ROWS", len(X))
    return QuClassiClassifier(encoding="dual", states_per_class=1, random_state=0)


def test_weights_restored_by_early_stopping_are_preserved(holdout_classifier):
    # With the highest loss as its best, it restores another epoch than the estimator would.
    stopping = keras.callbacks.EarlyStopping(
        "loss", mode="max", patience=99, restore_best_weights=True
    )
    holdout_classifier.fit(X, Y, callbacks=[stopping])
    assert stopping.best_epoch < 10
    fitted_weights = holdout_classifier.pqc_.get_weights()
    for actual, expected in zip(fitted_weights, stopping.best_weights, strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_weights_changed_after_each_epoch_are_preserved(holdout_classifier):
    class RoundAngles(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            angles = self.model.layers[-1].ansatz.angles
            angles.assign(angles.numpy().round())

    angles = holdout_classifier.fit(X, Y, callbacks=[RoundAngles()]).pqc_.ansatz.angles.numpy()
    np.testing.assert_array_equal(angles, angles.round())
