"""Builds a Qiskit circuit from the syntax tree of an OpenQASM 3 program.

Qiskit's own converter is not used. It binds a defined gate's arguments in the alphabetical order of
their names, and rejects Braket's gates and any definition of a standard name.
"""

import functools
import re
from ast import literal_eval
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any, Self

import numpy as np
from openqasm3 import ast
from qiskit import QuantumCircuit
from qiskit.circuit import (
    AnnotatedOperation,
    Clbit,
    ControlModifier,
    InverseModifier,
    Operation,
    Parameter,
    PowerModifier,
    Qubit,
)
from qiskit.circuit.library import GlobalPhaseGate, UnitaryGate
from qiskit.exceptions import QiskitError

from qc_keras.circuits.importers import qasm_expressions as expressions
from qc_keras.circuits.importers.basic_gates import QiskitAngle
from qc_keras.circuits.importers.expansion import CLASSICAL_CONTROL_MESSAGE, check_step_count
from qc_keras.circuits.importers.qasm3_syntax import parse_statements
from qc_keras.circuits.importers.qasm_gates import (
    LIBRARY_FILES,
    DefinedGate,
    GateType,
    check_register_size,
)

_UNITARY_PRAGMA = re.compile(r"braket\s+unitary\s*\((?P<matrix>.*)\)(?P<qubits>[^()]*)")


class StatementError(ValueError):
    """A statement is invalid or unsupported. The message has its line number."""

    @classmethod
    def from_statement(cls, statement: ast.QASMNode, cause: object) -> Self:
        assert statement.span is not None
        return cls(f"line {statement.span.start_line}: {cause}")


class Interpreter:
    """Appends the gates of a program, or of one gate's body, to a circuit.

    Args:
        gates: The gates that are defined at the start. A definition may replace any of them.
        variables: The constants, angles and qubits that are defined at the start.

    Attributes:
        circuit: The gates, resets and measurements so far.
        gates: The gates that are defined so far.
        input_names: The names of the inputs, in declaration order.
        physical_qubits: The qubit for each index that the program writes as `$index`.
    """

    def __init__(
        self, gates: Mapping[str, GateType], variables: Mapping[str, Any] = expressions.CONSTANTS
    ) -> None:
        self.circuit = QuantumCircuit()
        self.gates = gates
        self.input_names: list[str] = []
        self.physical_qubits: dict[int, Qubit] = {}
        self._variables: ChainMap[str, Any] = ChainMap({}, dict(variables))
        self._defined_gate_names: set[str] = set()
        self._iteration_count = 0

    def run(self, statements: Iterable[ast.QASMNode]) -> None:
        """Execute `statements`, and raise `StatementError` for the first that fails."""
        for statement in statements:
            try:
                self._execute(statement)
            except StatementError:
                raise
            except (ValueError, TypeError, ArithmeticError, QiskitError) as error:
                raise StatementError.from_statement(statement, error) from error

    def _execute(self, statement: ast.QASMNode) -> None:
        match statement:
            case ast.QuantumGate():
                self._append_gate(self._create_gate(statement), statement)
            case ast.QuantumPhase():
                self._append_gate(GlobalPhaseGate(self._evaluate(statement.argument)), statement)
            case ast.QuantumGateDefinition():
                self._define_gate(statement)
            case ast.QubitDeclaration():
                self._declare_register(statement.qubit.name, statement.size, Qubit)
            case ast.IODeclaration() if statement.io_identifier is ast.IOKeyword.input:
                self._declare_input(statement)
            case ast.ClassicalDeclaration() | ast.ConstantDeclaration() | ast.IODeclaration():
                self._declare_classical(statement)
            case ast.AliasStatement():
                self._declare(statement.target.name, self._get_operand(statement.value))
            case ast.QuantumMeasurementStatement(measure=ast.QuantumMeasurement() as measurement):
                self._append_measurement(measurement, statement.target)
            case ast.QuantumReset():
                self.circuit.reset(self._get_qubits(statement.qubits))
            case ast.ForInLoop():
                self._unroll_loop(statement)
            case ast.Box():
                self._run_in_scope(statement.body, {})
            case ast.Pragma():
                self._execute_pragma(statement.command.strip())
            case ast.Include() if statement.filename not in LIBRARY_FILES:
                raise ValueError(
                    f"only {', '.join(LIBRARY_FILES)} can be included. Paste the definitions of"
                    f" {statement.filename!r} into the program"
                )
            case ast.Include() | ast.QuantumBarrier() | ast.DelayInstruction():
                pass
            case ast.BranchingStatement() | ast.WhileLoop() | ast.SwitchStatement():
                raise ValueError(CLASSICAL_CONTROL_MESSAGE)
            case _:
                raise ValueError(f"the statement {type(statement).__name__} is not supported")

    def _evaluate(self, node: ast.Expression) -> Any:
        return expressions.evaluate_number(node, self._variables)

    def _get_operand(self, node: ast.QASMNode) -> Any:
        if not (isinstance(node, ast.Identifier) and node.name.startswith("$")):
            return expressions.evaluate_operand(node, self._variables)
        index = int(node.name.removeprefix("$"))
        if index not in self.physical_qubits:
            self.physical_qubits[index] = Qubit()
            self.circuit.add_bits([self.physical_qubits[index]])
        return self.physical_qubits[index]

    def _get_qubits(self, node: ast.QASMNode) -> Qubit | list[Qubit]:
        operand = self._get_operand(node)
        # Qiskit would take an integer as the index of a qubit.
        if not isinstance(operand, Qubit | list):
            raise ValueError(f"expected a qubit or a register, but received {operand}")
        return operand

    def _declare(self, name: str, value: object) -> None:
        if name in self._variables.maps[0]:
            raise ValueError(f"{name!r} is already defined")
        self._variables[name] = value

    def _declare_register(self, name: str, size: ast.Expression | None, bit_class: type) -> None:
        count = 1 if size is None else expressions.evaluate_integer(size, self._variables)
        check_register_size(name, count)
        bits = [bit_class() for _ in range(count)]
        self.circuit.add_bits(bits)
        self._declare(name, bits[0] if size is None else bits)

    def _declare_input(self, statement: ast.IODeclaration) -> None:
        name = statement.identifier.name
        if not isinstance(statement.type, ast.FloatType | ast.AngleType):
            raise ValueError(f"the input {name!r} must have the type float or angle")
        self._declare(name, Parameter(name))
        self.input_names.append(name)

    def _declare_classical(
        self, statement: ast.ClassicalDeclaration | ast.ConstantDeclaration | ast.IODeclaration
    ) -> None:
        """Declare bits or a number. No statement can assign to a number, so it is a constant."""
        name = statement.identifier.name
        initial_value = getattr(statement, "init_expression", None)
        if isinstance(statement.type, ast.BitType):
            self._declare_register(name, statement.type.size, Clbit)
            if isinstance(initial_value, ast.QuantumMeasurement):
                self._append_measurement(initial_value, statement.identifier)
        elif isinstance(statement.type, ast.DurationType | ast.StretchType):
            pass  # Only delays and boxes use it.
        elif initial_value is None:
            raise ValueError(f"the variable {name!r} must be an input or have an initial value")
        elif isinstance(statement.type, ast.IntType | ast.UintType):
            self._declare(name, expressions.evaluate_integer(initial_value, self._variables))
        else:
            self._declare(name, 1.0 * self._evaluate(initial_value))

    def _define_gate(self, definition: ast.QuantumGateDefinition) -> None:
        name = definition.name.name
        if name in self._defined_gate_names:
            raise ValueError(f"the gate {name!r} is already defined")
        self._defined_gate_names.add(name)
        constants = {
            key: value for key, value in self._variables.items() if isinstance(value, int | float)
        }
        build_body = functools.partial(_build_gate_body, definition, self.gates, constants)
        create = functools.partial(DefinedGate, build_body, len(definition.qubits))
        gate_type = GateType(len(definition.arguments), len(definition.qubits), create)
        # A new mapping, so that each body keeps the meaning that names had at its definition.
        self.gates = {**self.gates, name: gate_type}

    def _create_gate(self, call: ast.QuantumGate) -> Operation:
        name = call.name.name
        if name not in self.gates:
            raise ValueError(f"the gate {name!r} is not defined")
        gate_type = self.gates[name]
        if len(call.arguments) != gate_type.angle_count:
            raise ValueError(
                f"the gate {name!r} takes {gate_type.angle_count} angles, but received"
                f" {len(call.arguments)}"
            )
        return gate_type.create(*(1.0 * self._evaluate(node) for node in call.arguments))

    def _append_gate(self, gate: Operation, call: ast.QuantumGate | ast.QuantumPhase) -> None:
        if call.modifiers:
            # The modifier next to the gate applies first.
            modifiers = [self._convert_modifier(modifier) for modifier in reversed(call.modifiers)]
            gate = AnnotatedOperation(gate, modifiers)
        operands = [self._get_qubits(node) for node in call.qubits]
        if isinstance(call, ast.QuantumPhase):  # It may name target qubits, which have no effect.
            operands = operands[: gate.num_qubits]
        if len(operands) != gate.num_qubits:
            raise ValueError(
                f"the gate acts on {gate.num_qubits} qubits, but received {len(operands)}"
            )
        for qubits in _broadcast_operands(operands):
            self.circuit.append(gate, qubits, copy=False)
        check_step_count(len(self.circuit.data))

    def _convert_modifier(self, modifier: ast.QuantumGateModifier) -> object:
        kind = modifier.modifier
        if kind is ast.GateModifierName.inv:
            return InverseModifier()
        if kind is ast.GateModifierName.pow:
            assert modifier.argument is not None
            return PowerModifier(float(self._evaluate(modifier.argument)))
        count = 1
        if modifier.argument is not None:
            count = expressions.evaluate_integer(modifier.argument, self._variables)
        check_register_size("ctrl", count)
        return ControlModifier(count, ctrl_state=None if kind is ast.GateModifierName.ctrl else 0)

    def _append_measurement(
        self, measurement: ast.QuantumMeasurement, target: ast.QASMNode | None
    ) -> None:
        qubits = self._get_qubits(measurement.qubit)
        if target is None:
            bits = [Clbit() for _ in range(len(qubits) if isinstance(qubits, list) else 1)]
            self.circuit.add_bits(bits)
        else:
            bits = self._get_operand(target)
        self.circuit.measure(qubits, bits)

    def _unroll_loop(self, loop: ast.ForInLoop) -> None:
        if not isinstance(loop.set_declaration, ast.RangeDefinition | ast.DiscreteSet):
            raise ValueError("a loop must be over a range or a set of integers")
        values = expressions.evaluate_integers(loop.set_declaration, self._variables)
        self._iteration_count += len(values)
        check_step_count(self._iteration_count)
        for value in values:
            self._run_in_scope(loop.block, {loop.identifier.name: value})

    def _run_in_scope(
        self, statements: Iterable[ast.QASMNode], variables: MutableMapping[str, Any]
    ) -> None:
        self._variables = self._variables.new_child(variables)
        self.run(statements)
        self._variables = self._variables.parents

    def _execute_pragma(self, command: str) -> None:
        """Execute the pragmas of Braket that change the state. Any other pragma has no effect."""
        if re.match(r"braket\s+noise\b", command):
            raise ValueError("a circuit must not contain noise. Pass a noise model to the engine")
        if not re.match(r"braket\s+unitary\b", command):
            return
        try:
            match: Any = _UNITARY_PRAGMA.fullmatch(command)
            matrix = np.array(literal_eval(re.sub(r"\s*im\b", "j", match["matrix"])), complex)
            (barrier,) = parse_statements(f"barrier {match['qubits']};")
        except (SyntaxError, TypeError, ValueError) as error:
            raise ValueError("expected braket unitary(MATRIX) QUBITS") from error
        assert isinstance(barrier, ast.QuantumBarrier)
        # Braket's first qubit is the most significant, and Qiskit's is the least.
        qubits = [self._get_qubits(node) for node in reversed(barrier.qubits)]
        self.circuit.append(UnitaryGate(matrix), qubits)


def _build_gate_body(
    definition: ast.QuantumGateDefinition,
    gates: Mapping[str, GateType],
    constants: Mapping[str, float],
    angles: Sequence[QiskitAngle],
) -> QuantumCircuit:
    qubits = [Qubit() for _ in definition.qubits]
    names = [identifier.name for identifier in (*definition.arguments, *definition.qubits)]
    arguments = dict(zip(names, [*angles, *qubits], strict=True))
    interpreter = Interpreter(gates, {**constants, **arguments})
    interpreter.circuit.add_bits(qubits)
    interpreter.run(definition.body)
    if interpreter.physical_qubits:
        raise StatementError.from_statement(definition, "a gate names a physical qubit")
    return interpreter.circuit


def _broadcast_operands(operands: Sequence[Qubit | list[Qubit]]) -> Iterator[list[Qubit]]:
    """Yield the qubits of each gate: a call on registers applies it once per index."""
    sizes = {len(operand) for operand in operands if isinstance(operand, list)}
    if len(sizes) > 1:
        raise ValueError(f"the registers must have equal sizes, but have {sorted(sizes)}")
    for index in range(max(sizes, default=1)):
        yield [operand[index] if isinstance(operand, list) else operand for operand in operands]
