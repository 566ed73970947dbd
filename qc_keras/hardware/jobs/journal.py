"""Records every job on disk, so that a request that has been paid for is not sent again.

    jobs/REQUEST.NAME.jsonl      one job: the first line describes it, later lines update it
    locks/XX.lock                held while the jobs of a request whose key starts with XX are sent

Format 1 stored its files in open/RUN/ and finished/RUN/. They are read and updated in place.
"""

import contextlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock

from qc_keras.hardware.jobs.job import Job

FORMAT_VERSION = 2
DEFAULT_DIRECTORY = "~/.qc_keras/journal"

#: The file format: each stored key, and the attribute of `Job` that holds it. Keys never change.
_ATTRIBUTE_BY_KEY = {
    "request": "request_key",
    "device": "device_name",
    "slots": "slots",
    "shots": "shots",
    "source": "source",
    "test": "test",
    "measured": "measured_qubits",
    "misreads": "readout_error_rates",
    "generation": "generation",
    "unit": "unit",
    "estimate": "estimated_cost",
    "limit": "cost_limit",
    "billed": "billed_cost",
    "name": "name",
    "sent_at": "sent_at",
    "id": "id",
    "results": "results",
    "failure": "failure",
    "is_delivered": "is_delivered",
}
_KEY_BY_ATTRIBUTE = {attribute: key for key, attribute in _ATTRIBUTE_BY_KEY.items()}


class Journal:
    """Updates jobs in memory and stores nothing. It serves the free, in-process simulators."""

    def update(self, job: Job, **changes: Any) -> None:
        """Set attributes of `job`, and record them."""
        for attribute, value in changes.items():
            setattr(job, attribute, value)

    def list_jobs(self, request_key: str = "*") -> list[Job]:
        """List the jobs of one request, or of all requests, oldest first."""
        return []

    def lock_request(self, request_key: str) -> contextlib.AbstractContextManager:
        """Keep other processes from sending jobs for this request within the context."""
        return contextlib.nullcontext()


class DiskJournal(Journal):
    """Stores jobs in `directory`, else in `QC_KERAS_JOURNAL`, else in `DEFAULT_DIRECTORY`."""

    def __init__(self, directory: str | os.PathLike | None = None) -> None:
        directory = directory or os.environ.get("QC_KERAS_JOURNAL") or DEFAULT_DIRECTORY
        self.directory = Path(directory).expanduser().absolute()
        self._paths: dict[str, Path] = {}

    def update(self, job: Job, **changes: Any) -> None:
        super().update(job, **changes)
        path = self._paths.get(job.name) or self._ensure_directory("jobs") / _get_file_name(job)
        try:
            with path.open("ab") as file:
                if file.tell():
                    # The line break separates this record from one that a crash truncated.
                    line = "\n" + json.dumps(_serialize_attributes(job, changes))
                else:
                    line = json.dumps(serialize_job(job))
                file.write(line.encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise OSError(
                f"The journal in {self.directory} could not be written ({error.strerror}), so"
                " nothing more was sent. Fix that and run the same command again."
            ) from error

    def list_jobs(self, request_key: str = "*") -> list[Job]:
        jobs = []
        for subdirectory in ("jobs", "open/*", "finished/*"):
            for path in self.directory.glob(f"{subdirectory}/{request_key}.*.jsonl"):
                job = read_job(path)
                if job is None:
                    continue
                if subdirectory == "finished/*":
                    job.is_delivered = True
                self._paths[job.name] = path
                jobs.append(job)
        return sorted(jobs, key=lambda job: job.name)

    def lock_request(self, request_key: str) -> contextlib.AbstractContextManager:
        return FileLock(self._ensure_directory("locks") / f"{request_key[:2]}.lock")

    def _ensure_directory(self, name: str) -> Path:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        subdirectory = self.directory / name
        subdirectory.mkdir(exist_ok=True)
        return subdirectory


def serialize_job(job: Job) -> dict[str, Any]:
    """Create the complete stored record of a job."""
    return {"format": FORMAT_VERSION, **_serialize_attributes(job, _KEY_BY_ATTRIBUTE)}


def read_job(path: Path) -> Job | None:
    """Read a job's file. Return `None` if its first line is truncated: nothing was sent then."""
    record: dict[str, Any] = {}
    for line in path.read_bytes().splitlines():
        # A crash can truncate a line. The step that it recorded is then repeated.
        with contextlib.suppress(ValueError, TypeError):
            record.update(json.loads(line))
    if not record:
        return None
    version = record.pop("format", FORMAT_VERSION)
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{path} has journal format {version!r}, and this qc_keras reads up to"
            f" {FORMAT_VERSION}. Upgrade qc_keras."
        )
    try:
        job = Job(**{_ATTRIBUTE_BY_KEY[key]: value for key, value in record.items()})
    except (KeyError, TypeError):
        job = None
    if job is None or path.name != _get_file_name(job):
        raise ValueError(
            f"The journal entry {path} is damaged, and its job may have been paid for. Delete the"
            " file to send that job again."
        )
    return job


def _serialize_attributes(job: Job, attributes: Iterable[str]) -> dict[str, Any]:
    return {_KEY_BY_ATTRIBUTE[attribute]: getattr(job, attribute) for attribute in attributes}


def _get_file_name(job: Job) -> str:
    return f"{job.request_key}.{job.name}.jsonl"
