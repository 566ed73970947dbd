"""The basic gates that every exporter and device accepts, and exact decompositions into them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from qc_keras.circuits.generators import Angle


class Instruction(NamedTuple):
    """One of `rx`, `ry`, `rz`, `rzz`, `h`, `cx`, `measure` and `reset`. Angles are in radians."""

    name: str
    #: Qubit indices, or Cirq qubits during lowering.
    qubits: tuple[Any, ...]
    angle: Angle | None = None


def map_qubits(
    instructions: Iterable[Instruction], qubit_map: Sequence | Mapping
) -> list[Instruction]:
    """Replace each qubit with `qubit_map[qubit]`."""
    return [
        Instruction(name, tuple(qubit_map[qubit] for qubit in qubits), angle)
        for name, qubits, angle in instructions
    ]


def decompose_rzz(instructions: Iterable[Instruction]) -> list[Instruction]:
    """Replace each `rzz` with an `rz` between two `cx` gates."""
    result = []
    for instruction in instructions:
        if instruction.name == "rzz":
            cnot = make_cx(*instruction.qubits)
            result += [cnot, Instruction("rz", instruction.qubits[1:], instruction.angle), cnot]
        else:
            result.append(instruction)
    return result


def invert_instructions(instructions: Sequence[Instruction]) -> list[Instruction]:
    """Reverse a sequence of gates, and negate each non-zero angle."""
    return [
        Instruction(name, qubits, -angle if angle else angle)
        for name, qubits, angle in reversed(instructions)
    ]


def make_h(qubit: int) -> Instruction:
    return Instruction("h", (qubit,))


def make_cx(control: int, target: int) -> Instruction:
    return Instruction("cx", (control, target))


def _make_t(qubit: int, power: int = 1) -> Instruction:
    return Instruction("rz", (qubit,), power * math.pi / 4)


CZ = [make_h(1), make_cx(0, 1), make_h(1)]
SWAP = [make_cx(0, 1), make_cx(1, 0), make_cx(0, 1)]
CCZ = [
    make_cx(1, 2),
    _make_t(2, power=-1),
    make_cx(0, 2),
    _make_t(2),
    make_cx(1, 2),
    _make_t(2, power=-1),
    make_cx(0, 2),
    _make_t(1),
    _make_t(2),
    make_cx(0, 1),
    _make_t(0),
    _make_t(1, power=-1),
    make_cx(0, 1),
]
CCX = [make_h(2), *CCZ, make_h(2)]
# A CSWAP is a CCX between two CNOTs. The first of those and the CCX's own first CNOT form a
# controlled iY, which needs one CNOT, so the total is seven.
CSWAP = [
    _make_t(1, power=-2),
    make_cx(2, 1),
    _make_t(1, power=2),
    _make_t(2, power=2),
    make_h(2),
    *CCX[2:],
    make_cx(2, 1),
]
