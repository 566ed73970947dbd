"""Comparisons of imported circuits with Qiskit's own operators."""

import cirq
from qiskit.quantum_info import Operator


def assert_same_unitary(imported, expected, tolerance=1e-6):
    """Check that a Cirq circuit has the unitary of a Qiskit circuit or operator."""
    operator = Operator(expected)
    assert sorted(imported.all_qubits()) == cirq.LineQubit.range(operator.num_qubits)
    cirq.testing.assert_allclose_up_to_global_phase(
        imported.unitary(), operator.reverse_qargs().data, atol=tolerance
    )
