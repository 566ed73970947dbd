"""A dry run quotes what the real run will do, and changes nothing."""

import cirq
import keras
import numpy as np
import pytest

import qc_keras as qck
from qc_keras.engines import IBM, IonQ, Sampler
from qc_keras.hardware import BudgetError
from tests.hardware.paid_engines import RemoteSampler, provider  # noqa: F401
from tests.hardware.services import ANGLES, ibm, ionq, journal, run_request  # noqa: F401
from tests.reference import requires_module

# ruff: noqa: F811

X = np.array([[0.1, 0.2], [0.9, 0.7], [0.3, 0.1], [0.8, 0.6]])
Y = np.array([0, 1, 0, 1])


def create_model(engine):
    layer = qck.layers.SwapTestPQC(2, ansatz=qck.layers.Ansatz("S", seed=1), engine=engine)
    model = qck.Sequential([keras.Input((2,)), layer])
    model.compile("sgd", qck.losses.FidelityCrossentropy("own_class"))
    return model


def fit_model(engine, epochs=2):
    create_model(engine).fit(X, Y, epochs=epochs, shuffle=False, verbose=0)


def predict_with_model(engine):
    create_model(engine).predict(X, verbose=0)


def evaluate_model(engine):
    create_model(engine).evaluate(X, Y, verbose=0)


def fit_estimator(engine):
    qck.QuClassiClassifier(engine=engine, recipe="paper", epochs=1, random_state=0).fit(X, Y)


def compute_kernel(engine):
    qck.FidelityKernel("dual", engine)(X)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("provider", ["ionq", "sampler"], indirect=True)
@pytest.mark.parametrize(
    "work", [fit_model, predict_with_model, evaluate_model, fit_estimator, compute_kernel]
)
def test_accepted_quote_covers_the_real_run(provider, work):
    engine = provider.create_engine()
    quote = engine.dry_run(work)
    assert provider.count_submissions() == 0
    engine.accept(quote)
    work(engine)
    assert 0.7 * quote.price.shots < engine.shots_spent <= quote.price.shots


def test_resumed_fit_is_quoted_only_for_the_remaining_steps(ionq):
    fit_model(IonQ("qpu.forte-1", 100, "inversion", budget=10**6), epochs=2)
    engine = IonQ("qpu.forte-1", 100, "inversion")
    quote = engine.dry_run(lambda stand_in: fit_model(stand_in, epochs=3))
    assert (quote.price.reused_jobs, quote.price.jobs) == (4, 2)
    engine.accept(quote)
    fit_model(engine, epochs=3)
    assert len(ionq.accepted) == 6
    assert engine.cost == pytest.approx(quote.price.cost)


def test_dry_run_returns_the_fidelities_in_the_journal(ionq):
    expected = run_request(IonQ("qpu.forte-1", 100, "inversion", budget=10**6))
    results = []
    IonQ("qpu.forte-1", 100, "inversion").dry_run(
        lambda stand_in: results.extend([run_request(stand_in), run_request(stand_in)])
    )
    np.testing.assert_array_equal(results[0], expected)
    assert not np.array_equal(results[1], expected)  # the real run would draw new shots


def test_dry_run_divides_a_kernel_into_the_requests_of_the_real_run(rng):
    x = rng.uniform(size=(300, 2))
    quote = Sampler(RemoteSampler(), 10).dry_run(lambda e: qck.FidelityKernel("dual", e)(x))
    assert (quote.price.jobs, quote.price.circuits) == (1, 300 * 301 // 2)


def test_dry_run_preserves_the_limits_and_the_journal(ionq, journal):
    engine = IonQ("qpu.forte-1", 100, "inversion", budget=100)
    run_request(engine)
    files = read_files(journal)
    engine.dry_run(lambda stand_in: [run_request(stand_in, ANGLES + step) for step in range(3)])
    assert read_files(journal) == files
    assert (engine.budget, engine.max_cost, engine.shots_spent) == (100, None, 100)
    with pytest.raises(BudgetError):
        run_request(engine)


@pytest.mark.parametrize(
    "create_engine",
    [
        lambda: Sampler(cirq.Simulator(seed=0), 100),
        pytest.param(
            lambda: IBM("fake_rome", 100, seed=0), marks=requires_module("qiskit_ibm_runtime")
        ),
    ],
)
def test_dry_run_preserves_seeded_results(create_engine):
    engine = create_engine()
    engine.dry_run(run_request)
    np.testing.assert_array_equal(run_request(engine), run_request(create_engine()))


def test_sampler_quote_counts_the_lowered_gates():
    prices = Sampler(RemoteSampler(), 10).dry_run(run_request).prices
    sizes = {test: (price.qubits, price.two_qubit_gates) for test, price in prices.items()}
    assert sizes == {"swap": (3, 4 * 4), "bell": (2, 4 * 1), "inversion": (1, 0)}
