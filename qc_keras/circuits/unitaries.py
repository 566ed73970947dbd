"""Unitaries from Cirq's simulation, against which every translation of a gate is verified.

Nothing else in Cirq is a substitute: `cirq.unitary` is wrong for boolean control values, and
equality, JSON and some decompositions lose exponents or phases.
"""

from collections.abc import Iterable, Sequence

import cirq
import numpy as np

#: The value of each symbol, by name.
SymbolValues = dict[str, float]


def simulate_unitary(
    operations: cirq.OP_TREE, qubits: Sequence[cirq.Qid], values: SymbolValues | None = None
) -> np.ndarray:
    """Simulate the unitary of `operations` on `qubits`, with `values` for their symbols."""
    circuit = cirq.Circuit(
        cirq.resolve_parameters(operation, values or {})
        for operation in cirq.flatten_to_ops(operations)
    )
    return circuit.unitary(qubits, qubits_that_should_be_present=qubits)


def is_equal_up_to_phase(first: np.ndarray, second: np.ndarray, tolerance: float = 1e-7) -> bool:
    """Compare two arrays up to a global phase, with an absolute `tolerance`."""
    return cirq.allclose_up_to_global_phase(first, second, rtol=0, atol=tolerance)


def make_probe_values(names: Iterable[str]) -> list[SymbolValues]:
    """Make two sets of generic symbol values. Those in the second exceed 2 pi, in either sign."""
    indexed_names = list(enumerate(sorted(names)))
    return [
        {name: 0.37 + 0.21 * index for index, name in indexed_names},
        {name: (-1) ** (index + 1) * (7.13 + 0.83 * index) for index, name in indexed_names},
    ]


def get_verified_gate(gate: cirq.Gate | None, matrix: np.ndarray) -> cirq.Gate:
    """Return `gate` if `cirq.unitary` and simulation both give `matrix`, or else a matrix gate."""
    if gate is not None:
        qubits = cirq.LineQid.for_gate(gate)
        unitaries = (cirq.unitary(gate), simulate_unitary(gate.on(*qubits), qubits))
        if all(is_equal_up_to_phase(unitary, matrix) for unitary in unitaries):
            return gate
    return cirq.MatrixGate(matrix)
