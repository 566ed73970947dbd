"""Runs every script once. It is one test, so that parallel workers do not each repeat the run."""

import matplotlib.image
import numpy as np
import pytest

from experiments import SCRIPTS, report
from experiments.__main__ import RESULTS_DIRECTORY, main
from experiments.report.figures import FIGURES
from experiments.report.markdown import compute_mean
from experiments.store import IBM_MODULES, IONQ_MODULES, find_missing_modules


def read_json_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("*.json")}


def load_learning_record(directory):
    (record,) = report.load_stores(directory)["learning"].get_records("06", "paper")
    return record


def assert_models_learn(directory):
    stores = report.load_stores(directory)
    for script, task in (("binary_mnist", "39"), ("multiclass_mnist", "036")):
        for model in ("one state", "many states", "logistic", "TFQ fair"):
            assert compute_mean(stores[script].get_records(task, model)) > 90
    record = load_learning_record(directory)
    assert record["accuracy_by_epoch"][-1] == record["exact"] > 90
    np.testing.assert_array_less(record["loss_by_epoch"][-1], record["loss_by_epoch"][0])


def assert_device_results_are_plausible(directory):
    store = report.load_stores(directory)["devices"]
    if not find_missing_modules(IBM_MODULES):
        exact_losses = store.get_records("iris", "simulator")[0]["measured_loss"]
        noisy_losses = store.get_records("iris", "fake_london")[0]["measured_loss"]
        assert noisy_losses[-1] < noisy_losses[0]
        assert 0 < abs(noisy_losses[-1] - exact_losses[-1]) < 0.3
    if not find_missing_modules(IBM_MODULES + IONQ_MODULES):
        (sizes,) = store.get_records("routing", "swap")
        assert sizes["ionq"]["two_qubit_gates"] < sizes["cairo"]["two_qubit_gates"]


def assert_report_is_complete(directory):
    page = (directory / "results.md").read_text(encoding="utf-8")
    assert "This is a quick run" in page
    assert "nan" not in page
    for name in FIGURES:
        assert f"(images/results/{name}.png)" in page
        assert matplotlib.image.imread(directory / f"images/results/{name}.png").std() > 0.02


@pytest.mark.slow
@pytest.mark.tfq
def test_every_script_runs_and_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("QC_KERAS_DATA", str(tmp_path / "empty"))
    arguments = ["--quick", "--output", str(tmp_path)]
    committed_files = read_json_files(RESULTS_DIRECTORY)
    main(arguments)
    output_files = read_json_files(tmp_path)
    assert read_json_files(RESULTS_DIRECTORY) == committed_files
    assert set(output_files) == {f"{name}.json" for name in SCRIPTS}
    assert_models_learn(tmp_path)
    assert_device_results_are_plausible(tmp_path)
    assert_report_is_complete(tmp_path)

    # A second run measures nothing.
    monkeypatch.setattr(report, "write_report", lambda *paths: [])
    capsys.readouterr()
    main(arguments)
    assert read_json_files(tmp_path) == output_files
    assert "seed" not in capsys.readouterr().out

    # --fresh repeats only the named script, with the same result.
    expected_angles = load_learning_record(tmp_path)["angles"]
    main([*arguments, "--fresh", "learning"])
    assert capsys.readouterr().out.count("seed") == 1
    assert load_learning_record(tmp_path)["angles"] == expected_angles
