"""Writes OpenQASM 2 and 3, using only the gates that every parser defines."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import cirq
import numpy as np

from qc_keras.hardware.export.flat import FlatCircuit, evaluate_angle
from qc_keras.hardware.export.instructions import decompose_rzz

_RESERVED_NAMES = frozenset(
    """
    OPENQASM include defcalgrammar def cal defcal gate extern box let break continue if else end
    return for while in switch case default nop pragma input output const readonly mutable qreg
    qubit creg bool bit int uint float angle complex array void duration stretch gphase inv pow
    ctrl negctrl durationof delay reset measure barrier true false im dt ns us ms s pi tau euler
    arccos arcsin arctan ceiling cos exp floor log mod popcount rotl rotr sin sqrt tan real imag
    sizeof U CX p x y z h sdg t tdg sx rx ry rz cx cy cz cp crx cry crz ch swap ccx cswap cu phase
    cphase id u1 u2 u3 ecr q
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class _Syntax:
    """The header and statement templates of one OpenQASM version."""

    header: tuple[str, ...]
    qubit_register: str
    bit_register: str
    measurement: str


_QASM2_SYNTAX = _Syntax(
    header=("OPENQASM 2.0;", 'include "qelib1.inc";'),
    qubit_register="qreg q[{size}];",
    bit_register="creg {name}[{size}];",
    measurement="measure {qubit} -> {bit};",
)
_QASM3_SYNTAX = _Syntax(
    header=("OPENQASM 3.0;", 'include "stdgates.inc";'),
    qubit_register="qubit[{size}] q;",
    bit_register="bit[{size}] {name};",
    measurement="{bit} = measure {qubit};",
)


def to_qasm(circuit: cirq.AbstractCircuit, version: int = 2) -> str:
    """Convert a circuit to OpenQASM text that equals it up to global phase.

    `q[i]` is qubit `i` in Cirq's sort order, and the measurement with key `k` writes register
    `m_k`. In version 3 each symbol is an `input`. A name that OpenQASM does not allow is replaced,
    and a comment gives the original.

    Args:
        circuit: Any circuit from Cirq, Qiskit or OpenQASM.
        version: 2 or 3.

    Returns:
        The OpenQASM program.

    Raises:
        ValueError: `circuit` has noise, a qudit or classical control, or symbols in version 2.

    Examples:
        >>> a, b = cirq.LineQubit.range(2)
        >>> print(to_qasm(cirq.Circuit(cirq.H(a), cirq.CNOT(a, b), cirq.measure(b, key="out"))))
        OPENQASM 2.0;
        include "qelib1.inc";
        qreg q[2];  // ["q(0)", "q(1)"]
        creg m_out[1];
        h q[0];
        cx q[0], q[1];
        measure q[1] -> m_out[0];
        <BLANKLINE>
    """
    return write_qasm(FlatCircuit(circuit), version)


def write_qasm(circuit: FlatCircuit, version: int) -> str:
    """Write a lowered circuit as text in OpenQASM `version`."""
    if version not in (2, 3):
        raise ValueError(f"`version` must be 2 or 3. Received: version={version!r}")
    if version == 2:
        circuit.require_bound("OpenQASM 2")
    syntax = _QASM2_SYNTAX if version == 2 else _QASM3_SYNTAX
    lines = list(syntax.header)

    input_names, register_names = assign_identifiers(circuit)
    for symbol, name in input_names.items():
        line = f"input float[64] {name};"
        lines.append(line if name == symbol else _append_comment(line, symbol))
    if circuit.qubits:
        line = syntax.qubit_register.format(size=len(circuit.qubits))
        lines.append(_append_comment(line, [str(qubit) for qubit in circuit.qubits]))
    bits = []
    for (key, qubits), name in zip(circuit.measurements, register_names, strict=True):
        line = syntax.bit_register.format(size=len(qubits), name=name)
        lines.append(line if name == f"m_{key}" else _append_comment(line, key))
        bits += [f"{name}[{index}]" for index in range(len(qubits))]

    values = {symbol: _QasmExpression(name) for symbol, name in input_names.items()}
    remaining_bits = iter(bits)
    for name, qubits, angle in decompose_rzz(circuit.instructions):
        operands = ", ".join(f"q[{qubit}]" for qubit in qubits)
        if name == "measure":
            lines.append(syntax.measurement.format(qubit=operands, bit=next(remaining_bits)))
        elif angle is None:
            lines.append(f"{name} {operands};")
        else:
            angle_text = _format_angle(evaluate_angle(angle, values))
            lines.append(f"{name}({angle_text}) {operands};")
    return "\n".join(lines) + "\n"


def assign_identifiers(circuit: FlatCircuit) -> tuple[dict[str, str], list[str]]:
    """Assign a valid, unique name to each symbol, and to each measurement's register."""
    register_names = [f"m_{key}" for key, _ in circuit.measurements]
    names = _make_valid_names([*circuit.symbols, *register_names])
    symbol_count = len(circuit.symbols)
    input_names = dict(zip(circuit.symbols, names[:symbol_count], strict=True))
    return input_names, names[symbol_count:]


def _make_valid_names(requested_names: Sequence[str]) -> list[str]:
    """Replace each name that is reserved, repeated or not an OpenQASM identifier."""
    requested_name_set = set(requested_names)
    used_names = set(_RESERVED_NAMES)
    names = []
    for index, name in enumerate(requested_names):
        if name in used_names or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
            stem = re.sub(r"[^A-Za-z0-9_]", "_", name)
            if not stem[:1].isalpha():
                stem = f"v{stem}"
            name = f"{stem}_{index}"
            while name in used_names or name in requested_name_set:
                name += "_"
        used_names.add(name)
        names.append(name)
    return names


def _append_comment(line: str, value: str | list[str]) -> str:
    # JSON escapes every line break, so no name can end its comment and inject code.
    return f"{line}  // {json.dumps(value)}"


def _format_angle(angle: "float | _QasmExpression") -> str:
    if isinstance(angle, _QasmExpression):
        return angle.text
    if not math.isfinite(angle):
        raise ValueError(f"A gate's angle must not be NaN or infinite. Received: {angle}")
    # Strict parsers reject literals such as 1e-05.
    return np.format_float_positional(angle, trim="0")


@dataclass(frozen=True)
class _QasmExpression:
    """OpenQASM source text, with arithmetic operators that build the text of their result."""

    text: str

    def __add__(self, other: "float | _QasmExpression") -> "_QasmExpression":
        return _QasmExpression(f"({self.text} + {_format_angle(other)})")

    def __mul__(self, other: "float | _QasmExpression") -> "_QasmExpression":
        return _QasmExpression(f"{self.text} * {_format_angle(other)}")

    def __rtruediv__(self, other: float) -> "_QasmExpression":
        return _QasmExpression(f"({_format_angle(other)} / ({self.text}))")

    __radd__ = __add__
    __rmul__ = __mul__
