"""A real IBM device."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, Self

from qiskit.primitives import BitArray
from qiskit.transpiler import Target
from qiskit_ibm_runtime import Batch, IBMBackend, QiskitRuntimeService, RuntimeJobV2, Sampler
from qiskit_ibm_runtime.models import BackendProperties

from qc_keras.exceptions import DeviceError, JobFailedError, RateLimitError, RequestRejectedError
from qc_keras.hardware.jobs.job import Job
from qc_keras.hardware.providers.ibm.options import RuntimeOptions
from qc_keras.hardware.providers.ibm.submission import SubmissionAdapter
from qc_keras.hardware.providers.qiskit.routed import (
    BoundPartition,
    RoutedDevice,
    get_register_name,
    merge_partitions,
)
from qc_keras.hardware.readout import ReadoutErrorRates
from qc_keras.utils import private_api

#: The shots that an engine on the free Open Plan may use while it has no limit.
OPEN_PLAN_BUDGET = 100_000
_QUOTA_POLL_SECONDS = 60.0
_MAX_EXECUTION_SECONDS = 10_800
#: Twirling divides the shots among random circuits, within these bounds.
_MAX_RANDOMIZATIONS = 32
_MIN_SHOTS_PER_RANDOMIZATION = 64


class CloudDevice(RoutedDevice):
    lists_jobs = True

    def __init__(
        self, backend: IBMBackend | str, correct_readout: bool, options: RuntimeOptions
    ) -> None:
        self._backend: IBMBackend | None = None
        if isinstance(backend, str):
            super().__init__(backend, correct_readout)
        else:
            if options.instance is not None:
                raise ValueError(
                    "A backend object has its own instance. To choose `instance`, give the"
                    f" backend's name. Received: instance={options.instance!r}"
                )
            super().__init__(backend.name, correct_readout)
            self._backend = backend
            options = dataclasses.replace(options, instance=private_api.get_ibm_instance(backend))
        self._options = options
        if options.twirling:
            self.identity.append("twirling")
        if options.dynamical_decoupling:
            self.identity.append("decoupling")
        # The journal stores these keys.
        self.source = {
            "vendor": "ibm",
            "name": self.backend_name,
            "instance": options.instance,
            "correct_readout": correct_readout,
            "twirling": options.twirling,
        }
        self._uses_batch = False
        self._batch: Batch | None = None
        self._quota_checked_at = -math.inf
        self._runtime_jobs: dict[str, RuntimeJobV2] = {}

    @classmethod
    def from_source(cls, source: dict[str, Any]) -> Self:
        """Open the device of a job in the journal. Format 1 has only the name."""
        options = RuntimeOptions(source.get("instance"), bool(source.get("twirling")))
        return cls(source["name"], source.get("correct_readout", True), options)

    def __getstate__(self) -> dict[str, Any]:
        # These three hold the token.
        return {**vars(self), "_backend": None, "_batch": None, "_runtime_jobs": {}}

    @property
    def backend(self) -> IBMBackend:
        if self._backend is None:
            arguments = {"instance": self._options.instance} if self._options.instance else {}
            self._backend = self._call_service(
                lambda: QiskitRuntimeService(**arguments).backend(self.backend_name)
            )
        return self._backend

    @property
    def target(self) -> Target:
        backend = self.backend
        return self._call_service(lambda: backend.target)

    def fetch_default_budget(self) -> int | None:
        """Look up the plan of the backend's instance, which need not be the service's default."""
        try:
            instances = self._call_service(self.backend.service.instances)
        except DeviceError:  # an unknown plan counts as paid
            return None
        plans = {instance.get("crn"): instance.get("plan") for instance in instances}
        plan = plans.get(private_api.get_ibm_instance(self.backend))
        return OPEN_PLAN_BUDGET if plan == "open" else None

    def resolve_shots(self, shots: int) -> int:
        """Round `shots` up as twirling does."""
        if not self._options.twirling:
            return shots
        step = max(_MIN_SHOTS_PER_RANDOMIZATION, math.ceil(shots / _MAX_RANDOMIZATIONS))
        return step * math.ceil(shots / step)

    def check_available(self, jobs: list[Job]) -> None:
        remaining_seconds = self._fetch_remaining_seconds(RequestRejectedError)
        required_seconds = sum(job.cost for job in jobs)
        if remaining_seconds < required_seconds:
            raise RequestRejectedError(
                f"The instance's quota has {remaining_seconds:,.0f} QPU seconds left, and this"
                f" needs about {required_seconds:,.0f}. Nothing was sent. Choose another"
                " `instance`, or wait."
            )

    @contextlib.contextmanager
    def open_batch(self) -> Iterator[None]:
        self._uses_batch = self._options.batch
        try:
            yield
        finally:
            self._uses_batch = False
            self._close_batch()

    def submit_partitions(self, job: Job, partitions: list[BoundPartition]) -> str:
        if self._batch:
            try:
                return self._run_sampler(job, partitions)
            except RateLimitError:
                raise
            except RequestRejectedError:  # a batch accepts jobs for a limited time
                self._close_batch()
        if self._uses_batch:
            try:
                self._batch = self._call_service(lambda: Batch(self.backend))
            except DeviceError:  # single jobs cost the same, and only queue for longer
                self._uses_batch = False
        return self._run_sampler(job, partitions)

    def find_job_id(self, name: str) -> str | None:
        service = self.backend.service
        instance = private_api.get_ibm_instance(self.backend)
        jobs = self._call_service(lambda: service.jobs(limit=1, job_tags=[name], instance=instance))
        return jobs[0].job_id() if jobs else None

    def has_ended(self, job: Job) -> bool:
        status = self._call_service(self._get_runtime_job(job).status)
        is_quota_stale = time.monotonic() - self._quota_checked_at > _QUOTA_POLL_SECONDS
        if status == "QUEUED" and is_quota_stale:
            if self._fetch_remaining_seconds() <= 0:
                raise DeviceError(f"The instance's quota is spent, so {self.name} will run nothing")
            self._quota_checked_at = time.monotonic()
        return status in ("DONE", "CANCELLED", "ERROR")

    def fetch_readout_error_rates(self, job: Job) -> list[ReadoutErrorRates] | None:
        runtime_job = self._get_runtime_job(job)
        if not self.correct_readout or self._call_service(runtime_job.status) != "DONE":
            return None
        properties = self._call_service(runtime_job.properties)
        return [
            [self._read_error_rates(properties, qubit) for qubit in qubits]
            for qubits in job.measured_qubits or ()
        ]

    def fetch_bit_arrays(self, job: Job) -> list[BitArray]:
        runtime_job = self._get_runtime_job(job)
        if self._call_service(runtime_job.status) != "DONE":
            reason = self._call_service(runtime_job.error_message) or "It was cancelled"
            raise JobFailedError(
                f"The job {job.id} on {self.name} did not finish: {self._remove_token(reason)}."
            )
        data = self._call_service(runtime_job.result)[0].data
        return [data[get_register_name(index)] for index in range(len(job.slots[0]))]

    def cancel_job(self, job: Job) -> None:
        self._call_service(self._get_runtime_job(job).cancel)

    def fetch_billed_cost(self, job: Job) -> float | None:
        usage = self._call_service(self._get_runtime_job(job).metrics).get("usage") or {}
        return usage.get("qpu_charge_time_seconds") if usage.get("status") != "pending" else None

    def _fetch_remaining_seconds(self, error_class: type[DeviceError] = DeviceError) -> float:
        usage = self._call_service(self.backend.service.usage, error_class)
        if usage.get("usage_limit_reached"):
            return 0
        return usage.get("usage_remaining_seconds", math.inf)

    def _close_batch(self) -> None:
        """Close the batch to new jobs. Its queued jobs still run."""
        batch = self._batch
        self._batch = None
        if batch:
            with contextlib.suppress(DeviceError):  # the service also closes it after a timeout
                self._call_service(batch.close)

    def _run_sampler(self, job: Job, partitions: list[BoundPartition]) -> str:
        max_seconds = min(int(job.cost_limit or _MAX_EXECUTION_SECONDS), _MAX_EXECUTION_SECONDS)
        twirling = self._options.twirling
        options = {
            "environment": {"job_tags": [job.name]},
            "max_execution_time": max_seconds,
            "twirling": {"enable_gates": twirling, "enable_measure": twirling},
            "dynamical_decoupling": {"enable": self._options.dynamical_decoupling},
        }

        def run() -> str:
            sampler = Sampler(self._batch or self.backend, options)
            return sampler.run([merge_partitions(partitions)], shots=job.shots).job_id()

        adapter = SubmissionAdapter()
        with adapter.attach_to(private_api.get_ibm_session(self.backend)):
            return self._call_service(run, adapter.create_error)

    def _read_error_rates(self, properties: BackendProperties | None, qubit: int) -> list[float]:
        """Read one qubit's two rates. Any field of the calibration can be missing."""
        qubits = getattr(properties, "qubits", ())
        entries = qubits[qubit] if qubit < len(qubits) else ()
        values = {entry.name: entry.value for entry in entries if entry.value is not None}
        mean_rate = values.get("readout_error", 0.0)
        rates = [values.get(name, mean_rate) for name in ("prob_meas1_prep0", "prob_meas0_prep1")]
        # Twirling flips half of the shots before the measurement, and flips them back afterwards.
        return [sum(rates) / 2] * 2 if self._options.twirling else rates

    def _get_runtime_job(self, job: Job) -> RuntimeJobV2:
        job_id = str(job.id)
        if job_id not in self._runtime_jobs:
            service = self.backend.service
            self._runtime_jobs = {job_id: self._call_service(lambda: service.job(job_id))}
        return self._runtime_jobs[job_id]

    def _call_service[T](
        self, function: Callable[[], T], create_error: Callable[[str], DeviceError] = DeviceError
    ) -> T:
        try:
            return function()
        except Exception as error:  # from Qiskit, requests or IBM Cloud's SDK
            failure = create_error(f"{self.name}: {self._remove_token(str(error))}")
        raise failure  # outside the handler, so that it has no reference to the original

    def _remove_token(self, text: str) -> str:
        token = self._backend and self._backend.service.active_account().get("token")
        return text.replace(token, "<token>") if token else text
