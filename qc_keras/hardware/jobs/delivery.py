"""Submits a job exactly once, even if the reply is lost, and collects its results."""

import contextlib
import time
from collections.abc import Callable

from qc_keras.exceptions import DeviceError, JobFailedError, RateLimitError, RequestRejectedError
from qc_keras.hardware.jobs.device import Device
from qc_keras.hardware.jobs.job import Job
from qc_keras.hardware.jobs.journal import Journal

#: How long to search by name for a job whose submission got no reply.
SUBMISSION_LOOKUP_TIMEOUT_SECONDS = 30.0
#: The first delay after a rate limit. It doubles with each attempt.
INITIAL_BACKOFF_SECONDS = 1.0
#: A longer `Retry-After` counts as a rejection.
_MAX_BACKOFF_SECONDS = 900.0
_MAX_ATTEMPTS = 6


def submit_job_once(
    job: Job, send_job: Callable[[Job], str], device: Device, journal: Journal
) -> None:
    """Set `job.id`, from a submission whose reply was lost or else from a new submission."""
    unconfirmed_error: DeviceError | None = None
    for attempt in range(_MAX_ATTEMPTS):
        is_last_attempt = attempt == _MAX_ATTEMPTS - 1
        job_id = _poll_for_job_id(job, device)
        if job_id is None and unconfirmed_error and device.is_paid:
            # The service may still list it. Only a new run, which searches again, may resend it.
            raise DeviceError(
                f"{device.name} did not confirm the job {job.name} and does not list it. It was not"
                " sent again. Run the same command later: it searches again before it sends."
                f" The reply was: {unconfirmed_error}"
            )
        if job_id is None:
            journal.update(job, sent_at=time.time())
            try:
                job_id = send_job(job)
            except RequestRejectedError as error:
                journal.update(job, sent_at=None)
                if not isinstance(error, RateLimitError) or is_last_attempt:
                    raise
                _wait_for_rate_limit(error, attempt)
                continue
            except DeviceError as error:
                unconfirmed_error = error
                journal.update(job, sent_at=time.time())
                if is_last_attempt:
                    raise
                continue
        journal.update(job, id=job_id)
        return


def resolve_unconfirmed_job(job: Job, device: Device, journal: Journal) -> None:
    """Record the id of a job whose submission got no reply, or that it never arrived."""
    job_id = _poll_for_job_id(job, device)
    if job_id:
        journal.update(job, id=job_id)
    else:
        journal.update(job, sent_at=None)


def collect_job(job: Job, device: Device, journal: Journal) -> None:
    """Wait for a job, and record its results, or its failure and its partial results."""
    try:
        results = device.fetch_results(job)
    except JobFailedError as error:
        journal.update(job, results=error.results or None, failure=str(error))
    except DeviceError as error:
        raise DeviceError(
            f"{str(error).rstrip('.')}. Running the same command again collects the job"
            f" {job.id}. To abandon it, use `qc-keras jobs cancel`, or delete the journal's file"
            f" *.{job.name}.jsonl."
        ) from None
    else:
        journal.update(job, results=results)
    record_billed_cost(job, device, journal)
    if job.failure:
        raise JobFailedError(
            f"{job.failure} {len(job.results_by_row):,} of its {len(job.rows):,} results were kept."
            " Running the same command again sends only what is missing."
        )


def record_billed_cost(job: Job, device: Device, journal: Journal) -> None:
    # On failure, the estimate is used until `qc-keras jobs collect` fetches the bill.
    with contextlib.suppress(DeviceError):
        billed_cost = device.fetch_billed_cost(job)
        if billed_cost is not None:
            journal.update(job, billed_cost=billed_cost, unit=job.unit or device.unit)


def _wait_for_rate_limit(error: RateLimitError, attempt: int) -> None:
    delay = error.wait or INITIAL_BACKOFF_SECONDS * 2**attempt
    if delay > _MAX_BACKOFF_SECONDS:
        raise RateLimitError(f"{error} It asks for a pause of {delay:,.0f} s.") from None
    time.sleep(delay)


def _poll_for_job_id(job: Job, device: Device) -> str | None:
    if job.sent_at is None or not device.lists_jobs:
        return None
    deadline = min(job.sent_at, time.time()) + SUBMISSION_LOOKUP_TIMEOUT_SECONDS
    while True:
        is_last_poll = time.time() >= deadline
        job_id = device.find_job_id(job.name)
        if job_id is not None or is_last_poll:
            return job_id
        time.sleep(SUBMISSION_LOOKUP_TIMEOUT_SECONDS / 10)
