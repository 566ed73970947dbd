"""One-parameter families of gates, exp(-i angle G) with a fixed generator G."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

import cirq
import numpy as np
import sympy

from qc_keras.circuits.unitaries import is_equal_up_to_phase, simulate_unitary
from qc_keras.utils import private_api

type Angle = float | sympy.Expr
#: The combinations of control values that activate a gate. With no controls it is `((),)`.
type _ControlPatterns = tuple[tuple[int, ...], ...]

#: Cirq has a special case for the exponent 1, and reduces other exponents modulo their period.
_VERIFICATION_EXPONENTS = (0.37, 1.0, -2.71)


@dataclass(frozen=True)
class RotationGenerator:
    """The generator of the gates `gate ** (angle / pi)`, under optional controls.

    Two instances are equal when their matrices are, because Cirq's own equality conflates
    different gates.
    """

    gate: cirq.EigenGate = field(compare=False)
    control_values: cirq.ops.AbstractControlValues | None = field(compare=False)
    #: G, with its spectrum centred on zero, which changes only the global phase.
    matrix: np.ndarray = field(compare=False, repr=False)
    #: The bytes of G after rounding, which define equality and the hash.
    equality_key: bytes = field(repr=False)

    def on(self, angle: Angle, qubits: Sequence[cirq.Qid]) -> cirq.Operation:
        """Build the rotation by `angle` on `qubits`, which list the controls first."""
        pi = sympy.pi if isinstance(angle, sympy.Expr) else math.pi
        control_count = len(qubits) - self.gate.num_qubits()
        operation = private_api.with_exponent(self.gate, angle / pi).on(*qubits[control_count:])
        if self.control_values is None:
            return operation
        return cirq.ControlledOperation(qubits[:control_count], operation, self.control_values)

    @property
    def num_qubits(self) -> int:
        """The number of qubits, including the controls."""
        return len(self.matrix).bit_length() - 1

    @functools.cached_property
    def eigenspaces(self) -> dict[float, np.ndarray]:
        """The projector for each eigenvalue of G, in ascending order."""
        eigenvalues, eigenvectors = np.linalg.eigh(self.matrix)
        eigenvalues = eigenvalues.round(12)
        projectors = {}
        for eigenvalue in np.unique(eigenvalues):
            basis = eigenvectors[:, eigenvalues == eigenvalue]
            projectors[float(eigenvalue)] = basis @ basis.conj().T
        return projectors

    @functools.cached_property
    def shift_rule(self) -> list[tuple[float, float]]:
        """The (shift, weight) pairs that give the exact derivative with respect to the angle.

        The only frequencies in an expectation value are the differences between eigenvalues of G:
        one for RY, two for CRY. Each frequency needs one pair of circuits.
        """
        differences = [round(high - low, 10) for low, high in combinations(self.eigenspaces, 2)]
        if not differences:
            return []
        frequencies = np.unique(differences)
        shifts = (2 * np.arange(len(frequencies)) + 1) * np.pi / (2 * frequencies[-1])
        weights = np.linalg.solve(2 * np.sin(np.outer(frequencies, shifts)), frequencies)
        return list(zip(shifts.tolist(), weights.tolist(), strict=True))

    def compute_unitary(self, angle: float) -> np.ndarray:
        """Compute exp(-i angle G)."""
        terms = [
            np.exp(-1j * angle * eigenvalue) * projector
            for eigenvalue, projector in self.eigenspaces.items()
        ]
        return np.sum(terms, axis=0)


def extract_generator(gate: cirq.Gate | None) -> tuple[RotationGenerator, Angle] | None:
    """Return a gate's generator and exponent, if Cirq's simulation confirms it is a rotation."""
    patterns: _ControlPatterns = ((),)
    if isinstance(gate, cirq.ControlledGate):
        # NumPy would interpret a boolean control value as a mask.
        patterns = tuple(tuple(map(int, pattern)) for pattern in gate.control_values.expand())
        gate = gate.sub_gate
    if not isinstance(gate, cirq.EigenGate):
        return None
    base_gate = private_api.with_exponent(gate, 1.0)
    if cirq.is_parameterized(base_gate):
        return None
    target_matrix = -sum(
        (exponent_factor + gate.global_shift) * projector.astype(complex)
        for exponent_factor, projector in private_api.get_eigen_components(gate)
    )
    generator = _build_verified_generator(base_gate, patterns, np.asarray(target_matrix).tobytes())
    return None if generator is None else (generator, gate.exponent)


@functools.lru_cache(maxsize=1024, typed=True)
def _build_verified_generator(
    base_gate: cirq.EigenGate, patterns: _ControlPatterns, target_bytes: bytes
) -> RotationGenerator | None:
    """Add controls to the generator in `target_bytes`. Return None if Cirq disagrees with it."""
    control_mask = np.zeros((2,) * len(patterns[0]))
    for pattern in patterns:
        control_mask[pattern] = 1
    target_matrix = np.frombuffer(target_bytes, complex).reshape(2 ** base_gate.num_qubits(), -1)
    matrix = np.kron(np.diag(control_mask.ravel()), target_matrix)
    eigenvalues = np.linalg.eigvalsh(matrix)
    matrix -= (eigenvalues[0] + eigenvalues[-1]) / 2 * np.eye(len(matrix))
    # Adding zero converts -0.0, which has different bytes, to 0.0.
    equality_key = (matrix.round(12) + 0).tobytes()
    generator = RotationGenerator(base_gate, _to_control_values(patterns), matrix, equality_key)
    qubits = cirq.LineQubit.range(generator.num_qubits)
    for exponent in _VERIFICATION_EXPONENTS:
        angle = math.pi * exponent
        simulated_unitary = simulate_unitary(generator.on(angle, qubits), qubits)
        if not is_equal_up_to_phase(simulated_unitary, generator.compute_unitary(angle)):
            return None
    return generator


def _to_control_values(patterns: _ControlPatterns) -> cirq.ops.AbstractControlValues | None:
    if len(patterns) > 1:
        return cirq.SumOfProducts(patterns)
    return cirq.ProductOfSums(patterns[0]) if patterns[0] else None


def build_phase_operation(
    basis_state: Sequence[int], qubits: Sequence[cirq.Qid], angle: Angle
) -> cirq.Operation:
    """Build the operation that multiplies one basis state of `qubits` by exp(i angle)."""
    *control_bits, target_bit = map(int, basis_state)
    sign = 1 if target_bit else -1
    global_shift = 0 if target_bit else -1
    gate = cirq.ZPowGate(exponent=sign * angle / math.pi, global_shift=global_shift)
    operation = gate.on(qubits[-1])
    if not control_bits:
        return operation
    return cirq.ControlledOperation(qubits[:-1], operation, control_bits)


def _require_generator(gate: cirq.Gate) -> RotationGenerator:
    extracted = extract_generator(gate)
    assert extracted is not None
    generator, _ = extracted
    return generator


Y_GENERATOR = _require_generator(cirq.ry(1))
Z_GENERATOR = _require_generator(cirq.rz(1))
