"""`from_qiskit` against Qiskit's `Operator`."""

import cirq
import numpy as np
import pytest

from qc_keras.circuits import from_qiskit
from qc_keras.hardware import export_all

pytest.importorskip("qiskit")

from qiskit import QuantumCircuit, qasm2, transpile
from qiskit.circuit import (
    AnnotatedOperation,
    ControlModifier,
    Gate,
    InverseModifier,
    Parameter,
    PowerModifier,
    library,
)
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Operator, Statevector, random_clifford, random_unitary
from qiskit.transpiler import CouplingMap

from tests.circuits.qiskit_oracles import assert_same_unitary

BASES = (["rz", "sx", "x", "cz"], ["rz", "sx", "cx"], ["rz", "sx", "x", "ecr"], ["u", "cx"])
COLLIDING_NAMES = ("h", "cx", "swap", "ecr", "iswap", "rzz", "mcx", "barrier", "unitary", "qft")


def create_circuit_with_defined_gates(rng, num_qubits):
    """Create a random circuit whose own gates are nested, and named like standard ones."""
    circuit = random_circuit(num_qubits, 2, seed=rng.integers(2**31))
    inner = random_circuit(2, 1, seed=rng.integers(2**31))
    for name in rng.choice(COLLIDING_NAMES, 2).tolist():
        gate = Gate(name, 2, [])
        gate.definition = inner
        circuit.append(gate, rng.permutation(num_qubits)[:2].tolist())
        inner = random_circuit(2, 1, seed=rng.integers(2**31))
        inner.append(gate, [1, 0])
    return circuit


def transpile_for_line(circuit, rng, device_width, optimization_level):
    """Transpile with a random placement, so that routing passes through ancillas."""
    return transpile(
        circuit,
        coupling_map=CouplingMap.from_line(device_width),
        basis_gates=BASES[rng.integers(len(BASES))],
        initial_layout=rng.permutation(device_width)[: circuit.num_qubits].tolist(),
        optimization_level=optimization_level,
        seed_transpiler=0,
    )


def wrap_operation(operation):
    circuit = QuantumCircuit(operation.num_qubits)
    circuit.append(operation, circuit.qubits)
    return circuit


@pytest.mark.parametrize("seed", range(8))
def test_defined_gates_keep_their_definitions(seed):
    circuit = create_circuit_with_defined_gates(np.random.default_rng(seed), 3)
    assert_same_unitary(from_qiskit(circuit), Operator.from_circuit(circuit))


@pytest.mark.parametrize("seed", range(12))
def test_transpiled_circuit_matches_operator_from_circuit(seed):
    circuit = random_circuit(4, 3, seed=seed)
    transpiled = transpile_for_line(circuit, np.random.default_rng(seed), 4, seed % 4)
    assert_same_unitary(from_qiskit(transpiled), Operator.from_circuit(transpiled))


@pytest.mark.parametrize("seed", range(12))
def test_routing_ancillas_are_removed(seed):
    circuit = random_circuit(3, 3, seed=seed)
    transpiled = transpile_for_line(circuit, np.random.default_rng(seed), 6, seed % 4)
    # The ancillas are the most significant qubits, so this block has them in |0>.
    expected = Operator.from_circuit(transpiled).data[:8, :8]
    assert_same_unitary(from_qiskit(transpiled), expected)


@pytest.mark.parametrize("seed", range(8))
def test_routing_ancillas_are_removed_from_a_symbolic_circuit(seed):
    rng = np.random.default_rng(seed)
    circuit = library.zz_feature_map(3)
    imported = from_qiskit(transpile_for_line(circuit, rng, 7, seed % 4))
    values = {parameter.name: rng.uniform(0, 2) for parameter in circuit.parameters}
    bound = cirq.resolve_parameters(imported, values)
    assert_same_unitary(bound, circuit.assign_parameters(values))


def test_rotation_of_an_entangled_ancilla_moves_to_the_source_qubit():
    transpiled = transpile(QuantumCircuit(1), coupling_map=[[0, 1]], initial_layout=[0])
    transpiled.h(0)
    transpiled.cx(0, 1)
    transpiled.rz(Parameter("t"), 1)
    transpiled.cx(0, 1)
    expected = QuantumCircuit(1)
    expected.h(0)
    expected.rz(0.7, 0)
    assert_same_unitary(cirq.resolve_parameters(from_qiskit(transpiled), {"t": 0.7}), expected)


def test_ancilla_that_stays_entangled_raises():
    transpiled = transpile(QuantumCircuit(1), coupling_map=[[0, 1]], initial_layout=[0])
    transpiled.cx(0, 1)
    with pytest.raises(ValueError, match="ancilla cannot be removed"):
        from_qiskit(transpiled)


def test_swap_that_the_transpiler_elides_is_restored():
    circuit = QuantumCircuit(3)
    circuit.h(0)
    circuit.swap(0, 1)
    circuit.swap(1, 2)
    transpiled = transpile(circuit, basis_gates=["rz", "sx", "cx"], optimization_level=2)
    assert "cx" not in transpiled.count_ops()
    assert_same_unitary(from_qiskit(transpiled), circuit)


def test_measurements_follow_the_layout(rng):
    circuit = QuantumCircuit(3, 2)
    circuit.x(0)
    circuit.cx(0, 2)
    circuit.cx(1, 2)
    circuit.measure([1, 2], [0, 1])
    imported = from_qiskit(transpile_for_line(circuit, rng, 6, 1))
    assert cirq.Simulator().run(imported).measurements["m"].tolist() == [[0, 1]]


def test_every_standard_gate_matches_its_matrix(rng):
    for gate in library.get_standard_gate_name_mapping().values():
        if isinstance(gate, Gate) and gate.num_qubits:
            bound = gate.base_class(*rng.uniform(-7, 7, len(gate.params)))
            assert_same_unitary(from_qiskit(wrap_operation(bound)), bound)


@pytest.mark.parametrize(
    "operation",
    [
        library.CXGate(ctrl_state=0),
        library.MCXGate(3),
        library.QFTGate(3),
        library.PermutationGate([1, 2, 0]),
        library.UnitaryGate(random_unitary(8, seed=0)),
        random_clifford(2, seed=0),
        AnnotatedOperation(library.ECRGate(), [ControlModifier(2, ctrl_state=1)]),
        AnnotatedOperation(library.SXGate(), [InverseModifier(), ControlModifier(1)]),
        AnnotatedOperation(library.iSwapGate(), [PowerModifier(0.3), ControlModifier(1)]),
        AnnotatedOperation(library.U2Gate(0.2, 0.5), [PowerModifier(-2)]),
    ],
    ids=lambda operation: operation.name,
)
def test_composite_operation_matches_its_operator(operation):
    assert_same_unitary(from_qiskit(wrap_operation(operation)), operation)


def test_gate_with_only_a_matrix_is_converted():
    class MatrixOnlyGate(Gate):
        def __array__(self, dtype=None, copy=None):
            return random_unitary(2, seed=0).data

    gate = MatrixOnlyGate("x", 1, [])
    assert_same_unitary(from_qiskit(wrap_operation(gate)), gate)


def test_initialize_prepares_its_state():
    state = Statevector(random_unitary(4, seed=0).data[:, 0])
    circuit = QuantumCircuit(2)
    circuit.initialize(state)
    actual = from_qiskit(circuit).final_state_vector()
    assert abs(np.vdot(actual, state.reverse_qargs().data)) == pytest.approx(1, abs=1e-5)


def test_loops_and_boxes_are_unrolled():
    circuit = QuantumCircuit(2)
    with circuit.for_loop(range(1, 4)) as index, circuit.box():
        circuit.ry(0.1 * index, 1)
    expected = QuantumCircuit(2)
    expected.ry(0.6, 1)
    assert_same_unitary(from_qiskit(circuit), expected)


def test_repeated_measurement_keeps_both_bits():
    circuit = QuantumCircuit(1, 2)
    circuit.measure([0, 0], [0, 1])
    assert from_qiskit(circuit).all_measurement_key_names() == {"m", "m1"}


def test_gate_after_an_overwritten_measurement_raises():
    circuit = QuantumCircuit(2, 1)
    circuit.measure([0, 1], [0, 0])
    circuit.h(0)
    with pytest.raises(ValueError, match="mid-circuit measurement"):
        from_qiskit(circuit)


def test_classical_control_raises():
    circuit = QuantumCircuit(2, 1)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.x(1)
    with pytest.raises(ValueError, match="Classical control is not supported"):
        from_qiskit(circuit)


def test_export_follows_the_layout(rng):
    circuit = random_circuit(3, 3, seed=0)
    _, (export,) = export_all([transpile_for_line(circuit, rng, 6, 1)])
    assert Operator(qasm2.loads(export.text)).equiv(Operator(circuit))


def test_default_export_format_of_a_parameterized_circuit_is_qasm3():
    format_name, _ = export_all([library.real_amplitudes(2)])
    assert format_name == "qasm3"
