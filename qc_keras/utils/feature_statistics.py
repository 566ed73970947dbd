"""Statistics of feature matrices, for scaling features and initializing states."""

import math
import warnings

import numpy as np

#: k-means runs on at most this many rows for each centroid.
MAX_ROWS_PER_CENTROID = 200


def subsample_evenly(x: np.ndarray, max_rows: int = 20_000) -> np.ndarray:
    """Select at most `max_rows` evenly spaced rows."""
    return x[:: math.ceil(len(x) / max_rows)]


def invert_nonzero(values: np.ndarray) -> np.ndarray:
    """Compute `1 / values` for non-negative values, with 0 where a value is 0."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def compute_min_max_scaling(maximum: float, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the factors and offsets that map each column to [0, `maximum`].

    A constant column is mapped to the midpoint.
    """
    factors = maximum * invert_nonzero(np.ptp(x, axis=0))
    offsets = np.where(factors > 0, -x.min(axis=0) * factors, maximum / 2)
    return factors, offsets


def compute_centroids(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Compute `count` k-means centroids of the points. A single centroid is their mean."""
    if count == 1:
        return points.mean(axis=0, keepdims=True, dtype=float)
    if len(points) <= count:
        return np.resize(points, (count, points.shape[1]))
    # scikit-learn takes a second to import.
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    sample_indices = rng.permutation(len(points))[: MAX_ROWS_PER_CENTROID * count]
    kmeans = KMeans(count, n_init=1, max_iter=30, random_state=int(rng.integers(2**31)))
    # It warns if there are fewer distinct points than centroids.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return kmeans.fit(points[sample_indices]).cluster_centers_
