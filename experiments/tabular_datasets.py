"""Small tabular datasets, real and generated. Validation splits contain no test rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.model_selection import RepeatedStratifiedKFold

from experiments.data import Split

#: Features and labels.
Samples = tuple[np.ndarray, np.ndarray]
#: Maps a row count and a seed to samples.
SampleGenerator = Callable[[int, int], Samples]

_TEST_ROWS = 2000
_VALIDATION_SEED_OFFSET = 100


class Dataset(NamedTuple):
    description: str
    #: Maps `uses_validation` to the splits.
    load_splits: Callable[[bool], list[Split]]


def generate_xor(row_count: int, seed: int, num_features: int) -> Samples:
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (row_count, num_features))
    y = x[:, 0] * x[:, 1] > 0
    return x + rng.normal(0, 0.05, x.shape), y


def generate_linear(row_count: int, seed: int, num_features: int, noise: float) -> Samples:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, num_features))
    normal = rng.normal(size=num_features)
    distances = x @ normal / np.linalg.norm(normal)
    return x, distances + rng.normal(0, noise, row_count) > 0


def generate_friedman(row_count: int, seed: int) -> Samples:
    x, targets = datasets.make_friedman1(row_count, noise=1, random_state=seed)
    return x, targets > np.median(targets)


def embed_in_ten_dimensions(
    points: np.ndarray, noise: float, rng: np.random.Generator
) -> np.ndarray:
    basis, _ = np.linalg.qr(rng.normal(size=(10, points.shape[1])))
    return points @ basis.T + rng.normal(0, noise, (len(points), 10))


def generate_swiss_roll(row_count: int, seed: int) -> Samples:
    points, angles = datasets.make_swiss_roll(row_count, random_state=seed)
    x = embed_in_ten_dimensions(points / 7, 0.05, np.random.default_rng(seed))
    return x, angles // np.pi % 2 > 0


def generate_sheet(row_count: int, seed: int) -> Samples:
    rng = np.random.default_rng(seed)
    latent = rng.uniform(-1, 1, (row_count, 3))
    x = np.sin(latent @ rng.normal(0, 1.2, (3, 10)) + rng.uniform(0, 6.3, 10))
    y = np.sin(3 * latent[:, 0]) + np.cos(3 * latent[:, 1]) * latent[:, 2] > 0
    return x + rng.normal(0, 0.05, x.shape), y


def generate_spirals(row_count: int, seed: int, num_arms: int, revolutions: float) -> Samples:
    rng = np.random.default_rng(seed)
    y = rng.integers(num_arms, size=row_count)
    radii = np.sqrt(rng.uniform(0.02, 1, row_count))
    points = radii * np.exp(2j * np.pi * (revolutions * radii + y / num_arms))
    x = np.column_stack([points.real, points.imag])
    return x + rng.normal(0, 0.05, x.shape), y


def generate_helix(row_count: int, seed: int) -> Samples:
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=row_count)
    heights = rng.uniform(-1, 1, row_count)
    angles = 2 * np.pi * heights + np.pi * y
    points = np.column_stack([np.cos(angles), np.sin(angles), 1.5 * heights])
    return embed_in_ten_dimensions(points, 0.15, rng), y


def _wrap_sklearn(make_samples: Callable[..., Samples], **options: Any) -> SampleGenerator:
    return lambda row_count, seed: make_samples(n_samples=row_count, random_state=seed, **options)


def _configure_clusters(
    num_features: int, informative: int, classes: int, clusters_per_class: int, label_noise: float
) -> SampleGenerator:
    return _wrap_sklearn(
        datasets.make_classification,
        n_features=num_features,
        n_informative=informative,
        n_classes=classes,
        n_clusters_per_class=clusters_per_class,
        flip_y=label_noise,
    )


def _generate_splits(
    generate: SampleGenerator, train_rows: int, uses_validation: bool
) -> list[Split]:
    first_seed = _VALIDATION_SEED_OFFSET if uses_validation else 0
    splits = []
    for seed in range(first_seed, first_seed + 3):
        x, y = generate(train_rows + _TEST_ROWS, seed)
        splits.append(Split(x[:train_rows], y[:train_rows], x[train_rows:], y[train_rows:]))
    return splits


def _split_into_folds(load: Callable[..., Samples], uses_validation: bool) -> list[Split]:
    """Split into three repeats of five folds. These datasets are too small for validation too."""
    if uses_validation:
        return []
    x, y = load(return_X_y=True)
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=0).split(x, y)
    return [Split(x[train], y[train], x[test], y[test]) for train, test in folds]


def _split_in_half(load: Callable[..., Samples], uses_validation: bool) -> list[Split]:
    """Train on the even rows and test on the odd ones. Validation splits the even rows again."""
    x, y = load(return_X_y=True)
    if uses_validation:
        x = x[::2]
        y = y[::2]
    return [Split(x[::2], y[::2], x[1::2], y[1::2])]


def _define_synthetic(description: str, generate: SampleGenerator, train_rows: int) -> Dataset:
    return Dataset(description, partial(_generate_splits, generate, train_rows))


STANDARD = {
    "iris": Dataset("4 features, 3 classes", partial(_split_into_folds, datasets.load_iris)),
    "wine": Dataset("13 features, 3 classes", partial(_split_into_folds, datasets.load_wine)),
    "breast-cancer": Dataset("30 features", partial(_split_in_half, datasets.load_breast_cancer)),
    "digits": Dataset("64 features, 10 classes", partial(_split_in_half, datasets.load_digits)),
    "moons": _define_synthetic(
        "Two noisy arcs", _wrap_sklearn(datasets.make_moons, noise=0.25), train_rows=200
    ),
    "circles": _define_synthetic(
        "Two noisy rings",
        _wrap_sklearn(datasets.make_circles, noise=0.15, factor=0.5),
        train_rows=200,
    ),
    "xor-2": _define_synthetic("XOR", partial(generate_xor, num_features=2), train_rows=200),
    "xor-10": _define_synthetic(
        "XOR, and 8 features of noise", partial(generate_xor, num_features=10), train_rows=400
    ),
    "linear-10": _define_synthetic(
        "A very noisy plane", partial(generate_linear, num_features=10, noise=0.8), train_rows=200
    ),
    "linear-30": _define_synthetic(
        "A noisy plane", partial(generate_linear, num_features=30, noise=0.3), train_rows=200
    ),
    "friedman-10": _define_synthetic(
        "Friedman's first function, split at its median", generate_friedman, train_rows=200
    ),
    "clusters-10": _define_synthetic(
        "4 clusters, a tenth of the labels random",
        _configure_clusters(10, informative=6, classes=2, clusters_per_class=2, label_noise=0.1),
        train_rows=200,
    ),
    "clusters-20": _define_synthetic(
        "9 clusters, 3 classes",
        _configure_clusters(20, informative=12, classes=3, clusters_per_class=3, label_noise=0.05),
        train_rows=1000,
    ),
    "clusters-30": _define_synthetic(
        "4 clusters",
        _configure_clusters(30, informative=20, classes=2, clusters_per_class=2, label_noise=0.01),
        train_rows=1000,
    ),
    "shells-5": _define_synthetic(
        "A ball inside a shell",
        _wrap_sklearn(datasets.make_gaussian_quantiles, n_features=5, n_classes=2),
        train_rows=600,
    ),
}
#: Datasets whose classes lie on curved, low-dimensional manifolds.
MANIFOLDS = {
    "roll-10": _define_synthetic("A Swiss roll in stripes", generate_swiss_roll, train_rows=300),
    "sheet-10": _define_synthetic(
        "A curved 3-D sheet with a wavy boundary", generate_sheet, train_rows=300
    ),
    "helix-10": _define_synthetic("A double helix", generate_helix, train_rows=250),
    "two-spirals": _define_synthetic(
        "Two interleaved arms",
        partial(generate_spirals, num_arms=2, revolutions=1.25),
        train_rows=200,
    ),
    "three-spirals": _define_synthetic(
        "Three interleaved arms",
        partial(generate_spirals, num_arms=3, revolutions=0.8),
        train_rows=300,
    ),
}
