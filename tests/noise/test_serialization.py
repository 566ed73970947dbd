"""Parsing, configs and pickles of noise models. These tests do not import Keras."""

import io
import json
import pickle

import cirq
import pytest

from qc_keras.noise import AllToAll, Calibrated, as_noise, deserialize_noise, serialize_noise
from tests.hardware.services import create_fidelity_circuit, ibm, journal  # noqa: F401

# ruff: noqa: F811


class ResetAfterEachGate(cirq.NoiseModel):
    def noisy_operation(self, operation):
        return [operation, cirq.reset(operation.qubits[0])]


class ModuleRecordingUnpickler(pickle.Unpickler):
    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.packages = set()

    def find_class(self, module, name):
        self.packages.add(module.partition(".")[0])
        return super().find_class(module, name)


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        ("depolarise:0.1", "depolarize:0.01"),
        ("depolarize:2", "from 0 to 1"),
        ("depolarize:high", "Received: 'depolarize:high'"),
        (0.1, "Received: 'float'"),
        ("all-to-all:0.1,0.9,0", "two_qubit"),
        (cirq.depolarize(0.1, n_qubits=2), "single qubit gate"),
    ],
)
def test_invalid_noise_raises(noise, message):
    with pytest.raises(ValueError, match=message):
        as_noise(noise)


@pytest.mark.parametrize(
    ("text", "kind", "keys"),
    [
        ("ionq-2019", "AllToAll", ["one_qubit", "two_qubit", "readout", "over_rotation"]),
        ("bit_flip:0.1", "CirqNoise", ["name", "cirq_json", "circuits"]),
        ("fake_rome", "Calibrated", ["backend", "over_rotation", "correct_readout"]),
    ],
)
def test_config_round_trips_with_fixed_kind_and_keys(text, kind, keys):
    if kind == "Calibrated":
        pytest.importorskip("qiskit_ibm_runtime")
    config = json.loads(json.dumps(serialize_noise(as_noise(text))))
    assert config["kind"] == kind
    assert list(config["options"]) == keys
    assert serialize_noise(deserialize_noise(config)) == config


def test_unknown_kind_raises():
    with pytest.raises(ValueError, match="Received: kind='Crosstalk'"):
        deserialize_noise({"kind": "Crosstalk", "options": {}})


def test_subclass_cannot_be_serialized():
    class Subclass(AllToAll):
        pass

    with pytest.raises(TypeError, match="Received: Subclass"):
        serialize_noise(Subclass())


def test_restored_python_model_rejects_another_circuit():
    noise = as_noise(ResetAfterEachGate())
    original = noise.build_noisy_circuit(create_fidelity_circuit("bell"), 1)
    restored = deserialize_noise(serialize_noise(noise))
    assert (
        restored.build_noisy_circuit(create_fidelity_circuit("bell"), 1).to_json()
        == original.to_json()
    )
    with pytest.raises(ValueError, match="pass the original model"):
        restored.build_noisy_circuit(create_fidelity_circuit("swap"), 1)


def test_pickled_noise_of_real_backend_contains_no_backend_or_token(ibm):
    service = ibm.create_service()
    noise = Calibrated(service.backend("ibm_loopback"))
    noise.get_contraction_plan(create_fidelity_circuit(), 1, 1)
    data = pickle.dumps(noise)
    assert service.active_account()["token"].encode() not in data
    unpickler = ModuleRecordingUnpickler(data)
    assert unpickler.load().get_config() == noise.get_config()
    assert unpickler.packages <= {"qc_keras", "numpy"}
