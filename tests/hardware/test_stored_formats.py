"""Journals and quotes stay compatible. Release 0.2.0 produced every expected value here."""

import json
import shutil

import cirq
import numpy as np
import pytest

from qc_keras.engines import IBM, IonQ
from qc_keras.hardware import DeviceError
from qc_keras.hardware.jobs.journal import DiskJournal, read_job
from tests.hardware import services
from tests.hardware.services import (  # noqa: F401
    FIXTURE_DIRECTORY,
    SHOTS,
    assert_expected_fidelities,
    convert_to_format_1,
    create_fidelity_circuit,
    ibm,
    ionq,
    journal,
    run_request,
    service,
)
from tests.reference import requires_module

# ruff: noqa: F811

ANGLES = np.array([[0.25, 0.5, 0.75], [1.0, 1.25, 1.5]])
#: An IonQ request's key includes the address, and a test server's port varies.
PINNED_ADDRESS = "http://127.0.0.1:9/v0.4"


def read_records(journal):
    (path,) = journal.rglob("*.jsonl")
    return [json.loads(line) for line in path.read_text().splitlines()]


def pin_address(engine):
    """Hash `PINNED_ADDRESS` into the keys, while the requests still go to the test server."""
    engine._device.identity[1] = PINNED_ADDRESS
    return engine


@pytest.mark.parametrize(
    ("backend", "test", "options", "expected"),
    [
        ("ibm_loopback", "swap", {}, "310d8554db9fa977613b35599e5c420d"),
        ("ibm_loopback", "bell", {}, "a28b5028fb3b77b94f36c7fb4e29d7b0"),
        (
            "ibm_loopback",
            "inversion",
            {"correct_readout": False, "twirling": True, "dynamical_decoupling": True},
            "0a87a1375965c998a762c4a2602ad213",
        ),
        ("fake_rome", "inversion", {}, "e6b13f97b7b8279c46978ab4b5ef53b8"),
    ],
)
def test_ibm_request_key_is_stable(ibm, journal, backend, test, options, expected):
    engine = IBM(backend, 100, test, journal=journal, side_by_side=1, **options)
    engine.prepare(create_fidelity_circuit(test))(ANGLES)
    assert read_records(journal)[0]["request"] == expected


@requires_module("qiskit_ibm_runtime")
def test_third_party_request_key_is_stable(journal):
    from qiskit.providers.basic_provider import BasicSimulator

    run_request(IBM(BasicSimulator(), 100, "inversion", journal=journal), ANGLES)
    assert read_records(journal)[0]["request"] == "dbce2772e9d8dea368608cd59687b375"


@pytest.mark.parametrize(
    ("target", "options", "expected"),
    [
        ("qpu.forte-1", {"shots": 500, "debias": True}, "84553acf127fbce1db4919ef294526e8"),
        ("simulator", {"shots": 100, "noise": "forte-1"}, "38a55321aac7ecce2ccd47759267db4c"),
    ],
)
def test_ionq_request_key_is_stable(ionq, journal, target, options, expected):
    engine = pin_address(IonQ(target, budget=10**4, **options))
    engine.prepare(create_fidelity_circuit("swap"))(ANGLES)
    assert read_records(journal)[0]["request"] == expected


def test_ionq_circuit_request_key_is_stable(ionq, journal):
    a, b = cirq.LineQubit.range(2)
    circuit = cirq.Circuit(cirq.H(a), cirq.CNOT(a, b), cirq.rx(0.5)(b), cirq.measure(a, b, key="m"))
    pin_address(IonQ("simulator", 100)).run([circuit])
    assert read_records(journal)[0]["request"] == "fde6241f0638893c4d13a2c2f895b285"


def test_ibm_journal_records_are_stable(ibm, journal):
    results = run_request(IBM("ibm_loopback", 100, "inversion"), ANGLES)
    first, *updates = read_records(journal)
    assert first.pop("name").startswith("qck-")
    assert isinstance(first.pop("sent_at"), float)
    assert first == {
        "format": 2,
        "request": "19c588aa8985cb69385d9e1dfa740c16",
        "device": "IBM(ibm_loopback)",
        "slots": [[0], [1]],
        "shots": 100,
        "source": {
            "vendor": "ibm",
            "name": "ibm_loopback",
            "instance": None,
            "correct_readout": True,
            "twirling": False,
        },
        "test": "inversion",
        "measured": [[15]],
        "misreads": None,
        "generation": 0,
        "unit": "QPU seconds",
        "estimate": 3,
        "limit": 19,
        "billed": None,
        "id": None,
        "results": None,
        "failure": None,
        "is_delivered": False,
    }
    assert updates == [
        {"id": "job0"},
        {"results": results.tolist()},
        {"billed": 2, "unit": "QPU seconds"},
        {"is_delivered": True},
    ]
    assert [register.name for register in ibm.items[0].circuit.cregs] == ["lane0"]


def test_ionq_journal_source_is_stable(ionq, journal):
    run_request(IonQ("qpu.forte-1", 100, "inversion", max_cost=100), ANGLES)
    expected = {"vendor": "ionq", "name": "qpu.forte-1", "address": ionq.address}
    assert read_records(journal)[0]["source"] == expected


def test_quote_dict_is_stable(ionq):
    quote = IonQ("qpu.forte-1", 100, "inversion").dry_run(lambda e: run_request(e, ANGLES))
    common = {"jobs": 1, "circuits": 1, "shots": 100, "fidelities": 2, "reused_jobs": 0}
    assert quote.to_dict() == {
        "device": "IonQ(qpu.forte-1)",
        "test": "inversion",
        "prices": {
            "swap": {**common, "two_qubit_gates": 8, "qubits": 6, "cost": 25.79},
            "bell": {**common, "two_qubit_gates": 2, "qubits": 4, "cost": 25.79},
            "inversion": {**common, "two_qubit_gates": 0, "qubits": 2, "cost": 25.79},
        },
        "unit": "usd",
        "margin": 1.0,
    }


@requires_module("qiskit_ibm_runtime")
@pytest.mark.parametrize("version", [1, 2])
def test_stored_journal_is_reused(journal, version):
    shutil.copytree(FIXTURE_DIRECTORY / f"journal_v{version}", journal)
    (job,) = (job for job in DiskJournal(journal).list_jobs() if job.results)
    engine = IBM("fake_rome", SHOTS, "inversion", journal=journal)
    results = run_request(engine, services.ANGLES.round(1))
    assert results.tolist() == [job.results_by_row[row] for row in range(4)]


def test_format_1_keeps_a_pending_job():
    jobs = map(read_job, (FIXTURE_DIRECTORY / "journal_v1").rglob("*.jsonl"))
    assert sorted((bool(job.id), job.is_pending) for job in jobs) == [(True, False), (True, True)]


def test_finished_jobs_of_format_1_are_reused(service, journal):
    run_request(service.create_engine())
    convert_to_format_1(journal, "finished")
    assert_expected_fidelities(run_request(service.create_engine()))
    assert len(service.accepted) == 2


def test_queued_jobs_of_format_1_are_collected(service, journal):
    service.is_stalled = True
    with pytest.raises(DeviceError, match="Timed out"):
        run_request(service.create_engine(timeout=0.01))
    convert_to_format_1(journal, "open")
    service.is_stalled = False
    assert_expected_fidelities(run_request(service.create_engine()))
    assert len(service.accepted) == 2
