"""Converts Qiskit circuits and OpenQASM text to Cirq. Qiskit is imported only when it is needed."""

import functools
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cirq

from qc_keras.utils.files import check_file_size
from qc_keras.utils.formatting import format_value
from qc_keras.utils.optional_imports import import_extra

if TYPE_CHECKING:
    from qiskit import QuantumCircuit


def from_qiskit(circuit: "QuantumCircuit") -> cirq.Circuit:
    """Convert a Qiskit circuit to Cirq, up to global phase. Qubit i becomes `cirq.LineQubit(i)`.

    Parameters become symbols of the same names. If the natural order of the names differs from
    that of `circuit.parameters`, each name is prefixed with its index, as in `0_b`.

    A gate means what its own definition says, whatever its name. A transpiled circuit is mapped
    back to the qubits of its source, without the ancillas. Barriers and delays are dropped, and
    the final measurements get the key `"m"`.

    Args:
        circuit: A Qiskit `QuantumCircuit`.

    Returns:
        The Cirq circuit.

    Raises:
        ValueError: `circuit` has classical control, a mid-circuit measurement, or a gate with no
            definition.
        TypeError: `circuit` is not a `QuantumCircuit`.
    """
    if not _is_qiskit_circuit(circuit):
        raise TypeError(f"`circuit` must be a QuantumCircuit. Received: {type(circuit).__name__}")
    qiskit_circuits = import_extra("qc_keras.circuits.importers.qiskit_circuits", "ibm")
    return qiskit_circuits.convert_circuit(circuit)


def from_qasm(text: str, angles_as_symbols: bool = False) -> cirq.Circuit:
    """Convert OpenQASM 2 or 3 to Cirq. Each `input` becomes a symbol, in declaration order.

    The gates of Qiskit and, in version 3, of Amazon Braket need no definition. The program's own
    definition of a name takes precedence. Without a version statement the version is 3, unless the
    program includes `qelib1.inc`.

    Args:
        text: The OpenQASM program.
        angles_as_symbols: Whether to replace each gate's angle with a new symbol when the program
            declares no inputs, which is always so in OpenQASM 2.

    Returns:
        The Cirq circuit.

    Raises:
        ValueError: `text` cannot be parsed, or `from_qiskit` does not support its circuit.
    """
    if not is_qasm(text):
        raise ValueError(
            "`text` must be a string of OpenQASM statements, each of which ends with a semicolon."
            f" Received: text={format_value(text)}"
        )
    qasm = import_extra("qc_keras.circuits.importers.qasm", "ibm")
    return qasm.convert_qasm(text, angles_as_symbols)


def read_circuit_text(path: str | os.PathLike) -> str:
    """Read a file of OpenQASM or Cirq JSON, in UTF-8, UTF-16 or UTF-32."""
    check_file_size(str(path), Path(path).stat().st_size)
    content = Path(path).read_bytes()
    # A byte of another encoding is harmless in a comment, and a syntax error in a statement.
    return content.decode(json.detect_encoding(content), errors="replace")


def is_circuit(value: object) -> bool:
    """Check whether `value` is a Cirq or Qiskit circuit."""
    return isinstance(value, cirq.AbstractCircuit) or _is_qiskit_circuit(value)


def is_qasm(value: object) -> bool:
    """Check whether `value` is OpenQASM text. Unlike any name, a program has a semicolon."""
    return isinstance(value, str) and ";" in value


def is_qiskit_statevector(value: Any) -> bool:
    """Check whether `value` is a Qiskit `Statevector`."""
    return _has_base_class(value.__class__, "Statevector")


def as_cirq(value: Any, needs_symbols: bool = False) -> Any:
    """Convert a Qiskit circuit or OpenQASM text to Cirq, and return any other value unchanged."""
    if is_qasm(value):
        return from_qasm(value, angles_as_symbols=needs_symbols)
    return from_qiskit(value) if _is_qiskit_circuit(value) else value


def _is_qiskit_circuit(value: Any) -> bool:
    return _has_base_class(value.__class__, "QuantumCircuit")


@functools.lru_cache(maxsize=64)  # It is called for each row of a list of samples.
def _has_base_class(value_class: type, class_name: str) -> bool:
    # Comparing class names avoids importing Qiskit.
    return any(base.__name__ == class_name for base in value_class.__mro__)
