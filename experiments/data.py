"""The experiments' data. PCA and scaling are fitted on training rows only."""

import functools
from dataclasses import dataclass, replace

import numpy as np
from sklearn import datasets
from sklearn.base import TransformerMixin
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler

from qc_keras.datasets import load_mnist

ALL_DIGITS = "0123456789"


@dataclass(frozen=True)
class Split:
    """Training and test rows, with labels numbered from 0."""

    x: np.ndarray
    y: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray

    @property
    def num_classes(self) -> int:
        return int(self.y.max()) + 1

    def compute_accuracy(self, predictions: np.ndarray) -> float:
        """Compute the test accuracy in percent."""
        return 100 * float(np.mean(predictions == self.y_test))

    def transform(self, fitted_transformer: TransformerMixin) -> "Split":
        x = fitted_transformer.transform(self.x)
        x_test = fitted_transformer.transform(self.x_test)
        return replace(self, x=x, x_test=x_test)

    def scale_to_unit_range(self) -> "Split":
        return self.transform(MinMaxScaler(clip=True).fit(self.x))

    def subsample(self, max_rows: int | None = None, max_test_rows: int | None = None) -> "Split":
        train = _sample_indices(self.y, max_rows)
        test = _sample_indices(self.y_test, max_test_rows)
        return Split(self.x[train], self.y[train], self.x_test[test], self.y_test[test])


def _sample_indices(labels: np.ndarray, max_rows: int | None) -> np.ndarray:
    """Draw a deterministic stratified sample that includes every class."""
    if max_rows is None or len(labels) <= max_rows:
        return np.arange(len(labels))
    priorities = np.empty(len(labels))
    for label, count in zip(*np.unique(labels, return_counts=True), strict=True):
        priorities[labels == label] = np.random.default_rng(label).permutation(count) / count
    return np.sort(priorities.argsort(kind="stable")[:max_rows])


def _split_stratified(x: np.ndarray, y: np.ndarray, seed: int) -> Split:
    x, x_test, y, y_test = train_test_split(x, y, test_size=0.3, stratify=y, random_state=seed)
    return Split(x, y, x_test, y_test)


def load_iris(seed: int) -> Split:
    """Load 105 training rows and 45 test rows. Each seed gives a different split."""
    x, y = datasets.load_iris(return_X_y=True)
    return _split_stratified(x, y, seed)


@functools.cache
def _load_all_images(is_bundled: bool) -> tuple[Split, int]:
    """Load the images and their maximum pixel value."""
    if is_bundled:
        bundled = datasets.load_digits()
        return _split_stratified(bundled.images, bundled.target, seed=0), 16
    train, test = load_mnist()
    return Split(*train, *test), 255


def load_images(digits: str, is_bundled: bool) -> Split:
    """Load images of `digits`, such as "36", in [0, 1]: scikit-learn's 8x8 ones, or MNIST's."""
    split, max_pixel_value = _load_all_images(is_bundled)
    classes = sorted(map(int, digits))

    def select_classes(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mask = np.isin(y, classes)
        return x[mask].astype("float32") / max_pixel_value, np.searchsorted(classes, y[mask])

    return Split(*select_classes(split.x, split.y), *select_classes(split.x_test, split.y_test))


def load_pixels(digits: str, is_bundled: bool) -> Split:
    """Load the images of `digits`, flattened to rows."""
    split = load_images(digits, is_bundled)
    x = split.x.reshape(len(split.x), -1)
    x_test = split.x_test.reshape(len(split.x_test), -1)
    return replace(split, x=x, x_test=x_test)


@functools.cache
def _fit_pca(digits: str, is_bundled: bool) -> PCA:
    return PCA(16, svd_solver="covariance_eigh").fit(load_pixels(digits, is_bundled).x)


@functools.cache
def load_components(
    digits: str, num_components: int, is_bundled: bool, pca_digits: str | None = None
) -> Split:
    """Load principal components. The PCA is fitted on `pca_digits`, by default `digits`."""
    pca = _fit_pca(pca_digits or digits, is_bundled)
    split = load_pixels(digits, is_bundled).transform(pca)
    return replace(split, x=split.x[:, :num_components], x_test=split.x_test[:, :num_components])
