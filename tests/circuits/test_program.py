import cirq
import numpy as np
import pytest
import sympy

from qc_keras.circuits import Program
from tests import reference
from tests.circuits.gate_families import assert_same_state

A, B = cirq.LineQubit.range(2)
T = sympy.Symbol("t")


class UndecomposableGate(cirq.Gate):
    """An RY gate that defines only its unitary."""

    def __init__(self, angle):
        self.angle = angle

    def __str__(self):
        return type(self).__name__

    def _num_qubits_(self):
        return 1

    def _is_parameterized_(self):
        return cirq.is_parameterized(self.angle)

    def _resolve_parameters_(self, resolver, recursive):
        return type(self)(resolver.value_of(self.angle))

    def _unitary_(self):
        return cirq.unitary(cirq.ry(self.angle))


class WronglyDecomposedGate(UndecomposableGate):
    def _decompose_(self, qubits):
        return cirq.rx(self.angle)(*qubits)


def simulate_program(circuit, values):
    return Program(circuit).bind(values).final_state_vector(dtype=complex)


@pytest.mark.parametrize("seed", range(8))
def test_state_matches_cirq_on_random_circuit(seed):
    rng = np.random.default_rng(seed)
    circuit = reference.generate_random_circuit(rng, 3, 12, "w", 11, three_qubit=True)
    values = rng.normal(size=11)
    assert_same_state(
        simulate_program(circuit, values), reference.simulate_class_state(circuit, values, 3)
    )


def test_supports_subcircuits_tags_and_grid_qubits():
    control, target = cirq.GridQubit.rect(1, 2)
    subcircuit = cirq.FrozenCircuit(
        cirq.ry(T)(control).with_tags("tag"), cirq.CNOT(control, target)
    )
    circuit = cirq.Circuit(cirq.CircuitOperation(subcircuit, repetitions=3))
    assert_same_state(
        simulate_program(circuit, [0.4]), reference.simulate_class_state(circuit, [0.4], 2)
    )


def test_boolean_control_value_does_not_corrupt_cached_integer_one():
    rotated_state = np.array([np.cos(1), -1j * np.sin(1)])
    # One test, because the generator cache must see each boolean before the equal integer.
    for control_value in (False, 0, True, 1):
        rotation = cirq.rx(T)(B).controlled_by(A, control_values=[control_value])
        blocks = [[1, 0], rotated_state] if control_value else [rotated_state, [1, 0]]
        expected = np.concatenate(blocks) / np.sqrt(2)
        assert_same_state(simulate_program(cirq.Circuit(cirq.H(A), rotation), [2.0]), expected)


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (cirq.measure(A), "measurement"),
        (cirq.depolarize(0.1)(A), "not a unitary"),
        (cirq.reset(A), "not a unitary"),
        (cirq.X(A).with_classical_controls("m"), "not a unitary"),
        (UndecomposableGate(T)(A), "cannot decompose it into rotations"),
        (WronglyDecomposedGate(T)(A), "does not agree with Cirq's simulation"),
        (cirq.CircuitOperation(cirq.FrozenCircuit(cirq.X(A)), repetitions=T), "fixed number"),
        (cirq.CircuitOperation(cirq.FrozenCircuit(cirq.X(A)), repetitions=10**5), "at most"),
        (cirq.IdentityGate(qid_shape=(3,))(cirq.LineQid(5, 3)), "qudit"),
        (cirq.qft(*cirq.LineQubit.range(9)), "9 qubits; the limit is 8"),
    ],
    ids=lambda value: " ".join(str(value).split()),
)
def test_error_names_unsupported_operation(operation, message):
    with pytest.raises(ValueError, match=message) as error:
        Program(cirq.Circuit(cirq.ry(T)(B), operation))
    assert str(operation) in str(error.value)


def test_circuit_without_symbols_raises():
    with pytest.raises(ValueError, match="no sympy symbols"):
        Program(cirq.Circuit(cirq.H(A)))
