"""The baselines as scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_circles

from qc_keras import baselines

X, Y = make_circles(120, noise=0.15, factor=0.4, random_state=0)
LABELS = np.array(["out", "in"])[Y]


@pytest.fixture(
    scope="module",
    params=[
        baselines.LogisticBaseline(),
        baselines.RBFBaseline(),
        baselines.FidelitySVC("single"),
        pytest.param(baselines.TFQClassifier(20), marks=pytest.mark.tfq),
    ],
    ids=lambda model: type(model).__name__,
)
def model_and_table(request):
    """A clone of each baseline, fitted on 80 rows of a mixed table and then pickled."""
    table = pd.DataFrame(X, columns=["a", "b"]).assign(side=np.tile(["l", "r", None], 40))
    if isinstance(request.param, baselines.TFQClassifier):
        table["a"] = np.hypot(*X.T)  # two rotations cannot represent a circular boundary
    model = clone(request.param).fit(table[:80], LABELS[:80])
    return pickle.loads(pickle.dumps(model)), table


def test_only_nonlinear_baselines_separate_circles(model_and_table):
    model, table = model_and_table
    accuracy = model.score(table[80:], LABELS[80:])
    if isinstance(model, baselines.LogisticBaseline):
        assert accuracy <= 0.7
    else:
        assert accuracy >= 0.9


def test_predictions_with_many_shots_match_exact_ones(model_and_table):
    model, table = model_and_table
    assert np.mean(model.predict(table, shots=100_000) == model.predict(table)) > 0.9


def test_single_class_is_rejected():
    with pytest.raises(ValueError, match="only one class, 'in'"):
        baselines.LogisticBaseline().fit(X, ["in"] * len(X))
