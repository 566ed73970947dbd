"""The base of the two test services: a JSON server on loopback that injects faults."""

import json
import threading
from abc import ABC, abstractmethod
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class LoopbackServer(ABC):
    """Each job submission consumes the first of `faults`, if there is one.

    A status such as 429, or a pair of a status and its `Retry-After`, rejects the job.
    `"accept-then-502"` and `"accept-then-hang"` accept it and lose the reply. `"fail"` accepts a
    job that then fails.
    """

    key = "secret-key-0123456789"

    def __init__(self):
        self.faults = []
        self.requests = []
        #: The body of every job that was accepted, and so would be paid for.
        self.accepted = []
        #: Whether jobs stay in the queue.
        self.is_stalled = False
        #: The HTTP status with which to fail a request, by the suffix of its path.
        self.error_statuses = {}
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _RequestHandler)
        self._server.service = self
        self._server.handle_error = lambda *args: None  # some tests kill their clients
        self.origin = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception_info):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    @abstractmethod
    def is_authorized(self, header): ...

    @abstractmethod
    def handle_get(self, path, query): ...

    @abstractmethod
    def create_job(self, body, should_fail): ...

    @abstractmethod
    def handle_update(self, path, body):
        """Handle any request that is not a GET, and creates no job."""

    def handle_request(self, method, url, authorization, body):
        """Return the status, the reply and, optionally, its headers."""
        parts = urlsplit(url)
        self.requests.append((method, parts.path))
        if not self.is_authorized(authorization):
            return 401, {"message": f"Unknown credentials: {authorization}"}
        for suffix, status in self.error_statuses.items():
            if parts.path.endswith(suffix):
                return status, {"message": "Out of order"}
        if method != "GET" and parts.path.endswith("/jobs"):
            return self._handle_submission(body)
        with self._lock:
            if method == "GET":
                return self.handle_get(parts.path, dict(parse_qsl(parts.query)))
            return self.handle_update(parts.path, body)

    def _handle_submission(self, body):
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, int):
            return fault, {"message": "Not now"}
        if isinstance(fault, tuple):
            status, retry_after = fault
            return status, {"message": "Not now"}, {"Retry-After": str(retry_after)}
        with self._lock:
            status, reply = self.create_job(body, should_fail=fault == "fail")
            if status < 300:
                self.accepted.append(body)
        if fault == "accept-then-hang":
            self._closing.wait()
        if fault == "accept-then-502":
            return 502, {"message": "Bad gateway"}
        return status, reply


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply, *headers = self.server.service.handle_request(
            self.command, self.path, self.headers.get("Authorization"), json.loads(content or "{}")
        )
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        for name, value in dict(*headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_PATCH = do_GET

    def log_message(self, *args):
        pass
