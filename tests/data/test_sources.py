"""Which columns become features, in training and for a fitted model."""

import numpy as np
import pandas as pd
import pytest

from qc_keras.data import Schema, read_for_model, read_for_training, read_samples
from qc_keras.exceptions import DataError, DataWarning
from tests.data.models import create_model, create_unnamed_model, fit_model, get_values


def format_csv(**columns):
    return pd.DataFrame(columns).assign(kind=list("ab") * 6).to_csv(index=False)


@pytest.mark.parametrize(
    ("name", "cells"),
    [("", range(12)), ("No.", range(5, 17)), ("PatientID", [f"p{7 * n % 12}" for n in range(12)])],
)
def test_identifier_is_excluded_with_a_warning(write_file, name, cells):
    path = write_file(format_csv(**{name: cells}, acid=np.arange(12) ** 2))
    with pytest.warns(DataWarning, match=rf"Left out '{name or 'column 1'}' \(identifier\)"):
        assert list(read_for_training(path, "kind").x.columns) == ["acid"]


def test_features_option_keeps_an_identifier(write_file):
    path = write_file(format_csv(id=range(12), acid=np.arange(12) ** 2))
    model = fit_model(path, "kind", features=["ID", "acid"])
    assert model.columns_.feature_names == ["id", "acid"]


def test_categorical_option_keeps_the_spelling_of_numerals(write_file):
    model = fit_model(write_file(format_csv(zone=["01", "2"] * 6)), "kind", categorical=["zone"])
    assert model.columns_.feature_names == ["zone=01", "zone=2"]


def test_categories_that_display_identically_are_merged(write_file):
    path = write_file(format_csv(a=["é b", "e\u0301 b", "é\N{NO-BREAK SPACE}b"] * 4))
    assert fit_model(path, "kind").columns_.feature_names == ["a=é b"]


def test_ignored_column_may_hold_anything(write_file):
    path = write_file('note,a,kind\n"two\nlines, here",1,x\n,2,y\n')
    assert get_values(read_for_training(path, "kind", ignore=["Note"])) == [[1], [2]]


def test_model_schema_decides_the_type_at_prediction(write_file):
    model = fit_model(write_file(format_csv(doors=["2", "4", "5more"] * 4)), "kind")
    features = model.columns_.transform(read_samples(write_file("doors\n4\n"), model))
    assert features.tolist() == [[0, 1, 0]]


def test_column_that_the_model_excludes_may_be_absent(write_file):
    model = create_model(["id", "a"])
    model.columns_ = Schema.fit(pd.DataFrame({"id": [1, 2], "a": [3, 3]}))
    assert model.columns_.transform(read_samples(write_file("a\n5\n"), model)).tolist() == [[5]]


def test_columns_are_returned_in_the_order_of_the_model(write_file):
    path = write_file("note,Body Mass,note,width\nhi,10,,2\n")
    samples = read_samples(path, create_model(["width", "body mass"]))
    assert samples.to_dict("records") == [{"width": 2, "body mass": 10}]


def test_exact_name_is_preferred_to_another_case(write_file):
    samples = read_samples(write_file("T,t\n1,2\n"), create_model(["t", "T"]))
    assert samples.to_numpy().tolist() == [[2, 1]]


def test_one_column_cannot_match_two_names(write_file):
    with pytest.raises(DataError, match="one column for both 't', 'T'"):
        read_samples(write_file("T,u\n1,2\n"), create_model(["t", "T"]))


@pytest.mark.parametrize("text", [",0,1\n0,5,6\n", "5,6\n", "id,a,b\n1,5,6\n"])
def test_model_without_names_takes_columns_in_order(write_file, text):
    assert read_samples(write_file(text), create_unnamed_model(2)).tolist() == [[5, 6]]


@pytest.mark.parametrize(("text", "count"), [("id,a\n1,2\n2,5\n", 1), ("a,b,c\n1,2,3\n", 3)])
def test_model_without_names_rejects_another_column_count(write_file, text, count):
    with pytest.raises(DataError, match=f"takes 2 features.*has {count}"):
        read_samples(write_file(text), create_unnamed_model(2))


@pytest.mark.parametrize("row", ["a,2,3,4", "2,3,4", "2,3"])
def test_headerless_file_may_omit_the_labels_and_ignored_columns(write_file, row):
    model = fit_model(write_file("a,1,1,1\nb,2,2,2\na,3,3,3\n"), "1", ignore=["4"])
    assert get_values(read_for_model(write_file(row), model)) == [[2, 3]]
