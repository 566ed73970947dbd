"""A Qiskit backend of any other provider, through its own `run`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from qiskit.primitives import BitArray
from qiskit.providers import BackendV2, JobV1

from qc_keras.exceptions import DeviceError, JobFailedError
from qc_keras.hardware.credentials import find_credentials, remove_credentials
from qc_keras.hardware.jobs.job import Job
from qc_keras.hardware.providers.qiskit.routed import (
    BoundPartition,
    RoutedDevice,
    merge_partitions,
)
from qc_keras.hardware.providers.qiskit.routing import RoutedCircuit

#: For a backend that states no limit. Each circuit is sent in full, with its angles bound.
_DEFAULT_MAX_CIRCUITS = 300


class ProviderDevice(RoutedDevice):
    """Its prices are unknown, so by default each circuit holds one test."""

    unit = None
    default_partition_count = 1

    def __init__(
        self, backend: BackendV2, correct_readout: bool, is_paid: bool, seed: int | None
    ) -> None:
        super().__init__(backend.name, correct_readout)
        self.name = f"Qiskit({backend.name})"
        self.is_paid = is_paid
        self.is_remote = is_paid
        self.is_picklable = not is_paid  # a provider's backend may hold its token
        self.identity.append(f"{type(backend).__module__}.{type(backend).__qualname__}")
        self._backend = backend
        self._rng = np.random.default_rng(seed)
        self._provider_jobs: dict[str, JobV1] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_provider_jobs": {}}

    @property
    def backend(self) -> BackendV2:
        return self._backend

    def get_max_circuits(self, partitions: list[RoutedCircuit], shots: int) -> int:
        return self.backend.max_circuits or _DEFAULT_MAX_CIRCUITS

    def submit_partitions(self, job: Job, partitions: list[BoundPartition]) -> str:
        template, values = merge_partitions(partitions)
        circuits = [template.assign_parameters(row) for row in values]
        options = {} if self.is_paid else {"seed_simulator": int(self._rng.integers(2**31))}
        provider_job = self._call_provider(self.backend.run, circuits, shots=job.shots, **options)
        job_id = str(provider_job.job_id())
        self._provider_jobs[job_id] = provider_job
        return job_id

    def has_ended(self, job: Job) -> bool:
        provider_job = self._get_provider_job(job)
        return not self.is_remote or self._call_provider(provider_job.in_final_state)

    def fetch_bit_arrays(self, job: Job) -> list[list[BitArray]]:
        provider_job = self._get_provider_job(job)
        if self.is_remote:
            status = self._call_provider(provider_job.status).name
            if status != "DONE":
                raise JobFailedError(f"The job {job.id} on {self.name} did not finish: {status}.")
        result = self._call_provider(provider_job.result)
        assert job.measured_qubits is not None
        bits_per_partition = len(job.measured_qubits[0])
        bit_count = len(job.slots[0]) * bits_per_partition
        bit_arrays = []
        for index in range(len(job.slots)):
            counts = {
                bits.replace(" ", ""): count for bits, count in result.get_counts(index).items()
            }
            bit_arrays.append(BitArray.from_counts(counts, bit_count))
        del self._provider_jobs[str(job.id)]
        return [
            [bit_array.slice_bits(indices) for bit_array in bit_arrays]
            for indices in np.arange(bit_count).reshape(-1, bits_per_partition)
        ]

    def cancel_job(self, job: Job) -> None:
        self._call_provider(self._get_provider_job(job).cancel)

    def _get_provider_job(self, job: Job) -> JobV1:
        job_id = str(job.id)
        if job_id not in self._provider_jobs:
            if not hasattr(self.backend, "retrieve_job"):
                raise DeviceError(f"{self.name} has no retrieve_job, to find a job by its id")
            self._provider_jobs[job_id] = self._call_provider(self.backend.retrieve_job, job_id)
        return self._provider_jobs[job_id]

    def _call_provider[T](self, function: Callable[..., T], *args: object, **kwargs: object) -> T:
        try:
            return function(*args, **kwargs)
        except Exception as error:  # each provider has its own exception classes
            message = f"{self.name}: {type(error).__name__}: {error}"
        # Raised outside the handler, so that it has no reference to the original.
        raise DeviceError(remove_credentials(message, find_credentials(self._backend)))
