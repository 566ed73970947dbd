import json

import pytest

from qc_keras.hardware import DeviceError
from tests.cli.test_commands import run_command, run_successfully
from tests.hardware.services import (  # noqa: F401
    assert_expected_fidelities,
    convert_to_format_1,
    ibm,
    ionq,
    ionq_only,
    journal,
    run_request,
    service,
)

# ruff: noqa: F811


def run_jobs_command(*arguments):
    return json.loads(run_successfully("jobs", *arguments, "--json").out)["jobs"]


@pytest.fixture
def queued_ids(service):
    service.is_stalled = True
    engine = service.create_engine(timeout=0.01)
    with pytest.raises(DeviceError):
        run_request(engine)
    return engine.job_ids


@ionq_only
def test_list_reads_only_the_journal(service, queued_ids):
    service.requests.clear()
    assert [line.split()[0] for line in run_successfully("jobs").out.splitlines()] == [
        "ID",
        *queued_ids,
    ]
    assert not service.requests


def test_collect_stores_results_and_bills_for_the_next_run(service, queued_ids):
    assert [job["state"] for job in run_jobs_command("collect")] == ["pending"] * 2
    service.is_stalled = False
    jobs = run_jobs_command("collect")
    assert_expected_fidelities([result for job in jobs for result in job["results"]])
    assert sum(job["billed"] for job in jobs) == pytest.approx(service.total_billed)
    service.error_statuses = dict.fromkeys(queued_ids, 404)
    assert_expected_fidelities(run_request(service.create_engine()))
    assert len(service.accepted) == 2


@pytest.mark.parametrize(("ids", "message"), [([], "--all"), (["x"], "no job 'x'")])
def test_cancel_requires_known_ids(ids, message):
    assert message in run_command("jobs", "cancel", *ids).err


@pytest.mark.parametrize("journal_format", [1, 2])
def test_only_a_cancelled_job_is_sent_again(service, queued_ids, journal, journal_format):
    if journal_format == 1:
        convert_to_format_1(journal, "open")
    run_successfully("jobs", "cancel", queued_ids[0])
    assert any(path.endswith("cancel") and queued_ids[0] in path for _, path in service.requests)
    assert [job["state"] for job in run_jobs_command()] == ["failed", "pending"]
    service.is_stalled = False
    assert_expected_fidelities(run_request(service.create_engine()))
    assert len(service.accepted) == 3


@ionq_only
def test_journal_cannot_redirect_the_key(service, queued_ids, monkeypatch):
    service.requests.clear()
    monkeypatch.setenv("IONQ_API_URL", f"{service.origin}/other")
    assert "Set IONQ_API_URL" in run_command("jobs", "collect").err
    assert not service.requests
