"""Scaling, clipping and PCA of raw features."""

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import minmax_scale

from qc_keras.estimator import preprocessing
from qc_keras.layers import Encoding


def preprocess_for_dual_encoding(x, n_components=None, robust=True, labels=None):
    if labels is None:
        labels = np.arange(len(x)) % 2
    unscaled = preprocessing.fit(x, labels, n_components, robust, seed=0)
    layer = preprocessing.add_encoding_scaling(
        type(Encoding("dual")), unscaled, unscaled.transform(x)
    )
    return layer.transform(x)


@pytest.mark.parametrize("robust", [True, False])
@pytest.mark.parametrize(
    ("offset", "scale"), [(1e12, 1), (1.7e18, 1e9), (0, 1e-12), (0, 1e-200), (0, 1e200)]
)
def test_result_is_invariant_to_offset_and_scale(offset, scale, robust, rng):
    x = rng.normal(size=(100, 2))
    expected = preprocess_for_dual_encoding(x, robust=robust)
    actual = preprocess_for_dual_encoding(x * [scale, 1] + [offset, 0], robust=robust)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert expected.std(axis=0).min() > 0.1


def test_paper_preprocessing_is_min_max_scaled_pca(rng):
    x = rng.normal(size=(50, 4)) * [5, 3, 2, 1] + 100
    actual = preprocess_for_dual_encoding(x, n_components=2, robust=False)
    np.testing.assert_allclose(actual, minmax_scale(PCA(2).fit_transform(x)), atol=1e-5)


def test_robust_components_are_invariant_to_units(rng):
    x = rng.normal(size=(50, 3)) @ rng.normal(size=(3, 3))
    expected = preprocess_for_dual_encoding(x, n_components=2)
    actual = preprocess_for_dual_encoding(x * [1e6, 1, 1], n_components=2)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.fixture
def column_with_outliers(rng):
    return np.append(rng.normal(size=200), [1e3, 1e4])[:, None]


def test_outliers_are_clipped(column_with_outliers):
    values = preprocess_for_dual_encoding(column_with_outliers)[:, 0]
    assert values[-1] == values[-2]
    assert np.ptp(values[:200]) > 0.7


def test_rare_distant_classes_are_not_clipped(column_with_outliers):
    labels = np.array([0] * 200 + [1, 2])
    values = preprocess_for_dual_encoding(column_with_outliers, labels=labels)[:, 0]
    assert values[-1] - values[-2] > 0.1


def test_component_of_rounding_error_is_constant(rng):
    x = rng.normal(size=(50, 1)) * [1, 3]
    values = preprocess_for_dual_encoding(x, n_components=2)
    assert np.ptp(values, axis=0) == pytest.approx([1, 0], abs=1e-6)
