import numpy as np
import pandas as pd
import pytest

from qc_keras.data import Schema
from qc_keras.exceptions import DataError


def transform_column(training_cells, cells):
    schema = Schema.fit(pd.DataFrame({"a": training_cells}))
    return schema.transform(pd.DataFrame({"a": cells}))


def find_category(training_cells, cell):
    """Return the name of the feature that `cell` sets, or `None`."""
    schema = Schema.fit(pd.DataFrame({"a": training_cells}))
    indices = np.flatnonzero(schema.transform(pd.DataFrame({"a": [cell]})))
    return schema.feature_names[indices.item()] if len(indices) else None


def test_transform_matches_median_imputation_and_one_hot_encoding(rng):
    sizes = pd.Series(rng.integers(1, 9, 90), dtype="Int64").mask(rng.random(90) < 0.1)
    table = pd.DataFrame(
        {
            "size": sizes,
            "colour": rng.choice(["red", "green", "blue"], 90),
            "ripe": rng.random(90) > 0.5,
            "when": pd.date_range("2020", periods=90),
            "doors": pd.Categorical(rng.choice([2, 4], 90)),
        }
    )
    expected_columns = [
        sizes.astype(float).fillna(sizes.median()),
        pd.get_dummies(table.colour),
        table.ripe,
        pd.get_dummies(table.doors),
    ]
    expected = pd.concat(expected_columns, axis=1).astype(float)
    np.testing.assert_array_equal(Schema.fit(table).transform(table), expected)


@pytest.mark.parametrize(
    "values", [["AA", "Aa", "aa"], ["3.1", "3.10"], pd.Categorical(["007", "7", "7.0"])]
)
def test_distinct_categories_stay_distinct(values):
    cells = pd.Series(values).repeat(4)
    np.testing.assert_array_equal(transform_column(cells, cells), pd.get_dummies(cells))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [(" RED", "a=red"), ("aA", None), ("3.10", None), (7.0, "a=007"), (None, None), ("?", None)],
)
def test_unseen_value_matches_only_a_unique_spelling_variant(cell, expected):
    assert find_category(["red", "AA", "Aa", "3.1", "007", "?"] * 4, cell) == expected


def test_similar_categories_are_reported():
    schema = Schema.fit(pd.DataFrame({"a": ["red", "Red", "blue"] * 3}))
    assert schema.describe().endswith("look alike, but differ: 'Red', 'red'.")


def test_rare_training_value_does_not_match_a_frequent_variant():
    cells = [f"c{index}" for index in range(20)] * 5 + ["C0"]
    assert find_category(cells, "C0") is None
    assert find_category(cells, "C1") == "a=c1"


def test_twenty_most_frequent_categories_are_preserved():
    cells = [f"z{count:02}" for count in range(1, 31) for _ in range(count)]
    expected = [f"a=z{count}" for count in range(11, 31)]
    assert Schema.fit(pd.DataFrame({"a": cells})).feature_names == expected


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("12.5%", 0.125),
        ("-$1,200.50", -1200.5),
        ("$-3", -3),
        ("($4.00)", -4),
        ("1,200.5-", -1200.5),
        ("5 €", 5),
        ("R$ 6", 6),
        ("USD 7", 7),
        ("₹1,20,000", 120_000),
        ("1'000", 1000),
        ("+1e+3", 1000),
        (" TRUE ", 1),
        ("n/a", 0.5),
    ],
)
def test_formatted_number(cell, expected):
    assert transform_column([0.5], [cell, "NULL"])[0, 0] == expected


@pytest.mark.parametrize("cells", [["5%", "6"], ["$5", "€6"], ["$5", "6%"]])
def test_mixed_units_raise(cells):
    with pytest.raises(DataError, match=r"Row 1, column 'a'.*percentages or currency"):
        transform_column(cells, cells)


@pytest.mark.parametrize("cell", ["big", "1.2.3", "$1.2M", "(5", "--5", "1,5", np.inf])
def test_invalid_number_raises(cell):
    with pytest.raises(DataError, match="Row 1, column 'a'"):
        transform_column([0.5], [1, cell])


def test_column_that_is_empty_in_the_training_rows_is_excluded():
    table = pd.DataFrame({"a": [np.nan], "b": [None], "c": [1]})
    assert Schema.fit(table, {"a": "number", "b": "category"}).feature_names == ["c"]


def test_table_without_features_raises():
    with pytest.raises(DataError, match=r"No column.*'id' \(identifier\); 'b' \(empty\)"):
        Schema.fit(pd.DataFrame({"id": [1, 2], "b": None}))
