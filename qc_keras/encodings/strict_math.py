"""Array functions that return NaN where the plain ones would conceal an invalid argument."""

import math
from collections.abc import Callable
from types import ModuleType

from qc_keras.backend import Tensor


class StrictMath(ModuleType):
    """Wraps NumPy or a backend's equivalent, to find the rows for which an expression is invalid.

    A periodic function of an argument beyond `max_angle` has a plausible value with no valid digit.
    Under XLA, `minimum` and `maximum` may discard a NaN argument.
    """

    def __init__(self, library: ModuleType, max_angle: float) -> None:
        super().__init__(library.__name__)
        self._library = library
        self._max_angle = max_angle

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        return getattr(self._library, name)

    def sin(self, angles: Tensor) -> Tensor:
        return self._library.sin(self._mask_large_angles(angles))

    def cos(self, angles: Tensor) -> Tensor:
        return self._library.cos(self._mask_large_angles(angles))

    def tan(self, angles: Tensor) -> Tensor:
        return self._library.tan(self._mask_large_angles(angles))

    def minimum(self, left: Tensor, right: Tensor) -> Tensor:
        return self._propagate_nan(self._library.minimum(left, right), left, right)

    def maximum(self, left: Tensor, right: Tensor) -> Tensor:
        return self._propagate_nan(self._library.maximum(left, right), left, right)

    def _mask_large_angles(self, angles: Tensor) -> Tensor:
        return self._library.where(self._library.abs(angles) <= self._max_angle, angles, math.nan)

    def _propagate_nan(self, result: Tensor, left: Tensor, right: Tensor) -> Tensor:
        has_nan = self._library.logical_or(self._library.isnan(left), self._library.isnan(right))
        return self._library.where(has_nan, math.nan, result)
