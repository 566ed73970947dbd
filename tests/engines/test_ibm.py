import keras
import numpy as np
import pytest

import qc_keras as qck
from qc_keras.engines import IBM
from qc_keras.hardware import DeviceError
from tests import reference
from tests.engines.conformance import EngineConformanceTests
from tests.hardware.services import (  # noqa: F401
    assert_expected_fidelities,
    create_angles,
    create_fidelity_circuit,
    ibm,
    journal,
    run_request,
)

# ruff: noqa: F811

pytest.importorskip("qiskit_ibm_runtime")

from qiskit import QuantumCircuit
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime.fake_provider import FakeLondonV2

from qc_keras.hardware.export.flat import FlatCircuit
from qc_keras.hardware.providers.qiskit import routing, simulated

#: A noiseless server always reads 0 for these angles of the inversion test.
ZERO_ANGLES = np.zeros((1, 3))
#: The corrected score of that reading, for the error rates 0.1 and 0.3.
CORRECTED_SCORE = (1 - 0.3) / (1 - 0.1 - 0.3)


class TestNoiselessLine(EngineConformanceTests):
    def create_engine(self, test="swap"):
        line = GenericBackendV2(7, coupling_map=CouplingMap.from_line(7), noise_info=False)
        return IBM(line, 4000, test, seed=0, side_by_side=2)


def list_gates(circuit):
    return [
        (gate.name, tuple(circuit.find_bit(qubit).index for qubit in gate.qubits))
        for gate in circuit.data
    ]


@pytest.mark.parametrize("test", ["swap", "bell", "inversion"])
def test_named_device_runs_routed_tests_side_by_side(rng, ibm, test):
    engine = IBM("ibm_loopback", 4000, test)
    layer = reference.build_random_layer(rng, 2, engine=engine)
    assert not ibm.accepted
    x = rng.uniform(size=(6, 2))
    expected = reference.compute_fidelities("dual", "S", x, layer.ansatz.angles.numpy())
    np.testing.assert_allclose(keras.ops.convert_to_numpy(layer(x)), expected, atol=0.07)
    (item,) = ibm.items
    assert len(item.circuit.cregs) > 1
    assert len(item.circuit_arguments) <= 6
    assert engine.shots_spent == 4000 * len(item.circuit_arguments)
    assert (engine.name, engine.job_ids) == ("IBM(ibm_loopback)", ["job0"])
    assert all(ibm.fake.target.instruction_supported(*gate) for gate in list_gates(item.circuit))


def test_asymmetric_readout_errors_are_corrected(ibm):
    ibm.set_readout_error_rates(0.1, 0.3)
    engine = IBM(ibm.create_service().backend("ibm_loopback"), 10, "inversion")
    assert run_request(engine, ZERO_ANGLES) == pytest.approx(CORRECTED_SCORE)


def test_readout_correction_uses_the_calibration_from_when_the_job_ran(ibm):
    engine = IBM("ibm_loopback", 10, "inversion", timeout=0.01)
    engine.prepare(create_fidelity_circuit())
    ibm.set_readout_error_rates(0.1, 0.3)
    ibm.is_stalled = True
    with pytest.raises(DeviceError, match="Timed out"):
        run_request(engine, ZERO_ANGLES)
    ibm.set_readout_error_rates(0.2, 0.0)
    ibm.is_stalled = False
    assert run_request(engine, ZERO_ANGLES) == pytest.approx(CORRECTED_SCORE)


@pytest.mark.parametrize("test", ["inversion", "swap"])
def test_uncalibrated_qubits_are_avoided(ibm, test):
    without_readout = {0, 1, 2, 3, 4}
    without_gate_error = {5, 7}
    for qubit in without_readout:
        entries = ibm.calibration["qubits"][qubit]
        entries[:] = [entry for entry in entries if entry["name"] in ("T1", "T2")]
    for gate in ibm.calibration["gates"]:
        if gate["gate"] == "sx" and gate["qubits"][0] in without_gate_error:
            gate["parameters"] = [p for p in gate["parameters"] if p["name"] != "gate_error"]
    assert_expected_fidelities(run_request(IBM("ibm_loopback", 2000, test, side_by_side=4)))
    (item,) = ibm.items
    used_qubits = {qubit for _, qubits in list_gates(item.circuit) for qubit in qubits}
    assert used_qubits.isdisjoint(without_readout | without_gate_error)


@pytest.mark.slow
def test_fit_uses_one_batch_and_replaces_it_when_it_closes(ibm):
    def close_batch(epoch, logs):
        ibm.batches["batch0"] = False

    engine = IBM("ibm_loopback", 10, "inversion", instance="lab")
    model = qck.Sequential([keras.Input((2,)), qck.layers.SwapTestPQC(2, engine=engine)])
    model.compile("sgd")
    x = np.array([[0.2, 0.4]])
    callback = keras.callbacks.LambdaCallback(on_epoch_end=close_batch)
    model.fit(x, np.array([1]), epochs=2, verbose=0, callbacks=[callback])
    model.predict(x, verbose=0)
    batch_ids = [body.get("session_id") for body in ibm.accepted]
    assert batch_ids == ["batch0", "batch0", "batch1", "batch1", None]
    assert not any(ibm.batches.values())
    assert ibm.opened_instances == ["lab"]


@pytest.mark.parametrize(("option", "shots"), [("twirling", 2048), ("dynamical_decoupling", 2000)])
@pytest.mark.slow
def test_error_suppression_changes_the_program_but_not_the_result(ibm, option, shots):
    angles, expected = create_angles(2)
    for is_enabled in (False, True):
        engine = IBM("ibm_loopback", 1000, side_by_side=1, **{option: is_enabled})
        np.testing.assert_allclose(run_request(engine, angles), expected, atol=0.11)
    plain, suppressed = ibm.items
    assert plain.circuit.count_ops() != suppressed.circuit.count_ops()
    assert engine.shots_spent == shots


@pytest.mark.parametrize(
    "option",
    [{"twirling": True}, {"dynamical_decoupling": True}, {"batch": False}, {"instance": "lab"}],
)
def test_runtime_option_is_rejected_on_a_fake(option):
    with pytest.raises(ValueError, match=f"`{min(option)}` is for a real IBM device"):
        IBM("fake_rome", **option)


@pytest.mark.parametrize("name", ["fake_london", "fake_rome", "fake_cairo"])
def test_fake_is_noisy_and_needs_no_account_or_journal(journal, name):
    run = IBM(name, seed=0, side_by_side=1).prepare(create_fidelity_circuit("swap", 2))
    assert 0.7 < run(np.zeros((1, 6))).item() < 0.97
    assert not journal.exists()


def test_partial_noise_model_matches_the_full_one():
    backend = FakeLondonV2()
    circuit = routing.to_qiskit(
        FlatCircuit(create_fidelity_circuit("bell", 2, "SD").bind([0.7] * 8))
    )
    (routed,) = routing.route(circuit, backend.target, backend.name)
    partial = simulated.build_aer_noise_model(routed, backend.target)
    full = NoiseModel.from_backend(backend)
    states = []
    for model in (partial, full):
        unmeasured = routed.circuit.remove_final_measurements(inplace=False)
        unmeasured.save_density_matrix()
        result = AerSimulator(method="density_matrix", noise_model=model).run(unmeasured).result()
        states.append(result.data()["density_matrix"])
    assert states[1].purity().real < 0.95
    np.testing.assert_allclose(*states, atol=1e-12)
    for qubit in routed.measured:
        assert partial._local_readout_errors[qubit,] == full._local_readout_errors[qubit,]


def test_readout_correction_reduces_the_error_on_a_fake():
    angles, expected = create_angles(8)

    def measure_error(correct_readout):
        engine = IBM("fake_rome", test="inversion", seed=0, correct_readout=correct_readout)
        return np.abs(run_request(engine, angles) - expected).mean()

    assert measure_error(True) < 0.6 * measure_error(False)


@pytest.mark.parametrize(
    "create_backend", [AerSimulator, lambda: GenericBackendV2(3, noise_info=False, seed=0)]
)
def test_seed_repeats_a_run_but_not_a_request(create_backend):
    angles = np.tile([1.5, 0, 0], (100, 1))
    engine = IBM(create_backend(), 100, seed=3)
    first = run_request(engine, angles)
    np.testing.assert_array_equal(first, run_request(IBM(create_backend(), 100, seed=3), angles))
    assert (first != run_request(engine, angles)).any()
    assert first.std() == pytest.approx(np.sqrt((1 - np.cos(0.75) ** 4) / 100), rel=0.25)


def test_fake_draws_from_exact_noise_from_the_first_request(monkeypatch):
    monkeypatch.setattr(simulated, "Sampler", None)
    assert_expected_fidelities(run_request(IBM("fake_rome", test="inversion", seed=0)))


@pytest.mark.parametrize("test", ["swap", "bell", "inversion"])
def test_exact_noise_matches_the_distribution_of_aer(monkeypatch, test):
    def sample(row_count):
        engine = IBM("fake_rome", 200, test, seed=0, side_by_side=1)
        return run_request(engine, np.tile([0.8, 0.2, 0.3], (row_count, 1)))

    drawn = sample(10_000)
    monkeypatch.setattr(simulated, "create_exact_sampler", lambda *args: None)
    from_aer = sample(100)
    assert drawn.mean() == pytest.approx(from_aer.mean(), abs=4 * drawn.std() / 10)
    assert drawn.std() == pytest.approx(from_aer.std(), rel=0.25)


def test_circuit_too_large_for_exact_noise_runs_on_aer(monkeypatch):
    module = "qc_keras.hardware.providers.qiskit.exact_sampler"
    monkeypatch.setattr(f"{module}._MAX_BYTES_PER_ROW", 0)
    monkeypatch.setattr(f"{module}.ExactSampler.draw_scores", None)
    run = IBM("fake_guadalupe", 50, "inversion").prepare(create_fidelity_circuit(feature_count=12))
    assert run(np.zeros((1, 36))).item() > 0.5


def test_gates_without_exact_noise_run_on_aer():
    backend = GenericBackendV2(3, ["rx", "ry", "cz"], noise_info=False, seed=0)
    assert_expected_fidelities(run_request(IBM(backend, 4000, seed=0)))


def test_unrouted_circuit_is_rejected():
    circuit = QuantumCircuit(5)
    circuit.cx(0, 4)
    with pytest.raises(ValueError, match=r"no cx gate on the qubits \(0, 4\)"):
        routing.check_supported(routing.RoutedCircuit(circuit), FakeLondonV2().target)


def test_circuit_wider_than_the_device_is_rejected(rng):
    with pytest.raises(ValueError, match=r"needs 9 qubits, and IBM\(fake_rome\) has 5"):
        reference.build_random_layer(rng, 8, engine=IBM("fake_rome"))


def test_quote_shows_which_test_fits_the_device(rng):
    angles = rng.uniform(size=(6, 12))
    quote = IBM("fake_rome").dry_run(
        lambda e: e.prepare(create_fidelity_circuit("swap", 4))(angles)
    )
    assert "needs 8 qubits" in quote.prices["bell"]
    assert quote.prices["inversion"].circuits == 6


def test_inversion_test_packs_at_least_as_well_as_bell(rng):
    angles = rng.uniform(size=(80, 24))
    quote = IBM("fake_fez").dry_run(lambda e: e.prepare(create_fidelity_circuit("swap", 8))(angles))
    assert quote.prices["inversion"].circuits == 10
    assert quote.prices["bell"].circuits >= 10


@pytest.mark.parametrize(("backend", "message"), [("fake_atlantis", "fake_rome"), (3.5, "float")])
def test_unknown_backend_is_rejected(backend, message):
    with pytest.raises(ValueError, match=message):
        IBM(backend)
