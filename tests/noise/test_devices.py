"""Calibrated and all-to-all noise, and the fake backends that sample it."""

import json
import pickle
from pathlib import Path

import cirq
import keras
import numpy as np
import pytest

import qc_keras as qck
from qc_keras.circuits import TESTS, FidelityCircuit
from qc_keras.engines import IBM, Native
from qc_keras.hardware import BudgetError
from qc_keras.hardware.export.device_circuit import build_device_circuit
from qc_keras.noise import AllToAll, Calibrated
from tests import reference
from tests.hardware.services import ibm, journal  # noqa: F401
from tests.noise.oracles import simulate_mean_score

# ruff: noqa: F811
to_numpy = keras.ops.convert_to_numpy
requires_ibm_runtime = reference.requires_module("qiskit_ibm_runtime")


def create_layer_and_sample(rng, feature_count, engine, ansatz="S", class_count=1):
    """Create a layer, and a sample whose fidelities are high enough to show the noise."""
    layer = reference.build_random_layer(
        rng, feature_count, class_count, ansatz=ansatz, engine=engine
    )
    layer.ansatz.angles.assign(rng.uniform(0.2, 0.6, layer.ansatz.angles.shape))
    return layer, rng.uniform(0, 0.15, (1, feature_count))


def build_device_circuit_and_values(layer, x):
    """Build the symbolic device circuit, and its values for the first sample and class."""
    encoding, ansatz = layer.programs
    circuit = FidelityCircuit(encoding, ansatz, TESTS[layer.engine.test])
    sample_angles = encoding.compute_gate_angles(2 * np.arcsin(np.sqrt(x[0])))
    state_angles = ansatz.compute_gate_angles(layer.ansatz.angles.numpy()[0, 0])
    angles = np.concatenate([sample_angles, state_angles])
    return build_device_circuit(circuit), dict(zip(map(str, circuit.symbols), angles, strict=True))


def route_and_bind(layer, x, backend):
    """Return the routed circuit that the IBM engine would send, and its bound Qiskit circuit."""
    from qc_keras.hardware.providers.qiskit import routing

    device_circuit, values = build_device_circuit_and_values(layer, x)
    (routed,) = routing.route(routing.to_qiskit(device_circuit), backend.target, backend.name)
    return routed, routed.circuit.assign_parameters(values)


def create_cirq_gate(name, angle):
    if angle is None:
        return {"h": cirq.H, "cx": cirq.CNOT}[name]
    if name == "rzz":
        return cirq.ZZ ** (angle / np.pi)
    return {"rx": cirq.rx, "ry": cirq.ry, "rz": cirq.rz}[name](angle)


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("over_rotation", [0, 0.07])
def test_all_to_all_noise_matches_cirq(rng, test, over_rotation):
    noise = AllToAll(one_qubit=0.004, two_qubit=0.02, readout=0.03, over_rotation=over_rotation)
    layer, x = create_layer_and_sample(rng, 4, Native(test=test, noise=noise), "SDE")
    device_circuit, values = build_device_circuit_and_values(layer, x)
    resolver = cirq.ParamResolver(values)
    # A Pauli error rate is (d + 1) / d times the average infidelity.
    pauli_error_rates = {1: 0.004 * 3 / 2, 2: 0.02 * 5 / 4}
    operations = []
    for name, indices, angle in device_circuit.instructions:
        if name == "measure":
            continue
        qubits = [cirq.q(index) for index in indices]
        gate = create_cirq_gate(name, None if angle is None else float(resolver.value_of(angle)))
        if name == "rz":
            operations.append(gate.on(*qubits))
        else:
            operations.append(gate.on(*qubits) ** (1 + over_rotation))
            channel = cirq.depolarize(pauli_error_rates[len(qubits)], len(qubits))
            operations.append(channel.on(*qubits))
    measurement = cirq.measure(*map(cirq.q, device_circuit.measurements[0][1]))
    noisy_circuit = cirq.Circuit(operations) + cirq.Moment(measurement)
    expected = simulate_mean_score(noisy_circuit, test, readout_error_rate=0.03)
    assert expected > 0.05
    assert to_numpy(layer(x)).item() == pytest.approx(expected, abs=1e-5)


@requires_ibm_runtime
@pytest.mark.parametrize(
    ("name", "test"),
    [
        ("fake_london", "swap"),
        ("fake_cairo", "bell"),
        ("fake_fez", "swap"),
        ("fake_kyiv", "inversion"),
    ],
)
def test_calibrated_noise_matches_aer_density_matrix(rng, name, test):
    from qiskit_aer import AerSimulator

    from qc_keras.hardware.providers.ibm.fakes import create_fake_backend
    from qc_keras.hardware.providers.qiskit.simulated import build_aer_noise_model

    backend = create_fake_backend(name)
    layer, x = create_layer_and_sample(rng, 4, Native(test=test, noise=backend), "SD")
    routed, circuit = route_and_bind(layer, x, backend)
    circuit.remove_final_measurements()
    circuit.save_probabilities_dict(routed.measured)
    simulator = AerSimulator(
        method="density_matrix", noise_model=build_aer_noise_model(routed, backend.target)
    )
    probabilities = simulator.run(circuit).result().data()["probabilities"]
    bit_count = len(routed.measured)
    # Qiskit's first bit is the least significant.
    histogram = {
        f"{outcome:0{bit_count}b}"[::-1]: value for outcome, value in probabilities.items()
    }
    expected = TESTS[test].compute_mean_score(histogram)
    assert to_numpy(layer(x)).item() == pytest.approx(expected, abs=1e-5)
    assert abs(expected - to_numpy(qck.with_engine(layer, Native())(x)).item()) > 1e-3


@requires_ibm_runtime
@pytest.mark.slow
def test_routed_17_qubit_test_matches_aer_shots(rng):
    from qiskit_aer import AerSimulator
    from qiskit_ibm_runtime.fake_provider import FakeFez

    from qc_keras.hardware.providers.qiskit.simulated import build_aer_noise_model

    backend = FakeFez()
    shots = 150
    layer, x = create_layer_and_sample(
        rng, 16, Native(noise=Calibrated(backend, correct_readout=False))
    )
    layer.ansatz.angles.assign(2 * np.arcsin(np.sqrt(x))[None])
    routed, circuit = route_and_bind(layer, x, backend)
    model = build_aer_noise_model(routed, backend.target)
    simulator = AerSimulator(method="matrix_product_state", noise_model=model, seed_simulator=0)
    counts = simulator.run(circuit, shots=shots).result().get_counts()
    estimate = 2 * counts["0"] / shots - 1
    standard_error = np.sqrt((1 - estimate**2) / shots)
    assert len(routed.qubits) >= 17
    assert estimate < 1 - 3 * standard_error
    assert to_numpy(layer(x)).item() == pytest.approx(estimate, abs=3 * standard_error)


@requires_ibm_runtime
def test_wide_test_on_fake_backend_matches_exact_noise_and_quote(rng, monkeypatch):
    monkeypatch.setattr("qc_keras.hardware.providers.qiskit.simulated.Sampler", None)
    exact_layer, _ = create_layer_and_sample(rng, 16, Native(noise="fake_fez"), class_count=3)
    x = rng.uniform(0, 0.3, (500, 16))
    engine = IBM("fake_fez", 8000, seed=0, side_by_side=1)
    price = engine.dry_run(
        lambda dry_run_engine: qck.with_engine(exact_layer, dry_run_engine)(x)
    ).price
    engine.budget = price.shots
    sampled_layer = qck.with_engine(exact_layer, engine)
    np.testing.assert_allclose(to_numpy(sampled_layer(x)), to_numpy(exact_layer(x)), atol=0.055)
    assert (engine.shots_spent, len(engine.job_ids), price.jobs) == (1500 * 8000, 2, 2)
    with pytest.raises(BudgetError):
        sampled_layer(x[:1])


def test_real_backend_calibration_is_saved_without_submitting_jobs(rng, ibm, tmp_path):
    layer, x = create_layer_and_sample(
        rng, 2, Native(noise=ibm.create_service().backend("ibm_loopback"))
    )
    model = qck.Sequential([keras.Input((2,)), layer])
    expected = to_numpy(qck.with_engine(model, Native(noise=ibm.fake))(x))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(to_numpy(loaded(x)), expected, atol=1e-6)
    assert not ibm.accepted


def test_real_backend_token_is_absent_from_config_and_pickle(rng, ibm):
    engine = Native(noise=ibm.create_service().backend("ibm_loopback"))
    layer, _ = create_layer_and_sample(rng, 2, engine)
    token = ibm.create_service().active_account()["token"]
    assert token not in json.dumps(layer.get_config(), default=str)
    assert token.encode() not in pickle.dumps(engine)
    assert token.encode() not in pickle.dumps(qck.QuClassiClassifier(engine=engine))


def assert_engine_is_exact(rng, engine):
    exact_layer, x = create_layer_and_sample(rng, 4, Native(), "SE")
    actual = to_numpy(qck.with_engine(exact_layer, engine)(x))
    np.testing.assert_allclose(actual, to_numpy(exact_layer(x)), atol=1e-5)


@requires_ibm_runtime
def test_zero_noise_scale_is_exact(rng):
    noise = Calibrated("fake_rome", over_rotation=0.1)
    assert_engine_is_exact(rng, Native(noise=noise, noise_scale=0))


@requires_ibm_runtime
def test_noiseless_backends_are_exact(rng):
    from qiskit.providers.fake_provider import GenericBackendV2
    from qiskit_aer import AerSimulator

    for backend in GenericBackendV2(5, noise_info=False), AerSimulator():
        assert_engine_is_exact(rng, Native(noise=backend))


@requires_ibm_runtime
def test_over_rotation_scales_every_gate_except_rz(rng):
    from qiskit.providers.fake_provider import GenericBackendV2
    from qiskit.quantum_info import Operator, Statevector
    from scipy.linalg import fractional_matrix_power

    backend = GenericBackendV2(3, noise_info=False, seed=0)
    layer, x = create_layer_and_sample(
        rng, 2, Native(noise=Calibrated(backend, over_rotation=0.04))
    )
    routed, circuit = route_and_bind(layer, x, backend)
    state = Statevector.from_int(0, 8)
    for gate, (name, qubits) in zip(circuit.data, routed.physical_gates, strict=True):
        if name != "measure":
            exponent = 1 if name == "rz" else 1.04
            # The imaginary shift puts an eigenvalue of -1 on the positive side of the branch cut.
            shifted_matrix = gate.matrix + 1e-12j * np.eye(len(gate.matrix))
            matrix = fractional_matrix_power(shifted_matrix, exponent)
            state = state.evolve(Operator(matrix), list(qubits))
    expected = 2 * state.probabilities(routed.measured)[0] - 1
    assert to_numpy(layer(x)).item() == pytest.approx(expected, abs=1e-5)


@requires_ibm_runtime
def test_stored_fixture_of_each_noise_kind_loads():
    fixture = Path(__file__).parents[1] / "fixtures" / "layers_format_2_noise.keras"
    model = keras.saving.load_model(fixture)
    fidelities = [to_numpy(output).item() for output in model(np.array([[0.2, 0.7]]))]
    assert fidelities == pytest.approx(
        json.loads(fixture.with_suffix(".json").read_text()), abs=1e-5
    )
