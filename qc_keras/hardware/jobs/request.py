"""The work of one call of an engine, and its division into jobs."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from qc_keras.hardware.jobs.device import Device
from qc_keras.hardware.jobs.job import Job, Slots
from qc_keras.hardware.jobs.quote import Price


class Request(ABC):
    """Numbered rows of work, each of which has one JSON value as its result."""

    #: Equal for the same work in any process, and different for any other work.
    key: str
    row_count: int
    #: The name of the test that scores the measured bits, if any.
    test: str | None = None

    def __init__(self, device: Device, shots: int) -> None:
        self.device = device
        self.shots = device.resolve_shots(shots)

    @abstractmethod
    def assign_slots(self, rows: Sequence[int]) -> list[Slots]:
        """Divide `rows` among the circuits of as few jobs as possible."""

    @abstractmethod
    def group_circuits(self, slots: Slots | np.ndarray) -> list[tuple[list, int]]:
        """List each set of partitions that the circuits fill, with its number of circuits."""

    @abstractmethod
    def get_measured_qubits(self, slots: Slots) -> list[list[int]]:
        """Return the `measured_qubits` of a job with these circuits."""

    @abstractmethod
    def send_job(self, job: Job) -> str:
        """Submit a job without retrying, and return its id."""

    def create_jobs(self, rows: Sequence[int]) -> list[Job]:
        """Create the jobs for `rows`, without their costs."""
        if not rows:
            return []
        return [
            Job(
                request_key=self.key,
                device_name=self.device.name,
                slots=slots,
                shots=self.shots,
                source=self.device.source,
                test=self.test,
                measured_qubits=self.get_measured_qubits(slots),
            )
            for slots in self.assign_slots(rows)
        ]

    def estimate_cost(self, slots: Slots | np.ndarray) -> float | None:
        return self.device.estimate_cost(self.group_circuits(slots), self.shots)

    def count_resources(self, job: Job) -> Price:
        """Compute every field of a new job's price except the cost."""
        two_qubit_gates = 0
        max_qubits = 0
        for partitions, circuit_count in self.group_circuits(job.slots):
            sizes = [partition.size for partition in partitions]
            two_qubit_gates += circuit_count * sum(size.two_qubit_gates for size in sizes)
            max_qubits = max(max_qubits, sum(size.qubits for size in sizes))
        return Price(
            jobs=1,
            circuits=len(job.slots),
            shots=job.total_shots,
            two_qubit_gates=two_qubit_gates,
            fidelities=len(job.rows) if job.test else 0,
            qubits=max_qubits,
        )


def compute_digest(*parts: object) -> str:
    """Hash JSON values. The journal's file names hold the result, so it never changes."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
