"""Exports a circuit as text for another tool or a device, with its size in that format."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cirq

from qc_keras.circuits.importing import as_cirq
from qc_keras.hardware.export.flat import CircuitSize, FlatCircuit
from qc_keras.hardware.export.instructions import decompose_rzz
from qc_keras.hardware.export.qasm import write_qasm
from qc_keras.utils.optional_imports import import_extra

if TYPE_CHECKING:
    from qiskit.providers import BackendV2


@dataclass(frozen=True)
class Export:
    """An exported circuit.

    Attributes:
        text: The circuit in the target format.
        size: Its `qubits`, `depth` and `two_qubit_gates` in that format.
    """

    text: str
    size: CircuitSize


def for_qasm(circuit: cirq.AbstractCircuit, version: int = 2) -> Export:
    """Export a circuit as the text of `to_qasm`, with its size.

    Args:
        circuit: Any circuit from Cirq, Qiskit or OpenQASM.
        version: 2 or 3.

    Returns:
        The text and its size.

    Raises:
        ValueError: `circuit` has an operation that the format cannot represent.
    """
    flat_circuit = FlatCircuit(circuit)
    operands = [instruction.qubits for instruction in decompose_rzz(flat_circuit.instructions)]
    size = CircuitSize.from_operands(len(flat_circuit.qubits), operands)
    return Export(write_qasm(flat_circuit, version), size)


def for_ibm(circuit: cirq.AbstractCircuit, backend: "BackendV2 | str") -> Export:
    """Export a circuit as OpenQASM 3, with the native gates and physical qubits of `backend`.

    Args:
        circuit: Any circuit from Cirq, Qiskit or OpenQASM.
        backend: A Qiskit backend, or its name.

    Returns:
        The text and its size.

    Raises:
        ValueError: `backend` is unknown or has too few qubits, or `circuit` cannot be lowered.
    """
    ibm = import_extra("qc_keras.hardware.providers.ibm.backends", "ibm")
    text, size = ibm.open_backend(backend).export(FlatCircuit(circuit))
    return Export(text, size)


def for_ionq(circuit: cirq.AbstractCircuit) -> Export:
    """Export a circuit as the JSON `input` of an IonQ job. IonQ measures every qubit at the end.

    Args:
        circuit: A bound circuit from Cirq, Qiskit or OpenQASM.

    Returns:
        The text and its size.

    Raises:
        ValueError: `circuit` has an operation that the format cannot represent.
    """
    ionq = import_extra("qc_keras.hardware.providers.ionq.circuit", "ionq")
    program = ionq.IonQCircuit.from_cirq(circuit)
    body = {"gateset": "qis", "qubits": program.size.qubits, "circuit": program.serialize_gates()}
    return Export(json.dumps(body) + "\n", program.size)


def export_all(
    circuits: Sequence[cirq.AbstractCircuit], format_name: str | None = None
) -> tuple[str, list[Export]]:
    """Export several circuits in one format.

    Args:
        circuits: Any circuits from Cirq, Qiskit or OpenQASM.
        format_name: `"qasm2"`, `"qasm3"`, `"ibm:NAME"` or `"ionq"`. The default is the lowest
            version of OpenQASM that can represent the first circuit.

    Returns:
        The name of the format, and the export of each circuit.
    """
    circuits = [as_cirq(circuit) for circuit in circuits]
    if not format_name:
        format_name = "qasm3" if cirq.is_parameterized(circuits[0]) else "qasm2"
    if format_name == "ionq":
        return format_name, [for_ionq(circuit) for circuit in circuits]
    if format_name.startswith("qasm"):
        version = int(format_name[-1])
        return format_name, [for_qasm(circuit, version) for circuit in circuits]
    ibm = import_extra("qc_keras.hardware.providers.ibm.backends", "ibm")
    # Opening the backend here fetches its calibration only once.
    backend = ibm.open_backend(format_name.removeprefix("ibm:")).backend
    return format_name, [for_ibm(circuit, backend) for circuit in circuits]
