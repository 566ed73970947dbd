"""Backends and samplers from other providers."""

from types import SimpleNamespace

import pytest

from qc_keras.engines import IBM, Sampler
from qc_keras.hardware import DeviceError
from tests.hardware.services import assert_expected_fidelities, journal, run_request  # noqa: F401

pytest.importorskip("qiskit_ibm_runtime")

from qiskit.providers import JobStatus
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.quantum_info import Statevector

from tests.hardware.qiskit_backend import ThirdPartyBackend

pytestmark = pytest.mark.usefixtures("journal")


@pytest.mark.parametrize(
    ("architecture", "test", "side_by_side", "job_count"),
    [("line", "swap", None, 2), ("ions", "swap", None, 2), ("line", "bell", 2, 1)],
)
def test_circuits_are_routed_to_the_native_gates(architecture, test, side_by_side, job_count):
    backend = ThirdPartyBackend(architecture)
    engine = IBM(backend, 4000, test, side_by_side=side_by_side, budget=16_000)
    assert_expected_fidelities(run_request(engine))
    assert len(backend.results) == job_count


def test_queued_jobs_are_retrieved_by_a_later_run():
    backend = ThirdPartyBackend("line")
    backend.status = JobStatus.QUEUED
    with pytest.raises(DeviceError, match="Timed out"):
        run_request(IBM(backend, 4000, budget=16_000, timeout=0.01))
    backend.status = JobStatus.DONE
    assert_expected_fidelities(run_request(IBM(backend, 4000)))
    assert len(backend.results) == 2


def test_max_cost_is_rejected_without_prices():
    with pytest.raises(ValueError, match="gives no prices"):
        IBM(ThirdPartyBackend("line"), max_cost=5)


def test_qiskit_simulator_is_free():
    engine = IBM(BasicSimulator(), 4000, seed=0)
    assert not engine.is_paid
    assert_expected_fidelities(run_request(engine))


def test_qiskit_simulator_with_a_replaced_run_is_paid():
    def run(*args, **kwargs):
        pytest.fail("The backend was called.")

    patched = BasicSimulator()
    patched.run = run
    subclass = type("Proxy", (BasicSimulator,), {"run": run})
    assert IBM(patched).is_paid
    assert IBM(subclass()).is_paid


def test_cirq_ionq_sampler_runs_the_lowered_swap_test():
    cirq_ionq = pytest.importorskip("cirq_ionq")
    pytest.importorskip("ionq_core")
    from tests.hardware.ionq_server import to_qiskit

    def create_job(circuit, repetitions, target):
        body, *_ = vars(cirq_ionq.Serializer().serialize_single_circuit(circuit)).values()
        state = Statevector(to_qiskit(body["circuit"], [0, 1, 2])).reverse_qargs()
        probabilities = dict(enumerate(state.probabilities()))
        result = cirq_ionq.SimulatorResult(probabilities, 3, {"test": [0]}, repetitions)
        return SimpleNamespace(results=lambda: [result])

    sampler = cirq_ionq.Sampler(SimpleNamespace(create_job=create_job), "qpu.forte-1", seed=0)
    assert_expected_fidelities(run_request(Sampler(sampler, 4000, budget=16_000)))
