"""A dry run leaves the estimator as it was."""

import numpy as np
from sklearn.base import clone

from qc_keras.engines.dry_run import DryRunEngine

X = np.linspace(0, 1, 8)[:, None]
Y = np.repeat([0, 1], 4)


def create_dry_run_engine():
    return DryRunEngine(lambda circuit, angles: None, shots=100, test="swap")


def test_dry_run_restores_a_fitted_estimator(create_one_step_classifier):
    classifier = create_one_step_classifier().fit(X, Y)
    expected = classifier.predict_proba(X)
    with create_dry_run_engine() as engine:
        classifier.engine = engine
        classifier.fit(-X, Y + 5)
        assert classifier.classes_.tolist() == [5, 6]
    assert classifier.classes_.tolist() == [0, 1]
    np.testing.assert_array_equal(classifier.predict_proba(X), expected)


def test_dry_run_restores_parameters_and_leaves_an_estimator_unfitted(create_one_step_classifier):
    classifier = create_one_step_classifier()
    with create_dry_run_engine() as engine:
        classifier.set_params(engine=engine).fit(X, Y)
    assert vars(classifier) == vars(clone(create_one_step_classifier()))


def test_dry_run_does_not_advance_random_state(create_one_step_classifier):
    random_state = np.random.RandomState(0)
    with create_dry_run_engine() as engine:
        create_one_step_classifier(engine=engine, random_state=random_state).fit(X, Y)
    assert random_state.rand() == np.random.RandomState(0).rand()
