import numpy as np
from sklearn import metrics

from qc_keras import plots
from tests.plots.helpers import get_collection


def test_confusion_counts_match_scikit_learn(fitted):
    expected = metrics.confusion_matrix(fitted.y, fitted.model.predict(fitted.x))
    assert (expected != expected.T).any(), "A symmetric matrix would hide a transposition."
    ax = plots.confusion_matrix(fitted.model, fitted.x, fitted.y)
    counts = {text.get_position()[::-1]: int(text.get_text()) for text in ax.texts}
    assert counts == dict(np.ndenumerate(expected))


def test_fidelity_medians_match_closed_form(basis_pqc):
    x = np.array([[0.1, 0], [0.2, 0], [0.6, 0], [0.7, 0]])
    one_hot_labels = np.eye(2)[[0, 0, 0, 1]]
    ax = plots.fidelity_distributions(basis_pqc, x, one_hot_labels)
    for gid, expected in (("own class", [0.8, 0.7]), ("best other class", [0.2, 0.3])):
        medians = [segment[0, 1] for segment in get_collection(ax, gid).get_segments()]
        np.testing.assert_allclose(medians, expected, atol=1e-5)
