import sys
from unittest import mock

import numpy as np
import pytest

from qc_keras.datasets import load_mnist

TRAIN_LABELS = [3, 1, 6, 3, 0]
TEST_LABELS = [6, 9, 3]


def create_images(labels):
    """Fill each image with ten times its label, which reveals a wrong pairing."""
    return (10 * np.array(labels)[:, None, None] * np.ones((28, 28))).astype("uint8")


@pytest.fixture(autouse=True)
def download(monkeypatch):
    """Replace Keras with a mock, and return its download function, which fails by default."""
    keras = mock.Mock()
    keras.datasets.mnist.load_data.side_effect = Exception("URL fetch failure")
    monkeypatch.setitem(sys.modules, "keras", keras)
    monkeypatch.delenv("QC_KERAS_DATA", raising=False)
    return keras.datasets.mnist.load_data


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    np.savez(
        tmp_path / "mnist.npz",
        x_train=create_images(TRAIN_LABELS),
        y_train=TRAIN_LABELS,
        x_test=create_images(TEST_LABELS),
        y_test=TEST_LABELS,
    )
    monkeypatch.setenv("QC_KERAS_DATA", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    ("classes", "expected"), [(None, (TRAIN_LABELS, TEST_LABELS)), ([6, 3], ([3, 6, 3], [6, 3]))]
)
def test_images_keep_their_labels(data_directory, classes, expected):
    for (x, y), labels in zip(load_mnist(classes), expected, strict=True):
        assert y.tolist() == labels
        np.testing.assert_array_equal(x, create_images(labels))


def test_class_above_nine_raises(data_directory):
    with pytest.raises(ValueError, match=r"0 to 9.*\[3, 10\]"):
        load_mnist([3, 10])


def test_missing_file_raises_without_downloading(data_directory, download):
    (data_directory / "mnist.npz").unlink()
    with pytest.raises(FileNotFoundError, match=r"QC_KERAS_DATA.*no mnist\.npz"):
        load_mnist()
    download.assert_not_called()


def test_keras_supplies_the_data_without_the_environment_variable(download):
    download.side_effect = None
    download.return_value = [
        (create_images(labels), np.array(labels)) for labels in (TRAIN_LABELS, TEST_LABELS)
    ]
    assert [y.tolist() for _, y in load_mnist([1, 9])] == [[1], [9]]


def test_failed_download_names_the_environment_variable():
    with pytest.raises(OSError, match=r"URL fetch failure.*QC_KERAS_DATA"):
        load_mnist()
