"""Maps a transpiled circuit from a device's physical qubits back to the qubits of its source."""

from collections.abc import Iterable

import cirq
from qiskit import QuantumCircuit

from qc_keras.circuits.importers.ancillas import AncillaEliminator


def undo_layout(
    operations: Iterable[cirq.Operation], circuit: QuantumCircuit
) -> tuple[list[cirq.Operation], dict[int, cirq.LineQubit]]:
    """Rewrite `operations`, which are those of `circuit` on its physical qubits.

    Returns:
        Operations on the source circuit's qubits that have its unitary, and the source qubit that
        each physical qubit holds at the end. Ancillas appear in neither.
    """
    initial_indices, final_indices = _read_layout(circuit)
    source_qubits = cirq.LineQubit.range(len(initial_indices))
    eliminator = AncillaEliminator(dict(zip(initial_indices, source_qubits, strict=True)))
    for operation in operations:
        eliminator.apply(operation)
    result, holders = eliminator.finish(final_indices)

    # `holders[i]` holds the state that belongs on source qubit i.
    for index, qubit in enumerate(source_qubits):
        if holders[index] != qubit:
            result.append(cirq.SWAP(holders[index], qubit))
            holders[holders.index(qubit)] = holders[index]
            holders[index] = qubit
    return result, dict(zip(final_indices, source_qubits, strict=True))


def _read_layout(circuit: QuantumCircuit) -> tuple[list[int], list[int]]:
    """Read the physical index of each source qubit, at the start and at the end."""
    layout = circuit.layout
    try:
        initial_indices = layout.initial_index_layout(filter_ancillas=True)
    except TypeError:  # Only the transpiler records how many of the qubits are ancillas.
        initial_indices = layout.initial_index_layout(filter_ancillas=False)
    final_indices = initial_indices
    if layout.final_layout is not None:
        final_indices = [layout.final_layout[circuit.qubits[index]] for index in initial_indices]
    # The layout does not list qubits that were added after transpilation.
    added_indices = list(range(len(layout.initial_layout), circuit.num_qubits))
    return initial_indices + added_indices, final_indices + added_indices
