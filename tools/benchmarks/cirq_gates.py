"""Converts a workload's gates to a Cirq circuit."""

import cirq
import sympy

from tools.benchmarks.workload import Gate

_ROTATIONS = {
    "ry": lambda angle, qubits: cirq.ry(angle)(*qubits),
    "rz": lambda angle, qubits: cirq.rz(angle)(*qubits),
    "ryy": lambda angle, qubits: cirq.YY(*qubits) ** (angle / sympy.pi),
    "rzz": lambda angle, qubits: cirq.ZZ(*qubits) ** (angle / sympy.pi),
    "cry": lambda angle, qubits: cirq.ry(angle)(qubits[1]).controlled_by(qubits[0]),
    "crz": lambda angle, qubits: cirq.rz(angle)(qubits[1]).controlled_by(qubits[0]),
}


def build_circuit(gates: list[Gate], symbol_prefix: str, first_qubit: int = 0) -> cirq.Circuit:
    """Build a circuit in which each rotation has its own numbered symbol."""
    symbols = sympy.numbered_symbols(symbol_prefix)
    operations = []
    for name, indices in gates:
        qubits = [cirq.LineQubit(first_qubit + index) for index in indices]
        if name == "cnot":
            operations.append(cirq.CNOT(*qubits))
        else:
            operations.append(_ROTATIONS[name](next(symbols), qubits))
    return cirq.Circuit(operations)
