"""Observes the HTTP request that submits a job, because Qiskit Runtime hides its outcome."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from requests import PreparedRequest, Response
from requests.adapters import HTTPAdapter, Retry

from qc_keras.exceptions import DeviceError, RequestRejectedError
from qc_keras.hardware.errors import create_http_error

_submission_lock = threading.Lock()


class SubmissionAdapter(HTTPAdapter):
    """Qiskit Runtime retries a POST after a 502, which can queue a job twice. urllib3 does not."""

    def __init__(self) -> None:
        retry = Retry(total=5, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504))
        super().__init__(max_retries=retry)
        self._was_posted = False
        self._response: Response | None = None

    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> Response:
        is_post = request.method == "POST"
        self._was_posted |= is_post
        response = super().send(request, *args, **kwargs)
        if is_post:
            self._response = response
        return response

    @contextlib.contextmanager
    def attach_to(self, session: Any) -> Iterator[None]:
        """Handle the job requests of Qiskit Runtime's session, one submission at a time."""
        with _submission_lock:
            session.mount(f"{session.base_url}/jobs", self)
            yield

    def create_error(self, message: str) -> DeviceError:
        """Classify a failed submission as rejected, or as possibly accepted."""
        if not self._was_posted:
            return RequestRejectedError(f"{message.rstrip('.')}. The job was not sent.")
        if self._response is None:
            return DeviceError(message)
        retry_after = None
        with contextlib.suppress(Exception):  # the header is neither a delay nor a date
            retry_after = self.max_retries.get_retry_after(self._response)  # type: ignore[arg-type]
        return create_http_error(self._response.status_code, message, retry_after)
