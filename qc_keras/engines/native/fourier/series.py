"""Small circuits as exact Fourier series in their angles, computed once in NumPy.

A rotation is a sum of exp(-i eigenvalue angle) times fixed matrices, so any tensor built from a few
gates is such a sum too. Equal series are the same object, and every operation on them is cached:
a register of a thousand qubits costs no more algebra than one of five.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from qc_keras.circuits.generators import RotationGenerator
from qc_keras.circuits.program import Gate

#: Fusing more gates gives fewer tensor operations, but makes each one larger.
MAX_TERMS = 81
#: A coefficient whose entries are no larger than this is rounding error, and is dropped.
COEFFICIENT_TOLERANCE = 1e-13

Frequency = tuple[float, ...]
memoize = functools.lru_cache(maxsize=8192)


@dataclass(frozen=True, eq=False)
class Series:
    """The sum of `exp(-i frequency . angles) * coefficient` over the items of `terms`."""

    terms: dict[Frequency, np.ndarray]

    @staticmethod
    def from_terms(terms: Iterable[tuple[Frequency, np.ndarray]]) -> "Series":
        """Sum the coefficients of equal frequencies, and drop those that cancel."""
        sums: dict[Frequency, np.ndarray] = defaultdict(lambda: np.zeros((), complex))
        for frequency, coefficient in terms:
            sums[frequency] = sums[frequency] + coefficient
        nonzero_terms = {
            frequency: coefficient
            for frequency, coefficient in sums.items()
            if np.abs(coefficient).max() > COEFFICIENT_TOLERANCE
        }
        return Series(nonzero_terms)

    @staticmethod
    def from_constant(tensor: np.ndarray) -> "Series":
        """Create a series that depends on no angle."""
        return Series.from_terms([((), tensor)])

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of each coefficient."""
        return next(iter(self.terms.values())).shape

    def map(self, linear_function: Callable[[np.ndarray], np.ndarray]) -> "Series":
        """Apply a linear function to every coefficient."""
        return Series.from_terms(
            (frequency, linear_function(coefficient))
            for frequency, coefficient in self.terms.items()
        )

    def multiply(
        self, other: "Series", bilinear_function: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> "Series":
        """Multiply by a series in other angles, which follow this one's in the result."""
        return Series.from_terms(
            (first_frequency + second_frequency, bilinear_function(first, second))
            for first_frequency, first in self.terms.items()
            for second_frequency, second in other.terms.items()
        )


@dataclass(frozen=True)
class Factor:
    """A series, and the indices of the program's gate angles that it depends on."""

    series: Series
    angle_indices: tuple[int, ...] = ()

    @staticmethod
    def from_gate(gate: Gate) -> "Factor":
        """Create the factor whose value is the gate's unitary matrix."""
        if gate.angle is not None:
            return Factor(_build_rotation_series(gate.action), (gate.angle,))
        matrix = gate.matrix.astype(complex)
        return Factor(_build_matrix_series(matrix.tobytes(), len(matrix)))

    def with_series(self, series: Series) -> "Factor":
        """Return a factor with another series in the same angles."""
        return Factor(series, self.angle_indices)

    def can_multiply(self, other: "Factor", max_terms: int = MAX_TERMS) -> bool:
        """Check that the product with `other` has at most `max_terms` terms before any cancel."""
        return len(self.series.terms) * len(other.series.terms) <= max_terms


@memoize
def _build_rotation_series(generator: RotationGenerator) -> Series:
    return Series.from_terms(
        ((eigenvalue,), projector) for eigenvalue, projector in generator.eigenspaces.items()
    )


@memoize
def _build_matrix_series(matrix_bytes: bytes, dimension: int) -> Series:
    matrix = np.frombuffer(matrix_bytes, complex).reshape(dimension, dimension)
    return Series.from_constant(matrix)
