import numpy as np
import pandas as pd
import pytest

from qc_keras.data import infer_column_types

RNG = np.random.default_rng(0)
MEASUREMENTS = RNG.normal(size=3000).round(4).astype(str).tolist()
INTEGERS = RNG.choice(10**6, 100, replace=False).tolist()

#: Each case is a column's name, its cells and its expected type.
CASES = {
    "leading_missing_values": ("a", ["NA"] * 2000 + MEASUREMENTS[:500], "number"),
    "frequent_unknown_marker": ("a", ["unknown"] * 2000 + MEASUREMENTS[:500], "number"),
    "late_words": ("a", ["1", "2"] * 2000 + ["5more"] * 2, "category"),
    "one_typo": ("a", ["1", "2"] * 50 + ["x"], "number"),
    "a_few_typos": ("a", [*MEASUREMENTS, "x", "1.2.3", "<0.5"], "number"),
    "censored_values": ("a", MEASUREMENTS[:40] + [f"<{n}" for n in range(9)], "number"),
    "percentages": ("a", [f"{value}%" for value in MEASUREMENTS], "number"),
    "abbreviated_amounts": ("a", [f"${value}M" for value in INTEGERS], "number"),
    "price_bands": ("a", ["$10K", "$20K"] * 20, "category"),
    "versions": ("a", ["3.1", "3.10", "3.2"] * 9, "category"),
    "padded_integers": ("a", ["1", "1.0", "02", "2"] * 9, "number"),
    "declared_strings": ("a", pd.array(["1", "2"] * 9, "string"), "category"),
    "many_declared_strings": ("a", pd.array(MEASUREMENTS, "string"), "number"),
    "declared_categories": ("a", pd.Categorical(np.arange(600) % 200), "category"),
    "distinct_categories": ("a", pd.Categorical(INTEGERS), "identifier"),
    "mixed_codes": ("a", [*INTEGERS, "PC 17599", "A/5 21171"], "text"),
    "mixed_repeated_codes": ("a", [*range(20), *"ABCDE"] * 9, "category"),
    "sentences": ("a", [f"entry {value}" for value in INTEGERS], "text"),
    "object_booleans": ("a", [True, None, False], "number"),
    "dates": ("a", pd.date_range("2024", periods=3), "date"),
    "only_missing_values": ("a", ["", "?", None], "empty"),
    "row_number": ("a", range(1, 11), "identifier"),
    "filtered_row_number": ("a", np.delete(np.arange(20.0), [1, 7]), "identifier"),
    "shuffled_part_of_a_row_number": ("a", RNG.permutation(100)[:60], "identifier"),
    "id_with_repeats": ("Patient ID", INTEGERS + INTEGERS[:20], "identifier"),
    "id_with_a_word": ("id", [*INTEGERS, "none yet"], "identifier"),
    "id_of_a_few_groups": ("store_id", [1, 2, 3] * 20, "number"),
    "fractional_index": ("index", MEASUREMENTS, "number"),
    "name_that_ends_in_id": ("acid", INTEGERS, "number"),
    "ages": ("a", RNG.integers(18, 80, 60), "number"),
    "sorted_measurement": ("a", np.arange(50) ** 2, "number"),
}


@pytest.mark.parametrize(("name", "cells", "expected"), CASES.values(), ids=CASES)
def test_inferred_type(name, cells, expected):
    frame = pd.DataFrame({name: cells}).assign(other=0.5)
    assert infer_column_types(frame)[name] == expected


def test_only_column_is_never_an_identifier():
    assert infer_column_types(pd.DataFrame({"a": range(50)})) == {"a": "number"}


def test_declared_type_replaces_the_inferred_one():
    frame = pd.DataFrame({"id": range(50), "a": 1, "b": 2})
    actual = infer_column_types(frame, {"id": "number", "a": "category"})
    assert actual == {"id": "number", "a": "category", "b": "number"}


@pytest.mark.parametrize(
    ("declared", "message"), [({"b": "number"}, "names 'b'"), ({"a": "int"}, "Received: 'int'")]
)
def test_invalid_declaration_raises(declared, message):
    with pytest.raises(ValueError, match=message):
        infer_column_types(pd.DataFrame({"a": [1]}), declared)
