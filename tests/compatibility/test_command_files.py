"""Models from `qc-keras train` in each format, against what their own release printed.

`tools/generate_command_fixtures.py` wrote formats 1 and 2 with releases 0.1.0 and 0.2.0.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qc_keras as qck
from qc_keras.exceptions import DataWarning
from tests.cli.test_commands import run_for_json

FIXTURES = Path(__file__).parents[1] / "fixtures" / "commands"
TABLE_PATH = FIXTURES / "table.csv"


def load_format(version):
    return qck.QuClassiClassifier.load(FIXTURES / f"format_{version}.keras")


def read_expected(version, command):
    return json.loads((FIXTURES / f"format_{version}.json").read_text())[command]


def read_record(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("qc_keras_estimator.json"))


def assert_predictions_match(path, version):
    expected = read_expected(version, "predict")
    actual = run_for_json("predict", path, TABLE_PATH)
    assert actual["predictions"] == expected["predictions"]
    np.testing.assert_allclose(actual["probabilities"], expected["probabilities"], atol=1e-4)


@pytest.fixture(params=["original", "saved_again"])
def model_path(request, version, tmp_path):
    if request.param == "original":
        return FIXTURES / f"format_{version}.keras"
    load_format(version).save(tmp_path / "again.keras")
    return tmp_path / "again.keras"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_predict_matches_the_release(model_path, version):
    assert_predictions_match(model_path, version)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_evaluate_scores_the_same_held_out_rows(model_path, version):
    expected = read_expected(version, "evaluate")
    actual = run_for_json("evaluate", model_path, TABLE_PATH)
    assert (actual["held_out"], actual["scored_rows"]) == (True, 9)
    assert actual["confusion_matrix"] == expected["confusion_matrix"]


@pytest.mark.parametrize("version", [1, 2])
def test_checksums_recognize_an_edited_table(version, tmp_path):
    table = pd.read_csv(TABLE_PATH, dtype=str, keep_default_na=False)
    table[1:].to_csv(tmp_path / "edited.csv", index=False)
    model_path = FIXTURES / f"format_{version}.keras"
    assert run_for_json("evaluate", model_path, tmp_path / "edited.csv")["held_out"]


@pytest.mark.parametrize("version", [1, 2])
def test_save_keeps_checksums_in_format_2_with_a_warning(version, tmp_path):
    with pytest.warns(DataWarning, match="keeps the checksums"):
        load_format(version).save(tmp_path / "again.keras")
    assert read_record(tmp_path / "again.keras")["format_version"] == 2


def test_new_provenance_removes_checksums_and_preserves_predictions(tmp_path):
    estimator = load_format(2)
    estimator.provenance_ = qck.data.Provenance()
    estimator.save(tmp_path / "again.keras")
    assert "checksums" not in read_record(tmp_path / "again.keras")["provenance"]
    assert_predictions_match(tmp_path / "again.keras", 2)


def test_format_3_record_is_stable(tmp_path):
    load_format(3).save(tmp_path / "again.keras")
    assert read_record(tmp_path / "again.keras") == read_record(FIXTURES / "format_3.keras")
