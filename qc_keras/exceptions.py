"""The errors that qc_keras raises and the warnings that it emits."""


class BudgetError(ValueError):
    """A request would exceed a spending limit, so no part of it was sent.

    Attributes:
        needed: The `budget`, in shots, that would cover the request.
    """

    def __init__(self, message: str, needed: int = 0) -> None:
        super().__init__(message)
        self.needed = needed


class DataError(ValueError):
    """A file or a table cannot be read, or cannot be used as requested."""


class DeviceError(OSError):
    """A provider's service failed or did not reply. It may still have executed the request."""


class RequestRejectedError(DeviceError):
    """A provider's service rejected a request, and did not execute it."""


class RateLimitError(RequestRejectedError):
    """A provider's service rejected a request because of its rate limit.

    Attributes:
        wait: The delay in seconds that the service asked for, if any.
    """

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class JobFailedError(DeviceError):
    """A job failed or was cancelled.

    Attributes:
        results: The result of each row, with `None` for a row that did not finish.
    """

    results: list | None = None


class FileTooLargeError(ValueError):
    """A file, or its decompressed content, exceeds the size limit."""


class InvalidInputError(ValueError):
    """A quantum layer or loss received a feature or a label that it cannot process."""


class QCKerasWarning(UserWarning):
    """The base class of every warning that qc_keras emits."""


class DataWarning(QCKerasWarning):
    """Input data was converted, filled in or partly excluded."""


class OutOfRangeWarning(DataWarning):
    """A feature lies far outside the range that the model was trained on."""


class EvaluationWarning(QCKerasWarning):
    """A score or a plot is incomplete, or was measured on data that may bias it."""


class ShotNoiseWarning(QCKerasWarning):
    """The number of shots is too low to rank the classes reliably."""


class EngineLeftOutWarning(QCKerasWarning):
    """A model was loaded on the exact simulator, because its engine was not saved."""


class JournalReuseWarning(QCKerasWarning):
    """A request was answered from the job journal instead of being sent again."""
