import cirq
import numpy as np
import pytest

import qc_keras as qck
from qc_keras.circuits import Program, ansatz_circuit
from qc_keras.plots.reduced_states import compute_bloch_vectors
from tests.plots.helpers import compute_cirq_bloch_vector


@pytest.fixture(scope="module")
def wide_program():
    return Program(ansatz_circuit("SDE", 60))


@pytest.mark.parametrize(
    "circuit",
    [ansatz_circuit("SDE", 5), qck.layers.Encoding("amplitude").create_circuit(8)],
    ids=["ansatz", "amplitude_encoding"],
)
def test_bloch_vectors_match_cirq(circuit, rng):
    program = Program(circuit)
    values = rng.uniform(0, 6, (2, len(program.symbols)))
    resolvers = [dict(zip(program.symbols, row, strict=True)) for row in values]
    resolved_circuits = [cirq.resolve_parameters(circuit, resolver) for resolver in resolvers]
    for qubit in range(program.num_qubits):
        expected = [compute_cirq_bloch_vector(resolved, qubit) for resolved in resolved_circuits]
        actual = compute_bloch_vectors(program, values, qubit)
        np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_wide_register_supports_qubit_with_small_light_cone(wide_program, rng):
    values = rng.uniform(0, 6, (1, len(wide_program.symbols)))
    assert 0 < np.linalg.norm(compute_bloch_vectors(wide_program, values, 3)) < 1


def test_large_light_cone_raises(wide_program):
    values = np.zeros((1, len(wide_program.symbols)))
    with pytest.raises(ValueError, match="Qubit 59 depends on 60 qubits"):
        compute_bloch_vectors(wide_program, values, 59)
