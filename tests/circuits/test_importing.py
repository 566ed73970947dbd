import cirq
import keras
import numpy as np
import pytest

import qc_keras as qck
from qc_keras.circuits import ansatz_circuit, from_qasm, from_qiskit
from qc_keras.circuits.formulas import Formulas
from qc_keras.layers import Encoding
from tests import reference
from tests.circuits.gate_families import assert_same_state

pytest.importorskip("qiskit_qasm3_import")

from qiskit import QuantumCircuit, qasm2, qasm3, transpile
from qiskit.circuit import Parameter, library
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Statevector
from qiskit.transpiler import CouplingMap


def simulate_in_qiskit(circuit, values):
    return Statevector(circuit.assign_parameters(values)).data


def assert_fidelities_match_qiskit(rng, qiskit_encoding, qiskit_ansatz, **layer_options):
    """Compare Qiskit with a layer built from the same circuits, or from `layer_options`."""
    num_features = qiskit_encoding.num_parameters
    options = {"encoding": qiskit_encoding, "ansatz": qiskit_ansatz} | layer_options
    layer = reference.build_random_layer(rng, num_features, **options)
    x = rng.uniform(0, 2, (3, num_features))
    class_angles = layer.ansatz.angles.numpy()[:, 0]
    samples = np.array([simulate_in_qiskit(qiskit_encoding, row) for row in x])
    states = np.array([simulate_in_qiskit(qiskit_ansatz, angles) for angles in class_angles])
    expected = np.abs(samples.conj() @ states.T) ** 2
    np.testing.assert_allclose(keras.ops.convert_to_numpy(layer(x)), expected, atol=1e-5)


def make_unsorted_parameter_circuit():
    """Make a circuit whose parameter order in Qiskit is not the natural order."""
    circuit = QuantumCircuit(3)
    p2, p10, q = map(Parameter, ("p2", "p10", "Q"))
    circuit.u(p2, 0.3, p10.sin() * q, 0)
    circuit.barrier()
    circuit.cry(p10 + 1, 0, 2)
    return circuit


@pytest.mark.parametrize(
    "ansatz", [library.efficient_su2(3), library.real_amplitudes(3, entanglement="circular")]
)
@pytest.mark.parametrize(
    "encoding", [library.zz_feature_map(3), library.pauli_feature_map(3, paulis=["Y", "XZ", "ZZZ"])]
)
def test_library_circuits_match_qiskit(rng, encoding, ansatz):
    assert_fidelities_match_qiskit(rng, encoding, ansatz)


@pytest.mark.parametrize(("num_qubits", "depth"), [(2, 1), (4, 3)])
def test_zz_encoding_matches_qiskit_feature_map(rng, num_qubits, depth):
    feature_map = library.zz_feature_map(num_qubits, reps=depth)
    ansatz = library.efficient_su2(num_qubits, reps=1)
    assert_fidelities_match_qiskit(rng, feature_map, ansatz, encoding=Encoding("zz", depth=depth))


def test_qiskit_parameter_order_is_preserved(rng):
    circuit = make_unsorted_parameter_circuit()
    assert_fidelities_match_qiskit(rng, circuit, circuit)


def test_trainable_parameter_maps_to_prefixed_symbol():
    encoding = Encoding(make_unsorted_parameter_circuit(), trainable_symbols=[Parameter("p2")])
    assert encoding.trainable_symbols == ["2_p2"]


def test_qasm_inputs_follow_declaration_order():
    text = """// A comment before the header.
    OPENQASM 3.0; include "stdgates.inc"; input float v; input float a; qubit[1] q;
    ry(v) q[0]; rz(a * v) q[0];"""
    layer = qck.layers.SwapTestPQC(1, text, qck.layers.Ansatz("S", "zeros"))
    fidelity = keras.ops.convert_to_numpy(layer(np.array([[1.0, 2.0]]))).item()
    assert fidelity == pytest.approx(np.cos(0.5) ** 2)


def test_qasm_without_inputs_gets_one_symbol_per_angle(rng):
    encoding = library.zz_feature_map(2)
    ansatz = library.efficient_su2(2)
    bound_ansatz = ansatz.assign_parameters(np.ones(ansatz.num_parameters))
    assert_fidelities_match_qiskit(
        rng, encoding, ansatz, encoding=qasm3.dumps(encoding), ansatz=qasm2.dumps(bound_ansatz)
    )


@pytest.mark.parametrize("seed", range(6))
def test_random_circuit_state_matches_qiskit(seed):
    circuit = random_circuit(4, 5, seed=seed)
    state = from_qiskit(circuit).final_state_vector(dtype=complex)
    assert_same_state(state, Statevector(circuit).reverse_qargs().data)


@pytest.mark.parametrize("version", [2, 3])
def test_bound_circuit_round_trips_through_qasm(rng, version):
    layer = reference.build_random_layer(rng, 4, ansatz="SDE")
    circuit = layer.circuit(rng.uniform(size=4), 1)
    loaded = from_qasm(qck.hardware.to_qasm(circuit, version))
    assert reference.compute_ancilla_fidelity(loaded) == pytest.approx(
        reference.compute_ancilla_fidelity(circuit)
    )


def test_symbolic_circuit_round_trips_through_qasm3(rng):
    circuit = ansatz_circuit("SDE", 3)
    loaded = from_qasm(qck.hardware.to_qasm(circuit, 3))
    assert Formulas(loaded).symbols == Formulas(circuit).symbols
    values = rng.uniform(size=14)
    actual = reference.simulate_class_state(loaded, values, 3)
    expected = reference.simulate_class_state(circuit, values, 3)
    assert cirq.allclose_up_to_global_phase(actual, expected, atol=1e-8)


def test_estimator_with_qiskit_circuits_saves_and_loads(rng, tmp_path):
    x = rng.uniform(size=(40, 2))
    estimator = qck.QuClassiClassifier(
        library.real_amplitudes(2), library.zz_feature_map(2, reps=1), 1, epochs=2
    )
    estimator.fit(x, x[:, 0] > 0.5)
    estimator.save(tmp_path / "model.keras")
    loaded = qck.QuClassiClassifier.load(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded.fidelities(x), estimator.fidelities(x), atol=1e-5)


@pytest.mark.parametrize("convert", [lambda circuit: circuit, qasm2.dumps, qasm3.dumps])
def test_final_measurements_of_an_ansatz_are_dropped(rng, convert):
    ansatz = library.real_amplitudes(2, reps=1)
    measured = ansatz.assign_parameters([0.1, 0.2, 0.3, 0.4]) if convert is qasm2.dumps else ansatz
    measured = measured.measure_all(inplace=False)
    assert_fidelities_match_qiskit(rng, library.zz_feature_map(2), ansatz, ansatz=convert(measured))


def test_final_measurements_of_an_encoding_are_dropped(rng):
    encoding = library.zz_feature_map(2)
    measured = encoding.measure_all(inplace=False)
    assert_fidelities_match_qiskit(rng, encoding, library.real_amplitudes(2), encoding=measured)


def test_reset_in_an_ansatz_raises():
    with pytest.raises(ValueError, match="a reset is not supported"):
        qck.layers.Ansatz("OPENQASM 2.0; qreg q[1]; ry(1) q; reset q;")


def test_circuits_transpiled_for_a_device_match_their_sources(rng):
    encoding = library.zz_feature_map(3, reps=1)
    ansatz = library.efficient_su2(3, reps=1)
    options = {
        "coupling_map": CouplingMap.from_line(7),
        "basis_gates": ["rz", "sx", "cz"],
        "initial_layout": [5, 1, 3],
        "seed_transpiler": 0,
    }
    transpiled = {
        "encoding": transpile(encoding, **options),
        "ansatz": transpile(ansatz, **options),
    }
    assert_fidelities_match_qiskit(rng, encoding, ansatz, **transpiled)
