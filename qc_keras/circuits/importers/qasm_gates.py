"""The gates that an OpenQASM program can call: its own, Qiskit's and Amazon Braket's."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from qiskit import QuantumCircuit, qasm2
from qiskit.circuit import Gate, library

from qc_keras.circuits.importers.basic_gates import QiskitAngle
from qc_keras.circuits.importers.expansion import STANDARD_INSTRUCTIONS

#: The include files whose gates are built in. No file is ever read.
LIBRARY_FILES = ("qelib1.inc", "stdgates.inc", "braket_gates.inc")
MAX_REGISTER_SIZE = 100_000


class GateType(NamedTuple):
    """A gate's signature, and the function that creates it from its angles."""

    angle_count: int
    qubit_count: int
    create: Callable[..., Gate]


class DefinedGate(Gate):
    """A gate whose definition is `build_body(angles)`, for angles that may be symbolic."""

    def __init__(
        self,
        build_body: Callable[[Sequence[QiskitAngle]], QuantumCircuit],
        num_qubits: int,
        *angles: QiskitAngle,
    ) -> None:
        super().__init__("defined", num_qubits, list(angles))
        self.build_body = build_body

    def _define(self) -> None:
        self.definition = self.build_body(self.params)


def check_register_size(name: str, size: int) -> None:
    if size > MAX_REGISTER_SIZE:
        raise ValueError(
            f"the register {name!r} has the size {size:,}; the limit is {MAX_REGISTER_SIZE:,}"
        )


def _list_qiskit_gates() -> dict[str, GateType]:
    """List Qiskit's standard gates, under their own names and those of its OpenQASM files."""
    gates = {
        name: GateType(len(gate.params), gate.num_qubits, gate.base_class)
        for name, gate in STANDARD_INSTRUCTIONS.items()
        if isinstance(gate, Gate) and gate.num_qubits
    }
    for custom in qasm2.LEGACY_CUSTOM_INSTRUCTIONS:
        gates[custom.name] = GateType(custom.num_params, custom.num_qubits, custom.constructor)
    aliases = {"U": "u", "CX": "cx", "phase": "p", "cphase": "cp"}
    return gates | {alias: gates[name] for alias, name in aliases.items()}


QISKIT_GATES = _list_qiskit_gates()

_BRAKET_ALIASES = {
    "i": "id",
    "si": "sdg",
    "ti": "tdg",
    "v": "sx",
    "vi": "sxdg",
    "phaseshift": "p",
    "prx": "r",
    "cnot": "cx",
    "cv": "csx",
    "cphaseshift": "cp",
    "xx": "rxx",
    "yy": "ryy",
    "zz": "rzz",
    "ccnot": "ccx",
}


def _define_gate(
    angle_count: int, qubit_count: int, append_body: Callable[..., object]
) -> GateType:
    """Define a gate by a function that takes an empty circuit and the angles."""

    def build_body(angles: Sequence[QiskitAngle]) -> QuantumCircuit:
        circuit = QuantumCircuit(qubit_count)
        append_body(circuit, *angles)
        return circuit

    return GateType(
        angle_count, qubit_count, lambda *angles: DefinedGate(build_body, qubit_count, *angles)
    )


def _define_basis_state_phase(first_bit: int, second_bit: int) -> GateType:
    def append_body(circuit: QuantumCircuit, angle: QiskitAngle) -> None:
        flipped_qubits = [index for index, bit in enumerate((first_bit, second_bit)) if not bit]
        circuit.x(flipped_qubits)
        circuit.cp(angle, 0, 1)
        circuit.x(flipped_qubits)

    return _define_gate(1, 2, append_body)


def _append_pswap(circuit: QuantumCircuit, angle: QiskitAngle) -> None:
    circuit.rzz(angle, 0, 1)
    circuit.swap(0, 1)
    circuit.global_phase = angle / 2


def _append_xy(circuit: QuantumCircuit, angle: QiskitAngle) -> None:
    circuit.rxx(-angle / 2, 0, 1)
    circuit.ryy(-angle / 2, 0, 1)


def _append_gpi(circuit: QuantumCircuit, phase: QiskitAngle) -> None:
    circuit.x(0)
    circuit.rz(2 * phase, 0)


def _append_gpi2(circuit: QuantumCircuit, phase: QiskitAngle) -> None:
    circuit.append(library.RGate(math.pi / 2, phase), [0])


def _append_ms(
    circuit: QuantumCircuit, first_phase: QiskitAngle, second_phase: QiskitAngle, angle: QiskitAngle
) -> None:
    circuit.rz(-first_phase, 0)
    circuit.rz(-second_phase, 1)
    circuit.rxx(angle, 0, 1)
    circuit.rz(first_phase, 0)
    circuit.rz(second_phase, 1)


#: Amazon Braket's gates that Qiskit lacks or names otherwise. Their global phases are Braket's
#: too, because a control makes a global phase observable.
BRAKET_GATES = {
    **{alias: QISKIT_GATES[name] for alias, name in _BRAKET_ALIASES.items()},
    "cphaseshift00": _define_basis_state_phase(0, 0),
    "cphaseshift01": _define_basis_state_phase(0, 1),
    "cphaseshift10": _define_basis_state_phase(1, 0),
    "pswap": _define_gate(1, 2, _append_pswap),
    "xy": _define_gate(1, 2, _append_xy),
    "gpi": _define_gate(1, 1, _append_gpi),
    "gpi2": _define_gate(1, 1, _append_gpi2),
    "ms": _define_gate(3, 2, _append_ms),
}
