import keras
import numpy as np
import pytest

import qc_keras as qck
from qc_keras import plots
from qc_keras.plots.style import sample_row_indices
from tests.plots.helpers import get_offsets

SAMPLES = np.array([[0.1, 0.2], [0.3, 0.9], [0.8, 0.5]])


def test_boundary_lies_where_fidelities_are_equal(basis_pqc):
    (image,) = plots.decision_boundary(basis_pqc, SAMPLES, [0, 1, 1], resolution=50).images
    first_feature = np.linspace(*image.get_extent()[:2], 50)
    np.testing.assert_array_equal(image.get_array(), np.tile(first_feature > 0.5, (50, 1)))


def test_misclassified_samples_are_circled(basis_pqc):
    ax = plots.decision_boundary(basis_pqc, SAMPLES, [0, 1, 1], resolution=2)
    assert get_offsets(ax, "wrong").tolist() == [[0.3, 0.9]]


def test_default_plane_spans_features_that_model_uses(rng):
    selection = keras.layers.Lambda(lambda x: x[:, 3:], output_shape=(2,))
    pqc = qck.layers.SwapTestPQC(2)
    model = keras.Sequential([keras.Input((5,)), selection, pqc])
    pqc.ansatz.angles.assign([[[0.3, 0]], [[np.pi - 0.3, 0]]])
    # The three identical columns, which the model ignores, would be PCA's first component.
    x = rng.random((200, 3))[:, [0, 0, 0, 1, 2]]
    y = (x[:, 3] > 0.5).astype(int)
    ax = plots.decision_boundary(model, x, y, resolution=20)
    assert ax.get_xlabel() == "feature 3"
    assert ax.get_ylabel() == "feature 4"
    assert ax.images[0].get_array()[:, [0, -1]].tolist() == [[0, 1]] * 20


def test_default_plane_is_projection_when_model_uses_all_features(rng):
    average = keras.layers.Lambda(lambda x: keras.ops.mean(x, 1, keepdims=True), output_shape=(1,))
    pqc = qck.layers.SwapTestPQC(2)
    model = keras.Sequential([keras.Input((8,)), average, pqc])
    pqc.ansatz.angles.assign([[[0, 0]], [[np.pi, 0]]])
    x = rng.random((200, 8))
    row_means = x.mean(axis=1)
    ax = plots.decision_boundary(model, x, (row_means > 0.5).astype(int), resolution=5)
    assert ax.get_xlabel() == "first mix of features"
    first_coordinates = ax.collections[0].get_offsets()[:, 0]
    drawing_order = sample_row_indices(len(x), len(x))
    assert abs(np.corrcoef(first_coordinates, row_means[drawing_order])[0, 1]) > 0.99
    assert set(ax.images[0].get_array().ravel()) == {0, 1}


@pytest.mark.parametrize("features", [["z", 1], [0, 0], [0, 1, 1], [0, 2]])
def test_invalid_features_raise(basis_pqc, features):
    with pytest.raises(ValueError, match="`features` must be two different numeric columns"):
        plots.decision_boundary(basis_pqc, [[0, 0]], [0], features=features)


def test_single_feature_raises(basis_pqc):
    with pytest.raises(ValueError, match=r"x.shape=\(1, 1\)"):
        plots.decision_boundary(basis_pqc, [[0]], [0])
