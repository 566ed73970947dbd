"""The interface that each provider's service implements."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from qc_keras.circuits import TESTS
from qc_keras.exceptions import DeviceError, JobFailedError
from qc_keras.hardware.export.flat import FlatCircuit
from qc_keras.hardware.jobs.budget import BillingTerms
from qc_keras.hardware.jobs.job import Job
from qc_keras.hardware.jobs.scoring import Outcomes, Scorer, compute_histogram
from qc_keras.hardware.readout import ReadoutErrorRates

_INITIAL_POLL_SECONDS = 0.1
_MAX_POLL_SECONDS = 10.0
_POLL_GROWTH_FACTOR = 1.3


class Device[Partition](ABC):
    """A service that runs jobs.

    A *partition* is one copy of a circuit on its own subset of the device's qubits, in the
    provider's representation. It has a `size`.
    """

    #: For reports. It never holds a secret.
    name: str
    #: Everything that affects results. It is hashed into the journal's keys, so it never changes.
    identity: list[object]
    #: JSON values from which `qc-keras jobs` opens the device, if it can.
    source: dict[str, Any] | None = None
    #: Whether it may cost money. A free device must override this.
    is_paid = True
    #: The unit of its costs, or `None` if it gives no prices.
    unit: str | None = None
    #: The factor by which a job may exceed its estimate once a quote is accepted.
    margin = 1.0
    #: Whether jobs outlive this process.
    is_remote = True
    #: Whether its pickle holds no credential, and can connect again.
    is_picklable = True
    #: Whether `find_job_id` works.
    lists_jobs = False
    default_partition_count = 8
    #: Seconds to wait for a job.
    timeout: float | None = None

    @property
    def billing_terms(self) -> BillingTerms:
        return BillingTerms(
            self.name, self.is_paid, self.unit, self.margin, self.fetch_default_budget
        )

    def fetch_default_budget(self) -> int | None:
        """Return the shots that may be used while no limit is set. Only a free plan has any."""
        return None

    @abstractmethod
    def compile(self, circuit: FlatCircuit, max_partitions: int) -> list[Partition]:
        """Fit copies of a circuit on separate qubits, or raise `ValueError`. It sends no job."""

    @abstractmethod
    def get_measured_qubits(self, partitions: list[Partition], count: int) -> list[list[int]]:
        """Return the qubit of each measured bit, for each of the first `count` partitions."""

    @abstractmethod
    def get_max_circuits(self, partitions: list[Partition], shots: int) -> int:
        """Return how many circuits fit in one job, if each of them fills `partitions`."""

    def resolve_shots(self, shots: int) -> int:
        """Return the repetitions that run when `shots` are requested, or raise `ValueError`."""
        return shots

    def estimate_cost(self, groups: list[tuple[list[Partition], int]], shots: int) -> float | None:
        """Estimate one job, from each set of partitions and its number of circuits."""
        return None

    def check_available(self, jobs: list[Job]) -> None:
        """Raise `RequestRejectedError` if the device cannot run `jobs` now."""
        return None

    def open_batch(self) -> contextlib.AbstractContextManager:
        """Group the jobs within the context, so that the service may schedule them together."""
        return contextlib.nullcontext()

    @abstractmethod
    def send_job(self, job: Job, partitions: list[Partition], values: dict[str, np.ndarray]) -> str:
        """Submit a job without retrying, and return its id. `values` has each symbol's column."""

    def find_job_id(self, name: str) -> str | None:
        """Return the id of the job with this name, if the service lists one."""
        return None

    @abstractmethod
    def has_ended(self, job: Job) -> bool: ...

    @abstractmethod
    def fetch_outcomes(self, job: Job) -> Iterator[Outcomes | None]:
        """Yield each row of a job that has ended. A failed job yields its rows, and then raises."""

    @abstractmethod
    def cancel_job(self, job: Job) -> None: ...

    def fetch_readout_error_rates(self, job: Job) -> list[ReadoutErrorRates] | None:
        """Return each partition's rates at the time that `job` ran, if they are to be corrected."""
        return None

    def fetch_billed_cost(self, job: Job) -> float | None:
        """Return the charge for a job that has ended, if the service reports it."""
        return None

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Poll `condition` at growing intervals, and raise `DeviceError` after `timeout`."""
        deadline = time.monotonic() + (self.timeout or np.inf)
        interval = _INITIAL_POLL_SECONDS
        while not condition():
            remaining_seconds = deadline - time.monotonic()
            if remaining_seconds <= 0:
                raise DeviceError(f"Timed out after {self.timeout:g} s of waiting for {self.name}")
            time.sleep(min(interval, remaining_seconds))
            interval = min(_POLL_GROWTH_FACTOR * interval, _MAX_POLL_SECONDS)

    def create_scorers(self, job: Job) -> list[Scorer]:
        """Create one scorer for each partition."""
        test = TESTS[str(job.test)]
        rates = job.readout_error_rates or self.fetch_readout_error_rates(job)
        if not rates:
            return [Scorer(test, None) for _ in job.slots[0]]
        return [Scorer(test, partition_rates) for partition_rates in rates]

    def fetch_results(self, job: Job) -> list[Any]:
        """Wait for a job, and return the result of each of `job.rows`."""
        self.wait_until(lambda: self.has_ended(job))
        _, partition_indices = np.nonzero(np.array(job.slots) >= 0)
        readers: Sequence[Callable[[Outcomes], object]]
        readers = self.create_scorers(job) if job.test else [compute_histogram]
        results = []
        try:
            for index, outcomes in zip(partition_indices, self.fetch_outcomes(job), strict=True):
                results.append(None if outcomes is None else readers[index](outcomes))
        except JobFailedError as error:
            error.results = results
            raise
        return results
