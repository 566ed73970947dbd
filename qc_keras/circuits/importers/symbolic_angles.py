"""Replaces the angles in a parsed OpenQASM program with new parameters."""

import math
from collections.abc import Sequence

from qiskit import QuantumCircuit
from qiskit.circuit import AnnotatedOperation, Gate, Operation, Parameter, PowerModifier

from qc_keras.circuits.importers.expansion import STANDARD_INSTRUCTIONS, expand_operation
from qc_keras.circuits.importers.qasm_gates import DefinedGate
from qc_keras.circuits.importers.qiskit_circuits import collect_parameter_names

#: Fixed gates, such as H and the multi-controlled X, are defined by multiples of this angle.
_FIXED_GATE_ANGLE_UNIT = math.pi / 1024


class AngleReplacer:
    """Gives each angle of each gate call its own parameter.

    Attributes:
        parameter_names: The names of the parameters so far, in the order of their angles.
    """

    def __init__(self) -> None:
        self.parameter_names: list[str] = []

    def replace_in_circuit(self, circuit: QuantumCircuit) -> QuantumCircuit:
        """Return a copy of `circuit`, which has no parameters, with a parameter for each angle."""
        result = circuit.copy_empty_like()
        for instruction in circuit.data:
            operation = self._replace_in_operation(instruction.operation)
            result.append(operation, instruction.qubits, instruction.clbits, copy=False)
        return result

    def _replace_in_operation(self, operation: Operation) -> Operation:
        if isinstance(operation, DefinedGate):
            return self._replace_in_defined_gate(operation)
        if isinstance(operation, AnnotatedOperation):
            base = operation.base_op
            if isinstance(base, DefinedGate) and _has_fractional_power(operation.modifiers):
                return operation
            return AnnotatedOperation(self._replace_in_operation(base), operation.modifiers)
        is_standard_gate = isinstance(operation, Gate) and operation.name in STANDARD_INSTRUCTIONS
        if is_standard_gate and operation.params and operation.num_qubits:
            return operation.base_class(*(self._create_parameter() for _ in operation.params))
        return operation

    def _replace_in_defined_gate(self, gate: DefinedGate) -> DefinedGate:
        """Replace the arguments that the body uses or, if there are none, the body's own angles.

        Qiskit writes a bound sub-circuit as a gate that has no arguments, or that ignores them.
        """
        probes = [Parameter(f"probe_{index}") for index in range(len(gate.params))]
        steps = expand_operation(DefinedGate(gate.build_body, gate.num_qubits, *probes))
        used_names = collect_parameter_names(steps)
        if used_names:
            angles = [
                self._create_parameter() if probe.name in used_names else angle
                for probe, angle in zip(probes, gate.params, strict=True)
            ]
            return DefinedGate(gate.build_body, gate.num_qubits, *angles)
        body_angles = [angle for step in steps if step.qubits for angle in step.parameters]
        if not gate.params and all(map(_is_fixed_gate_angle, body_angles)):
            return gate
        body = self.replace_in_circuit(gate.definition)
        return DefinedGate(lambda _: body, gate.num_qubits)

    def _create_parameter(self) -> Parameter:
        name = f"angle_{len(self.parameter_names)}"
        self.parameter_names.append(name)
        return Parameter(name)


def _has_fractional_power(modifiers: Sequence[object]) -> bool:
    return any(isinstance(modifier, PowerModifier) and modifier.power % 1 for modifier in modifiers)


def _is_fixed_gate_angle(angle: float) -> bool:
    return abs(math.remainder(angle, _FIXED_GATE_ANGLE_UNIT)) < 1e-9
