"""The check that rejects a simulation before it exceeds a memory limit."""

from decimal import Decimal

GIB = 2**30
DEFAULT_MEMORY_LIMIT = 4 * GIB


def check_memory_limit(
    max_bytes: int,
    required_bytes: int,
    description: str,
    advice: str = "Use fewer features, or engines.Native.",
) -> None:
    """Raise `ValueError` if the work named by `description` requires more than `max_bytes`."""
    if required_bytes > max_bytes:
        raise ValueError(
            f"{description} would need about {_format_gib(required_bytes)} of memory; the limit is"
            f" {_format_gib(max_bytes)}. {advice}"
        )


def _format_gib(byte_count: int) -> str:
    # A float overflows on the 2**n amplitudes of a wide register.
    return f"{Decimal(byte_count) / GIB:.3g} GiB"
