"""The base class of the devices that wrap a Qiskit backend."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, qasm3
from qiskit.circuit import ParameterVector
from qiskit.primitives import BitArray
from qiskit.providers import BackendV2
from qiskit.transpiler import Target

from qc_keras.hardware.export.flat import CircuitSize, FlatCircuit
from qc_keras.hardware.jobs.device import Device
from qc_keras.hardware.jobs.job import Job
from qc_keras.hardware.jobs.quote import QPU_SECONDS
from qc_keras.hardware.jobs.scoring import Outcomes
from qc_keras.hardware.providers.qiskit.noisy import get_readout_error_rates
from qc_keras.hardware.providers.qiskit.routing import RoutedCircuit, route, to_qiskit
from qc_keras.hardware.readout import ReadoutErrorRates

#: IBM's limit on circuits times shots in one job.
MAX_EXECUTIONS = 10_000_000
#: IBM's quick formula for a job's usage.
_SECONDS_PER_JOB = 2
_SECONDS_PER_SHOT = 0.00035


class BoundPartition(NamedTuple):
    """A partition's circuit, and the values of its parameters in each circuit of a job."""

    routed: RoutedCircuit
    values: np.ndarray


class RoutedDevice(Device[RoutedCircuit]):
    unit: str | None = QPU_SECONDS
    margin = 1.5

    def __init__(self, backend_name: str, correct_readout: bool) -> None:
        self.backend_name = backend_name
        self.name = f"IBM({backend_name})"
        self.identity = ["ibm", backend_name, correct_readout]
        self.correct_readout = correct_readout

    @property
    @abstractmethod
    def backend(self) -> BackendV2:
        """Qiskit's backend object."""

    @property
    def target(self) -> Target:
        return self.backend.target

    @abstractmethod
    def submit_partitions(self, job: Job, partitions: list[BoundPartition]) -> str:
        """Submit a job without retrying, and return its id."""

    @abstractmethod
    def fetch_bit_arrays(self, job: Job) -> Sequence[BitArray | Sequence[BitArray]]:
        """Return the shots of a job that has ended, indexed by partition and then by circuit."""

    def compile(self, circuit: FlatCircuit, max_partitions: int) -> list[RoutedCircuit]:
        return route(to_qiskit(circuit), self.target, self.name, max_partitions)

    def export(self, circuit: FlatCircuit) -> tuple[str, CircuitSize]:
        """Write OpenQASM 3 in the device's gates and on its physical qubits."""
        (routed,) = self.compile(circuit, max_partitions=1)
        physical = routed.circuit.copy()
        physical.ensure_physical()
        return qasm3.dumps(physical), routed.size

    def get_measured_qubits(self, partitions: list[RoutedCircuit], count: int) -> list[list[int]]:
        return [routed.measured for routed in partitions[:count]]

    def get_max_circuits(self, partitions: list[RoutedCircuit], shots: int) -> int:
        return max(1, MAX_EXECUTIONS // shots)

    def estimate_cost(
        self, groups: list[tuple[list[RoutedCircuit], int]], shots: int
    ) -> float | None:
        if not self.unit:
            return None
        executions = shots * sum(circuit_count for _, circuit_count in groups)
        return math.ceil(_SECONDS_PER_JOB + _SECONDS_PER_SHOT * executions)

    def fetch_readout_error_rates(self, job: Job) -> list[ReadoutErrorRates] | None:
        if not (self.correct_readout and job.measured_qubits):
            return None
        return [get_readout_error_rates(self.target, qubits) for qubits in job.measured_qubits]

    def send_job(
        self, job: Job, partitions: list[RoutedCircuit], values: dict[str, np.ndarray]
    ) -> str:
        # One template serves every circuit of a job, so an empty slot (-1) repeats the last row.
        bound_partitions = []
        for routed, rows in zip(partitions, np.array(job.slots).T, strict=False):
            columns = [values[parameter.name][rows] for parameter in routed.circuit.parameters]
            bound_partitions.append(BoundPartition(routed, np.reshape(columns, (-1, len(rows))).T))
        return self.submit_partitions(job, bound_partitions)

    def fetch_outcomes(self, job: Job) -> Iterator[Outcomes]:
        bit_arrays = self.fetch_bit_arrays(job)
        for circuit_index, partition_index in np.argwhere(np.array(job.slots) >= 0).tolist():
            yield to_outcomes(bit_arrays[partition_index][circuit_index])


def to_outcomes(bit_array: BitArray) -> Outcomes:
    bits = bit_array.to_bool_array(order="little")
    return Outcomes(bits, np.full(len(bits), 1 / len(bits)))


def get_register_name(partition_index: int) -> str:
    """Name a partition's classical register. Queued jobs use these names, so they never change."""
    return f"lane{partition_index}"


def merge_partitions(partitions: list[BoundPartition]) -> tuple[QuantumCircuit, np.ndarray]:
    """Build one circuit with a register for each partition, and the values of its parameters."""
    values = np.hstack([partition.values for partition in partitions])
    parameters = iter(ParameterVector("p", values.shape[1]))
    merged = QuantumCircuit(*partitions[0].routed.circuit.qregs)
    for index, partition in enumerate(partitions):
        circuit = partition.routed.circuit
        register = ClassicalRegister(circuit.num_clbits, get_register_name(index))
        merged.add_register(register)
        renamed = circuit.assign_parameters([next(parameters) for _ in circuit.parameters])
        merged.compose(renamed, clbits=register, inplace=True)
    return merged, values
