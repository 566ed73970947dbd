"""A request to run arbitrary bound circuits on IonQ."""

from collections.abc import Sequence

import cirq
import numpy as np

from qc_keras.hardware.jobs.job import Job, Slots
from qc_keras.hardware.jobs.request import Request, compute_digest
from qc_keras.hardware.providers.ionq import target
from qc_keras.hardware.providers.ionq.circuit import IonQCircuit


class CircuitRequest(Request):
    """Each row is a circuit, and its result is the probability of each measured bit string."""

    device: target.IonQDevice

    def __init__(
        self, device: target.IonQDevice, circuits: Sequence[cirq.AbstractCircuit], shots: int
    ) -> None:
        if isinstance(circuits, cirq.AbstractCircuit) or not circuits:
            raise ValueError(
                "`circuits` must be a list of at least one cirq.Circuit. Received a"
                f" {type(circuits).__name__} of length {len(circuits or ())}."
            )
        super().__init__(device, shots)
        self._circuits = [IonQCircuit.from_cirq(circuit) for circuit in circuits]
        for circuit in self._circuits:
            if not circuit.measurements:  # IonQ measures every qubit anyway
                circuit.measurements = [("", tuple(range(circuit.size.qubits)))]
        # These raise if the widest or the longest circuit does not fit.
        device.count_partitions(max(self._circuits, key=lambda circuit: circuit.size.qubits))
        device.count_partitions(max(self._circuits, key=lambda circuit: circuit.gate_count))
        self._gates = [circuit.serialize_gates() for circuit in self._circuits]
        measurements = [circuit.measurements for circuit in self._circuits]
        self.key = compute_digest(device.identity, shots, self._gates, measurements)
        self.row_count = len(circuits)

    def assign_slots(self, rows: Sequence[int]) -> list[Slots]:
        max_gate_count = max(map(len, self._gates))
        max_circuits = min(target.MAX_CIRCUITS, target.MAX_GATES // max_gate_count)
        return [
            [[row] for row in rows[start : start + max_circuits]]
            for start in range(0, len(rows), max_circuits)
        ]

    def group_circuits(self, slots: Slots | np.ndarray) -> list[tuple[list, int]]:
        return [([self._circuits[row]], 1) for (row,) in slots]

    def get_measured_qubits(self, slots: Slots) -> list[list[int]]:
        return [self._circuits[row].get_measured_qubits() for (row,) in slots]

    def send_job(self, job: Job) -> str:
        qubit_count = max(self._circuits[row].size.qubits for row in job.rows)
        return self.device.submit_circuits(job, [self._gates[row] for row in job.rows], qubit_count)
