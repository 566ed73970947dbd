import io
import json

import numpy as np
import pytest

from qc_keras.data import write_predictions_csv, write_predictions_json

PROBABILITIES = np.array([[0.25, 0.75]])

with_label_types = pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (np.array([b"a", b"b"]), "b"),
        (np.array(["a", "b"], np.dtypes.StringDType()), "b"),
        (np.array(["2024-01-01", "2025-01-01"], "datetime64[D]"), "2025-01-01"),
        (np.array([0, 1], "datetime64[ns]"), "1970-01-01T00:00:00.000000001"),
    ],
)


@with_label_types
def test_json_writes_labels_as_text(classes, expected):
    stream = io.StringIO()
    write_predictions_json(stream, classes, PROBABILITIES, {})
    assert json.loads(stream.getvalue())["predictions"] == [expected]


@with_label_types
def test_csv_writes_labels_as_text(classes, expected):
    stream = io.StringIO()
    write_predictions_csv(stream, classes, PROBABILITIES, {})
    assert stream.getvalue().splitlines()[1] == f"{expected},0.25,0.75"
