import numpy as np
import pytest

from qc_keras.data import Samples, Selection, select_rows, split
from qc_keras.exceptions import DataWarning, EvaluationWarning


def make_data(is_test=None, **row_counts):
    labels = np.repeat(list(row_counts), list(row_counts.values()))
    return Samples("table.csv", np.zeros((len(labels), 1)), labels, is_test=is_test)


def count_labels(data, rows):
    return dict(zip(*np.unique(data.labels[rows], return_counts=True), strict=True))


def test_split_partitions_rows():
    training_rows, held_out_rows = split(make_data(cat=30, dog=10), Selection())
    assert sorted([*training_rows, *held_out_rows]) == list(range(40))


def test_holdout_is_stratified():
    data = make_data(cat=30, dog=10)
    _, held_out_rows = split(data, Selection(), holdout=0.3)
    assert count_labels(data, held_out_rows) == {"cat": 9, "dog": 3}


def test_class_too_small_to_hold_out_warns():
    with pytest.warns(EvaluationWarning, match="not scored: 'dog'"):
        split(make_data(cat=10, dog=1), Selection())


def test_predefined_test_rows_are_held_out():
    data = make_data(np.array([False, True, False, True]), cat=2, dog=2)
    assert split(data, Selection())[1].tolist() == [1, 3]


def test_holdout_with_predefined_test_rows_raises():
    data = make_data(np.array([False, True, False, True]), cat=2, dog=2)
    with pytest.raises(ValueError, match=r"Received: holdout=0\.5"):
        split(data, Selection(), holdout=0.5)


def test_max_rows_is_proportional_and_keeps_rare_class():
    data = make_data(cat=600, dog=300, eel=1)
    rows = select_rows(data, Selection(max_rows=31))
    assert count_labels(data, rows) == {"cat": 20, "dog": 10, "eel": 1}


def test_classes_filter_ignores_letter_case():
    data = make_data(cat=2, dog=2, eel=2)
    assert select_rows(data, Selection(["CAT", "eel"])).tolist() == [0, 1, 4, 5]


def test_unknown_class_raises():
    with pytest.raises(ValueError, match="`classes` names 'eel'"):
        select_rows(make_data(cat=2, dog=2), Selection(["cat", "eel"]))


def test_near_duplicate_labels_warn():
    with pytest.warns(DataWarning, match="look alike"):
        select_rows(make_data(cat=2, Cat=2), Selection())
