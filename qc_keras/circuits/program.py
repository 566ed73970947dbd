"""A validated symbolic circuit: the one representation for engines, shift rules and exporters."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cirq
import numpy as np
from scipy import sparse

from qc_keras.circuits.generators import Angle, RotationGenerator
from qc_keras.circuits.rotations import (
    MAX_GATE_QUBITS,
    MAX_GATES,
    Part,
    Rotation,
    decompose_into_rotations,
)
from qc_keras.circuits.state_preparation import describe_non_unitary
from qc_keras.circuits.unitaries import get_verified_gate, is_equal_up_to_phase, simulate_unitary


@dataclass(frozen=True)
class Gate:
    """A fixed gate or a rotation in a program.

    Attributes:
        action: The Cirq gate if it is fixed, or the generator if it is a rotation.
        qubits: The indices of its qubits.
        angle: The index of a rotation's gate angle in the program, or None for a fixed gate.
    """

    action: cirq.Gate | RotationGenerator
    qubits: tuple[int, ...]
    angle: int | None = None

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        """The unitary of a fixed gate, or the generator of a rotation."""
        return self.action.matrix if self.angle is not None else cirq.unitary(self.action)

    @functools.cached_property
    def inverse(self) -> cirq.Gate:
        """The inverse of a fixed gate."""
        return get_verified_gate(cirq.inverse(self.action, default=None), self.matrix.conj().T)


class Program:
    """A circuit that prepares a state from |0...0>.

    Qubits are numbered in Cirq's sort order, and symbols in natural order (`w_2` before `w_10`).
    Each rotation has its own *gate angle*, a linear function of the symbols. Engines operate on
    gate angles, so a symbol that is used twice needs no special handling.
    """

    def __init__(self, circuit: cirq.AbstractCircuit) -> None:
        qubit_indices = {qubit: index for index, qubit in enumerate(sorted(circuit.all_qubits()))}
        parts = [
            part
            for operation in circuit.all_operations()
            for part in _decompose_and_validate(operation)
        ]
        if len(parts) > MAX_GATES:
            raise ValueError(f"The circuit has {len(parts):,} gates; the limit is {MAX_GATES:,}.")
        rotations = [part for part in parts if isinstance(part, Rotation)]
        if not rotations:
            raise ValueError(
                "The circuit must have at least one gate that depends on a sympy symbol."
                " Received a circuit with no sympy symbols, Qiskit parameters or OpenQASM angles."
            )

        self.num_qubits = len(qubit_indices)
        symbol_names = {name for rotation in rotations for name in rotation.coefficients}
        self.symbols = sorted(symbol_names, key=get_natural_sort_key)
        symbol_indices = {name: index for index, name in enumerate(self.symbols)}
        rotations.sort(
            key=lambda rotation: min(symbol_indices[name] for name in rotation.coefficients)
        )
        #: The rotation of each gate angle, sorted by its first symbol.
        self.rotations = rotations
        #: The linear map from symbols to gate angles, shape (symbols, angles).
        self.coefficients = _build_coefficient_matrix(rotations, symbol_indices)
        #: The constant term of each gate angle.
        self.offsets = np.array([rotation.offset for rotation in rotations])

        angle_indices = {id(rotation): index for index, rotation in enumerate(rotations)}
        self.gates: list[Gate] = []
        for part, action in zip(parts, _iter_actions(parts), strict=True):
            qubits = tuple(qubit_indices[qubit] for qubit in part.qubits)
            self.gates.append(Gate(action, qubits, angle_indices.get(id(part))))

    @property
    def num_angles(self) -> int:
        return len(self.rotations)

    @functools.cached_property
    def angles_are_symbols(self) -> bool:
        """Whether gate angle i equals symbol i, as in every built-in circuit."""
        if self.coefficients.shape != (self.num_angles, self.num_angles) or self.offsets.any():
            return False
        return (self.coefficients != sparse.eye_array(self.num_angles)).nnz == 0

    @property
    def is_product(self) -> bool:
        """Whether every gate acts on one qubit."""
        return all(len(gate.qubits) == 1 for gate in self.gates)

    def compute_gate_angles(self, values: np.ndarray) -> np.ndarray:
        """Compute the gate angles from the symbols' `values`, along the last axis."""
        return np.asarray(values, dtype=float) @ self.coefficients + self.offsets

    def build_operations(
        self, angles: Sequence[Angle] | np.ndarray, qubits: Sequence[cirq.Qid]
    ) -> list[cirq.Operation]:
        """Build the operations on `qubits`, for gate `angles` that are numbers or expressions."""
        result = []
        for gate in self.gates:
            targets = [qubits[index] for index in gate.qubits]
            if gate.angle is None:
                result.append(gate.action.on(*targets))
            else:
                result.append(gate.action.on(angles[gate.angle], targets))
        return result

    def build_inverse_operations(
        self, angles: Sequence[Angle], qubits: Sequence[cirq.Qid]
    ) -> list[cirq.Operation]:
        """Build the operations of the inverse circuit on `qubits`, for these gate `angles`."""
        result = []
        for gate in reversed(self.gates):
            targets = [qubits[index] for index in gate.qubits]
            if gate.angle is None:
                result.append(gate.inverse.on(*targets))
            else:
                result.append(gate.action.on(-angles[gate.angle], targets))
        return result

    def bind(self, values: np.ndarray) -> cirq.Circuit:
        """Build the circuit on line qubits, for these `values` of the symbols."""
        qubits = cirq.LineQubit.range(self.num_qubits)
        angles = self.compute_gate_angles(values).tolist()
        circuit = cirq.Circuit(self.build_operations(angles, qubits))
        idle_qubits = set(qubits) - circuit.all_qubits()
        return circuit + cirq.Circuit(cirq.I.on_each(idle_qubits))

    def is_equivalent(self, other: "Program") -> bool:
        """Check that `other` has the same symbols, gate angles and gates, up to global phase."""
        return (
            self.num_qubits == other.num_qubits
            and self.symbols == other.symbols
            and _list_operands(self.gates) == _list_operands(other.gates)
            and np.allclose(self.offsets, other.offsets, rtol=0, atol=1e-9)
            and abs(self.coefficients - other.coefficients).max() < 1e-9
            and all(map(_has_same_action, self.gates, other.gates))
        )


def _list_operands(gates: list[Gate]) -> list[tuple[tuple[int, ...], int | None]]:
    return [(gate.qubits, gate.angle) for gate in gates]


def _has_same_action(first: Gate, second: Gate) -> bool:
    if first.angle is None:
        return is_equal_up_to_phase(first.matrix, second.matrix)
    return first.action == second.action


def _build_coefficient_matrix(
    rotations: list[Rotation], symbol_indices: dict[str, int]
) -> sparse.csr_array:
    entries = [
        (symbol_indices[name], angle_index, coefficient)
        for angle_index, rotation in enumerate(rotations)
        for name, coefficient in rotation.coefficients.items()
    ]
    rows, columns, coefficients = zip(*entries, strict=True)
    return sparse.csr_array((coefficients, (rows, columns)))


def _iter_actions(parts: list[Part]) -> Iterator[cirq.Gate | RotationGenerator]:
    """Yield the generator of each rotation, and a verified gate for each fixed operation."""
    # The cache is keyed by identity, because gates that are equal in Cirq can differ. Each entry
    # references its original gate, so that the ID cannot be reused.
    cache: dict[int, tuple[cirq.Gate | None, cirq.Gate]] = {}
    for part in parts:
        if isinstance(part, Rotation):
            yield part.generator
            continue
        gate = part.gate
        if gate is None or id(gate) not in cache:
            cache[id(gate)] = (gate, get_verified_gate(gate, simulate_unitary(part, part.qubits)))
        _, verified_gate = cache[id(gate)]
        yield verified_gate


def _decompose_and_validate(operation: cirq.Operation) -> Iterator[Part]:
    """Yield the rotations and fixed unitary operations of `operation`, omitting identities."""
    if any(qubit.dimension != 2 for qubit in operation.qubits):
        raise ValueError(f"The operation {operation} acts on a qudit; only qubits are supported.")
    for part in decompose_into_rotations(operation):
        if isinstance(part, Rotation):
            yield part
        elif not cirq.has_unitary(part):
            raise ValueError(f"The operation {part} {describe_non_unitary(part)}")
        elif isinstance(part.gate, cirq.IdentityGate):
            continue
        elif len(part.qubits) > MAX_GATE_QUBITS:
            raise ValueError(
                f"The operation {part} acts on {len(part.qubits)} qubits; the limit is"
                f" {MAX_GATE_QUBITS}."
            )
        else:
            yield part


def get_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """Return a sort key that compares runs of digits as numbers: `w_2` precedes `w_10`."""
    tokens = re.split(r"([0-9]+)", name)
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)], name
