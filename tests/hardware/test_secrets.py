"""No serialized form and no error of an engine holds a key."""

import pickle
import traceback
import zipfile
from types import SimpleNamespace

import cloudpickle
import joblib
import keras
import numpy as np
import pytest

import qc_keras as qck
from qc_keras.engines import Native, Sampler
from qc_keras.hardware import BudgetError, DeviceError
from tests.hardware.loopback import LoopbackServer
from tests.hardware.paid_engines import RemoteEngine, RemoteSampler, provider  # noqa: F401
from tests.hardware.services import (  # noqa: F401
    ibm,
    ionq,
    ionq_only,
    journal,
    run_request,
    service,
)

# ruff: noqa: F811

KEY = LoopbackServer.key
X = np.array([[0.1, 0.2], [0.9, 0.7], [0.2, 0.1], [0.8, 0.9]])
Y = np.array([0, 1, 0, 1])


def assert_pickles_hold_no_key(value):
    for dumps in (pickle.dumps, cloudpickle.dumps):
        assert KEY.encode() not in dumps(value)


def assert_error_holds_no_key(error):
    assert error.__context__ is None
    assert KEY not in "".join(traceback.format_exception(error))
    assert_pickles_hold_no_key(error)


def test_used_engine_serializes_without_its_key(provider):
    engine = provider.create_engine(budget=10**6)
    run_request(engine)
    kernel = qck.FidelityKernel("dual", engine)
    kernel(X[:1])
    for value in (engine, kernel, qck.QuClassiClassifier(engine=engine)):
        assert_pickles_hold_no_key(value)
        assert KEY not in repr(value)
    assert KEY not in str(engine.get_config())


def test_saved_model_holds_no_key(provider, tmp_path):
    layer = qck.layers.SwapTestPQC(2, engine=provider.create_engine(budget=10**6))
    qck.Sequential([keras.Input((2,)), layer]).save(tmp_path / "model.keras")
    with zipfile.ZipFile(tmp_path / "model.keras") as archive:
        assert not any(KEY.encode() in archive.read(name) for name in archive.namelist())


def test_fitted_estimator_unpickles_without_key_or_budget():
    fitted = qck.QuClassiClassifier(recipe="paper", epochs=1, random_state=0).fit(X, Y)
    remote = fitted.with_engine(Sampler(RemoteSampler(), 10, budget=10**6))
    remote.predict(X)
    assert_pickles_hold_no_key(remote)
    loaded = pickle.loads(pickle.dumps(remote))
    with pytest.raises(BudgetError, match="with_engine"):
        loaded.predict(X)
    np.testing.assert_allclose(loaded.with_engine(Native()).fidelities(X), fitted.fidelities(X))


def test_cirq_ionq_sampler_pickles_without_its_key(ionq):
    import cirq_ionq

    client = cirq_ionq.Service(remote_host=ionq.address, api_key=KEY)
    assert_pickles_hold_no_key(Sampler(client.sampler(target="qpu"), budget=10))


def test_engine_declared_free_pickles_without_its_key():
    engine = Sampler(RemoteSampler())
    engine.is_paid = False
    assert_pickles_hold_no_key(engine)


def test_noise_of_a_live_backend_pickles_without_its_key(ibm):
    assert_pickles_hold_no_key(Native(noise=ibm.create_service().backend("ibm_loopback")))


def test_samplers_with_omitted_clients_have_different_cache_keys():
    first = Sampler(RemoteSampler())
    second = Sampler(RemoteSampler())
    assert joblib.hash(first) == joblib.hash(first) != joblib.hash(second)


class ReconnectingEngine(RemoteEngine):
    def __getstate__(self):
        return {**vars(self), "client": None}


def test_subclass_with_its_own_state_unpickles_as_itself_without_a_budget():
    engine = pickle.loads(pickle.dumps(ReconnectingEngine(RemoteSampler(), 10, budget=100)))
    assert isinstance(engine, ReconnectingEngine)
    assert engine.budget == 0


@pytest.mark.parametrize("provider", ["qiskit", "sampler", "subclass"], indirect=True)
@pytest.mark.parametrize("location", ["message", "attribute", "cause"])
def test_error_of_a_client_is_raised_without_its_key(provider, location):
    def fail(*args, **kwargs):
        error = ConnectionError(f"Unknown key {KEY}" if location == "message" else "Unknown key")
        if location == "attribute":
            error.request = SimpleNamespace(headers={"Authorization": f"Bearer {KEY}"})
        raise error from ValueError(KEY if location == "cause" else "")

    provider.service.run = fail
    provider.service.run_sweep = fail
    with pytest.raises(DeviceError, match="Unknown key") as error:
        run_request(provider.create_engine(budget=10**6))
    assert_error_holds_no_key(error.value)


def test_error_without_a_key_keeps_its_type():
    def fail(*args):
        raise TimeoutError

    sampler = RemoteSampler()
    sampler.run_sweep = fail
    with pytest.raises(TimeoutError):
        run_request(Sampler(sampler, budget=10**6))


def test_misplaced_client_is_not_quoted():
    client = SimpleNamespace(api_key=KEY)
    for create in (Sampler, lambda engine: qck.layers.SwapTestPQC(2, engine=engine)):
        with pytest.raises(TypeError, match="SimpleNamespace") as error:
            create(client)
        assert KEY not in str(error.value)


def test_key_reaches_no_error_log_or_journal(service, journal, caplog):
    caplog.set_level("DEBUG", "qc_keras")
    engine = service.create_engine()
    run_request(engine)
    service.key = "another"  # the server now quotes the old key in its errors
    with pytest.raises(DeviceError, match="Unknown credentials") as error:
        run_request(engine)
    assert_error_holds_no_key(error.value)
    assert KEY not in caplog.text
    assert not any(KEY in path.read_text() for path in journal.rglob("*.jsonl"))


@ionq_only
@pytest.mark.parametrize("key", ["", "two\nlines"])
def test_missing_or_malformed_key_is_not_quoted(service, monkeypatch, key):
    monkeypatch.setenv("IONQ_API_KEY", key)
    with pytest.raises(DeviceError, match=r"^Set the environment variable IONQ_API_KEY"):
        run_request(service.create_engine())
    assert not service.requests


@ionq_only
def test_key_follows_no_link_to_another_origin(service):
    from tests.hardware.ionq_server import IonQServer

    with IonQServer() as other:
        service.results_origin = other.origin
        with pytest.raises(DeviceError, match="key will not be sent"):
            run_request(service.create_engine())
    assert not other.requests
