"""Maps a provider's HTTP replies to exceptions."""

from qc_keras.exceptions import DeviceError, RateLimitError, RequestRejectedError


def create_http_error(
    status: int | None, message: str, retry_after: float | None = None
) -> DeviceError:
    """Create the error for an HTTP status code, or for no reply if `status` is `None`."""
    if status == 429:
        return RateLimitError(message, retry_after)
    is_rejection = status is not None and 400 <= status < 500 and status != 408
    return RequestRejectedError(message) if is_rejection else DeviceError(message)
