"""Expands a Qiskit circuit into basic gates by following each gate's own definition.

Qiskit's transpiler cannot do this, because it identifies a gate by its name.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from qiskit import QuantumCircuit
from qiskit.circuit import (
    AnnotatedOperation,
    Barrier,
    BoxOp,
    CircuitInstruction,
    ControlFlowOp,
    ControlModifier,
    Delay,
    ForLoopOp,
    InverseModifier,
    Measure,
    Operation,
    Reset,
)
from qiskit.circuit.library import (
    GlobalPhaseGate,
    PhaseGate,
    UnitaryGate,
    get_standard_gate_name_mapping,
)
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Clifford, Operator

from qc_keras.circuits.importers.basic_gates import BASIC_GATE_NAMES, QiskitAngle

MAX_STEPS = 1_000_000

CLASSICAL_CONTROL_MESSAGE = (
    "Classical control is not supported: a gate must not depend on the result of a measurement."
)
STANDARD_INSTRUCTIONS = get_standard_gate_name_mapping()


class Step(NamedTuple):
    """A basic gate, `global_phase`, `measure` or `reset`, on the indices of qubits and bits."""

    name: str
    parameters: Sequence[QiskitAngle]
    qubits: tuple[int, ...]
    bits: tuple[int, ...] = ()


def expand_circuit(circuit: QuantumCircuit) -> list[Step]:
    """Expand `circuit`, and omit its barriers and delays.

    Raises:
        ValueError: `circuit` has classical control, a gate with no definition, or more than
            `MAX_STEPS` basic gates.
    """
    steps = []
    try:
        for step in _iter_steps(circuit, range(circuit.num_qubits), range(circuit.num_clbits)):
            steps.append(step)
            check_step_count(len(steps))
    except QiskitError as error:
        raise ValueError(f"Qiskit cannot decompose a gate of the circuit: {error}") from error
    return steps


def expand_operation(operation: Operation) -> list[Step]:
    """Expand one operation, on the qubits with the indices from 0."""
    circuit = QuantumCircuit(operation.num_qubits)
    circuit.append(operation, circuit.qubits, copy=False)
    return expand_circuit(circuit)


def check_step_count(count: int) -> None:
    if count > MAX_STEPS:
        raise ValueError(f"The expanded circuit exceeds the limit of {MAX_STEPS:,} gates.")


def _iter_steps(
    circuit: QuantumCircuit, qubits: Sequence[int], bits: Sequence[int]
) -> Iterator[Step]:
    qubit_indices = dict(zip(circuit.qubits, qubits, strict=True))
    bit_indices = dict(zip(circuit.clbits, bits, strict=True))
    if circuit.global_phase != 0:
        yield Step("global_phase", [circuit.global_phase], ())
    for instruction in circuit.data:
        operands = tuple(qubit_indices[qubit] for qubit in instruction.qubits)
        if _is_basic_gate(instruction):
            yield Step(instruction.name, instruction.params, operands)
            continue
        operation = instruction.operation
        bit_operands = tuple(bit_indices[bit] for bit in instruction.clbits)
        if isinstance(operation, Measure | Reset):
            name = "measure" if isinstance(operation, Measure) else "reset"
            yield Step(name, [], operands, bit_operands)
        elif not isinstance(operation, Barrier | Delay):
            for body in _iter_bodies(operation):
                yield from _iter_steps(body, operands, bit_operands)


def _is_basic_gate(instruction: CircuitInstruction) -> bool:
    has_basic_name = instruction.name in BASIC_GATE_NAMES or instruction.name == "global_phase"
    return has_basic_name and instruction.is_standard_gate()


def _iter_bodies(operation: Operation) -> Iterator[QuantumCircuit]:
    """Yield the circuits that `operation` executes, in order."""
    if isinstance(operation, BoxOp):
        yield operation.body
    elif isinstance(operation, ForLoopOp):
        values, parameter, body = operation.params
        check_step_count(len(values))
        for value in values:
            is_used = parameter is not None and parameter in body.parameters
            yield body.assign_parameters({parameter: value}) if is_used else body
    elif isinstance(operation, ControlFlowOp):
        raise ValueError(f"The circuit has {operation.name!r}. {CLASSICAL_CONTROL_MESSAGE}")
    elif isinstance(operation, AnnotatedOperation):
        yield _apply_modifiers(operation)
    elif isinstance(operation, Clifford):
        yield operation.to_circuit()
    else:
        yield _get_definition(operation)


def _get_definition(operation: Operation) -> QuantumCircuit:
    definition = getattr(operation, "definition", None)
    if definition is not None:
        return definition
    if hasattr(operation, "__array__"):
        return UnitaryGate(operation.to_matrix()).definition
    raise ValueError(
        f"The instruction {operation.name!r} is not supported: it has no definition and no matrix."
    )


def _apply_modifiers(operation: AnnotatedOperation) -> QuantumCircuit:
    """Build the circuit of a controlled, inverted or repeated gate."""
    base = operation.base_op
    circuit = _build_circuit(expand_operation(base), base.num_qubits)
    for modifier in operation.modifiers:
        if isinstance(modifier, InverseModifier):
            circuit = circuit.inverse()
        elif isinstance(modifier, ControlModifier):
            circuit = _add_controls(circuit, modifier.num_ctrl_qubits, modifier.ctrl_state)
        else:
            circuit = _raise_to_power(circuit, modifier.power)
        circuit = _build_circuit(expand_circuit(circuit), circuit.num_qubits)
    return circuit


def _build_circuit(steps: list[Step], num_qubits: int) -> QuantumCircuit:
    circuit = QuantumCircuit(num_qubits)
    for step in steps:
        gate = STANDARD_INSTRUCTIONS[step.name].base_class(*step.parameters)
        circuit.append(gate, step.qubits)
    return circuit


def _add_controls(
    circuit: QuantumCircuit, control_count: int, control_state: int
) -> QuantumCircuit:
    """Control each gate. A global phase becomes a phase on the controls, which come first."""
    controlled = QuantumCircuit(control_count + circuit.num_qubits)
    controls = list(range(control_count))
    open_controls = [index for index in controls if not control_state >> index & 1]
    for index in open_controls:
        controlled.x(index)
    for instruction in circuit.data:
        gate = instruction.operation
        targets = [control_count + circuit.find_bit(qubit).index for qubit in instruction.qubits]
        if isinstance(gate, GlobalPhaseGate):
            gate = PhaseGate(*gate.params)
        added_count = control_count + len(targets) - gate.num_qubits
        if added_count:
            gate = gate.control(added_count, annotated=False)
        controlled.append(gate, controls + targets)
    for index in open_controls:
        controlled.x(index)
    return controlled


def _raise_to_power(circuit: QuantumCircuit, exponent: float) -> QuantumCircuit:
    result = circuit.copy_empty_like()
    if len(circuit.data) == 1 and len(circuit.data[0].params) == 1:  # A rotation.
        (instruction,) = circuit.data
        gate = instruction.operation.base_class(exponent * instruction.params[0])
        result.append(gate, instruction.qubits)
    elif float(exponent).is_integer():
        check_step_count(abs(int(exponent)) * max(1, len(circuit.data)))
        factor = circuit.inverse() if exponent < 0 else circuit
        for _ in range(abs(int(exponent))):
            result.compose(factor, inplace=True)
    elif circuit.parameters:
        raise ValueError(
            "A gate with parameters must be a single rotation to have a fractional power."
            f" Received: power={exponent}"
        )
    else:
        result.unitary(Operator(circuit).power(exponent), result.qubits)
    return result
