"""Aer noise models, against Aer's own simulation."""

import itertools

import keras
import numpy as np
import pytest

import qc_keras as qck
from qc_keras.circuits import TESTS, FidelityCircuit
from qc_keras.engines import Native
from tests import reference

pytest.importorskip("qiskit_aer")

from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterVector, library
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import random_quantum_channel, random_unitary
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator, noise

X = np.array([[0.3, 0.5]])
ANGLES = np.array([0.4, 0.2, 0.7])
READOUT_MATRIX = [[0.97, 0.03], [0.08, 0.92]]
DEPOLARIZING_ERRORS = {width: noise.depolarizing_error(0.05, width) for width in (1, 2, 3)}


def create_encoding():
    x = ParameterVector("x", 2)
    circuit = QuantumCircuit(2)
    circuit.ry(x[0], 0)
    circuit.rx(x[1], 1)
    return circuit


def create_ansatz():
    w = ParameterVector("w", 3)
    circuit = QuantumCircuit(2)
    circuit.ry(w[0], 0)
    circuit.cry(w[1], 0, 1)
    circuit.cx(1, 0)
    circuit.s(0)
    circuit.rz(w[2], 1)
    return circuit


def create_layer(model, test="swap", **engine_options):
    engine = Native(test=test, noise=model, **engine_options)
    layer = qck.layers.SwapTestPQC(1, create_encoding(), create_ansatz(), engine=engine)
    layer.build(X.shape)
    layer.ansatz.angles.assign(ANGLES[None, None])
    return layer


def compute_fidelity(model, test="swap", **engine_options):
    return keras.ops.convert_to_numpy(create_layer(model, test, **engine_options)(X)).item()


def create_model(*errors):
    """Create a model from the arguments of `add_quantum_error`, with or without qubits."""
    model = noise.NoiseModel()
    for arguments in errors:
        add = model.add_quantum_error if len(arguments) == 3 else model.add_all_qubit_quantum_error
        add(*arguments, warnings=False)
    return model


def build_test(test):
    """Build the fidelity test in Qiskit alone, and list its measured qubits."""
    sample = create_encoding().assign_parameters(X[0])
    state = create_ansatz().assign_parameters(ANGLES)
    if test == "inversion":
        return state.compose(sample.inverse()), [0, 1]
    circuit = sample.tensor(state)
    if test == "bell":
        circuit.cx([0, 1], [2, 3])
        circuit.h([0, 1])
        return circuit, [0, 1, 2, 3]
    circuit = QuantumCircuit(5).compose(circuit, [1, 2, 3, 4])
    circuit.h(0)
    circuit.cswap(0, 1, 3)
    circuit.cswap(0, 2, 4)
    circuit.h(0)
    return circuit, [0]


def simulate_score(circuit, measured_qubits, model, test):
    """Compute the exact mean score from Aer's density matrix, which omits readout errors."""
    circuit.save_probabilities(measured_qubits[::-1])
    result = AerSimulator(method="density_matrix", noise_model=model).run(circuit).result()
    outcomes = np.array(list(itertools.product((False, True), repeat=len(measured_qubits))))
    return TESTS[test].scores(outcomes) @ result.data()["probabilities"]


def simulate_unrouted_score(model, test, basis_gates=None):
    circuit, measured_qubits = build_test(test)
    circuit = transpile(circuit, basis_gates=basis_gates or model.basis_gates, optimization_level=0)
    return simulate_score(circuit, measured_qubits, model, test)


def create_asymmetric_model():
    """Create a model that detects any mistake in the order of qubits or of errors."""
    identity = noise.pauli_error([("II", 1)])
    random_channel = noise.QuantumError(random_quantum_channel(4, seed=0))
    mixture = noise.QuantumError(
        0.9 * identity.to_quantumchannel() + 0.1 * random_channel.to_quantumchannel()
    )
    relaxation = noise.thermal_relaxation_error(50, 40, 1).expand(
        noise.amplitude_damping_error(0.04)
    )
    return create_model(
        (noise.thermal_relaxation_error(50, 70, 0.5), ["sx", "h"]),
        (noise.coherent_unitary_error(library.RYGate(0.1).to_matrix()), "sx", [1]),
        (noise.pauli_error([("IX", 0.02), ("ZY", 0.01), ("II", 0.97)]).compose(relaxation), "cx"),
        (mixture, "cx", [1, 0]),
        (
            noise.mixed_unitary_error([(random_unitary(4, seed=0).data, 0.02), (np.eye(4), 0.98)]),
            "cx",
            [2, 1],
        ),
    )


@pytest.mark.parametrize("test", TESTS)
def test_gate_errors_match_aer(test):
    model = create_asymmetric_model()
    expected = simulate_unrouted_score(model, test)
    assert 0.05 < expected < simulate_unrouted_score(noise.NoiseModel(), test) - 0.02
    assert compute_fidelity(model, test) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("names", [["ry"], ["s"], ["u1", "u2", "u3"], ["cry"], ["cswap"]], ids=str)
def test_errors_on_other_gates_match_aer(names):
    width = library.get_standard_gate_name_mapping()[names[0]].num_qubits
    model = create_model((DEPOLARIZING_ERRORS[width], names))
    circuit, measured_qubits = build_test("swap")
    circuit = transpile(circuit, basis_gates=model.basis_gates, optimization_level=0)
    # Aer's density-matrix method lacks some gates, so each is a unitary with the gate's label.
    labelled = circuit.copy_empty_like()
    for instruction in circuit.data:
        labelled.unitary(instruction.matrix, instruction.qubits, label=instruction.name)
    expected = simulate_score(labelled, measured_qubits, model, "swap")
    assert expected < simulate_unrouted_score(noise.NoiseModel(), "swap") - 0.01
    assert compute_fidelity(model) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", ["cz", "ecr"])
def test_default_cx_does_not_bypass_the_noisy_entangling_gate(name):
    model = create_model((DEPOLARIZING_ERRORS[2], name))
    expected = simulate_unrouted_score(model, "bell", ["rz", "sx", name])
    assert compute_fidelity(model, "bell") == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("test", TESTS)
def test_readout_and_measurement_errors_match_aer_shots(test):
    model = create_model((noise.amplitude_damping_error(0.3), "measure"))
    model.add_all_qubit_readout_error(READOUT_MATRIX)
    model.add_readout_error([[0.85, 0.15], [0.02, 0.98]], [0], warnings=False)
    circuit, measured_qubits = build_test(test)
    circuit = QuantumCircuit(circuit.num_qubits, len(measured_qubits)).compose(circuit)
    circuit.measure(measured_qubits[::-1], circuit.clbits)
    circuit = transpile(circuit, basis_gates=model.basis_gates, optimization_level=0)
    simulator = AerSimulator(method="density_matrix", noise_model=model, seed_simulator=0)
    counts = simulator.run(circuit, shots=200_000).result().get_counts()
    expected = TESTS[test].compute_mean_score({bits: n / 200_000 for bits, n in counts.items()})
    assert compute_fidelity(model, test) == pytest.approx(expected, abs=0.007)


def test_model_from_a_backend_is_routed_and_matches_aer():
    coupling_map = CouplingMap.from_line(6, bidirectional=False)
    backend = GenericBackendV2(6, coupling_map=coupling_map, seed=0)
    model = noise.NoiseModel.from_backend(backend, readout_error=False, thermal_relaxation=False)
    layer = create_layer(model)
    test_circuit = FidelityCircuit(*layer.programs, TESTS["swap"])
    routed = layer.engine.noise.transpile_test(test_circuit)
    pairs = {qubits for _, qubits in routed.physical_gates if len(qubits) == 2}
    assert pairs <= set(coupling_map)
    values = dict(zip(map(str, test_circuit.symbols), [*X[0], *ANGLES], strict=True))
    circuit = routed.circuit.assign_parameters(values).remove_final_measurements(inplace=False)
    expected = simulate_score(circuit, routed.measured, model, "swap")
    assert keras.ops.convert_to_numpy(layer(X)).item() == pytest.approx(expected, abs=1e-5)


def test_model_from_a_smaller_backend_raises():
    with pytest.raises(ValueError, match="needs 5 qubits"):
        compute_fidelity(noise.NoiseModel.from_backend(GenericBackendV2(3, seed=0)))


@pytest.mark.parametrize(
    "error",
    [
        noise.PauliError(["IX", "ZY", "II"], [0.02, 0.01, 0.97]),
        noise.PauliLindbladError(["IX", "ZY"], [0.02, 0.01]),
    ],
)
def test_pauli_error_classes_match_aer(error):
    expected = simulate_unrouted_score(create_model((error.to_quantum_error(), "cx")), "bell")
    actual = compute_fidelity(create_model((error, "cx")), "bell")
    assert actual == pytest.approx(expected, abs=1e-5)


def test_zero_noise_scale_gives_the_ideal_fidelity():
    model = noise.NoiseModel.from_backend(
        GenericBackendV2(5, coupling_map=CouplingMap.from_line(5), seed=0)
    )
    expected = simulate_unrouted_score(noise.NoiseModel(), "swap")
    assert compute_fidelity(model, noise_scale=0) == pytest.approx(expected, abs=1e-5)


def test_noise_scale_repeats_each_error():
    error = noise.amplitude_damping_error(0.02)
    expected = simulate_unrouted_score(create_model((error.compose(error), "sx")), "bell")
    actual = compute_fidelity(create_model((error, "sx")), "bell", noise_scale=2)
    assert actual == pytest.approx(expected, abs=1e-5)


def test_two_qubit_errors_are_accepted_for_a_test_with_no_two_qubit_gates(rng):
    engine = Native(test="inversion", noise=create_model((DEPOLARIZING_ERRORS[2], "cx")))
    layer = reference.build_random_layer(rng, 2, engine=engine)
    expected = keras.ops.convert_to_numpy(qck.with_engine(layer, Native())(X))
    np.testing.assert_allclose(keras.ops.convert_to_numpy(layer(X)), expected, atol=1e-5)


def test_saved_model_keeps_its_noise(tmp_path):
    model = create_asymmetric_model()
    model.add_readout_error(READOUT_MATRIX, [0])
    keras_model = qck.Sequential([keras.Input((2,)), create_layer(model, "inversion")])
    keras_model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    actual = keras.ops.convert_to_numpy(loaded(X)).item()
    assert actual == pytest.approx(compute_fidelity(model, "inversion"), abs=1e-6)


@pytest.mark.parametrize(
    ("errors", "message"),
    [
        ([(DEPOLARIZING_ERRORS[1], "my_label")], "an error on 'my_label'"),
        ([(DEPOLARIZING_ERRORS[1], "id")], "None of the 1-qubit gate errors"),
        ([(DEPOLARIZING_ERRORS[2], "swap")], "None of the 2-qubit gate errors"),
        ([(DEPOLARIZING_ERRORS[1], "measure", [3])], "None of the measurement errors"),
        (
            [(DEPOLARIZING_ERRORS[1], "sx"), (DEPOLARIZING_ERRORS[1], "sx", [9])],
            "None of the errors for specific qubits",
        ),
    ],
)
def test_gate_error_that_cannot_apply_raises(errors, message):
    with pytest.raises(ValueError, match=message):
        compute_fidelity(create_model(*errors))


@pytest.mark.parametrize(
    ("matrix", "qubits", "message"),
    [
        (READOUT_MATRIX, [2], "None of the readout errors"),
        (np.kron(READOUT_MATRIX, READOUT_MATRIX), [0, 1], "must be on one qubit"),
    ],
)
def test_readout_error_that_cannot_apply_raises(matrix, qubits, message):
    model = noise.NoiseModel()
    model.add_readout_error(matrix, qubits)
    with pytest.raises(ValueError, match=message):
        compute_fidelity(model)


def test_noise_pass_raises():
    model = noise.NoiseModel()
    model._custom_noise_passes.append(noise.RelaxationNoisePass([1e-4], [1e-4], dt=1e-9))
    with pytest.raises(ValueError, match="RelaxationNoisePass"):
        Native(noise=model)
