import io
import json
import sys

import numpy as np
import pytest

from tests.cli.test_commands import run_command, run_successfully
from tests.cli.test_transpile import iris  # noqa: F401
from tests.hardware.services import ionq, journal  # noqa: F401
from tests.reference import requires_module

# ruff: noqa: F811


@pytest.fixture
def predict_command(iris):
    """Needs six circuits of 8,000 shots."""
    return "predict", iris[0], "iris", "--max-rows", 2, "--json", "--engine", "ionq:qpu.forte-1"


def test_dry_run_prices_each_test_without_a_key(ionq, predict_command, monkeypatch):
    monkeypatch.delenv("IONQ_API_KEY")
    prices = json.loads(run_successfully(*predict_command, "--dry-run").out)["prices"]
    gate_counts = {test: price["two_qubit_gates"] for test, price in prices.items()}
    assert gate_counts == {"swap": 48, "bell": 12, "inversion": 0}
    assert prices["swap"]["shots"] == 48_000
    assert prices["swap"]["cost"] is None
    assert not ionq.requests


@pytest.mark.parametrize(
    ("answer", "options"),
    [
        ("", []),
        ("no\n", []),
        ("y\n", ["--yes", "--budget", 47_999]),
        ("y\n", ["--yes", "--max-cost", 100]),
    ],
)
def test_declined_or_excessive_price_sends_nothing(
    ionq, predict_command, monkeypatch, answer, options
):
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
    result = run_command(*predict_command, *options)
    assert result.status == 1
    assert "48,000" in result.err
    assert "usd" in result.err
    assert not ionq.accepted


# The price appears in the quote, in the prompt if there is one, and in the receipt.
@pytest.mark.parametrize(("answer", "options", "price_count"), [("y\n", [], 3), ("", ["--yes"], 2)])
def test_confirmed_price_is_billed(
    ionq, predict_command, monkeypatch, answer, options, price_count
):
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
    result = run_successfully(*predict_command, *options)
    assert len(ionq.accepted) == 1
    assert json.loads(result.out)["predictions"] == ["setosa", "setosa"]
    assert result.err.count(f"{ionq.total_billed:,.2f}") == price_count


def test_repeated_command_reuses_the_journal_without_asking(ionq, predict_command, monkeypatch):
    expected = run_successfully(*predict_command, "--yes").out
    monkeypatch.setattr(sys, "stdin", None)
    result = run_successfully(*predict_command)
    assert result.out == expected
    assert "in the journal" in result.err
    assert len(ionq.accepted) == 1


def test_fresh_option_pays_again(ionq, predict_command):
    run_successfully(*predict_command, "--yes")
    run_successfully(*predict_command, "--yes", "--fresh")
    assert len(ionq.accepted) == 2


@pytest.mark.slow
def test_training_stays_within_its_quote(ionq, tmp_path, rng):
    np.savez(tmp_path / "data.npz", x=rng.normal(size=(10, 2)), y=np.arange(10) % 2)
    command = ["train", tmp_path / "data.npz", "-o", tmp_path / "model.keras", "--json"]
    command += ["--epochs", 2, "--encoding", "dual", "--states", 1]
    command += ["--engine", "ionq:qpu.forte-1", "--test", "inversion"]
    price = json.loads(run_successfully(*command, "--dry-run").out)["prices"]["inversion"]
    assert not (tmp_path / "model.keras").exists()
    assert "IonQ(qpu.forte-1)" in run_successfully(*command, "--yes").out
    assert price["circuits"] / 2 < len(ionq.circuits) <= price["circuits"]


@requires_module("qiskit_ibm_runtime")
def test_fake_runs_without_confirmation(iris, journal, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    result = run_successfully(
        "predict", iris[0], "iris", "--max-rows", 2, "--engine", "ibm:fake_rome"
    )
    assert result.out.count("\nsetosa,") == 2
    assert not journal.exists()
