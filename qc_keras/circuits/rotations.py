"""Decomposes a parameterised Cirq operation into rotations with angles linear in its symbols."""

import functools
import math
from dataclasses import dataclass

import cirq
import numpy as np
import sympy

from qc_keras.circuits.generators import RotationGenerator, build_phase_operation, extract_generator
from qc_keras.circuits.unitaries import (
    SymbolValues,
    is_equal_up_to_phase,
    make_probe_values,
    simulate_unitary,
)

MAX_GATES = 20_000
MAX_GATE_QUBITS = 8

_FINITE_DIFFERENCE_STEP = 2**-10


@dataclass(frozen=True)
class Rotation:
    """A rotation by `offset + sum(coefficient * symbol)` radians."""

    generator: RotationGenerator
    qubits: tuple[cirq.Qid, ...]
    #: The coefficient of each symbol, by name.
    coefficients: dict[str, float]
    offset: float

    @property
    def angle(self) -> sympy.Expr:
        return _build_linear_expression(self.coefficients, self.offset)


class NonLinearError(ValueError):
    """An angle is not a linear function of the symbols."""


#: A rotation, or an operation with no symbols.
type Part = Rotation | cirq.Operation


def decompose_into_rotations(operation: cirq.Operation) -> list[Part]:
    """Decompose `operation` into rotations and symbol-free operations, up to global phase.

    Raises:
        NonLinearError: An angle is not linear in its symbols.
        ValueError: No decomposition agrees with Cirq's simulation.
    """
    try:
        return _decompose_operation(operation)
    except Exception as error:  # A gate's own methods can raise anything for a symbolic angle.
        error_class = NonLinearError if isinstance(error, NonLinearError) else ValueError
        message = f"The operation {_format_operation(operation)} is not supported: {error}."
        raise error_class(message) from error


def _format_operation(operation: cirq.Operation) -> str:
    try:
        return str(operation)
    except TypeError:  # Some gates round their angles for printing, which fails for a symbol.
        return repr(operation)


def _decompose_operation(operation: cirq.Operation) -> list[Part]:
    operation = operation.untagged
    if isinstance(operation, cirq.CircuitOperation):
        if cirq.is_parameterized(operation.repetitions) or abs(operation.repetitions) > MAX_GATES:
            raise ValueError(
                f"`repetitions` must be a fixed number, at most {MAX_GATES:,}."
                f" Received: repetitions={operation.repetitions}"
            )
        return _decompose_operations(operation.mapped_circuit())
    if not operation.qubits:
        return []
    if not cirq.is_parameterized(operation):
        return [operation]
    if len(operation.qubits) > MAX_GATE_QUBITS:
        raise ValueError(
            f"it acts on {len(operation.qubits)} qubits; the limit is {MAX_GATE_QUBITS}"
        )
    extracted = extract_generator(operation.gate)
    if extracted is not None:
        generator, exponent = extracted
        coefficients, offset = split_linear_expression(exponent)
        if not coefficients:  # A symbolic constant, such as sympy.pi / 2.
            return [generator.on(math.pi * offset, operation.qubits)]
        radian_coefficients = {
            name: _round_near_integer(math.pi * coefficient)
            for name, coefficient in coefficients.items()
        }
        return [Rotation(generator, operation.qubits, radian_coefficients, math.pi * offset)]
    parts = _decompose_operations(_decompose_one_level(operation))
    if not _is_valid_decomposition(operation, parts):
        raise ValueError("its decomposition does not agree with Cirq's simulation of it")
    return parts


def _decompose_operations(operations: cirq.OP_TREE) -> list[Part]:
    return [
        part
        for operation in cirq.flatten_to_ops(operations)
        for part in _decompose_operation(operation)
    ]


def _decompose_one_level(operation: cirq.Operation) -> cirq.OP_TREE:
    if isinstance(operation.gate, cirq.ControlledGate):
        operation = operation.gate.on(*operation.qubits)
    if isinstance(operation, cirq.ControlledOperation):
        return _decompose_controlled(operation)
    if isinstance(operation.gate, cirq.ThreeQubitDiagonalGate):
        # This gate's own decomposition is wrong unless its qubits are adjacent on a line.
        return cirq.DiagonalGate(operation.gate.diag_angles_radians).on(*operation.qubits)
    operations = cirq.decompose_once(operation, default=None)
    if operations is None:
        raise ValueError("Cirq cannot decompose it into rotations")
    return operations


def _decompose_controlled(operation: cirq.ControlledOperation) -> cirq.OP_TREE:
    """Decompose the target operation, and control each part.

    The decomposition may drop a global phase. Under controls that is a relative phase, so it is
    restored.
    """
    target = operation.sub_operation
    parts = _decompose_operation(target)
    part_operations = _to_operations(parts)
    phase = _find_dropped_phase(target, part_operations, _collect_symbol_names(target, parts))
    result = [
        cirq.ControlledOperation(operation.controls, part, operation.control_values)
        for part in part_operations
    ]
    if phase != 0:
        for pattern in operation.control_values.expand():
            result.append(build_phase_operation(pattern, operation.controls, phase))
    return result


def _find_dropped_phase(
    operation: cirq.Operation, decomposition: list[cirq.Operation], symbol_names: set[str]
) -> sympy.Expr:
    """Find the phase of `operation` relative to `decomposition`, as a linear expression."""
    origin = dict.fromkeys(symbol_names, 0.0)

    def compute_overlap(values: SymbolValues) -> complex:
        actual = simulate_unitary(decomposition, operation.qubits, values)
        expected = simulate_unitary(operation, operation.qubits, values)
        return complex(np.vdot(actual, expected))

    origin_overlap = compute_overlap(origin)
    coefficients = {}
    for name in origin:
        shifted_overlap = compute_overlap(origin | {name: _FINITE_DIFFERENCE_STEP})
        coefficient = np.angle(shifted_overlap / origin_overlap) / _FINITE_DIFFERENCE_STEP
        if abs(coefficient) > 1e-9:
            coefficients[name] = float(coefficient)
    offset = round(float(np.angle(origin_overlap)), 12)
    return _build_linear_expression(coefficients, offset)


def _is_valid_decomposition(operation: cirq.Operation, parts: list[Part]) -> bool:
    """Check that `parts` use no other qubits, and have the unitary of `operation`."""
    qubits = operation.qubits
    decomposition = _to_operations(parts)
    part_qubits = {qubit for part in parts for qubit in part.qubits}
    if not part_qubits.issubset(qubits):
        return False
    for values in make_probe_values(_collect_symbol_names(operation, parts)):
        actual = simulate_unitary(decomposition, qubits, values)
        expected = simulate_unitary(operation, qubits, values)
        if not is_equal_up_to_phase(actual, expected):
            return False
    return True


def _to_operations(parts: list[Part]) -> list[cirq.Operation]:
    return [
        part.generator.on(part.angle, part.qubits) if isinstance(part, Rotation) else part
        for part in parts
    ]


def _collect_symbol_names(operation: cirq.Operation, parts: list[Part]) -> set[str]:
    """Collect names from `parts` too, since Cirq lists none for gates such as `PhasedFSimGate`."""
    part_names = {
        name for part in parts if isinstance(part, Rotation) for name in part.coefficients
    }
    return part_names | set(cirq.parameter_names(operation))


def _build_linear_expression(coefficients: dict[str, float], offset: float) -> sympy.Expr:
    terms = [coefficient * sympy.Symbol(name) for name, coefficient in coefficients.items()]
    return sympy.Add(offset or 0, *terms)


def split_linear_expression(expression: sympy.Expr) -> tuple[dict[str, float], float]:
    """Split a linear expression into the coefficient of each symbol and the constant term.

    Raises:
        NonLinearError: `expression` is not linear in its symbols.
    """
    if expression.is_Symbol:
        return {expression.name: 1.0}, 0.0
    if expression.is_number:
        return {}, _to_finite_float(expression)
    arguments = () if expression.is_Function else expression.args
    operands = [split_linear_expression(argument) for argument in arguments]
    if expression.is_Add:
        totals: dict[str, float] = {}
        for coefficients, _ in operands:
            for name, coefficient in coefficients.items():
                totals[name] = totals.get(name, 0.0) + coefficient
        return totals, sum(offset for _, offset in operands)
    symbolic_operands = [
        (coefficients, offset) for coefficients, offset in operands if coefficients
    ]
    if expression.is_Mul and len(symbolic_operands) == 1:
        factor = math.prod(offset for coefficients, offset in operands if not coefficients)
        coefficients, offset = symbolic_operands[0]
        scaled = {name: factor * coefficient for name, coefficient in coefficients.items()}
        return scaled, factor * offset
    raise NonLinearError(f"the expression {expression} is not linear in its symbols")


@functools.lru_cache(maxsize=256)
def _to_finite_float(number: sympy.Expr) -> float:
    if not (number.is_real and number.is_finite):
        raise ValueError(f"{number} is not a finite real number")
    return float(number)


def _round_near_integer(coefficient: float) -> float:
    """Remove the rounding error of pi * (1 / pi), so that a bare symbol has coefficient 1."""
    nearest = round(coefficient)
    return float(nearest) if math.isclose(coefficient, nearest, rel_tol=1e-14) else coefficient
