"""Load the data sets of the paper."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

#: Images and their labels.
Split = tuple[np.ndarray, np.ndarray]


def load_mnist(classes: Sequence[int] | None = None) -> tuple[Split, Split]:
    """Load MNIST as `keras.datasets.mnist` does: 28x28 images with values from 0 to 255.

    If `QC_KERAS_DATA` is set, `mnist.npz` is read from that directory. Otherwise Keras downloads
    it. MNIST is by Yann LeCun, Corinna Cortes and Christopher Burges.

    Args:
        classes: Keep only these digits. Their labels do not change.

    Returns:
        `(x_train, y_train), (x_test, y_test)`.

    Raises:
        OSError: The file is not in that directory, or cannot be downloaded.
        ValueError: A class is not a digit.
    """
    if classes is not None and not set(classes) <= set(range(10)):
        raise ValueError(f"`classes` must be digits from 0 to 9. Received: {list(classes)}")
    data_directory = os.environ.get("QC_KERAS_DATA")
    train, test = _read_mnist(Path(data_directory)) if data_directory else _download_mnist()
    if classes is None:
        return train, test
    return _select_classes(train, classes), _select_classes(test, classes)


def _select_classes(split: Split, classes: Sequence[int]) -> Split:
    images, labels = split
    is_selected = np.isin(labels, classes)
    return images[is_selected], labels[is_selected]


def _read_mnist(data_directory: Path) -> tuple[Split, Split]:
    path = data_directory.expanduser() / "mnist.npz"
    if not path.is_file():
        raise FileNotFoundError(
            f"QC_KERAS_DATA is set to {data_directory}, which contains no mnist.npz."
        )
    with np.load(path) as archive:
        return (archive["x_train"], archive["y_train"]), (archive["x_test"], archive["y_test"])


def _download_mnist() -> tuple[Split, Split]:
    import keras

    try:
        return keras.datasets.mnist.load_data()
    except Exception as error:  # Keras raises a bare Exception when a download fails
        raise OSError(
            f"MNIST could not be downloaded ({error}). Put Keras's mnist.npz in a directory and"
            " set QC_KERAS_DATA to that directory."
        ) from error
