import time

import cirq
import pytest

from qc_keras.utils import progress


@pytest.fixture(autouse=True)
def _shorten_interval(monkeypatch):
    monkeypatch.delenv("QC_KERAS_PROGRESS", raising=False)
    monkeypatch.setattr(progress, "INITIAL_INTERVAL_SECONDS", 0.05)


def wait_for_report(capsys, text, timeout=10):
    """Return the lines on standard error, up to the first that contains `text`."""
    output = ""
    deadline = time.monotonic() + timeout
    while text not in output:
        assert time.monotonic() < deadline, output
        time.sleep(0.01)
        output += capsys.readouterr().err
    return output.splitlines()


def test_loop_reports_its_completed_fraction(capsys):
    for index in progress.track_progress(range(4), "Looping"):
        if index == 1:
            lines = wait_for_report(capsys, "25% done, about")
    assert lines[-1].startswith("qc_keras: Looping: 0:00:0")


def test_long_nested_operation_reports_instead_of_the_outer_one(capsys):
    with progress.Progress("Outer"), progress.Progress("Inner"):
        wait_for_report(capsys, "Inner")
        assert "Outer" not in "".join(wait_for_report(capsys, "Inner"))


def test_reports_stop_after_an_exception(capsys):
    with pytest.raises(KeyError), progress.Progress("Failing"):
        wait_for_report(capsys, "Failing")
        raise KeyError
    capsys.readouterr()
    time.sleep(0.25)
    assert not capsys.readouterr().err


def test_short_operation_is_silent(capsys):
    with progress.Progress("Short"):
        pass
    time.sleep(0.15)
    assert not capsys.readouterr().err


def test_environment_variable_disables_reports(capsys, monkeypatch):
    monkeypatch.setenv("QC_KERAS_PROGRESS", "0")
    with progress.Progress("Long"):
        time.sleep(0.15)
    assert not capsys.readouterr().err


def test_slow_sampler_reports_progress(rng, capsys):
    from qc_keras import engines, layers

    class SlowSimulator(cirq.Simulator):
        def run_sweep(self, *args):
            time.sleep(0.15)
            return super().run_sweep(*args)

    layer = layers.SwapTestPQC(2, engine=engines.Sampler(SlowSimulator(), 10, budget=60))
    layer(rng.uniform(size=(3, 2)))
    assert "Running 6 circuits on Sampler(SlowSimulator)" in capsys.readouterr().err
