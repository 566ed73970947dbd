"""Converts an OpenQASM program of either version to Cirq."""

import re

import cirq
from qiskit.exceptions import QiskitError

from qc_keras.circuits.importers import qasm2
from qc_keras.circuits.importers.expansion import check_step_count
from qc_keras.circuits.importers.qasm3 import Interpreter, StatementError
from qc_keras.circuits.importers.qasm3_syntax import parse_statements
from qc_keras.circuits.importers.qasm_gates import BRAKET_GATES, QISKIT_GATES
from qc_keras.circuits.importers.qiskit_circuits import convert_circuit
from qc_keras.circuits.importers.symbolic_angles import AngleReplacer

_STRING_OR_COMMENT = re.compile(r'"[^"\n]*"|(?P<comment>//[^\n]*|/\*.*?\*/)|/\*.*', re.DOTALL)
_VERSION_STATEMENT = re.compile(r"\s*OPENQASM\s+(\d+)")


def convert_qasm(text: str, angles_as_symbols: bool) -> cirq.Circuit:
    """Parse and convert `text`. See `from_qasm`."""
    text = _remove_comments(text)
    version = _find_version(text)
    _check_definition_sizes(text)
    input_names: list[str] = []
    qubit_indices: list[int] = []
    try:
        if version == 2:
            circuit = qasm2.parse_qasm2(text, symbolic_definitions=angles_as_symbols)
        else:
            interpreter = Interpreter(QISKIT_GATES | BRAKET_GATES)
            interpreter.run(parse_statements(text, interpreter.gates))
            circuit = interpreter.circuit
            input_names = interpreter.input_names
            qubit_indices = list(interpreter.physical_qubits)
        if qubit_indices and len(qubit_indices) < circuit.num_qubits:
            raise ValueError("it mixes declared qubits with physical qubits such as $0")
    except (ValueError, QiskitError, RecursionError) as error:
        raise _create_syntax_error(version, error) from error

    try:  # A gate's body is evaluated only when it is expanded.
        if angles_as_symbols and not input_names:
            replacer = AngleReplacer()
            circuit = replacer.replace_in_circuit(circuit)
            input_names = replacer.parameter_names
        return convert_circuit(circuit, input_names, qubit_indices)
    except (StatementError, RecursionError) as error:
        raise _create_syntax_error(version, error) from error


def _remove_comments(text: str) -> str:
    """Remove the comments and any byte order mark, and keep each statement on its line."""

    def replace_comment(match: re.Match[str]) -> str:
        return " " + "\n" * match[0].count("\n") if match["comment"] else match[0]

    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    return _STRING_OR_COMMENT.sub(replace_comment, text)


def _find_version(text: str) -> int:
    statement = _VERSION_STATEMENT.match(text)
    if statement is None:
        return 2 if qasm2.LIBRARY_INCLUDE.search(text) else 3
    if statement[1] not in ("2", "3"):
        raise ValueError(f"The OpenQASM version must be 2 or 3. Received: {statement[0].strip()}")
    return int(statement[1])


def _check_definition_sizes(text: str) -> None:
    """Reject nested definitions that grow exponentially, before any is expanded."""
    gate_counts: dict[str, int] = {}
    for definition in qasm2.GATE_DEFINITION.finditer(text):
        body = definition["body"]
        nested_counts = [gate_counts.get(word, 1) - 1 for word in re.findall(r"\w+", body)]
        gate_counts[definition["name"]] = max(1, body.count(";") + sum(nested_counts))
        check_step_count(gate_counts[definition["name"]])


def _create_syntax_error(version: int, error: Exception) -> ValueError:
    cause = getattr(error, "message", error)  # Qiskit's `str` puts its message in quotes.
    return ValueError(f"The OpenQASM {version} text cannot be read: {cause}")
