import cirq
import pytest

from qc_keras.circuits import ansatz_circuit


@pytest.mark.parametrize(
    ("word", "num_qubits", "message"),
    [
        pytest.param("E", 3, "must have an S or D layer", id="only controlled gates"),
        pytest.param("DE", 1, "must have an S layer", id="no gate on one qubit"),
        pytest.param("SX", 2, "word over S, D, E and C.*'SX'", id="unknown letter"),
        pytest.param("", 2, "word over S, D, E and C", id="empty word"),
        pytest.param("S" * 101, 2, "at most 100 layers.*101", id="too many layers"),
        pytest.param("S" * 100, 400, "80,000 gates; the limit is 20,000", id="too many gates"),
        pytest.param("S", 0, "num_qubits=0", id="no qubits"),
    ],
)
def test_invalid_arguments_raise(word, num_qubits, message):
    with pytest.raises(ValueError, match=message):
        ansatz_circuit(word, num_qubits)


@pytest.mark.parametrize(("num_qubits", "cz_count"), [(1, 0), (2, 1), (3, 3), (5, 5)])
def test_cz_ring_has_one_gate_per_distinct_edge(num_qubits, cz_count):
    gates = [operation.gate for operation in ansatz_circuit("SC", num_qubits).all_operations()]
    assert gates.count(cirq.CZ) == cz_count
