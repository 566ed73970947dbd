"""Trigonometry as polynomials. XLA's own functions call the C library once for each element."""

import math
from collections.abc import Callable
from types import ModuleType

import numpy as np

from qc_keras.backend.tensors import Tensor

#: Pi as a sum. The leading terms have few significant bits, so their products with the number of
#: half periods in an angle are exact.
_PI_TERMS = 3.140625, 0.0009675025939941406, math.pi - 3.140625 - 0.0009675025939941406
#: Up to this angle, the product with the first term is exact in float32.
MAX_ANGLE = 2.0**17


def _fit_even_polynomial(
    function: Callable[[np.ndarray], np.ndarray], term_count: int, max_square: float
) -> list[float]:
    """Approximate an even function by a polynomial in x**2, with the highest power first."""
    chebyshev = np.polynomial.Chebyshev.interpolate(
        lambda square: function(np.sqrt(square)), term_count - 1, [0, max_square]
    )
    return chebyshev.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


_SIN_COEFFICIENTS = _fit_even_polynomial(lambda x: np.sin(x) / x, 5, 2.5)
_COS_COEFFICIENTS = _fit_even_polynomial(np.cos, 6, 2.5)
_ARCTAN_COEFFICIENTS = _fit_even_polynomial(lambda x: np.arctan(x) / x, 9, 1)


def sin_and_cos(angles: Tensor, library: ModuleType) -> tuple[Tensor, Tensor]:
    """Compute both within 3e-7 up to 10,000 and 3e-6 up to `MAX_ANGLE`. Beyond, they are NaN."""
    half_periods = library.round(angles * (1 / math.pi))
    remainder = angles
    for term in _PI_TERMS:
        remainder = remainder - half_periods * term
    remainder = library.where(library.abs(angles) > MAX_ANGLE, math.nan, remainder)
    sign = 1 - 2 * (half_periods - 2 * library.floor(half_periods * 0.5))
    square = remainder * remainder
    sin = sign * remainder * _evaluate_polynomial(_SIN_COEFFICIENTS, square)
    cos = sign * _evaluate_polynomial(_COS_COEFFICIENTS, square)
    return sin, cos


def arctan2(y: Tensor, x: Tensor, library: ModuleType) -> Tensor:
    """Compute the angle of any point but the origin, within 4e-7 in float32."""
    is_steep = library.abs(y) > library.abs(x)
    ratio = library.where(is_steep, -x, y) / library.where(is_steep, y, x)
    axis_angle = library.where(is_steep, math.pi / 2, library.where(x < 0, math.pi, 0.0))
    axis_angle = library.where(y < 0, -axis_angle, axis_angle)
    return axis_angle + ratio * _evaluate_polynomial(_ARCTAN_COEFFICIENTS, ratio * ratio)


def _evaluate_polynomial(coefficients: list[float], x: Tensor) -> Tensor:
    result: Tensor = coefficients[0]
    for coefficient in coefficients[1:]:
        result = result * x + coefficient
    return result
