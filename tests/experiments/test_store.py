import numpy as np
import pytest

from experiments.__main__ import RESULTS_DIRECTORY, main
from experiments.store import ResultStore


@pytest.fixture
def store(tmp_path):
    return ResultStore.load(tmp_path / "devices.json", is_quick=False)


def test_interrupted_measurement_resumes_at_unfinished_seed(store):
    seeds = []

    def run_trial(seed):
        seeds.append(seed)
        if seeds == [0, 1]:
            raise KeyboardInterrupt
        return {}

    with pytest.raises(KeyboardInterrupt):
        store.measure("task", "model", run_trial)
    for _ in range(2):
        ResultStore.load(store.path).measure("task", "model", run_trial)
    assert seeds == [0, 1, 1, 2]


def test_numpy_values_are_saved_as_rounded_json(store):
    store.measure("task", "model", lambda seed: {"exact": np.float32(seed / 3), "x": np.arange(2)})
    records = ResultStore.load(store.path).get_records("task", "model")
    assert [record["exact"] for record in records] == [0, 0.3333, 0.6667]
    assert records[0]["x"] == [0, 1]


def test_environment_is_recorded_once(store):
    store.measure("task", "model", lambda seed: {})
    (environment,) = ResultStore.load(store.path).environments
    assert environment["numpy"] == np.__version__


def test_missing_module_skips_measurement_with_message(store, capsys):
    store.measure("task", "model", lambda seed: {}, required_modules=("not_a_module",))
    assert "not_a_module is not installed" in capsys.readouterr().out
    assert not store.path.exists()


def test_quick_run_does_not_replace_full_run(tmp_path):
    content = (RESULTS_DIRECTORY / "devices.json").read_bytes()
    path = tmp_path / "devices.json"
    path.write_bytes(content)
    with pytest.raises(ValueError, match="contains a full run"):
        main(["--quick", "--fresh", "--output", str(tmp_path)])
    assert path.read_bytes() == content


@pytest.mark.parametrize("content", ["{", "{}", "[]"])
def test_invalid_file_is_named_in_error(tmp_path, content):
    (tmp_path / "iris.json").write_text(content)
    with pytest.raises(ValueError, match=r"iris\.json is not a results file"):
        main(["--output", str(tmp_path)])
