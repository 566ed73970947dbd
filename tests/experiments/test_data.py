import numpy as np
import pytest

from experiments import data, tabular_datasets

DATASETS = tabular_datasets.STANDARD | tabular_datasets.MANIFOLDS


@pytest.fixture
def subset():
    y = np.repeat([0, 1, 2], [90, 9, 1])
    return data.Split(y[:, None], y, y[:, None], y).subsample(max_rows=12)


def test_pca_is_fitted_on_training_rows_only():
    split = data.load_components("36", 4, is_bundled=True)
    np.testing.assert_allclose(split.x.mean(axis=0), 0, atol=1e-5)
    assert np.abs(split.x_test.mean(axis=0)).max() > 1e-2


def test_scaling_is_fitted_on_training_rows_only():
    labels = np.arange(2)
    split = data.Split(np.array([[1.0], [3.0]]), labels, np.array([[2.0], [9.0]]), labels)
    assert split.scale_to_unit_range().x_test.tolist() == [[0.5], [1.0]]


def test_subsample_is_stratified_and_includes_every_class(subset):
    assert np.bincount(subset.y).tolist() == [10, 1, 1]


def test_subsample_keeps_rows_aligned_with_labels(subset):
    np.testing.assert_array_equal(subset.x[:, 0], subset.y)


def test_subsample_keeps_all_test_rows_by_default(subset):
    assert len(subset.y_test) == 100


@pytest.mark.parametrize("name", ["digits", "breast-cancer", "xor-2", "helix-10"])
def test_validation_splits_contain_no_test_rows(name):
    load_splits = DATASETS[name].load_splits
    test_rows = {tuple(row) for split in load_splits(False) for row in split.x_test}
    validation_rows = {
        tuple(row) for split in load_splits(True) for row in (*split.x, *split.x_test)
    }
    assert validation_rows
    assert validation_rows.isdisjoint(test_rows)
