"""Validation of arguments. Each function returns the value in its canonical type."""

import math
import numbers
from collections.abc import Collection

MAX_SEED = 2**31 - 1


def validate_int(name: str, value: object, minimum: int = 1, maximum: int | None = None) -> int:
    """Require an integer from `minimum` to `maximum`, inclusive. A boolean is rejected."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= minimum and (maximum is None or number <= maximum):
            return number
    bounds = f"of at least {minimum}" if maximum is None else f"from {minimum} to {maximum:,}"
    raise ValueError(f"`{name}` must be an integer {bounds}. Received: {name}={value!r}")


def validate_positive(name: str, value: object) -> float:
    """Require a finite number greater than zero."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"`{name}` must be a positive number. Received: {name}={value!r}")
    return float(value)


def validate_range(name: str, value: object, minimum: float, maximum: float) -> float:
    """Require a number from `minimum` to `maximum`, inclusive."""
    if not isinstance(value, numbers.Real) or not minimum <= float(value) <= maximum:
        raise ValueError(
            f"`{name}` must be a number from {minimum:g} to {maximum:g}. Received: {name}={value!r}"
        )
    return float(value)


def validate_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Require one of the strings in `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"`{name}` must be one of {list(choices)}. Received: {name}={value!r}")
    return value


def validate_seed(value: object) -> int | None:
    """Require `None` or a non-negative 32-bit integer."""
    return None if value is None else validate_int("seed", value, minimum=0, maximum=MAX_SEED)
