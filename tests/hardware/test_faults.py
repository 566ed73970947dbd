"""Every fault ends in the correct result or a clear error, and never in a second paid job."""

import errno
import itertools
import multiprocessing
import os
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from qc_keras.engines import IonQ
from qc_keras.exceptions import JournalReuseWarning
from qc_keras.hardware import BudgetError, DeviceError
from qc_keras.hardware.jobs import delivery
from qc_keras.hardware.jobs.journal import read_job
from tests.hardware.services import (  # noqa: F401
    ANGLES,
    SHOTS,
    assert_expected_fidelities,
    ibm,
    ibm_only,
    ionq,
    ionq_only,
    journal,
    run_request,
    service,
)

# ruff: noqa: F811


def run_until_interrupted(service, request_count=1):
    """Return the results of a session that Ctrl-C ends."""
    with pytest.raises(KeyboardInterrupt), service.create_engine() as engine:
        results = [run_request(engine) for _ in range(request_count)]
        raise KeyboardInterrupt
    return results


@pytest.mark.parametrize("faults", [[429, 429], ["accept-then-502"], [429, "accept-then-502"]])
def test_lost_or_rate_limited_submission_is_accepted_once(service, faults):
    service.faults = list(faults)
    engine = service.create_engine()
    assert_expected_fidelities(run_request(engine))
    assert not service.faults
    assert len(service.accepted) == 2
    assert engine.shots_spent == 4 * SHOTS


@pytest.mark.parametrize("faults", [[None, 502], [503, 429]])
def test_only_a_new_run_repeats_an_unconfirmed_paid_submission(service, faults):
    service.faults = list(faults)
    with pytest.raises(DeviceError, match="was not sent again"):
        run_request(service.create_engine())
    assert len(service.accepted) == faults.count(None)

    engine = service.create_engine()
    assert_expected_fidelities(run_request(engine))
    assert not service.faults
    assert len(service.accepted) == 2
    assert engine.shots_spent == 4 * SHOTS


@ionq_only
def test_timed_out_submission_is_found_when_listed_late(service, monkeypatch):
    monkeypatch.setattr("qc_keras.hardware.providers.ionq.client.REQUEST_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(delivery, "SUBMISSION_LOOKUP_TIMEOUT_SECONDS", 3)
    service.faults = ["accept-then-hang"]
    service.empty_listing_count = 2
    assert_expected_fidelities(run_request(service.create_engine()))
    assert len(service.accepted) == 2


@pytest.mark.parametrize("status", [400, 429])
def test_persistent_rejection_costs_nothing(service, status):
    service.faults = [status] * 20
    engine = service.create_engine()
    with pytest.raises(DeviceError, match=str(status)):
        run_request(engine)
    assert engine.shots_spent == 0
    assert not service.accepted


@ibm_only
@pytest.mark.parametrize("statuses", [{"/usage": 403}, {"/status": 400}, {"/jobs": 401}])
def test_rejection_up_to_submission_names_its_cause_and_costs_nothing(service, statuses):
    service.error_statuses = statuses
    engine = service.create_engine()
    with pytest.raises(DeviceError, match="Out of order"):
        run_request(engine)
    assert engine.shots_spent == engine.cost == len(service.accepted) == 0
    service.error_statuses = {}
    assert_expected_fidelities(run_request(engine))


def test_retry_after_sets_the_delay_up_to_a_maximum(service, monkeypatch):
    delays = []
    monkeypatch.setattr(delivery, "time", SimpleNamespace(sleep=delays.append, time=time.time))
    service.faults = [(429, 150), None, (429, 5000)]
    engine = service.create_engine()
    with pytest.raises(DeviceError, match="pause of 5,000 s"):
        run_request(engine)
    assert delays == [150]
    assert engine.shots_spent == 2 * SHOTS


def test_jobs_that_exceed_the_timeout_are_collected_later(service):
    service.is_stalled = True
    with pytest.raises(DeviceError, match=r"Timed out.*same command again collects"):
        run_request(service.create_engine(timeout=0.01))
    assert len(service.accepted) == 2
    service.is_stalled = False
    with pytest.warns(JournalReuseWarning):
        assert_expected_fidelities(run_request(service.create_engine()))
    assert len(service.accepted) == 2


def test_only_the_failed_job_is_sent_again(service):
    service.faults = [None, "fail"]
    with pytest.raises(DeviceError, match=r"(?s)did not finish: .*(ion was lost|warmed up)"):
        run_request(service.create_engine())
    assert_expected_fidelities(run_request(service.create_engine()))
    assert len(service.accepted) == 3


@ionq_only
@pytest.mark.parametrize("failure", [{"code": "New", "message": "Power cut"}, "Power cut"])
def test_finished_circuits_of_a_failed_job_are_reused(service, failure):
    service.faults = ["fail"]
    service.circuits_before_failure = 1
    service.failure = failure
    with pytest.raises(DeviceError, match=r"Power cut\. 1 of its 2 results were kept"):
        run_request(service.create_engine())
    engine = service.create_engine()
    engine.accept(engine.dry_run(run_request))
    assert_expected_fidelities(run_request(engine))
    assert [len(body["input"]["circuits"]) for body in service.accepted] == [2, 2, 1]


@ionq_only
def test_results_without_circuit_names_raise(service):
    service.reports_child_names = False
    with pytest.raises(DeviceError, match="cannot be matched"):
        run_request(service.create_engine())


@ionq_only
@pytest.mark.parametrize("missing_feature", ["filters", "listing", "aggregate"])
def test_results_need_no_undocumented_feature(service, missing_feature):
    if missing_feature == "filters":
        service.applies_filters = False
    elif missing_feature == "listing":
        service.list_jobs = lambda query: {"jobs": None}
    else:
        service.error_statuses = {"/aggregated": 404}
    assert_expected_fidelities(run_request(service.create_engine()))


def kill_process_at_step(service, fatal_step):
    """Run a request, counting a step before and after each disk write and HTTP request."""
    import httpx

    steps = itertools.count()

    def advance():
        if next(steps) == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def wrap(function):
        def call(*args, **kwargs):
            advance()
            result = function(*args, **kwargs)
            advance()
            return result

        return call

    os.fsync = wrap(os.fsync)
    httpx.Client.send = wrap(httpx.Client.send)
    run_request(service.create_engine())


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.slow
@ionq_only
def test_kill_at_any_step_loses_no_job(service, journal):
    context = multiprocessing.get_context("fork")
    for step in range(100):
        service.accepted.clear()
        shutil.rmtree(journal, ignore_errors=True)
        child = context.Process(target=kill_process_at_step, args=(service, step))
        child.start()
        child.join()
        with service.create_engine() as engine:
            assert_expected_fidelities(run_request(engine))
        assert len(service.accepted) == 2, step
        if child.exitcode != -signal.SIGKILL:
            break
    assert child.exitcode == 0
    assert step > 20


def test_new_engine_replays_each_request_and_then_draws_new_shots(service):
    first, second = run_until_interrupted(service, request_count=2)
    assert (first != second).any()
    with service.create_engine(side_by_side=3) as engine:
        np.testing.assert_array_equal([run_request(engine), run_request(engine)], [first, second])
        assert len(service.accepted) == 4
        assert (run_request(engine) != first).any()


def test_identical_request_is_reused_without_any_allowance(service):
    expected = run_request(service.create_engine())
    engine = service.create_engine(budget=0, max_cost=0)
    with pytest.warns(JournalReuseWarning, match="not paid for again.*fresh=True"):
        np.testing.assert_array_equal(run_request(engine), expected)
    assert engine.cost == 0
    assert len(service.accepted) == 2


def test_fresh_shots_replace_the_earlier_ones(service):
    first = run_request(service.create_engine())
    fresh = run_request(service.create_engine(fresh=True))
    assert (fresh != first).any()
    np.testing.assert_array_equal(run_request(service.create_engine()), fresh)
    assert len(service.accepted) == 4


def test_free_simulator_always_draws_new_shots(ionq):
    engines = [IonQ("simulator", 99, "inversion", noise="forte-1") for _ in range(3)]
    with engines[0]:
        results = {tuple(run_request(engine)) for engine in engines[:2]}
    results.add(tuple(run_request(engines[2])))
    assert len(results) == len(ionq.accepted) == 3


@ionq_only
def test_unrelated_run_preserves_the_jobs_of_an_interrupted_one(service):
    (expected,) = run_until_interrupted(service)
    with service.create_engine() as other:
        run_request(other, ANGLES + 0.1)
    np.testing.assert_array_equal(run_request(service.create_engine()), expected)


@ionq_only
def test_concurrent_identical_runs_pay_once(service):
    with ThreadPoolExecutor(4) as pool:
        results = set(pool.map(lambda _: tuple(run_request(service.create_engine())), range(4)))
    assert len(results) == 1
    assert len(service.accepted) == 2


@ionq_only
@pytest.mark.parametrize("complete_line_count", [1, 2])
def test_truncated_journal_line_costs_nothing(service, journal, complete_line_count):
    (expected,) = run_until_interrupted(service)
    for path in journal.rglob("*.jsonl"):
        lines = path.read_text().splitlines()
        path.write_text("\n".join([*lines[:complete_line_count], lines[complete_line_count][:9]]))
    np.testing.assert_array_equal(run_until_interrupted(service)[0], expected)
    assert len(service.accepted) == 2
    assert [len(read_job(path).results) for path in journal.rglob("*.jsonl")] == [2, 2]


@ionq_only
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 2', '"format": 3', "Upgrade"),
        ("{", "", "damaged"),
        ('"limit"', '"unknown_key"', "damaged"),
    ],
)
def test_unreadable_journal_entry_is_not_paid_for_again(service, journal, old, new, message):
    run_until_interrupted(service)
    for path in journal.rglob("*.jsonl"):
        path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(ValueError, match=message):
        run_request(service.create_engine())
    assert len(service.accepted) == 2


@ionq_only
@pytest.mark.parametrize("max_writes", range(6))
def test_full_disk_stops_the_run_and_loses_no_job(service, monkeypatch, max_writes):
    write_indices = itertools.count()
    original_open = Path.open

    def open_on_full_disk(path, mode="r", *args, **kwargs):
        if mode == "ab" and next(write_indices) >= max_writes:
            original_open(path, mode).close()
            raise OSError(errno.ENOSPC, "No space left on device")
        return original_open(path, mode, *args, **kwargs)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        patch.setattr(Path, "open", open_on_full_disk)
        run_request(service.create_engine())
    assert len(service.accepted) == min(2, (max_writes + 1) // 2)
    assert_expected_fidelities(run_request(service.create_engine()))
    assert len(service.accepted) == 2


def test_engine_replays_its_requests_after_its_budget_is_raised(service):
    engine = service.create_engine(budget=7 * SHOTS)
    first = run_request(engine)
    with pytest.raises(BudgetError, match="budget=16000") as error:
        run_request(engine)
    engine.budget = error.value.needed
    np.testing.assert_array_equal(run_request(engine), first)
    assert_expected_fidelities(run_request(engine))
    assert len(service.accepted) == 4
    assert engine.shots_spent == 8 * SHOTS


@ionq_only
def test_repeating_a_run_that_exceeded_its_budget_spends_no_more(service):
    for _ in range(2):
        engine = service.create_engine(budget=4 * SHOTS)
        run_request(engine)
        with pytest.raises(BudgetError):
            run_request(engine, ANGLES + 0.1)
    assert len(service.accepted) == 2
