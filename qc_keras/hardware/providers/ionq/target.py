"""An IonQ target: its limits, its prices and its jobs."""

import os
from collections.abc import Iterator, Mapping

import numpy as np

from qc_keras.exceptions import DeviceError, JobFailedError, RequestRejectedError
from qc_keras.hardware.export.flat import FlatCircuit
from qc_keras.hardware.jobs.device import Device
from qc_keras.hardware.jobs.job import Job
from qc_keras.hardware.jobs.scoring import Outcomes
from qc_keras.hardware.providers.ionq.children import FINAL_STATUSES, read_children
from qc_keras.hardware.providers.ionq.circuit import GateList, IonQCircuit
from qc_keras.hardware.providers.ionq.client import DEFAULT_ADDRESS, Client, Json

MAX_CIRCUITS = 5_000
MAX_GATES = 150_000
#: Measured states are parsed as 64-bit integers.
_MAX_QUBITS = 64
_MAX_QPU_SHOTS = 10_000
_MAX_SIMULATOR_SHOTS = 1_000_000
_MIN_DEBIASING_SHOTS = 500


class IonQDevice(Device[IonQCircuit]):
    lists_jobs = True

    def __init__(
        self,
        target: str,
        noise: str | None = None,
        debias: bool = False,
        address: str | None = None,
        seed: int | None = None,
    ) -> None:
        self.is_paid = target != "simulator"
        if self.is_paid and not (isinstance(target, str) and target.startswith("qpu.")):
            raise ValueError(
                f"`target` must be 'simulator' or a QPU such as 'qpu.forte-1'. Received: {target!r}"
            )
        if noise is not None and self.is_paid:
            raise ValueError(
                f"A noise model is for the simulator; {target} has its own noise."
                f" Received: noise={noise!r}"
            )
        address = address or os.environ.get("IONQ_API_URL") or DEFAULT_ADDRESS
        self.target = target
        self.name = f"IonQ({target}, noise of {noise})" if noise else f"IonQ({target})"
        self.identity = ["ionq", address, target, noise, debias]
        # The journal stores these keys.
        self.source = {"vendor": "ionq", "name": target, "address": address}
        if self.is_paid:
            self.unit = "usd"  # until an estimate names the account's currency
        else:
            self.default_partition_count = 1  # each partition would multiply the state's size
        self._noise = noise
        self._debias = debias
        self._rng = None if seed is None else np.random.default_rng(seed)
        self._client = Client(address)
        self._qubit_count: int | None = None
        self._prices: dict[tuple[int, ...], float] = {}

    def resolve_shots(self, shots: int) -> int:
        is_debiased = self._debias and self.is_paid
        min_shots = _MIN_DEBIASING_SHOTS if is_debiased else 1
        max_shots = _MAX_QPU_SHOTS if self.is_paid else _MAX_SIMULATOR_SHOTS
        if not min_shots <= shots <= max_shots:
            condition = " with debiasing" if is_debiased else ""
            raise ValueError(
                f"{self.name} takes {min_shots} to {max_shots:,} shots{condition}."
                f" Received: shots={shots}"
            )
        return shots

    def compile(self, circuit: FlatCircuit, max_partitions: int) -> list[IonQCircuit]:
        serialized = IonQCircuit(circuit)
        return [serialized] * min(max_partitions, self.count_partitions(serialized))

    def count_partitions(self, circuit: IonQCircuit) -> int:
        """Count the copies of `circuit` that fit in one circuit, or raise if none does."""
        try:
            if not self._qubit_count:
                self._qubit_count = int(self._client.fetch_backend(self.target)["qubits"])
            max_qubits = min(self._qubit_count, _MAX_QUBITS)
        except DeviceError:  # building a model needs no key, and `check_available` asks again
            max_qubits = min(circuit.size.qubits, _MAX_QUBITS)
        count = min(max_qubits // circuit.size.qubits, MAX_GATES // circuit.gate_count)
        if not count:
            raise ValueError(
                f"The circuit needs {circuit.size.qubits} qubits and {circuit.gate_count:,} gates;"
                f" {self.name} takes {max_qubits} and {MAX_GATES:,}."
            )
        return count

    def get_measured_qubits(self, partitions: list[IonQCircuit], count: int) -> list[list[int]]:
        return [partitions[0].get_measured_qubits(index) for index in range(count)]

    def get_max_circuits(self, partitions: list[IonQCircuit], shots: int) -> int:
        gate_count = sum(partition.gate_count for partition in partitions)
        return min(MAX_CIRCUITS, MAX_GATES // gate_count)

    def estimate_cost(
        self, groups: list[tuple[list[IonQCircuit], int]], shots: int
    ) -> float | None:
        if not self.is_paid:
            return None
        return sum(count * self._estimate_circuit(group, shots) for group, count in groups)

    def check_available(self, jobs: list[Job]) -> None:
        backend = self._client.fetch_backend(self.target)
        if backend.get("status") in ("unavailable", "offline", "retired"):
            raise RequestRejectedError(f"{self.name} is {backend['status']}, so nothing was sent.")
        self._qubit_count = backend["qubits"]

    def send_job(
        self, job: Job, partitions: list[IonQCircuit], values: dict[str, np.ndarray]
    ) -> str:
        template = partitions[0]
        rotations = iter(template.compute_rotations(values, np.array(job.rows)))
        circuits = []
        for rows in job.slots:
            gates = []
            for partition_index, row in enumerate(rows):
                if row >= 0:
                    gates += template.serialize_gates(next(rotations), partition_index)
            circuits.append(gates)
        return self.submit_circuits(job, circuits, len(job.slots[0]) * template.size.qubits)

    def submit_circuits(self, job: Job, circuits: list[GateList], qubit_count: int) -> str:
        if self._qubit_count and qubit_count > self._qubit_count:
            raise RequestRejectedError(
                f"The circuit needs {qubit_count} qubits; {self.name} has {self._qubit_count}."
            )
        named_circuits = [
            {"name": _get_circuit_name(job, index), "circuit": gates}
            for index, gates in enumerate(circuits)
        ]
        body: Json = {
            "type": "ionq.multi-circuit.v1",
            "name": job.name,
            "backend": self.target,
            "shots": job.shots,
            "input": {"gateset": "qis", "qubits": qubit_count, "circuits": named_circuits},
        }
        if self.is_paid:
            body["settings"] = {"error_mitigation": {"debiasing": self._debias}}
        if self._noise is not None:
            body["noise"] = {"model": self._noise}
            if self._rng is not None:
                body["noise"]["seed"] = int(self._rng.integers(1, 2**31))
        return self._client.submit_job(body)

    def find_job_id(self, name: str) -> str | None:
        for page in self._client.iter_job_pages():
            for job in page:
                if job.get("name") == name:
                    return job["id"]
        return None

    def has_ended(self, job: Job) -> bool:
        return self._client.fetch_job(str(job.id))["status"] in FINAL_STATUSES

    def fetch_outcomes(self, job: Job) -> Iterator[Outcomes | None]:
        histograms, failure_reason = self._fetch_histograms(job)
        measured_qubits = job.measured_qubits or []
        for index, (rows, histogram) in enumerate(zip(job.slots, histograms, strict=True)):
            qubit_lists = measured_qubits if job.test else [measured_qubits[index]]
            outcomes = _parse_histogram(histogram, qubit_lists) if histogram else None
            for partition_index, row in enumerate(rows):
                if row >= 0:
                    yield outcomes[partition_index] if outcomes else None
        if None in histograms:
            raise JobFailedError(f"IonQ's job {job.id} did not finish: {failure_reason}.")

    def cancel_job(self, job: Job) -> None:
        self._client.cancel_job(str(job.id))

    def fetch_billed_cost(self, job: Job) -> float | None:
        return self._client.fetch_cost(str(job.id)) if self.is_paid else None

    def _estimate_circuit(self, partitions: list[IonQCircuit], shots: int) -> float:
        """Price one circuit. Reports differ on whether each pays the minimum, so assume it does."""
        two_qubit_gates = sum(partition.size.two_qubit_gates for partition in partitions)
        size = {
            "qubits": sum(partition.size.qubits for partition in partitions),
            "shots": shots,
            "1q_gates": sum(partition.gate_count for partition in partitions) - two_qubit_gates,
            "2q_gates": two_qubit_gates,
        }
        key = tuple(size.values())
        if key not in self._prices:
            query = {"backend": self.target, "error_mitigation": self._debias, **size}
            reply = self._client.fetch_estimate(query)
            rates = (reply.get("rate_card") or {}).get("rates") or []
            minimums = [rate.get("job_cost_minimum") or 0 for rate in rates]
            self._prices[key] = float(max([reply["estimated_total_cost"], *minimums]))
            self.unit = reply.get("estimated_unit") or self.unit
        return self._prices[key]

    def _fetch_histograms(self, job: Job) -> tuple[list[Json | None], str | None]:
        """Return each circuit's probabilities in the order sent, and why any has none."""
        parent = self._client.fetch_job(str(job.id))
        backend = parent.get("backend", self.target)
        if backend != self.target:
            raise DeviceError(f"IonQ ran the job {job.id} on {backend}, not on {self.target}.")
        unmatched, failure_reason = read_children(self._client, parent, self.wait_until)
        histograms = [
            unmatched.pop(_get_circuit_name(job, index), None) for index in range(len(job.slots))
        ]
        totals = [sum(histogram.values()) for histogram in histograms if histogram is not None]
        is_normalized = all(0.9 < total < 1.1 for total in totals)
        if unmatched or not is_normalized or (None in histograms and not failure_reason):
            raise DeviceError(
                f"IonQ's job {job.id} lacks the results of a circuit, or its name, so they cannot"
                " be matched to the circuits that were sent."
            )
        return histograms, failure_reason


def _get_circuit_name(job: Job, index: int) -> str:
    return f"{job.name}-{index}"


def _parse_histogram(
    histogram: Mapping[str, float], qubit_lists: list[list[int]]
) -> list[Outcomes]:
    """Extract the bits of each list of qubits. Keys are decimal, with qubit 0 the lowest bit."""
    states = np.array([int(state) for state in histogram], np.uint64)
    probabilities = np.array(list(histogram.values()), dtype=float)
    bit_arrays = (states[:, None] >> np.array(qubit_lists, np.uint64)[:, None]) & 1
    return [Outcomes(bits.astype(bool), probabilities / probabilities.sum()) for bits in bit_arrays]
