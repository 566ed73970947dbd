"""Constructs planes through a feature space, and selects one for a decision boundary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, Ridge

from qc_keras.plots import style
from qc_keras.plots.model_adapters import Classifier, Samples
from qc_keras.utils.feature_statistics import invert_nonzero

#: With more columns than this, any two are uninformative, and ranking them all is slow.
_MAX_RANKED_COLUMNS = 100
_MAX_RANKING_ROWS = 200
#: Named axes are easier to read, so they are preferred until their agreement is this much lower.
_AGREEMENT_TOLERANCE = 0.03
_NUMERIC_DTYPE_KINDS = "biuf"


@dataclass(frozen=True)
class Plane:
    """A two-dimensional slice of a feature space.

    Attributes:
        points: The coordinates of each sample in the plane, shaped (samples, 2).
        to_samples: Maps coordinates to rows that the model accepts.
        axis_labels: The labels of the two axes.
    """

    points: np.ndarray
    to_samples: Callable[[np.ndarray], Samples]
    axis_labels: list[str]


class FeatureSpace:
    """The numeric columns of a table.

    Attributes:
        x: The original samples.
        values: The numeric columns, with each missing value replaced by its column's median.
    """

    def __init__(self, x: Samples) -> None:
        self.x = x
        self._frame = pd.DataFrame(x).infer_objects()
        has_values = self._frame.notna().any().to_numpy()
        self._numeric_indices = [
            index
            for index, dtype in enumerate(self._frame.dtypes)
            if dtype.kind in _NUMERIC_DTYPE_KINDS and has_values[index]
        ]
        if len(self._numeric_indices) < 2:
            raise ValueError(
                "`x` must have two or more numeric columns that are not empty."
                f" Received: {len(self._numeric_indices)} of {self._frame.shape[1]} columns"
            )
        numeric = self._frame.iloc[:, self._numeric_indices].astype(float)
        self.values = numeric.fillna(numeric.median()).to_numpy()
        self._medians = np.median(self.values, axis=0)

    def to_samples(self, values: np.ndarray) -> Samples:
        """Convert rows like `self.values` to rows like `x`, with other columns at their mode."""
        if not isinstance(self.x, pd.DataFrame):
            return values
        numeric_columns = dict(zip(self._numeric_indices, values.T, strict=True))
        columns = {}
        for index in range(self._frame.shape[1]):
            if index in numeric_columns:
                columns[index] = numeric_columns[index]
            else:
                modes = self._frame.iloc[:, index].mode()
                columns[index] = next(iter(modes), None)
        return pd.DataFrame(columns).set_axis(self.x.columns, axis=1)

    def resolve_features(self, features: Sequence[int | str]) -> list[int]:
        """Convert two columns of `x`, by name or index, to column indices of `self.values`."""
        names = list(self._frame.columns)
        indices: list = [
            names.index(feature) if isinstance(feature, str) and feature in names else feature
            for feature in features
        ]
        is_distinct_pair = len(indices) == len(set(indices)) == 2
        if not is_distinct_pair or not set(indices).issubset(self._numeric_indices):
            raise ValueError(
                "`features` must be two different numeric columns, by name or index."
                f" Received: features={features!r}"
            )
        return [self._numeric_indices.index(index) for index in indices]

    def create_axis_aligned_plane(self, column_indices: list[int]) -> Plane:
        """Span two columns of `self.values`, and fix the others at their medians."""

        def to_samples(points: np.ndarray) -> Samples:
            values = np.tile(self._medians, (len(points), 1))
            values[:, column_indices] = points
            return self.to_samples(values)

        names = self._frame.columns[[self._numeric_indices[index] for index in column_indices]]
        axis_labels = [
            style.format_label(name) if isinstance(name, str) else f"feature {name}"
            for name in names
        ]
        return Plane(self.values[:, column_indices], to_samples, axis_labels)


def select_default_plane(classifier: Classifier, space: FeatureSpace) -> Plane:
    """Choose between the two most important columns and a linear projection of all of them.

    The criterion is agreement: the fraction of samples that keep their predicted class when they
    are projected onto the plane.
    """
    column_count = space.values.shape[1]
    if column_count == 2:
        return space.create_axis_aligned_plane([0, 1])
    margins = _compute_margins(classifier, space.x)

    def compute_agreement(plane: Plane) -> float:
        projected_margins = _compute_margins(classifier, plane.to_samples(plane.points))
        return float(np.mean(projected_margins.argmax(axis=1) == margins.argmax(axis=1)))

    projection = _fit_projection_plane(space, margins)
    if column_count > _MAX_RANKED_COLUMNS:
        return projection
    axis_aligned = space.create_axis_aligned_plane(_find_important_columns(classifier, space))
    if compute_agreement(axis_aligned) + _AGREEMENT_TOLERANCE >= compute_agreement(projection):
        return axis_aligned
    return projection


def _compute_margins(classifier: Classifier, x: Samples) -> np.ndarray:
    """Center each sample's fidelities on their mean over the classes."""
    fidelities = classifier.fidelities(x).astype(float)
    return fidelities - fidelities.mean(axis=1, keepdims=True)


def _find_important_columns(classifier: Classifier, space: FeatureSpace) -> list[int]:
    """Return the two columns with the highest permutation importance for the margins."""
    rows = space.values[:_MAX_RANKING_ROWS]
    column_count = rows.shape[1]
    # Variant i has column i permuted. The last variant, with none permuted, is the baseline.
    is_permuted = np.eye(column_count + 1, column_count, dtype=bool)[:, None]
    variants = np.where(is_permuted, np.roll(rows, 1, axis=0), rows).reshape(-1, column_count)
    margins = _compute_margins(classifier, space.to_samples(variants))
    margins = margins.reshape(column_count + 1, -1)
    importances = abs(margins[:-1] - margins[-1]).sum(axis=1)
    return sorted(importances.argsort()[-2:].tolist())


def _fit_projection_plane(space: FeatureSpace, margins: np.ndarray) -> Plane:
    """Span the two directions in which a linear fit of `margins` varies most."""
    minima = space.values.min(axis=0)
    maxima = space.values.max(axis=0)
    normalized = (space.values - space.values.mean(axis=0)) * invert_nonzero(maxima - minima)
    fitted_margins = Ridge().fit(normalized, margins).predict(normalized)
    fitted_margins -= fitted_margins.mean(axis=0)
    # The margins of two classes have rank one, so the down-weighted data supplies the second axis.
    data_scale = np.linalg.norm(normalized.std(axis=0)) or 1
    weighted_data = normalized * 1e-3 * fitted_margins.std() / data_scale
    components = np.linalg.svd(np.hstack([fitted_margins, weighted_data]), full_matrices=False).U
    points = components[:, :2] * np.sqrt(len(components))
    inverse_projection = LinearRegression().fit(points, space.values)

    def to_samples(grid: np.ndarray) -> Samples:
        return space.to_samples(inverse_projection.predict(grid).clip(minima, maxima))

    return Plane(points, to_samples, ["first mix of features", "second mix of features"])
