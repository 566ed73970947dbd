"""IonQ's API v0.4. The key comes from `IONQ_API_KEY`, and only ionq-core's clients hold it.

Replies are read as plain JSON, because the live service sends more than ionq-core's models accept.
"""

import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import httpx
import ionq_core

from qc_keras.exceptions import DeviceError, RequestRejectedError
from qc_keras.hardware.errors import create_http_error

DEFAULT_ADDRESS = "https://api.ionq.co/v0.4"
REQUEST_TIMEOUT_SECONDS = 60.0
_MAX_READ_RETRIES = 5
_PAGE_SIZE = 100

Json = dict[str, Any]


class Client:
    def __init__(self, address: str) -> None:
        self._address = address
        self._http_clients: dict[int, httpx.Client] = {}

    def __reduce__(self) -> tuple:
        # The HTTP clients hold the key.
        return Client, (self._address,)

    def submit_job(self, body: Json) -> str:
        """Submit without retries, because ionq-core would repeat a POST that was accepted."""
        return self._send_request("POST", "/jobs", "id", max_retries=0, json=body)["id"]

    def fetch_job(self, job_id: str) -> Json:
        return self._send_request("GET", _get_job_path(job_id), "status")

    def iter_job_pages(self, **filters: str) -> Iterator[list[Json]]:
        """List jobs page by page. The service may ignore a filter."""
        query: Json = {"limit": _PAGE_SIZE, **filters}
        while True:
            page = self._send_request("GET", "/jobs", "jobs", params=query)
            if not page["jobs"]:
                return
            yield page["jobs"]
            if page.get("next") in (None, query.get("next")):
                return
            query["next"] = page["next"]

    def cancel_job(self, job_id: str) -> None:
        self._send_request("PUT", f"{_get_job_path(job_id)}/status/cancel")

    def fetch_backend(self, name: str) -> Json:
        return self._send_request("GET", f"/backends/{quote(name, safe='')}", "qubits")

    def fetch_estimate(self, query: Json) -> Json:
        return self._send_request("GET", "/jobs/estimate", "estimated_total_cost", params=query)

    def fetch_cost(self, job_id: str) -> float | None:
        reply = self._send_request("GET", f"{_get_job_path(job_id)}/cost")
        return (reply.get("cost") or {}).get("value")

    def fetch_probabilities(self, job: Json) -> Json:
        """Follow the job's link to its results. A parent's are keyed by its children's ids."""
        results = job.get("results") or {}
        link = (results.get("probabilities") or {}).get("url")
        if link:
            return self._send_request("GET", self._resolve_link(link))
        aggregate = results.get("ionq.result.probabilities-aggregate.json.v1")
        if not aggregate:
            return {}
        artifact_id = quote(aggregate["id"], safe="")
        return self._send_request("GET", f"{_get_job_path(job['id'])}/artifacts/{artifact_id}")

    def _resolve_link(self, link: str) -> httpx.URL:
        """Make a link absolute, and require that it has the API's own origin."""
        base = httpx.URL(self._address)
        try:
            url = base.join(link)
        except httpx.InvalidURL:
            url = None
        if url is None or (url.scheme, url.host, url.port) != (base.scheme, base.host, base.port):
            raise DeviceError(f"IonQ names results at {link!r}, where the key will not be sent")
        return url

    def _send_request(
        self,
        method: str,
        url: httpx.URL | str,
        required_field: str = "",
        max_retries: int = _MAX_READ_RETRIES,
        **content: Any,
    ) -> Json:
        client = self._get_http_client(max_retries)
        try:
            reply = client.request(method, url, **content).raise_for_status().json()
            if not isinstance(reply, dict):
                raise ValueError("it is not a JSON object")
            if required_field and reply.get(required_field) is None:
                raise ValueError(f"it has no {required_field}")
            return reply
        except (ionq_core.IonQError, httpx.HTTPError) as error:
            status = getattr(error, "status_code", None)
            prefix = f"IonQ answered {status}" if status else "IonQ"
            message = f"{prefix}: {remove_api_key(str(error))}"
            failure = create_http_error(status, message, getattr(error, "retry_after", None))
        except ValueError as error:
            reason = remove_api_key(str(error))
            failure = DeviceError(f"IonQ's reply does not follow API v0.4: {reason}")
        raise failure  # outside the handler, so that it has no reference to the original

    def _get_http_client(self, max_retries: int) -> httpx.Client:
        if max_retries not in self._http_clients:
            api_key = _read_api_key()
            # httpx would quote a malformed header in its error.
            if not re.fullmatch(r"[!-~]+", api_key):
                raise RequestRejectedError(
                    "Set the environment variable IONQ_API_KEY to your IonQ API key."
                )
            self._http_clients[max_retries] = ionq_core.IonQClient(
                api_key=api_key,
                base_url=self._address,
                max_retries=max_retries,
                timeout=httpx.Timeout(REQUEST_TIMEOUT_SECONDS),
            ).get_httpx_client()
        return self._http_clients[max_retries]


def remove_api_key(text: str) -> str:
    api_key = _read_api_key()
    return text.replace(api_key, "<key>") if api_key else text


def _get_job_path(job_id: str) -> str:
    return f"/jobs/{quote(job_id, safe='')}"


def _read_api_key() -> str:
    return os.environ.get("IONQ_API_KEY", "").strip()
