"""Cirq JSON that deserializes to the same circuit, and that executes no code when it is read."""

import itertools
import json
import statistics
from typing import Any

import cirq
import numpy as np

from qc_keras.circuits.generators import build_phase_operation
from qc_keras.circuits.program import Gate, Program

#: Cirq treats these fields as plain text. Any other string may reach sympy, which evaluates it as
#: Python.
_TEXT_FIELDS = {"name", "key", "prefix"}


def read_cirq_json(text: str) -> Any:
    """Call `cirq.read_json`, after checking that no string in `text` could execute a call."""
    _forbid_calls(json.loads(text))
    return cirq.read_json(json_text=text)


def _forbid_calls(value: object) -> None:
    if isinstance(value, str) and "(" in value:
        raise ValueError(
            f"The JSON contains {value[:60]!r} in a field where Cirq could run it as code."
        )
    if isinstance(value, list):
        for item in value:
            _forbid_calls(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            is_text_field = "cirq_type" in value and key in _TEXT_FIELDS and isinstance(item, str)
            if not is_text_field:
                _forbid_calls(key)
                _forbid_calls(item)


def write_cirq_json(circuit: cirq.AbstractCircuit, program: Program) -> str:
    """Serialize `circuit` if its JSON round-trips to `program`, or else an equivalent circuit.

    Cirq's JSON drops some exponents, and cannot represent user-defined gate and qubit classes.

    Raises:
        ValueError: The equivalent circuit of matrix and phase gates does not round-trip either.
    """
    text = _try_serialize(circuit, program)
    if text is not None:
        return text
    qubits = cirq.LineQubit.range(program.num_qubits)
    operations = [_to_serializable_operations(program, gate, qubits) for gate in program.gates]
    equivalent_circuit = cirq.Circuit(cirq.I.on_each(qubits), operations)
    equivalent_program = Program(equivalent_circuit)
    missing_symbols = set(program.symbols) - set(equivalent_program.symbols)
    if missing_symbols:
        raise ValueError(
            f"The circuit cannot be saved: the gate with the symbol {min(missing_symbols)} has no"
            " effect on the state."
        )
    text = _try_serialize(equivalent_circuit, equivalent_program)
    if text is None:
        raise ValueError(
            f"The circuit cannot be saved: its Cirq JSON loads as a different circuit.\n{circuit}"
        )
    return text


def _try_serialize(circuit: cirq.AbstractCircuit, program: Program) -> str | None:
    """Return the JSON of `circuit` if it round-trips to `program`, or else None."""
    try:
        text = cirq.to_json(circuit, indent=None)
        return text if Program(read_cirq_json(text)).is_equivalent(program) else None
    except (TypeError, ValueError):
        return None


def _to_serializable_operations(
    program: Program, gate: Gate, line_qubits: list[cirq.Qid]
) -> cirq.OP_TREE:
    qubits = [line_qubits[index] for index in gate.qubits]
    if gate.angle is None:
        return cirq.MatrixGate(gate.matrix).on(*qubits)
    angle = program.rotations[gate.angle].angle
    rotation_circuit = cirq.Circuit(gate.action.on(angle, qubits))
    if _try_serialize(rotation_circuit, Program(rotation_circuit)) is not None:
        return list(rotation_circuit.all_operations())
    # In its generator's eigenbasis, a rotation only multiplies basis states by phases.
    eigenvalues, eigenvectors = np.linalg.eigh(gate.matrix)
    global_phase_coefficient = statistics.mode(eigenvalues.round(12))
    coefficients = (global_phase_coefficient - eigenvalues).round(12).tolist()
    basis_states = itertools.product((0, 1), repeat=len(qubits))
    phase_operations = [
        build_phase_operation(basis_state, qubits, coefficient * angle)
        for basis_state, coefficient in zip(basis_states, coefficients, strict=True)
        if abs(coefficient) > 1e-10
    ]
    return [
        cirq.MatrixGate(eigenvectors.conj().T).on(*qubits),
        phase_operations,
        cirq.MatrixGate(eigenvectors).on(*qubits),
    ]
