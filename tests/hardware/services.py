"""Fixtures that point each client at a test server, and the journal at a temporary directory."""

import json
import warnings
from pathlib import Path

import cirq
import numpy as np
import pytest
import sympy

import qc_keras as qck
from qc_keras.circuits import TESTS, FidelityCircuit, Program, ansatz_circuit
from qc_keras.exceptions import JournalReuseWarning
from qc_keras.hardware.jobs import delivery
from qc_keras.hardware.jobs.journal import read_job, serialize_job

FIXTURE_DIRECTORY = Path(__file__).parent
SHOTS = 2000

ibm_only = pytest.mark.parametrize("service", ["ibm"], indirect=True)
ionq_only = pytest.mark.parametrize("service", ["ionq"], indirect=True)


@pytest.fixture
def journal(tmp_path, monkeypatch):
    monkeypatch.setenv("QC_KERAS_JOURNAL", str(tmp_path / "journal"))
    monkeypatch.setattr(delivery, "SUBMISSION_LOOKUP_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(delivery, "INITIAL_BACKOFF_SECONDS", 0.001)
    warnings.filterwarnings("ignore", category=JournalReuseWarning)
    return tmp_path / "journal"


@pytest.fixture
def ionq(journal, monkeypatch):
    for module in ("ionq_core", "cirq_ionq", "qiskit"):
        pytest.importorskip(module)
    from tests.hardware.ionq_server import IonQServer

    warnings.filterwarnings("ignore", "base_url .* does not use HTTPS")
    with IonQServer() as server:
        monkeypatch.setenv("IONQ_API_URL", server.address)
        monkeypatch.setenv("IONQ_API_KEY", server.key)
        yield server


@pytest.fixture
def ibm(journal, monkeypatch):
    pytest.importorskip("qiskit_ibm_runtime")
    from tests.hardware.ibm_server import IBMServer

    # Whatever goes wrong, no test can reach a developer's saved account.
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService.__init__", None)
    with IBMServer() as server:
        monkeypatch.setattr(
            "qc_keras.hardware.providers.ibm.cloud.QiskitRuntimeService", server.create_service
        )
        yield server


@pytest.fixture(params=["ibm", "ionq"])
def service(request, monkeypatch):
    """A test server with `create_engine(**options)`, on which `ANGLES` make two jobs."""
    server = request.getfixturevalue(request.param)
    if request.param == "ibm":
        monkeypatch.setattr("qc_keras.hardware.providers.qiskit.routed.MAX_EXECUTIONS", 2 * SHOTS)
    else:
        monkeypatch.setattr("qc_keras.hardware.providers.ionq.target.MAX_CIRCUITS", 2)

    def create_engine(**options):
        options = {"budget": 10**6, "max_cost": 10**4, "side_by_side": 1} | options
        if request.param == "ibm":
            return qck.engines.IBM("ibm_loopback", SHOTS, "inversion", **options)
        return qck.engines.IonQ("qpu.forte-1", SHOTS, "inversion", **options)

    server.create_engine = create_engine
    return server


def create_fidelity_circuit(test="inversion", feature_count=1, ansatz="S"):
    qubits = cirq.LineQubit.range(feature_count)
    encoding = cirq.Circuit(cirq.ry(sympy.Symbol(f"x_{qubit.x}"))(qubit) for qubit in qubits)
    state = ansatz_circuit(ansatz, feature_count)
    return FidelityCircuit(Program(encoding), Program(state), TESTS[test])


def create_angles(row_count):
    """Return rows for `create_fidelity_circuit()`, and their fidelities, which all differ."""
    samples = np.linspace(0.3, 2.8, row_count)
    return np.c_[samples, np.zeros((row_count, 2))], np.cos(samples / 2) ** 2


ANGLES, EXPECTED_FIDELITIES = create_angles(4)


def run_request(engine, angles=ANGLES):
    """Run rows of `create_fidelity_circuit()` with the engine's test, as a layer would."""
    return engine._create_runner(create_fidelity_circuit(engine.test))(angles)


def assert_expected_fidelities(fidelities):
    np.testing.assert_allclose(fidelities, EXPECTED_FIDELITIES, atol=0.05)


def convert_to_format_1(journal, state):
    """Rewrite the journal with the keys of 0.1.0, in its `"open"` or `"finished"` directory."""
    example = next((FIXTURE_DIRECTORY / "journal_v1").rglob("*.jsonl"))
    keys = json.loads(example.read_text().splitlines()[0])
    directory = journal / state / "20270102-121757-2ee5946e9b51"
    directory.mkdir(parents=True)
    for path in list(journal.glob("jobs/*")):
        record = serialize_job(read_job(path)) | {"format": 1}
        if record["device"].startswith("IBM"):
            record["misreads"] = [[[0, 0]]]
        (directory / path.name).write_text(json.dumps({key: record[key] for key in keys}))
        path.unlink()
