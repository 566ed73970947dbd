"""A circuit as a list of instructions on numbered qubits: the input of every exporter."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import cirq
import sympy

from qc_keras.circuits.generators import Angle
from qc_keras.circuits.importing import as_cirq
from qc_keras.circuits.program import get_natural_sort_key
from qc_keras.hardware.export.instructions import Instruction, map_qubits
from qc_keras.hardware.export.lowering import expand_operation

MAX_INSTRUCTIONS = 2_000_000
_MAX_EXPONENT = 16


@dataclass(frozen=True)
class CircuitSize:
    """A circuit's qubit count, depth and two-qubit gate count."""

    qubits: int
    depth: int
    two_qubit_gates: int

    @classmethod
    def from_operands(cls, num_qubits: int, operands: Iterable[Sequence[Hashable]]) -> Self:
        """Compute the size from the qubits that each gate or measurement acts on, in order."""
        qubit_depths: dict[Hashable, int] = defaultdict(int)
        two_qubit_gate_count = 0
        for qubits in operands:
            depth = 1 + max(qubit_depths[qubit] for qubit in qubits)
            qubit_depths.update(dict.fromkeys(qubits, depth))
            if len(qubits) == 2:
                two_qubit_gate_count += 1
        return cls(num_qubits, max(qubit_depths.values(), default=0), two_qubit_gate_count)


class FlatCircuit:
    """A circuit lowered to basic instructions.

    Qubits are numbered in Cirq's sort order. Each `measure` instruction writes the next bit.
    """

    def __init__(self, circuit: cirq.AbstractCircuit) -> None:
        circuit = as_cirq(circuit)
        if not isinstance(circuit, cirq.AbstractCircuit):
            raise TypeError(f"`circuit` must be a cirq.Circuit. Received: {type(circuit).__name__}")
        self.qubits = sorted(circuit.all_qubits())
        self.instructions: list[Instruction] = []
        #: The key and the qubits of each measurement, in order.
        self.measurements: list[tuple[str, tuple[int, ...]]] = []
        self._qubit_indices = {qubit: index for index, qubit in enumerate(self.qubits)}
        # An inverted measurement flips its qubit. The flip is reverted only if the qubit is reused.
        self._flipped_qubits: set[int] = set()
        for operation in circuit.all_operations():
            for part in expand_operation(operation):
                self._append_part(part)
        symbol_names = {
            symbol.name
            for instruction in self.instructions
            if isinstance(instruction.angle, sympy.Expr)
            for symbol in instruction.angle.free_symbols
        }
        self.symbols = sorted(symbol_names, key=get_natural_sort_key)

    def _append_part(self, part: Instruction | cirq.Operation) -> None:
        if len(self.instructions) >= MAX_INSTRUCTIONS:
            raise ValueError(
                f"The lowered circuit exceeds the limit of {MAX_INSTRUCTIONS:,} basic gates."
            )
        qubits = tuple(self._qubit_indices[qubit] for qubit in part.qubits)
        if self._flipped_qubits:
            self._append_flips(self._flipped_qubits.intersection(qubits))
            self._flipped_qubits.difference_update(qubits)
        if isinstance(part, Instruction):
            self.instructions += map_qubits([part], self._qubit_indices)
        elif isinstance(part.gate, cirq.ResetChannel):
            self.instructions.append(Instruction("reset", qubits))
        else:
            self._append_measurement(part, qubits)

    def _append_measurement(self, measurement: cirq.Operation, qubits: tuple[int, ...]) -> None:
        if measurement.gate.confusion_map:
            raise ValueError(
                f"The measurement {measurement} has a confusion map; noise cannot be exported."
            )
        invert_mask = zip(qubits, measurement.gate.full_invert_mask(), strict=True)
        inverted_qubits = {qubit for qubit, is_inverted in invert_mask if is_inverted}
        self._append_flips(inverted_qubits)
        self._flipped_qubits |= inverted_qubits
        self.instructions += [Instruction("measure", (qubit,)) for qubit in qubits]
        self.measurements.append((measurement.gate.key, qubits))

    def _append_flips(self, qubits: set[int]) -> None:
        self.instructions += [Instruction("rx", (qubit,), math.pi) for qubit in sorted(qubits)]

    def require_bound(self, format_name: str) -> None:
        """Raise `ValueError` if the circuit has symbols, which `format_name` cannot represent."""
        if self.symbols:
            raise ValueError(
                f"{format_name} requires a circuit with no symbols, but `circuit` has"
                f" {len(self.symbols):,}, such as {self.symbols[0]!r}. Bind them with"
                " cirq.resolve_parameters, or use OpenQASM 3."
            )


def evaluate_angle(angle: Angle, values: Mapping[str, Any]) -> Any:
    """Evaluate `angle`, with symbol `values` of any type that supports `+`, `*` and `/`."""
    if not isinstance(angle, sympy.Expr):
        return angle
    if angle.is_Symbol:
        return values[angle.name]
    if angle.is_number and angle.is_real:
        return float(angle)
    if angle.is_Add or angle.is_Mul:
        first, *rest = (evaluate_angle(operand, values) for operand in angle.args)
        return sum(rest, first) if angle.is_Add else math.prod(rest, start=first)
    if angle.is_Pow and angle.exp.is_Integer and abs(angle.exp) <= _MAX_EXPONENT:
        base = evaluate_angle(angle.base, values)
        factor_count = abs(int(angle.exp))
        power = math.prod([base] * (factor_count - 1), start=base)
        return power if angle.exp > 0 else 1.0 / power
    raise ValueError(
        "An exported angle must consist of sums, products and quotients of symbols and finite real"
        f" numbers. Received: {angle}"
    )
