"""What the IBM and IonQ engines share: jobs, costs and the journal."""

import contextlib
import os
from types import TracebackType
from typing import Any, Self

import numpy as np

from qc_keras.circuits import FidelityCircuit
from qc_keras.engines.circuit_engine import CircuitEngine, Previewer
from qc_keras.engines.host_engine import Runner
from qc_keras.hardware.export.device_circuit import build_device_circuit
from qc_keras.hardware.jobs.accounting import JobAccount
from qc_keras.hardware.jobs.budget import BillingTerms
from qc_keras.hardware.jobs.device import Device
from qc_keras.hardware.jobs.executor import JobExecutor
from qc_keras.hardware.jobs.fidelity_request import FidelityRequest
from qc_keras.hardware.jobs.quote import format_cost
from qc_keras.utils.validation import validate_int, validate_positive

#: The attributes that `_create_runtime_state` sets, and a pickle leaves out.
_RUNTIME_ATTRIBUTES = ("_account", "_executor", "_partitions", "_sessions")


class DeviceEngine(CircuitEngine):
    """A paid device gets nothing until `budget` or `max_cost` is set, or a quote is accepted.

    Only IBM's free Open Plan has a default, of 100,000 shots. Copies of the engine are the engine
    itself, so they share its limits. An unpickled or forked one has limits of 0.

    A `with engine:` block, like a `fit`, is one session: one batch on IBM, and resumed after an
    error even on a simulator or with `fresh`.

    Args:
        budget: The maximum number of shots in the engine's life.
        max_cost: The maximum cost in the engine's life: money on IonQ, and QPU seconds on IBM.
        fresh: Pay for new shots, even if the journal holds those of the same request.
        journal: The directory that records jobs. By default `QC_KERAS_JOURNAL` or
            `~/.qc_keras/journal`, and none for a simulator in this process.
        side_by_side: The maximum number of tests in one circuit. Fewer are used where more would
            not lower the bill, or would need much worse qubits.
        timeout: Seconds to wait for a job, by default without limit. The job stays in the journal.
    """

    def __init__(
        self,
        device: Device,
        device_config: dict[str, Any],
        shots: int,
        test: str,
        seed: int | None,
        budget: int | None = None,
        max_cost: float | None = None,
        fresh: bool = False,
        journal: str | os.PathLike | None = None,
        side_by_side: int | None = None,
        timeout: float | None = None,
    ) -> None:
        shots = validate_int("shots", shots)
        super().__init__(shots, test, seed, budget)
        device.resolve_shots(shots)  # raises if the device cannot run this many
        device.timeout = None if timeout is None else validate_positive("timeout", timeout)
        if side_by_side is None:
            side_by_side = device.default_partition_count
        self.side_by_side = validate_int("side_by_side", side_by_side)
        self.is_paid = device.is_paid
        self._device = device
        self._device_config = device_config
        self._journal_directory = journal and os.fspath(journal)
        self._fresh = bool(fresh)
        self.max_cost = max_cost
        self._create_runtime_state()

    @property
    def name(self) -> str:
        return self._device.name

    @property
    def max_cost(self) -> float | None:
        """The maximum cost in the engine's life, in `cost_unit`, or `None` if it is not set."""
        return self._tracker.get_limits(self._billing_terms).max_cost

    @max_cost.setter
    def max_cost(self, max_cost: float | None) -> None:
        self._tracker.set_max_cost(self._billing_terms, max_cost)

    @property
    def cost(self) -> float:
        """The bill for the jobs that it sent. An estimate replaces a missing bill."""
        return self._account.cost

    @property
    def cost_unit(self) -> str | None:
        return self._device.unit

    @property
    def job_ids(self) -> list[str]:
        return [job.id for job in self._account.jobs if job.id]

    def receipt(self) -> str:
        """Describe what has been spent.

        Returns:
            One sentence.
        """
        jobs = self._account.sent_jobs
        total = f"{sum(job.total_shots for job in jobs):,} shots"
        if self.cost_unit:
            status = "billed" if all(job.billed_cost is not None for job in jobs) else "estimated"
            total += f", {status} at {format_cost(self.cost, self.cost_unit)}"
        return f"Sent {len(jobs):,} job(s) to {self.name}: {total}."

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "budget": self.budget,
            "max_cost": self.max_cost,
            "fresh": self._fresh,
            "journal": self._journal_directory,
            "timeout": self._device.timeout,
            "side_by_side": self.side_by_side,
            **self._device_config,
        }

    def prepare(self, circuit: FidelityCircuit) -> Runner:
        self._get_partitions(circuit)  # raises if the circuit does not fit
        return lambda angles: np.array(self._executor.run(self._create_request(circuit, angles)))

    def open_session(self) -> contextlib.AbstractContextManager:
        return self._executor.open_session()

    @property
    def _billing_terms(self) -> BillingTerms:
        return self._device.billing_terms

    @property
    def _committed_cost(self) -> float:
        return self._account.committed_cost

    def _create_runner(self, circuit: FidelityCircuit) -> Runner:
        return self.prepare(circuit)  # the executor enforces the limits

    def _create_previewer(self, circuit: FidelityCircuit, quoted_names: set[str]) -> Previewer:
        return lambda angles: self._executor.preview(
            self._create_request(circuit, angles), quoted_names
        )

    def _create_request(self, circuit: FidelityCircuit, angles: np.ndarray) -> FidelityRequest:
        assert self.shots is not None
        partitions = self._get_partitions(circuit)
        return FidelityRequest(self._device, circuit, partitions, self.shots, angles)

    def _get_partitions(self, circuit: FidelityCircuit) -> list[object]:
        key = (circuit.fingerprint, self.side_by_side)
        if key not in self._partitions:
            self._partitions[key] = self._device.compile(
                build_device_circuit(circuit), self.side_by_side
            )
        return self._partitions[key]

    def _create_runtime_state(self) -> None:
        self._account = JobAccount(self._device, self._tracker)
        self._executor = JobExecutor(
            self._device, self._account, self._journal_directory, self._fresh
        )
        self._partitions: dict[tuple[str, int], list[object]] = {}
        self._sessions: list[contextlib.AbstractContextManager] = []

    def _can_pickle_state(self) -> bool:
        return self._device.is_picklable

    def __enter__(self) -> Self:
        session = self.open_session()
        session.__enter__()
        self._sessions.append(session)
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._sessions.pop().__exit__(error_type, error, traceback)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        # The tracker leaves its limits out of a pickle, and each device leaves out its client.
        return {key: value for key, value in vars(self).items() if key not in _RUNTIME_ATTRIBUTES}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._create_runtime_state()
