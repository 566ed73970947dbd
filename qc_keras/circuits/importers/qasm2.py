"""Parses OpenQASM 2 with Qiskit's parser, such that a program's own definitions take precedence."""

import re
from collections.abc import Mapping

from qiskit import QuantumCircuit, qasm2

from qc_keras.circuits.importers.qasm3 import Interpreter
from qc_keras.circuits.importers.qasm3_syntax import parse_statements
from qc_keras.circuits.importers.qasm_gates import QISKIT_GATES, GateType, check_register_size

LIBRARY_INCLUDE = re.compile(r"""\binclude\s*["']qelib1\.inc["']\s*;""")
GATE_DEFINITION = re.compile(r"\bgate\s+(?P<name>\w++)[^{};]*+\{(?P<body>[^{}]*+)\}")

_REGISTER_DECLARATION = re.compile(r"\b[qc]reg\s+(\w+)\s*\[\s*(\d+)")
_TOKEN = re.compile(r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|\w+|\^")
#: The spelling in OpenQASM 3 of each token that is not a number or a user's name.
_QASM3_SPELLINGS = {
    **{word: word for word in ("gate", "barrier", "pi", "sin", "cos", "tan", "exp", "sqrt")},
    "ln": "log",
    "^": "**",
}


def parse_qasm2(text: str, symbolic_definitions: bool) -> QuantumCircuit:
    """Parse a program that has no comments.

    Args:
        text: The program.
        symbolic_definitions: Whether each gate that `text` defines must be a `DefinedGate`, which
            accepts symbolic angles. Qiskit's own accept only numbers.
    """
    definitions = {match["name"]: match[0] for match in GATE_DEFINITION.finditer(text)}
    register_sizes = dict(_REGISTER_DECLARATION.findall(text))
    for name, size in register_sizes.items():
        check_register_size(name, int(size))
    # The library's gates are passed one by one, except those whose names the program declares.
    text = LIBRARY_INCLUDE.sub(lambda match: "\n" * match[0].count("\n"), text)
    instructions = [
        qasm2.CustomInstruction(name, *gate_type, builtin=True)
        for name, gate_type in QISKIT_GATES.items()
        if name not in definitions and name not in register_sizes
    ]
    # With an empty include path, the parser reads no file.
    circuit = qasm2.loads(text, include_path=(), custom_instructions=instructions)
    if not (symbolic_definitions and definitions):
        return circuit
    for name, gate_type in _compile_definitions(definitions).items():
        instructions.append(qasm2.CustomInstruction(name, *gate_type))
    return qasm2.loads(text, include_path=(), custom_instructions=instructions)


def _compile_definitions(definitions: Mapping[str, str]) -> dict[str, GateType]:
    """Compile `gate` statements as OpenQASM 3, whose syntax for them differs only in tokens."""
    interpreter = Interpreter({_escape_name(name): gate for name, gate in QISKIT_GATES.items()})
    text = _TOKEN.sub(_translate_token, "\n".join(definitions.values()))
    interpreter.run(parse_statements(text, interpreter.gates))
    return {name: interpreter.gates[_escape_name(name)] for name in definitions}


def _translate_token(match: re.Match[str]) -> str:
    if match["number"]:  # OpenQASM 2 has no integer arithmetic.
        return repr(float(match[0]))
    return _QASM3_SPELLINGS.get(match[0]) or _escape_name(match[0])


def _escape_name(name: str) -> str:
    """Avoid the words that only OpenQASM 3 reserves, such as `angle` and `ctrl`."""
    return f"_{name}"
