"""One rule for every paid engine: nothing is sent until it has a limit or has accepted a quote."""

import copy
import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import cirq
import numpy as np
import pytest
from sklearn.base import clone

import qc_keras as qck
from qc_keras.engines import IBM, IonQ, Sampler
from qc_keras.hardware import BudgetError
from tests.hardware.paid_engines import RemoteEngine, RemoteSampler, provider  # noqa: F401
from tests.hardware.services import (  # noqa: F401
    ANGLES,
    SHOTS,
    assert_expected_fidelities,
    create_angles,
    create_fidelity_circuit,
    ibm,
    ionq,
    journal,
    run_request,
)

# ruff: noqa: F811

REQUEST_SHOTS = len(ANGLES) * SHOTS
priced_providers = pytest.mark.parametrize("provider", ["ibm", "ionq"], indirect=True)


def test_sends_nothing_without_a_limit(provider):
    with pytest.raises(BudgetError, match=r"needs 8,000 shots.*no limit yet.*budget=8000") as error:
        run_request(provider.create_engine())
    assert error.value.needed == REQUEST_SHOTS
    assert "pickle" not in str(error.value)
    assert provider.count_submissions() == 0


def test_budget_alone_allows_a_request(provider):
    engine = provider.create_engine(budget=REQUEST_SHOTS)
    assert_expected_fidelities(run_request(engine))
    assert engine.shots_spent == REQUEST_SHOTS


@priced_providers
def test_max_cost_alone_allows_any_number_of_shots(provider):
    engine = provider.create_engine(max_cost=10**4)
    run_request(engine, create_angles(51)[0])
    assert engine.shots_spent == 102_000


def test_request_over_budget_sends_nothing(provider):
    engine = provider.create_engine(budget=2 * REQUEST_SHOTS - 1)
    run_request(engine)
    submission_count = provider.count_submissions()
    with pytest.raises(BudgetError, match="8,000 of a budget of 15,999 are spent") as error:
        run_request(engine, ANGLES + 0.1)
    assert "max_cost" not in str(error.value)
    assert provider.count_submissions() == submission_count
    assert engine.shots_spent == REQUEST_SHOTS


def test_accepted_quote_allows_the_work_once(provider):
    engine = provider.create_engine()
    engine.accept(engine.dry_run(run_request))
    assert_expected_fidelities(run_request(engine))
    with pytest.raises(BudgetError):
        run_request(engine, ANGLES + 0.1)


def test_quote_of_another_engine_is_rejected():
    quote = Sampler(cirq.Simulator()).dry_run(run_request)
    with pytest.raises(ValueError, match=r"must be for Sampler\(RemoteSampler\)"):
        Sampler(RemoteSampler()).accept(quote)


def test_work_of_several_requests_is_checked_in_total(provider):
    def run_two_requests(engine):
        run_request(engine)
        run_request(engine, ANGLES + 0.1)

    provider.create_engine(budget=2 * REQUEST_SHOTS).check_affordable(run_two_requests)
    for budget in (None, 2 * REQUEST_SHOTS - 1):
        with pytest.raises(BudgetError, match="budget=16000"):
            provider.create_engine(budget=budget).check_affordable(run_two_requests)
    assert provider.count_submissions() == 0


def test_budget_of_a_free_simulator_is_checked_in_total():
    engine = Sampler(cirq.Simulator(), SHOTS, budget=REQUEST_SHOTS - 1)
    with pytest.raises(BudgetError):
        engine.check_affordable(run_request)


def test_copies_share_one_budget(provider):
    engine = provider.create_engine(budget=REQUEST_SHOTS)
    copies = [copy.copy(engine), copy.deepcopy(engine), engine]
    run_request(clone(qck.QuClassiClassifier(engine=engine)).engine)
    for other in copies:
        with pytest.raises(BudgetError):
            run_request(other, ANGLES + 0.1)


def test_copies_of_a_free_sampler_share_its_budget_but_not_its_seed():
    engine = Sampler(cirq.Simulator(seed=0), SHOTS, "inversion", budget=2 * REQUEST_SHOTS)
    other = copy.deepcopy(engine)
    np.testing.assert_array_equal(run_request(engine), run_request(other))
    with pytest.raises(BudgetError):
        run_request(other)


@pytest.mark.parametrize("provider", ["ionq", "sampler", "subclass"], indirect=True)
def test_threads_cannot_exceed_a_shared_budget(provider):
    engine = provider.create_engine(budget=3 * REQUEST_SHOTS)

    def try_request(index):
        try:
            run_request(copy.deepcopy(engine), ANGLES + index / 100)
        except BudgetError:
            return False
        return True

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(try_request, range(8))) == 3
    assert engine.shots_spent == 3 * REQUEST_SHOTS


def test_unpickled_engine_has_a_budget_of_zero(provider):
    engine = pickle.loads(pickle.dumps(provider.create_engine(budget=10**6)))
    assert engine.budget == 0
    with pytest.raises(BudgetError, match="unpickled"):
        run_request(engine)
    assert provider.count_submissions() == 0


@priced_providers
@pytest.mark.parametrize("limit", ["budget", "max_cost"])
def test_either_limit_reactivates_an_unpickled_device(provider, limit):
    engine = pickle.loads(pickle.dumps(provider.create_engine(budget=1, max_cost=1)))
    setattr(engine, limit, 10**4)
    assert_expected_fidelities(run_request(engine))


def test_unpickled_free_simulator_still_runs():
    engine = pickle.loads(pickle.dumps(Sampler(cirq.Simulator(seed=0), SHOTS, "inversion")))
    assert_expected_fidelities(run_request(engine))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("provider", ["ionq", "sampler"], indirect=True)
def test_forked_engine_has_a_budget_of_zero(provider):
    engine = provider.create_engine(budget=10**6)
    run = engine.prepare(create_fidelity_circuit())

    def check_in_child():
        assert engine.budget == 0
        with pytest.raises(BudgetError, match="forked"):
            run(ANGLES)

    child = multiprocessing.get_context("fork").Process(target=check_in_child)
    child.start()
    child.join()
    assert child.exitcode == 0
    assert engine.budget == 10**6


def test_open_plan_has_a_default_budget(ibm):
    engine = IBM("ibm_loopback", SHOTS, "inversion", side_by_side=1)
    assert_expected_fidelities(run_request(engine))
    with pytest.raises(BudgetError, match="8,000 of the default budget of 100,000"):
        run_request(engine, create_angles(47)[0])


def test_max_cost_replaces_the_open_plan_default(ibm):
    engine = IBM("ibm_loopback", SHOTS, "inversion", side_by_side=1, max_cost=100)
    run_request(engine, create_angles(51)[0])
    assert engine.shots_spent == 102_000


@pytest.mark.parametrize("plan", ["premium", "pay-as-you-go", "unknown", None])
def test_only_the_plan_of_the_backend_instance_counts(ibm, plan):
    ibm.plans = {"instance": "open", "lab": plan}
    with pytest.raises(BudgetError, match="no limit yet"):
        run_request(IBM(ibm.create_service("lab").backend("ibm_loopback"), 10, "inversion"))
    assert not ibm.accepted


def test_failed_plan_lookup_counts_as_paid(ibm):
    ibm.error_statuses = {"/instances": 403}
    with pytest.raises(BudgetError, match="no limit yet"):
        run_request(IBM("ibm_loopback", 10, "inversion"))


def test_unpickled_engine_has_no_open_plan_default(ibm):
    engine = pickle.loads(pickle.dumps(IBM("ibm_loopback", 10, "inversion")))
    engine.budget = None
    with pytest.raises(BudgetError, match="unpickled"):
        run_request(engine)
    assert not ibm.accepted


def test_error_names_the_price_and_both_remedies(ionq):
    with pytest.raises(BudgetError, match=r"about 25.79 usd.*budget=2000 or max_cost=25.79 "):
        run_request(IonQ("qpu.forte-1", SHOTS, "inversion"))


@pytest.mark.parametrize(
    "simulator_class", [cirq.Simulator, cirq.DensityMatrixSimulator, cirq.CliffordSimulator]
)
def test_cirq_simulators_are_free(simulator_class):
    assert not Sampler(simulator_class()).is_paid


@pytest.mark.parametrize("method", ["run_sweep", "run_sweep_iter", "_run"])
def test_simulator_with_a_replaced_method_is_paid(method):
    def send(*args, **kwargs):
        pytest.fail("The sampler was called.")

    patched = cirq.Simulator()
    setattr(patched, method, send)
    subclass = type("Proxy", (cirq.Simulator,), {method: send})
    for sampler in (patched, subclass()):
        with pytest.raises(BudgetError):
            run_request(Sampler(sampler))


def test_sampler_declared_free_needs_no_budget():
    engine = Sampler(RemoteSampler(), SHOTS, "inversion")
    engine.is_paid = False
    assert_expected_fidelities(run_request(engine))


def test_subclass_declared_free_needs_no_budget():
    class LocalEngine(RemoteEngine):
        is_paid = False

    assert_expected_fidelities(run_request(LocalEngine(RemoteSampler(), SHOTS)))
