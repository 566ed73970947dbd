import cirq
import pytest
import sympy

from qc_keras import plots
from qc_keras.circuits import ansatz_circuit


def test_gates_are_drawn_on_their_wires(basis_pqc):
    rows = {text.get_text(): text.get_position()[1] for text in plots.circuit(basis_pqc).texts}
    assert rows == {"H": 0, "M": 0, "Ry\n(w_0)": 1, "Rz\n(w_1)": 1, "Ry\n(x_0)": 2, "Rz\n(x_1)": 2}


def test_gate_on_crossed_wire_gets_its_own_column():
    top, middle, bottom = cirq.LineQubit.range(3)
    circuit = cirq.Circuit(cirq.CNOT(top, bottom), cirq.Y(middle) ** sympy.Symbol("t"))
    centers = {text.get_text(): text.get_position()[0] for text in plots.circuit(circuit).texts}
    assert centers.keys() == {"X", "Y\n^t"}
    assert centers["X"] != centers["Y\n^t"]


def test_too_many_qubits_raise():
    with pytest.raises(ValueError, match="Received: 50 qubits"):
        plots.circuit(ansatz_circuit("S", 50))
