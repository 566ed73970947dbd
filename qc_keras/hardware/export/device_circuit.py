"""The form of a fidelity test that runs on a device."""

import dataclasses
import math

import cirq

from qc_keras.circuits import FidelityCircuit
from qc_keras.circuits.fidelity_tests import Preparation, SwapTest
from qc_keras.hardware.export.flat import FlatCircuit


class ShortSwapTest(SwapTest):
    """Has the SWAP test's ancilla statistics for any two states, with 4 CNOTs per pair, not 7.

    In the Bell basis, a CSWAP between the ancilla's two H gates is a Toffoli onto the ancilla.
    Only the ancilla is measured, so the basis need not be restored, and the Toffoli may have any
    phases: Margolus's takes three CNOTs.
    """

    def build_operations(
        self, sample: Preparation, state: Preparation, width: int
    ) -> tuple[cirq.OP_TREE, list[cirq.LineQubit]]:
        ancilla, *qubits = cirq.LineQubit.range(self.num_qubits(width))
        state_qubits = qubits[:width]
        sample_qubits = qubits[width:]
        forward = cirq.ry(math.pi / 4)(ancilla)
        backward = cirq.ry(-math.pi / 4)(ancilla)
        gates = [state(state_qubits), sample(sample_qubits)]
        for first, second in zip(state_qubits, sample_qubits, strict=True):
            outer = cirq.CNOT(first, ancilla)
            inner = cirq.CNOT(second, ancilla)
            gates.append([cirq.CNOT(first, second), cirq.H(first)])
            gates.append([forward, outer, forward, inner, backward, outer, backward])
        return gates, [ancilla]


def build_device_circuit(circuit: FidelityCircuit) -> FlatCircuit:
    """Build the lowered, symbolic circuit that a device receives."""
    if isinstance(circuit.test, SwapTest):
        circuit = dataclasses.replace(circuit, test=ShortSwapTest())
    return FlatCircuit(circuit.symbolic)
