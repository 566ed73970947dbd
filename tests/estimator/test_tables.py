"""DataFrames with categorical columns and missing values."""

import pickle

import numpy as np
import pandas as pd
import pytest

from qc_keras import QuClassiClassifier
from qc_keras.baselines import LogisticBaseline
from qc_keras.exceptions import DataWarning

PARAMS = {"encoding": "dual", "states_per_class": 1, "epochs": 8, "random_state": 0}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    sizes = pd.array(rng.integers(1, 9, 90), "Int64")
    sizes[:7] = None
    return pd.DataFrame(
        {
            "size": sizes,
            "colour": np.tile(["red", "green", "blue"], 30),
            "ripe": rng.random(90) > 0.5,
            "note": [f"entry {index}" for index in range(90)],
            "doors": pd.Categorical(rng.choice([2, 4], 90)),
            "when": pd.date_range("2020", periods=90),
        }
    )


@pytest.fixture(scope="module")
def classifier(table):
    with pytest.warns(DataWarning):
        return QuClassiClassifier(**PARAMS).fit(table, table.colour == "red")


def test_feature_names_expand_categories_and_omit_text_and_dates(classifier):
    colours = ["colour=blue", "colour=green", "colour=red"]
    assert classifier.columns_.feature_names == ["size", *colours, "ripe", "doors=2", "doors=4"]


@pytest.mark.parametrize("model_class", [QuClassiClassifier, LogisticBaseline])
@pytest.mark.parametrize("column_types", [None, {"row": "number"}])
def test_row_number_predicts_a_sorted_label_only_if_declared(model_class, column_types, rng):
    model = model_class(**PARAMS) if model_class is QuClassiClassifier else model_class()
    y = np.repeat([0, 1], 100)
    table = pd.DataFrame({"row": range(200), "noise": rng.normal(size=200)})
    model.fit(table, y, column_types=column_types)
    assert (model.score(table, y) > 0.7) == bool(column_types)


def test_column_types_need_a_dataframe():
    with pytest.raises(ValueError, match="needs a DataFrame"):
        QuClassiClassifier().fit(np.eye(2), [0, 1], column_types={0: "category"})


def test_fit_warns_about_converted_columns(table, create_one_step_classifier):
    message = r"'colour' as 3.*Left out 'note' \(text\); 'when' \(date\).*Filled 7 missing"
    with pytest.warns(DataWarning, match=message) as caught:
        create_one_step_classifier().fit(table, table.colour == "red")
    assert caught.pop(DataWarning).filename == __file__


@pytest.mark.parametrize("source", ["fit", "file", "pickle"])
def test_predict_accepts_missing_values_and_new_categories(source, classifier, table, tmp_path):
    if source == "file":
        classifier.save(tmp_path / "model.keras")
        classifier = QuClassiClassifier.load(tmp_path / "model.keras")
    elif source == "pickle":
        classifier = pickle.loads(pickle.dumps(classifier))
    rows = table[:4].assign(colour=[" Red", "green", "mauve", None], ripe=[None, True, False, True])
    with pytest.warns(DataWarning, match="Filled 5 "), pytest.warns(DataWarning, match="2 cell"):
        assert classifier.predict(rows)[:2].tolist() == [True, False]


def test_predict_rejects_text_in_a_numeric_column(classifier, table):
    with pytest.raises(ValueError, match="Row 2, column 'size': 'big'"):
        classifier.predict(table[:4].assign(size=[1, 2, "big", 4]))


def test_fit_rejects_text_in_a_numeric_column(table):
    with pytest.raises(ValueError, match="Row 89, column 'size': 'big'"):
        QuClassiClassifier().fit(table.assign(size=[*range(89), "big"]), table.ripe)
