import json

import cirq
import pytest

from qc_keras import engines
from qc_keras.hardware.jobs.device import Device
from tests.reference import requires_module


@pytest.mark.parametrize(
    ("create_engine", "runs_circuits", "is_paid"),
    [
        (lambda: engines.Native(10, 3, "bell", "mps"), False, False),
        pytest.param(lambda: engines.TFQ(10), True, False, marks=pytest.mark.tfq),
        pytest.param(
            lambda: engines.IBM("fake_rome", 10), True, False, marks=requires_module("qiskit_aer")
        ),
        pytest.param(
            lambda: engines.IBM("ibm_fez", budget=5, twirling=True),
            True,
            True,
            marks=requires_module("qiskit_aer"),
        ),
        pytest.param(
            lambda: engines.IonQ("qpu.forte-1", debias=True, address="http://127.0.0.1:9"),
            True,
            True,
            marks=requires_module("ionq_core"),
        ),
    ],
)
def test_config_round_trip_preserves_capabilities(create_engine, runs_circuits, is_paid):
    engine = create_engine()
    restored = type(engine).from_config(json.loads(json.dumps(engine.get_config())))
    assert (restored.runs_circuits, restored.is_paid) == (runs_circuits, is_paid)
    assert restored.get_config() == engine.get_config()
    assert repr(restored) == repr(engine)


def test_device_is_paid_by_default():
    device = type("MinimalDevice", (Device,), dict.fromkeys(Device.__abstractmethods__))()
    assert device.is_paid
    assert device.fetch_default_budget() is None


def test_sampler_that_is_not_a_simulator_is_paid():
    assert engines.Sampler(cirq.ZerosSampler()).is_paid
