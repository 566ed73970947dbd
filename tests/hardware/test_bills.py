"""Costs, receipts and quotas, in the unit that each service bills."""

import keras
import numpy as np
import pytest

import qc_keras as qck
from qc_keras.engines import IonQ
from qc_keras.hardware import BudgetError, DeviceError
from tests.hardware.services import (  # noqa: F401
    SHOTS,
    assert_expected_fidelities,
    create_angles,
    ibm,
    ibm_only,
    ionq,
    journal,
    run_request,
    service,
)

# ruff: noqa: F811


def test_ionq_bills_the_quoted_price(ionq):
    engine = IonQ("qpu.forte-1", SHOTS, "inversion")
    quote = engine.dry_run(run_request)
    engine.accept(quote)
    assert_expected_fidelities(run_request(engine))
    assert quote.price.cost == engine.cost == ionq.total_billed == 25.79
    assert quote.unit == "usd"


@pytest.mark.parametrize(("minimum_charge", "circuit_count"), [(0, 16), (2.5, 4), (1000, 2)])
def test_packing_stops_where_it_no_longer_lowers_the_bill(ionq, minimum_charge, circuit_count):
    # One partition's three gates cost 0.63 at these shots.
    ionq.rates["job_cost_minimum"] = minimum_charge
    angles, expected = create_angles(16)
    engine = IonQ("qpu.forte-1", 1280, "inversion", max_cost=2000)
    np.testing.assert_allclose(run_request(engine, angles), expected, atol=0.06)
    assert len(ionq.circuits) == circuit_count
    assert engine.cost == pytest.approx(ionq.total_billed)


def test_request_over_max_cost_sends_none_of_its_jobs(service):
    engine = service.create_engine()
    engine.max_cost = 0.9 * engine.dry_run(run_request).price.cost
    with pytest.raises(BudgetError, match="max_cost=") as error:
        run_request(engine)
    assert "budget" not in str(error.value)
    assert not service.accepted


def test_receipt_reports_the_bill(service):
    engine = service.create_engine()
    engine.max_cost = engine.dry_run(run_request).price.cost
    run_request(engine)
    assert engine.cost == pytest.approx(service.total_billed)
    assert "billed at" in engine.receipt()


def test_jobs_in_the_journal_are_quoted_at_no_cost(service):
    run_request(service.create_engine())
    price = service.create_engine().dry_run(run_request).price
    assert (price.cost, price.jobs, price.reused_jobs) == (0, 0, 2)


def test_estimate_replaces_a_missing_bill(service):
    service.error_statuses = {"/cost": 404, "/metrics": 404}
    # IBM's calibration lookup also reads /metrics.
    options = {"correct_readout": False} if hasattr(service, "batches") else {}
    engine = service.create_engine(**options)
    assert_expected_fidelities(run_request(engine))
    assert engine.cost > 0
    assert "estimated at" in engine.receipt()


def test_keyboard_interrupt_reports_the_queued_jobs(service, monkeypatch, capsys):
    def raise_interrupt(self, condition):
        raise KeyboardInterrupt

    monkeypatch.setattr("qc_keras.hardware.jobs.device.Device.wait_until", raise_interrupt)
    engine = service.create_engine()
    model = qck.Sequential([keras.Input((2,)), qck.layers.SwapTestPQC(2, engine=engine)])
    with pytest.raises(KeyboardInterrupt):
        model.predict(np.array([[0.2, 0.3], [0.6, 0.7]]), verbose=0)
    assert len(engine.job_ids) == 2
    assert f"still queued on {engine.name}: {', '.join(engine.job_ids)}" in capsys.readouterr().err


@ibm_only
@pytest.mark.parametrize(("max_cost", "expected_seconds"), [(11, 5), (None, 22)])
def test_each_ibm_job_has_a_maximum_execution_time(service, max_cost, expected_seconds):
    run_request(service.create_engine(max_cost=max_cost))
    assert [body["cost"] for body in service.accepted] == [expected_seconds] * 2


@ibm_only
def test_insufficient_quota_sends_nothing(service):
    service.usage["usage_limit_seconds"] = 7
    with pytest.raises(DeviceError, match="7 QPU seconds left, and this needs about 8"):
        run_request(service.create_engine())
    assert not service.accepted


@ibm_only
def test_quota_spent_while_a_job_is_queued_raises(service):
    service.usage["usage_limit_seconds"] = 8
    service.is_stalled = True
    with pytest.raises(DeviceError, match="Timed out"):
        run_request(service.create_engine(timeout=0.01))
    service.usage["usage_consumed_seconds"] = 8
    with pytest.raises(DeviceError, match="quota is spent"):
        run_request(service.create_engine())
