"""The built-in ansätze: words over the paper's S, D and E layers, and C, a ring of CZ gates."""

from collections.abc import Callable
from itertools import pairwise

import cirq
import sympy

from qc_keras.circuits.rotations import MAX_GATES
from qc_keras.utils.validation import validate_int

MAX_LAYERS = 100

#: With the later angles at zero, the two CZ rings of "ring" cancel, so it can be initialized to
#: any product state.
_NAMED_WORDS = {"ring": "SCSCS"}

#: The rotations that each layer applies to each of its targets, as functions of their angle.
_LAYER_ROTATIONS: dict[str, tuple[Callable[[sympy.Symbol], cirq.Gate], ...]] = {
    "S": (cirq.ry, cirq.rz),
    "D": (
        lambda angle: cirq.YYPowGate(exponent=angle / sympy.pi),
        lambda angle: cirq.ZZPowGate(exponent=angle / sympy.pi),
    ),
    "E": (lambda angle: cirq.ry(angle).controlled(), lambda angle: cirq.rz(angle).controlled()),
    "C": (),
}


def validate_ansatz_word(word: str) -> str:
    """Validate an ansatz word, and expand a name such as "ring" to its letters."""
    word = _NAMED_WORDS.get(word.lower(), word)
    if not word or set(word) - set(_LAYER_ROTATIONS):
        raise ValueError(
            "`ansatz` must be a word over S, D, E and C, such as 'S' or 'SDE'; 'ring'; or a"
            f" circuit. Received: ansatz={word!r}"
        )
    if len(word) > MAX_LAYERS:
        raise ValueError(
            f"`ansatz` must have at most {MAX_LAYERS} layers. Received: {len(word):,} layers"
        )
    if set(word) <= {"E", "C"}:
        raise ValueError(
            "`ansatz` must have an S or D layer, and it should come first: E and C have only"
            f" controlled gates, which leave |0...0> unchanged. Received: ansatz={word!r}"
        )
    return word


def ansatz_circuit(word: str, num_qubits: int) -> cirq.Circuit:
    """Build the circuit that prepares one class state, with symbols `w_0`, `w_1`, ... in order.

    Args:
        word: A word over S, D, E and C, with one letter per layer, or `"ring"`.
        num_qubits: The number of qubits in the state.

    Returns:
        A symbolic circuit on line qubits.

    Raises:
        ValueError: An argument is invalid, `word` needs more qubits, or there are too many gates.
    """
    word = validate_ansatz_word(word)
    num_qubits = validate_int("num_qubits", num_qubits)
    if num_qubits == 1 and "S" not in word:
        raise ValueError(
            "`ansatz` must have an S layer when the encoding has one qubit: D and E act on pairs,"
            f" so they leave |0> unchanged. Received: ansatz={word!r}"
        )
    qubits = cirq.LineQubit.range(num_qubits)
    pairs = list(pairwise(qubits))
    ring_pairs = [*pairs, (qubits[-1], qubits[0])] if num_qubits > 2 else pairs
    targets: dict[str, list] = {"S": [(qubit,) for qubit in qubits], "D": pairs, "E": pairs}

    def count_gates(letter: str) -> int:
        if letter == "C":
            return len(ring_pairs)
        return len(targets[letter]) * len(_LAYER_ROTATIONS[letter])

    gate_count = sum(map(count_gates, word))
    if gate_count > MAX_GATES:
        raise ValueError(
            f"An ansatz of {len(word)} layers on {num_qubits:,} qubits has {gate_count:,} gates;"
            f" the limit is {MAX_GATES:,}."
        )
    symbols = sympy.numbered_symbols("w_")

    def build_layer(letter: str) -> list[cirq.Operation]:
        if letter == "C":
            return [cirq.CZ(*pair) for pair in ring_pairs]
        return [
            make_gate(next(symbols)).on(*target)
            for target in targets[letter]
            for make_gate in _LAYER_ROTATIONS[letter]
        ]

    return cirq.Circuit(map(build_layer, word))
