import cirq
import keras
import numpy as np
import pytest

import qc_keras as qck
from qc_keras.engines import IonQ
from qc_keras.hardware import DeviceError
from tests import reference
from tests.engines.conformance import EngineConformanceTests
from tests.hardware.services import (  # noqa: F401
    create_angles,
    create_fidelity_circuit,
    ionq,
    journal,
    run_request,
)

# ruff: noqa: F811

pytestmark = pytest.mark.usefixtures("ionq")


class TestLoopbackSimulator(EngineConformanceTests):
    def create_engine(self, test="swap"):
        return IonQ("simulator", 1_000_000, test)


def count_two_qubit_gates(server):
    gates = [gate["gate"] for circuit in server.circuits for gate in circuit["circuit"]]
    return gates.count("cnot") + gates.count("zz")


@pytest.mark.parametrize(("test", "gates_per_test"), [("swap", 8), ("bell", 2), ("inversion", 0)])
def test_qpu_runs_tests_side_by_side_as_quoted(rng, ionq, test, gates_per_test):
    ionq.pending_statuses = ["submitted", "ready", "started"] if test == "swap" else []
    ionq.rates["job_cost_minimum"] = 1000
    model = keras.Sequential([keras.Input((4,)), reference.build_random_layer(rng, 4)])
    x = rng.uniform(size=(13, 4))

    def predict(engine):
        return qck.with_engine(model, engine).predict(x, verbose=0)

    engine = IonQ("qpu.forte-1", 2000, test, max_cost=4000)
    price = engine.dry_run(predict).price
    np.testing.assert_allclose(predict(engine), model.predict(x, verbose=0), atol=0.1)
    (body,) = ionq.accepted
    assert price.jobs == 1
    assert price.circuits == len(ionq.circuits) == 4
    assert price.shots == engine.shots_spent == 4 * body["shots"]
    assert price.two_qubit_gates == count_two_qubit_gates(ionq) == 26 * gates_per_test
    assert price.qubits == body["input"]["qubits"]


@pytest.mark.parametrize(
    ("objective", "states_per_class", "has_dense_layer", "circuit_counts"),
    [
        # 4 samples, 3 classes, 2 angles per state and per sample, 2 shifts per angle.
        ("softmax", 1, False, [12, 48]),
        ("own_class", 1, False, [12, 16]),
        ("own_class", 2, False, [24, 16]),
        ("own_class", 1, True, [12, 16, 16]),
    ],
)
def test_step_runs_only_the_shifts_that_affect_the_loss(
    rng, ionq, objective, states_per_class, has_dense_layer, circuit_counts
):
    dense_layers = [keras.layers.Dense(2, "sigmoid")] if has_dense_layer else []
    layer = qck.layers.SwapTestPQC(3, states_per_class=states_per_class)
    model = keras.Sequential([keras.Input((2,)), *dense_layers, layer])
    layer.ansatz.angles.assign(rng.uniform(0.5, 2.5, layer.ansatz.angles.shape))
    model.compile("sgd", qck.losses.FidelityCrossentropy(objective, sharpness=5))
    x = rng.uniform(0.2, 0.8, size=(4, 2))

    def fit(engine):
        qck.with_engine(model, engine).fit(x, np.array([0, 1, 2, 0]), verbose=0)

    engine = IonQ("simulator")
    fit(engine)
    assert [len(body["input"]["circuits"]) for body in ionq.accepted] == circuit_counts
    price = engine.dry_run(fit).price
    assert (price.jobs, price.circuits) == (len(circuit_counts), sum(circuit_counts))


class InterruptAfterEpoch(keras.callbacks.Callback):
    def __init__(self, epoch):
        super().__init__()
        self.epoch = epoch
        self.angles = None

    def on_epoch_end(self, epoch, logs=None):
        if epoch == self.epoch:
            self.angles = self.model.get_weights()[-1]
            raise KeyboardInterrupt


@pytest.mark.slow
def test_interrupted_fit_resumes_to_the_same_weights(rng, ionq):
    model = keras.Sequential([keras.Input((2,)), reference.build_random_layer(rng, 2)])
    model.compile("sgd", qck.losses.FidelityCrossentropy("own_class"))
    x = rng.uniform(size=(4, 2))
    y = np.array([0, 1, 1, 0])

    def fit(*callbacks):
        with IonQ("simulator", 100, noise="forte-1") as engine:
            moved = qck.with_engine(model, engine)
            moved.fit(x, y, batch_size=2, epochs=2, shuffle=False, verbose=0, callbacks=callbacks)
        return moved.get_weights()[-1]

    for epoch in (0, 1):
        callback = InterruptAfterEpoch(epoch)
        with pytest.raises(KeyboardInterrupt):
            fit(callback)
        assert len(ionq.accepted) == 4 * (epoch + 1)
    np.testing.assert_array_equal(fit(), callback.angles)
    assert len(ionq.accepted) == 8
    assert (fit() != callback.angles).any()


@pytest.mark.parametrize(
    ("feature_count", "row_count"), [(1, 5001), (14, 1000)], ids=["circuits", "gates"]
)
def test_request_is_split_only_at_the_job_limits(ionq, feature_count, row_count):
    ionq.simulates = False
    circuit = create_fidelity_circuit("swap", feature_count)
    result = IonQ("simulator").prepare(circuit)(np.zeros((row_count, len(circuit.symbols))))
    assert result.tolist() == [0.5] * row_count
    assert len(ionq.accepted) == 2


def test_shuffled_results_are_returned_in_order():
    angles, expected = create_angles(120)
    result = run_request(IonQ("simulator", test="inversion"), angles)
    np.testing.assert_allclose(result, expected, atol=1e-9)


def test_each_noisy_job_gets_the_noise_model_and_a_new_seed(ionq):
    engine = IonQ("simulator", noise="aria-1", seed=0)
    run_request(engine)
    run_request(engine)
    first, second = (body["noise"] for body in ionq.accepted)
    assert first["model"] == "aria-1"
    assert first["seed"] != second["seed"]


def test_debias_and_address_reach_the_service(ionq, monkeypatch):
    monkeypatch.setenv("IONQ_API_URL", f"{ionq.origin}/unused")
    run_request(IonQ("qpu.forte-1", 500, debias=True, max_cost=500, address=ionq.address))
    assert ionq.accepted[0]["settings"] == {"error_mitigation": {"debiasing": True}}


def test_run_returns_bits_in_measurement_order():
    a, b, c = cirq.NamedQubit.range(3, prefix="q")
    gates = [cirq.X(a), cirq.ry(np.pi / 3)(c), cirq.I(b)]
    measured = cirq.Circuit(gates, cirq.measure(c, b, a, invert_mask=(False, True)))
    assert IonQ("simulator").run([measured, cirq.Circuit(gates)]) == [
        pytest.approx({"011": 0.75, "111": 0.25}),
        pytest.approx({"100": 0.75, "101": 0.25}),
    ]


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("forte", {}, "'simulator' or a QPU"),
        ("qpu.forte-1", {"noise": "forte-1"}, "noise model is for the simulator"),
        ("qpu.forte-1", {"shots": 10_001}, "1 to 10,000 shots"),
        ("qpu.forte-1", {"shots": 499, "debias": True}, "500 to 10,000 shots"),
    ],
)
def test_invalid_arguments_are_rejected(target, options, message):
    with pytest.raises(ValueError, match=message):
        IonQ(target, **options)


def test_circuit_wider_than_the_backend_is_rejected(ionq):
    ionq.qubit_counts["qpu.forte-1"] = 2
    with pytest.raises(ValueError, match=r"needs 3 qubits.* takes 2"):
        IonQ("qpu.forte-1").prepare(create_fidelity_circuit("swap"))


def test_retired_backend_gets_no_job(ionq):
    ionq.status = "retired"
    with pytest.raises(DeviceError, match="is retired"):
        run_request(IonQ("qpu.forte-1", 10, "inversion", max_cost=100))
    assert not ionq.accepted


def test_failure_after_acceptance_names_its_reason():
    with pytest.raises(DeviceError, match="InvalidInput: Unknown noise model"):
        run_request(IonQ("simulator", noise="nonsense"))
