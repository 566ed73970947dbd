"""Fits the layer that maps raw features to an encoding's inputs."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.utils import gen_batches

from qc_keras.layers import Encoding, IdentityPreprocessing, Preprocessing
from qc_keras.utils.feature_statistics import invert_nonzero
from qc_keras.utils.validation import validate_int

Preprocessor = Preprocessing | IdentityPreprocessing

_MAX_SAMPLED_VALUES = 2**24
_MAX_SAMPLED_ROWS = 20_000
_VALUES_PER_CHUNK = 2**20
_MAX_ROWS_PER_MEDIAN = 500
#: In spreads from a class's median: about four standard deviations of a normal feature.
_CLIP_DISTANCE = 1.25
#: A component whose range is under this fraction of the widest one's is rounding error.
_MIN_RELATIVE_SPAN = 1e-5


def fit(
    x: np.ndarray, labels: np.ndarray, n_components: int | None, robust: bool, seed: int
) -> Preprocessing:
    """Fit every step except the final scaling, which depends on the encoding.

    Args:
        x: The raw features.
        labels: Each row's class index.
        n_components: The number of principal components, or `None` for no PCA.
        robust: Clip outliers, and give PCA columns of equal range. Otherwise PCA sees the unscaled
            features, as in the paper.
        seed: Seeds the subsampling and PCA.
    """
    if n_components is not None:
        n_components = validate_int("n_components", n_components, maximum=min(x.shape))
    row_order = np.random.default_rng(seed).permutation(len(x))
    sample_size = min(_MAX_SAMPLED_ROWS, _MAX_SAMPLED_VALUES // x.shape[1])
    if n_components is not None:
        sample_size = max(2 * n_components, sample_size)
    sample = x[np.sort(row_order[:sample_size])]

    limits = np.array([x.min(axis=0), x.max(axis=0)], dtype=float)
    span = limits[1] - limits[0]
    centre = limits[0]
    spread = np.where(span > 0, span, np.abs(limits[0]) + 1)
    if robust:
        centre, spread = _compute_median_and_spread(sample, spread)
        # The limits lie outside every class, so that a rare, distant class is not clipped.
        class_medians = _compute_class_medians(x, labels, row_order)
        lower_limit = class_medians.min(axis=0) - _CLIP_DISTANCE * spread
        upper_limit = class_medians.max(axis=0) + _CLIP_DISTANCE * spread
        limits = limits.clip(lower_limit, upper_limit)
    elif n_components is not None:
        spread = np.where(span > 0, span.max(), spread)

    layer = Preprocessing(limits, centre, spread, robust, n_components, name="features")
    layer.affine.assign(np.outer([1, 0], np.ones(layer.num_outputs)))
    if n_components is not None:
        column_factors = np.ones(x.shape[1])
        if robust:
            column_factors = invert_nonzero(np.ptp(layer.standardize(limits), axis=0))
        values = layer.standardize(sample)
        layer.projection.assign(_fit_projection(values, column_factors, n_components, seed))
    return layer


def add_encoding_scaling(
    encoding_class: type[Encoding], unscaled: Preprocessor, values: np.ndarray
) -> Preprocessor:
    """Copy `unscaled`, with the final scaling that `encoding_class` needs for its `values`."""
    if isinstance(unscaled, IdentityPreprocessing):
        return unscaled
    config = unscaled.get_config() | {"append_one": encoding_class.needs_constant_feature}
    layer = Preprocessing(**config)
    affine = np.array(encoding_class.compute_input_scaling(values))
    layer.set_weights([*unscaled.get_weights()[:-1], affine])
    return layer


def transform(layer: Preprocessor, x: np.ndarray) -> np.ndarray:
    """Apply `layer` in chunks, so that a table of bytes is never converted to float64 at once."""
    outputs = np.empty((len(x), layer.num_outputs), layer.dtypes[1])
    chunk_size = max(1, _VALUES_PER_CHUNK // x.shape[1])
    for rows in gen_batches(len(x), chunk_size):
        outputs[rows] = layer.transform(x[rows])
    return outputs


def _compute_median_and_spread(
    sample: np.ndarray, default_spreads: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    medians = np.empty_like(default_spreads)
    spreads = default_spreads.copy()
    middle = len(sample) // 2
    for index, column in enumerate(np.ascontiguousarray(sample.T)):
        medians[index] = np.partition(column, middle)[middle]
        # Excluding zero deviations gives a sparse column the spread of its other values.
        deviations = np.abs(column[column != medians[index]] - medians[index])
        if len(deviations):
            spreads[index] = 2 * np.quantile(deviations, 0.9, method="lower")
    return medians, spreads


def _compute_class_medians(x: np.ndarray, labels: np.ndarray, row_order: np.ndarray) -> np.ndarray:
    """Compute the median of each class from its first rows in `row_order`."""
    sorted_rows = row_order[np.argsort(labels[row_order], kind="stable")]
    class_ends = np.cumsum(np.bincount(labels))
    medians = []
    for rows in np.split(sorted_rows, class_ends[:-1]):
        medians.append(np.median(x[rows[:_MAX_ROWS_PER_MEDIAN]].astype(float), axis=0))
    return np.array(medians)


def _fit_projection(
    values: np.ndarray, column_factors: np.ndarray, n_components: int, seed: int
) -> np.ndarray:
    """Return the (columns, components) matrix that scales the columns and then applies PCA."""
    scaled_values = values * column_factors
    if not np.ptp(scaled_values, axis=0).any():
        return np.zeros((values.shape[1], n_components))
    axes = PCA(n_components, random_state=seed).fit(scaled_values).components_.T
    projection = column_factors[:, None] * axes
    spans = np.ptp(values @ projection, axis=0)
    return projection * (spans >= _MIN_RELATIVE_SPAN * spans.max())
