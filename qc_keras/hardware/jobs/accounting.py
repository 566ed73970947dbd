"""Counts the shots and the cost of an engine's jobs against its limits."""

import math

from qc_keras.hardware.jobs.budget import BudgetTracker
from qc_keras.hardware.jobs.device import Device
from qc_keras.hardware.jobs.job import Job

#: A job is stopped at this multiple of its estimate plus the grace, even without a `max_cost`.
_OVERRUN_FACTOR = 3
_OVERRUN_GRACE = 10


class JobAccount:
    """Reused jobs count against `budget`, so that a repeated run stops where the first one did."""

    def __init__(self, device: Device, tracker: BudgetTracker) -> None:
        self._device = device
        self._tracker = tracker
        self._jobs: dict[str, Job] = {}
        self._sent_jobs: dict[str, Job] = {}

    @property
    def jobs(self) -> list[Job]:
        """Every job that the service has or may have, including those from the journal."""
        return list(self._jobs.values())

    @property
    def sent_jobs(self) -> list[Job]:
        """The jobs that this engine sent."""
        return list(self._sent_jobs.values())

    @property
    def is_limited(self) -> bool:
        return self._tracker.get_limits(self._device.billing_terms).is_set

    @property
    def cost(self) -> float:
        return math.fsum(job.cost for job in self.sent_jobs)

    @property
    def committed_cost(self) -> float:
        """The cost if every pending job runs to its limit."""
        return math.fsum(
            (job.cost_limit or 0) if job.is_pending else job.cost for job in self.sent_jobs
        )

    def contains(self, job: Job) -> bool:
        return job.name in self._jobs

    def count_new_shots(self, job: Job) -> int:
        """Count the shots that `job` would add. A failed job adds only its finished circuits."""
        if self.contains(job):
            return 0
        if not job.failure:
            return job.total_shots
        results = job.results_by_row
        return job.shots * sum(max(rows) in results for rows in job.slots)

    def authorize(self, reused_jobs: list[Job], new_jobs: list[Job]) -> None:
        """Raise `BudgetError` for all the jobs, or divide the rest of `max_cost` among new ones."""
        terms = self._device.billing_terms
        shots = sum(map(self.count_new_shots, reused_jobs + new_jobs))
        total_cost = math.fsum(job.cost for job in new_jobs)
        committed_cost = self.committed_cost
        self._tracker.check(terms, shots, total_cost, committed_cost)
        max_cost = self._tracker.get_limits(terms).max_cost
        remaining_cost = math.inf if max_cost is None else max_cost - committed_cost
        for job in new_jobs:
            if job.estimated_cost:
                allowance = max(1, remaining_cost / total_cost) * job.cost
                job.cost_limit = min(_OVERRUN_FACTOR * job.cost + _OVERRUN_GRACE, allowance)

    def charge(self, job: Job, is_new: bool) -> None:
        """Count a job, unless the service certainly never received it."""
        if job.id or job.sent_at:
            self._tracker.add_shots(self.count_new_shots(job))
            self._jobs[job.name] = job
            if is_new or job.name in self._sent_jobs:
                self._sent_jobs[job.name] = job

    def refund_if_unsent(self, job: Job) -> None:
        if job.sent_at is None and self.contains(job):
            del self._jobs[job.name]
            self._sent_jobs.pop(job.name, None)
            self._tracker.add_shots(-job.total_shots)
