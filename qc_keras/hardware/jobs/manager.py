"""Collects or cancels the journal's jobs from outside the program that sent them."""

import contextlib
import json
import os
import re
from typing import Any

from qc_keras.exceptions import DeviceError, JobFailedError
from qc_keras.hardware.jobs import delivery
from qc_keras.hardware.jobs.device import Device
from qc_keras.hardware.jobs.job import Job
from qc_keras.hardware.jobs.journal import DiskJournal
from qc_keras.utils.optional_imports import import_extra

#: A service needs time to stop a job, and only then reports its finished circuits.
_CANCELLATION_TIMEOUT_SECONDS = 30


class JobManager:
    """Writes results to the journal, where the program that requested them finds them."""

    def __init__(self, directory: str | os.PathLike | None = None) -> None:
        self.journal = DiskJournal(directory)
        self._devices: dict[str, Device] = {}

    def list_jobs(self, ids: list[str] | None = None) -> list[Job]:
        """List the jobs with these ids or names, or else all that were sent, oldest first."""
        jobs = [job for job in self.journal.list_jobs() if job.sent_at is not None]
        if not ids:
            return jobs
        unknown_ids = set(ids) - {job.id for job in jobs} - {job.name for job in jobs}
        if unknown_ids:
            raise ValueError(
                f"The journal in {self.journal.directory} has no job {min(unknown_ids)!r}."
            )
        return [job for job in jobs if job.id in ids or job.name in ids]

    def collect_job(self, job: Job, timeout: float | None = 0) -> None:
        """Fetch a job's results and its bill, if it ends within `timeout` seconds."""
        device = self._get_device(job)
        device.timeout = timeout if timeout != 0 else _CANCELLATION_TIMEOUT_SECONDS
        self._resolve_job_id(job, device)
        if job.id is None:
            return
        if not job.is_pending:
            delivery.record_billed_cost(job, device, self.journal)
        elif job.measured_qubits is None:
            raise ValueError(f"Only the command that sent {job.id} can read it. Run that again.")
        elif timeout != 0 or device.has_ended(job):
            with contextlib.suppress(JobFailedError):  # `job.failure` now holds the reason
                delivery.collect_job(job, device, self.journal)

    def cancel_job(self, job: Job) -> None:
        """Cancel a pending job, and keep the results of its finished circuits."""
        with self.journal.lock_request(job.request_key):
            if not job.is_pending:
                return
            if _get_source(job) is None:
                reason = (
                    "The job is marked abandoned in the local journal. Cancel it with the provider."
                )
                self.journal.update(job, failure=reason)
                return
            device = self._get_device(job)
            self._resolve_job_id(job, device)
            if job.id is None:
                self.journal.update(job, failure="The service never listed it.")
                return
            if not device.has_ended(job):
                device.cancel_job(job)
                if job.measured_qubits is None:
                    self.journal.update(job, failure="It was cancelled.")
                    return
        self.collect_job(job, _CANCELLATION_TIMEOUT_SECONDS)

    def _resolve_job_id(self, job: Job, device: Device) -> None:
        if job.id is None:
            job_id = device.find_job_id(job.name)
            if job_id:
                self.journal.update(job, id=job_id)

    def _get_device(self, job: Job) -> Device:
        source = _get_source(job)
        if source is None:
            raise DeviceError(f"Only a program with the backend can reach {job.device_name}.")
        key = json.dumps(source)
        if key not in self._devices:
            self._devices[key] = _open_device(source)
        return self._devices[key]


def _get_source(job: Job) -> dict[str, Any] | None:
    """Return `job.source`, or derive it from the device's name, which is all that format 1 has."""
    if job.source:
        return job.source
    match = re.match(r"(IBM|IonQ)\((?!fake)([^,)]+)", job.device_name)
    return {"vendor": match[1].lower(), "name": match[2]} if match else None


def _open_device(source: dict[str, Any]) -> Device:
    if source["vendor"] == "ibm":
        cloud = import_extra("qc_keras.hardware.providers.ibm.cloud", "ibm")
        return cloud.CloudDevice.from_source(source)
    target = import_extra("qc_keras.hardware.providers.ionq.target", "ionq")
    device = target.IonQDevice(source["name"])
    # A file must not decide where the key is sent.
    address = source.get("address")
    if address not in (None, device.source["address"]):
        raise DeviceError(f"This job went to {address}. Set IONQ_API_URL to that to reach it.")
    return device
