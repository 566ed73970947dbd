"""Validated programs, ansätze and fidelity tests, from symbolic Cirq circuits. No Keras."""

from qc_keras.circuits.ansatze import ansatz_circuit
from qc_keras.circuits.fidelity_tests import TESTS, FidelityCircuit, FidelityTest
from qc_keras.circuits.importing import from_qasm, from_qiskit
from qc_keras.circuits.program import Program

__all__ = [
    "TESTS",
    "FidelityCircuit",
    "FidelityTest",
    "Program",
    "ansatz_circuit",
    "from_qasm",
    "from_qiskit",
]
