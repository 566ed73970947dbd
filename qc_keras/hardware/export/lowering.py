"""Rewrites any operation, symbolic or bound, with RX, RY, RZ, H and CNOT gates."""

import functools
import math
from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import NamedTuple

import cirq
import numpy as np
import sympy

from qc_keras.circuits.generators import Angle, RotationGenerator, extract_generator
from qc_keras.circuits.rotations import MAX_GATE_QUBITS, Rotation, decompose_into_rotations
from qc_keras.circuits.unitaries import is_equal_up_to_phase, simulate_unitary
from qc_keras.hardware.export.instructions import (
    CCX,
    CCZ,
    CSWAP,
    CZ,
    SWAP,
    Instruction,
    decompose_rzz,
    invert_instructions,
    make_cx,
    make_h,
    map_qubits,
)

#: A dense matrix on n qubits needs about 4**n gates.
MAX_MATRIX_QUBITS = 6
#: On this many qubits, verifying a decomposition by simulation takes about a second.
_MAX_VERIFIED_QUBITS = 16

_ROTATION_FACTORIES = {"rx": cirq.rx, "ry": cirq.ry, "rz": cirq.rz}
_FIXED_GATES = {"h": cirq.H, "cx": cirq.CNOT}
#: The decomposition of each gate class at exponent 1.
_DECOMPOSITIONS = {
    cirq.HPowGate: [make_h(0)],
    cirq.CXPowGate: [make_cx(0, 1)],
    cirq.CZPowGate: CZ,
    cirq.SwapPowGate: SWAP,
    cirq.CCZPowGate: CCZ,
    cirq.CCXPowGate: CCX,
    cirq.CSwapGate: CSWAP,
}
#: Maps a flattened 2x2 block to its coefficients on I, X, Y and Z.
_BLOCK_TO_PAULI = np.array([cirq.PAULI_BASIS[name].conj().ravel() / 2 for name in "IXYZ"])


class _TemplateEntry(NamedTuple):
    """An instruction in the decomposition of a rotation by one radian."""

    instruction: Instruction
    #: Whether the instruction's angle is proportional to the rotation's.
    is_scaled: bool = False


def lower_operation(operation: cirq.Operation) -> Iterator[cirq.Operation]:
    """Yield basic operations equal to `operation` up to global phase.

    Measurements and resets are yielded unchanged.
    """
    for part in expand_operation(operation):
        if isinstance(part, Instruction):
            yield from _to_operations([part])
        else:
            yield part


def _to_operations(instructions: list[Instruction]) -> Iterator[cirq.Operation]:
    for name, qubits, angle in decompose_rzz(instructions):
        gate = _FIXED_GATES[name] if angle is None else _ROTATION_FACTORIES[name](angle)
        yield gate.on(*qubits)


def expand_operation(operation: cirq.Operation) -> Iterator[Instruction | cirq.Operation]:
    """Yield instructions on the operation's own qubits, and measurements and resets unchanged."""
    operation = operation.untagged
    gate = operation.gate
    qubits = operation.qubits
    if any(qubit.dimension != 2 for qubit in qubits):
        raise ValueError(f"The operation {operation} acts on a qudit; only qubits are supported.")
    if not qubits or isinstance(gate, cirq.IdentityGate):
        return
    if isinstance(gate, cirq.MeasurementGate | cirq.ResetChannel):
        yield operation
        return
    instructions = _lower_known_gate(gate)
    if instructions is not None:
        yield from map_qubits(instructions, qubits)
    elif isinstance(operation, cirq.CircuitOperation):
        for part in operation.mapped_circuit().all_operations():
            yield from expand_operation(part)
    elif cirq.control_keys(operation):
        raise ValueError(
            f"The operation {operation} depends on a measurement; classical control is not"
            " supported."
        )
    elif cirq.is_parameterized(operation):
        yield from _expand_symbolic_operation(operation)
    else:
        yield from _expand_bound_operation(operation)


def _expand_symbolic_operation(operation: cirq.Operation) -> Iterator[Instruction | cirq.Operation]:
    for part in decompose_into_rotations(operation):
        if isinstance(part, Rotation):
            yield from map_qubits(_lower_rotation(part.generator, part.angle), part.qubits)
        else:
            yield from expand_operation(part)


def _expand_bound_operation(operation: cirq.Operation) -> Iterator[Instruction | cirq.Operation]:
    qubits = operation.qubits
    parts = _try_cirq_decomposition(operation)
    if parts is not None:
        for part in parts:
            yield from expand_operation(part)
    elif len(qubits) <= MAX_MATRIX_QUBITS and cirq.has_unitary(operation):
        yield from map_qubits(_lower_matrix(simulate_unitary(operation, qubits)), qubits)
    else:
        raise ValueError(
            f"The operation {operation} cannot be written as basic gates: it is a noise channel,"
            f" or a matrix on more than {MAX_MATRIX_QUBITS} qubits."
        )


def _lower_known_gate(gate: cirq.Gate | None) -> list[Instruction] | None:
    """Lower a gate in `_DECOMPOSITIONS` or a rotation, which need no matrix decomposition."""
    if type(gate) in _DECOMPOSITIONS and getattr(gate, "exponent", 1) == 1:
        return _DECOMPOSITIONS[type(gate)]
    if gate is None or cirq.num_qubits(gate) > MAX_GATE_QUBITS:
        return None
    extracted = extract_generator(gate)
    if extracted is None:
        return None
    generator, exponent = extracted
    if isinstance(exponent, sympy.Expr) and exponent.free_symbols:
        return _lower_rotation(generator, exponent * sympy.pi)
    if not math.isfinite(exponent):
        raise ValueError(f"The gate {gate} has an angle that is NaN or infinite.")
    instructions = _lower_rotation(generator, float(exponent) * math.pi)
    # Any bound two-qubit gate needs at most three CNOTs, which is fewer than two RZZ gates need.
    pairs = [instruction.qubits for instruction in instructions if len(instruction.qubits) == 2]
    if len(pairs) > 1 and set(pairs) == {(0, 1)}:
        return None
    return instructions


def _try_cirq_decomposition(operation: cirq.Operation) -> list[cirq.Operation] | None:
    """Return Cirq's decomposition of a wide gate or a Pauli measurement, unless it is invalid."""
    qubits = operation.qubits
    is_unitary = cirq.has_unitary(operation)
    if is_unitary and (len(qubits) <= 2 or isinstance(operation.gate, cirq.MatrixGate)):
        return None
    parts = cirq.decompose_once(operation, default=None)
    if parts is None:
        return None
    part_qubits = {qubit for part in parts for qubit in part.qubits}
    if not part_qubits.issubset(qubits):
        return None
    if is_unitary and len(qubits) <= _MAX_VERIFIED_QUBITS:
        initial_state = cirq.testing.random_superposition(2 ** len(qubits), random_state=0)
        options = {"initial_state": initial_state, "qubit_order": qubits, "dtype": complex}
        actual = cirq.Circuit(parts).final_state_vector(**options)
        expected = cirq.Circuit(operation).final_state_vector(**options)
        if not is_equal_up_to_phase(actual, expected):
            return None
    return parts


def _lower_rotation(generator: RotationGenerator, angle: Angle) -> list[Instruction]:
    instructions = []
    for instruction, is_scaled in _build_template(generator):
        name, qubits, coefficient = instruction
        if is_scaled and coefficient:
            scaled_angle = angle if coefficient == 1 else coefficient * angle
            instructions.append(Instruction(name, qubits, scaled_angle))
        else:
            instructions.append(instruction)
    return instructions


@functools.lru_cache(maxsize=256)
def _build_template(generator: RotationGenerator) -> list[_TemplateEntry]:
    """Lower the rotation by one radian, and verify the result against its unitary."""
    terms = _expand_in_pauli_basis(generator.matrix)
    from_eigenbasis = []
    if not all(_is_commuting(first, second) for first, second in combinations(terms, 2)):
        eigenvalues, eigenvectors = np.linalg.eigh(generator.matrix)
        terms = _expand_in_pauli_basis(np.diag(eigenvalues))
        from_eigenbasis = _lower_matrix(eigenvectors)
    template = _to_fixed_entries(invert_instructions(from_eigenbasis))
    for pauli_string, coefficient in terms.items():
        template += _lower_pauli_rotation(pauli_string, 2 * coefficient)
    template += _to_fixed_entries(from_eigenbasis)

    qubits = cirq.LineQubit.range(generator.num_qubits)
    instructions = map_qubits([entry.instruction for entry in template], qubits)
    actual = simulate_unitary(list(_to_operations(instructions)), qubits)
    if not is_equal_up_to_phase(actual, generator.compute_unitary(1), tolerance=1e-5):
        raise ValueError(f"The gate {generator.gate} cannot be lowered to basic gates accurately.")
    return template


def _to_fixed_entries(instructions: list[Instruction]) -> list[_TemplateEntry]:
    return [_TemplateEntry(instruction) for instruction in instructions]


def _expand_in_pauli_basis(matrix: np.ndarray) -> dict[str, float]:
    """Compute the non-zero Pauli coefficients of a Hermitian matrix, except the identity's."""
    num_qubits = len(matrix).bit_length() - 1
    interleaved_axes = np.arange(2 * num_qubits).reshape(2, num_qubits).T.ravel()
    blocks = matrix.reshape((2,) * (2 * num_qubits)).transpose(interleaved_axes)
    coefficients = blocks.reshape((4,) * num_qubits)
    for _ in range(num_qubits):
        coefficients = np.tensordot(coefficients, _BLOCK_TO_PAULI, axes=(0, 1))
    terms = {}
    for pauli_indices in np.argwhere(np.abs(coefficients) > 1e-12):
        if pauli_indices.any():
            pauli_string = "".join("IXYZ"[index] for index in pauli_indices)
            terms[pauli_string] = round(float(coefficients[tuple(pauli_indices)].real), 14)
    return terms


def _is_commuting(first: str, second: str) -> bool:
    """Check whether two Pauli strings commute."""
    anticommuting_count = sum(
        left != right and "I" not in (left, right)
        for left, right in zip(first, second, strict=True)
    )
    return anticommuting_count % 2 == 0


def _lower_pauli_rotation(pauli_string: str, angle: float) -> list[_TemplateEntry]:
    """Lower exp(-i angle P / 2), where P is `pauli_string`.

    On several qubits, each Pauli is mapped to Z, CNOTs accumulate the parity on the last pair, and
    one RZZ rotates that pair.
    """
    qubits = tuple(qubit for qubit, pauli in enumerate(pauli_string) if pauli != "I")
    if len(qubits) == 1:
        pauli = pauli_string[qubits[0]]
        return [_TemplateEntry(Instruction(f"r{pauli.lower()}", qubits, angle), is_scaled=True)]
    basis_change = [make_h(qubit) for qubit in qubits if pauli_string[qubit] == "X"]
    basis_change += [
        Instruction("rx", (qubit,), math.pi / 2) for qubit in qubits if pauli_string[qubit] == "Y"
    ]
    basis_change += [make_cx(control, target) for control, target in pairwise(qubits[:-1])]
    return [
        *_to_fixed_entries(basis_change),
        _TemplateEntry(Instruction("rzz", qubits[-2:], angle), is_scaled=True),
        *_to_fixed_entries(invert_instructions(basis_change)),
    ]


def _lower_matrix(matrix: np.ndarray) -> list[Instruction]:
    """Lower a unitary matrix to instructions on qubits numbered from 0."""
    if not np.isfinite(matrix).all():
        raise ValueError("A gate's matrix has an entry that is NaN or infinite. Check its angles.")
    qubits = cirq.LineQubit.range(len(matrix).bit_length() - 1)
    if len(qubits) == 1:
        euler_angles = cirq.deconstruct_single_qubit_matrix_into_angles(matrix)
        return [
            Instruction(name, (0,), float(angle))
            for name, angle in zip(("rz", "ry", "rz"), euler_angles, strict=True)
            if abs(angle) > 1e-12
        ]
    if len(qubits) == 2:
        parts = cirq.two_qubit_matrix_to_cz_operations(*qubits, matrix, allow_partial_czs=False)
    else:
        parts = list(cirq.quantum_shannon_decomposition(qubits, matrix.astype(complex)))
    if not is_equal_up_to_phase(simulate_unitary(parts, qubits), matrix, tolerance=1e-6):
        raise ValueError(f"Cirq cannot decompose a {len(qubits)}-qubit matrix accurately.")
    instructions = [instruction for part in parts for instruction in expand_operation(part)]
    return map_qubits(instructions, {qubit: qubit.x for qubit in qubits})
