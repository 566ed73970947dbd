"""A circuit in IonQ's JSON, serialized once and then filled with angles."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import cirq
import numpy as np
from cirq_ionq import Serializer

from qc_keras.hardware.export.flat import CircuitSize, FlatCircuit, evaluate_angle
from qc_keras.hardware.export.instructions import Instruction

#: The serializer gives special exponents other gate names, so templates use a generic one.
_PLACEHOLDER_EXPONENT = 0.1
_TEMPLATE_GATES = {
    "rx": cirq.X**_PLACEHOLDER_EXPONENT,
    "ry": cirq.Y**_PLACEHOLDER_EXPONENT,
    "rz": cirq.Z**_PLACEHOLDER_EXPONENT,
    "rzz": cirq.ZZ**_PLACEHOLDER_EXPONENT,
    "h": cirq.H,
    "cx": cirq.CNOT,
}

GateList = list[dict[str, Any]]


class IonQCircuit:
    def __init__(self, flat: FlatCircuit) -> None:
        self.measurements = flat.measurements
        self._steps = _remove_final_measurements(flat.instructions)
        self._templates: dict[int, GateList] = {}
        self.size = CircuitSize.from_operands(
            len(flat.qubits), (step.qubits for step in self._steps)
        )
        self.gate_count = len(self._steps)
        if not self._steps:
            raise ValueError("IonQ needs a circuit with at least one gate.")

    @classmethod
    def from_cirq(cls, circuit: cirq.AbstractCircuit) -> Self:
        """Convert a Cirq circuit that has no symbols."""
        flat = FlatCircuit(circuit)
        flat.require_bound("IonQ's JSON")
        return cls(flat)

    def compute_rotations(
        self, values: Mapping[str, np.ndarray], rows: np.ndarray
    ) -> list[list[float]]:
        """Compute the angle of every rotation gate, for each of `rows` of the symbols' values."""
        row_values = {name: column[rows] for name, column in values.items()}
        columns = [
            np.broadcast_to(evaluate_angle(step.angle, row_values), len(rows))
            for step in self._steps
            if step.angle is not None
        ]
        return np.reshape(columns, (-1, len(rows))).T.tolist()

    def serialize_gates(
        self, rotations: Iterable[float] | None = None, partition_index: int = 0
    ) -> GateList:
        """Serialize the gates on one partition. A circuit with symbols needs `rotations`."""
        if rotations is None:
            rotations = self.compute_rotations({}, np.zeros(1, int))[0]
        angles = iter(rotations)
        return [
            {**gate, "rotation": next(angles)} if "rotation" in gate else gate
            for gate in self._get_template(partition_index)
        ]

    def get_measured_qubits(self, partition_index: int = 0) -> list[int]:
        offset = partition_index * self.size.qubits
        return [offset + qubit for _, qubits in self.measurements for qubit in qubits]

    def _get_template(self, partition_index: int) -> GateList:
        if partition_index not in self._templates:
            offset = partition_index * self.size.qubits
            operations = [
                _TEMPLATE_GATES[name].on(*(cirq.LineQubit(offset + qubit) for qubit in qubits))
                for name, qubits, _ in self._steps
            ]
            # One gate per moment, so that the serializer keeps their order.
            program = Serializer().serialize_single_circuit(cirq.Circuit.from_moments(*operations))
            # The field that holds the gates is `body` in cirq-ionq 1.5 and `input` in 1.7.
            body, *_ = vars(program).values()
            self._templates[partition_index] = body["circuit"]
        return self._templates[partition_index]


def _remove_final_measurements(steps: list[Instruction]) -> list[Instruction]:
    measured_qubits: set[int] = set()
    for step in steps:
        if step.name == "measure":
            measured_qubits.update(step.qubits)
        elif step.name == "reset" or measured_qubits.intersection(step.qubits):
            raise ValueError("IonQ cannot reset a qubit, or act on one after it is measured.")
    return [step for step in steps if step.name != "measure"]
