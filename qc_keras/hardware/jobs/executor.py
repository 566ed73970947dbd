"""Runs requests within an engine's limits, and reuses the journal's jobs where it can."""

import contextlib
import dataclasses
import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from typing import Any

from qc_keras.exceptions import BudgetError, DeviceError, JournalReuseWarning
from qc_keras.hardware.jobs import delivery
from qc_keras.hardware.jobs.accounting import JobAccount
from qc_keras.hardware.jobs.device import Device
from qc_keras.hardware.jobs.job import Job
from qc_keras.hardware.jobs.journal import DiskJournal, Journal
from qc_keras.hardware.jobs.quote import Price
from qc_keras.hardware.jobs.request import Request
from qc_keras.utils.progress import track_progress

#: Undelivered jobs whose results belong to an open session of any engine in this process.
_names_in_open_sessions: set[str] = set()


class JobExecutor:
    """Uses each job for one request only, so that a repeated request draws new shots.

    Jobs with `is_delivered=False` are always reused. On a paid device so are the others, unless
    `fresh` is set. After a failure, the executor's own jobs can be reused again.
    """

    def __init__(
        self,
        device: Device,
        account: JobAccount,
        journal_directory: str | os.PathLike | None,
        fresh: bool,
    ) -> None:
        self._device = device
        self._account = account
        is_recorded = device.is_remote or journal_directory
        self._journal = DiskJournal(journal_directory) if is_recorded else Journal()
        self._reuses_delivered_jobs = device.is_paid and not fresh
        self._generation = time.time_ns() if fresh else 0
        self._used_names: set[str] = set()
        self._session_jobs: list[Job] | None = None
        self._lock = threading.RLock()
        self._process_id = os.getpid()
        self._has_warned = False

    def run(self, request: Request) -> list[Any]:
        """Return the result of each row."""
        is_forked = os.getpid() != self._process_id
        if is_forked and (self._account.is_limited or self._device.is_remote):
            raise BudgetError(
                f"A forked process cannot share the limits or the journal of {self._device.name},"
                " so nothing was sent. Create a new engine in this process."
            )
        with self._lock:
            try:
                jobs = self._submit_jobs(request)
                self._collect_jobs(jobs)
                self._used_names.update(job.name for job in jobs)
                self._mark_delivered(jobs)
            except BaseException as error:
                self._used_names.clear()
                if isinstance(error, KeyboardInterrupt):
                    self._report_queued_jobs()
                raise
        results = _merge_results(jobs)
        return [results[row] for row in range(request.row_count)]

    def preview(self, request: Request, quoted_names: set[str]) -> tuple[Price, list[Any] | None]:
        """Predict what `run` would do, without changing any state of the executor or the journal.

        Args:
            request: The work.
            quoted_names: The jobs that earlier requests of the same dry run reuse. It is updated.

        Returns:
            The price, and the result of each row if the journal has them all.
        """
        known_jobs = self._journal.list_jobs(request.key)
        reused_jobs, new_jobs = self._plan_jobs(
            request, known_jobs, self._used_names | quoted_names
        )
        quoted_names.update(job.name for job in reused_jobs)
        reused_shots = sum(map(self._account.count_new_shots, reused_jobs))
        price = Price(shots=reused_shots, reused_jobs=len(reused_jobs))
        price = sum(map(request.count_resources, new_jobs), price)
        price = dataclasses.replace(price, cost=_estimate_total_cost(request, new_jobs))
        results = _merge_results(reused_jobs)
        if len(results) < request.row_count:
            return price, None
        return price, [results[row] for row in range(request.row_count)]

    @contextlib.contextmanager
    def open_session(self) -> Iterator[None]:
        """Mark results as delivered only if the block succeeds, so that it can be resumed."""
        if self._session_jobs is not None:
            yield
            return
        jobs: list[Job] = []
        self._session_jobs = jobs
        try:
            with self._device.open_batch():
                yield
        except BaseException:
            self._used_names.clear()
            raise
        finally:
            self._session_jobs = None
            _names_in_open_sessions.difference_update(job.name for job in jobs)
        self._mark_delivered(jobs)

    def _submit_jobs(self, request: Request) -> list[Job]:
        """Queue every job of the request before waiting for any."""
        device = self._device
        with self._journal.lock_request(request.key):
            known_jobs = self._journal.list_jobs(request.key)
            for job in known_jobs:
                if job.is_pending and job.id is None:
                    delivery.resolve_unconfirmed_job(job, device, self._journal)
                    self._account.refund_if_unsent(job)
            reused_jobs, new_jobs = self._plan_jobs(request, known_jobs, self._used_names)
            for job in new_jobs:
                job.estimated_cost = request.estimate_cost(job.slots)
                job.unit = device.unit
            if new_jobs:
                self._account.authorize(reused_jobs, new_jobs)
                device.check_available(new_jobs)
            if reused_jobs:
                self._warn_of_reuse()
            for job in reused_jobs:
                self._account.charge(job, is_new=False)
                if job.is_pending and job.measured_qubits is None:  # format 1 does not store them
                    measured_qubits = request.get_measured_qubits(job.slots)
                    self._journal.update(job, test=request.test, measured_qubits=measured_qubits)
            description = f"Sending {len(new_jobs):,} job(s) to {device.name}"
            for job in track_progress(new_jobs, description):
                try:
                    delivery.submit_job_once(job, request.send_job, device, self._journal)
                finally:
                    self._account.charge(job, is_new=True)
        return reused_jobs + new_jobs

    def _collect_jobs(self, jobs: list[Job]) -> None:
        description = f"Waiting for {len(jobs):,} job(s) on {self._device.name}"
        for job in track_progress(jobs, description):
            if job.is_pending:
                delivery.collect_job(job, self._device, self._journal)

    def _plan_jobs(
        self, request: Request, known_jobs: list[Job], used_names: set[str]
    ) -> tuple[list[Job], list[Job]]:
        """Choose the jobs to reuse, and create new ones for the remaining rows."""
        missing_rows = set(range(request.row_count))
        reused_jobs = []
        latest_generation = max((job.generation for job in known_jobs), default=0)
        for job in sorted(known_jobs, key=lambda job: -job.generation):
            if job.name in used_names or not self._can_reuse(job, latest_generation):
                continue
            is_queued = job.is_pending and job.id and self._device.is_remote
            rows = job.rows if is_queued else list(job.results_by_row)
            if rows and missing_rows.issuperset(rows):
                missing_rows.difference_update(rows)
                reused_jobs.append(job)
        new_jobs = request.create_jobs(sorted(missing_rows))
        for job in new_jobs:
            job.generation = max(latest_generation, self._generation)
        return reused_jobs, new_jobs

    def _can_reuse(self, job: Job, latest_generation: int) -> bool:
        is_unclaimed = not job.is_delivered and job.name not in _names_in_open_sessions
        is_current = self._reuses_delivered_jobs and job.generation == latest_generation
        return is_unclaimed or is_current or self._account.contains(job)

    def _mark_delivered(self, jobs: list[Job]) -> None:
        """Record the delivery, or defer that to the end of the open session."""
        if self._session_jobs is not None:
            self._session_jobs += jobs
            _names_in_open_sessions.update(job.name for job in jobs)
            return
        for job in jobs:
            if not job.is_delivered:
                self._journal.update(job, is_delivered=True)

    def _warn_of_reuse(self) -> None:
        if self._has_warned:
            return
        self._has_warned = True
        message = (
            f"Resuming from the journal: this request was sent to {self._device.name} before, so"
            " its jobs are reused and not paid for again. For new shots, set fresh=True."
        )
        # Unlike `warn`, this emits the warning for every engine, and not once per process.
        warnings.warn_explicit(message, JournalReuseWarning, "qc_keras", 0)

    def _report_queued_jobs(self) -> None:
        queued = [job.id or job.name for job in self._account.jobs if job.is_pending]
        if queued and self._device.is_paid:
            print(
                f"qc_keras: these paid jobs are still queued on {self._device.name}:"
                f" {', '.join(queued)}. Run the same code again to collect them, or stop them with"
                " `qc-keras jobs cancel`.",
                file=sys.stderr,
            )


def _merge_results(jobs: list[Job]) -> dict[int, Any]:
    return {row: result for job in jobs for row, result in job.results_by_row.items()}


def _estimate_total_cost(request: Request, jobs: list[Job]) -> float | None:
    try:
        costs = [request.estimate_cost(job.slots) for job in jobs]
    except DeviceError:  # the rest of a quote needs no account
        return None
    return None if None in costs else sum(filter(None, costs))
