import base64
import hashlib
import struct
import zlib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from qc_keras.data import ChecksumProvenance, Provenance, Samples, Selection, read_labelled_rows
from qc_keras.exceptions import DataError, EvaluationWarning
from tests.data.models import fit_model

CLASSES = np.array([0, 1])
TABLE = pd.DataFrame(
    {
        "value": np.arange(30) / 7,
        "size": [1.5, np.nan, 2] * 10,
        "skin": ["fuzzy", "smooth", None] * 10,
        "kind": ["a", "b"] * 15,
    }
)
TRAINING_ROWS = [row for row in range(30) if row % 5]
HELD_OUT_ROWS = [0, 5, 10, 15, 20, 25]


@pytest.fixture
def model(write_file):
    return fit_model(write_file(TABLE.to_csv(index=False)), "kind", TRAINING_ROWS)


def read_scored_rows(path, model):
    """Return the indices into `TABLE` of the scored rows, and whether they are held out."""
    x, _, is_held_out = read_labelled_rows(str(path), model, Selection(), unseen=True)
    return sorted((7 * x["value"]).round().astype(int)), is_held_out


def test_stored_fields_are_stable():
    samples = Samples("t.csv", np.array([[2.0, np.nan], [-0.0, 1.5]]), np.array([1, 0]), "kind")
    model = SimpleNamespace(classes_=CLASSES)
    sorted_rows = struct.pack("<6f", 0, 1.5, 0, 2, np.nan, 1)
    digest = hashlib.sha256(sorted_rows).hexdigest()
    split = base64.b64encode(bytes([0b01000000])).decode()
    actual = Provenance.from_training_rows(model, samples, np.array([0]), ["1"])
    assert actual == Provenance("kind", True, None, 2, digest, split)


def test_training_file_gives_its_held_out_rows(model, tmp_path):
    with pytest.warns(EvaluationWarning, match="trained on 24 rows"):
        assert read_scored_rows(tmp_path / "data.csv", model) == (HELD_OUT_ROWS, True)


@pytest.mark.parametrize("method", ["to_csv", "to_excel", "to_parquet"])
def test_shuffled_copy_in_any_format_is_recognized(model, tmp_path, method):
    path = tmp_path / f"copy.{method.replace('excel', 'xlsx').removeprefix('to_')}"
    getattr(TABLE.sample(frac=1, random_state=0).iloc[:, ::-1], method)(path)
    assert read_scored_rows(path, model) == (HELD_OUT_ROWS, True)


def test_appended_rows_are_scored(model, write_file):
    path = write_file(pd.concat([TABLE, TABLE[1:2].assign(value=10)]).to_csv())
    assert read_scored_rows(path, model) == ([*HELD_OUT_ROWS, 70], True)


@pytest.mark.parametrize("table", [TABLE[1:], TABLE.assign(kind="a"), TABLE.assign(skin="waxy")])
def test_edited_copy_is_scored_whole_with_a_warning(model, write_file, table):
    with pytest.warns(EvaluationWarning, match="If it is an edited copy"):
        assert read_scored_rows(write_file(table.to_csv()), model) == (list(table.index), False)


def test_table_with_only_training_rows_raises(write_file):
    path = write_file(TABLE.to_csv())
    with pytest.raises(DataError, match="trained on all of"):
        read_scored_rows(path, fit_model(path, "kind", range(30)))


@pytest.fixture
def read_with_checksums(tmp_path):
    """Read values for a model of an earlier release that was trained on the values 0 to 19."""
    checksums = sorted(zlib.crc32(struct.pack("<f", value), value % 2 + 1) for value in range(20))
    encoded = base64.b64encode(struct.pack("<20I", *checksums)).decode()
    provenance = ChecksumProvenance(None, False, encoded)
    model = SimpleNamespace(classes_=CLASSES, n_features_in_=1, provenance_=provenance)

    def read(values):
        path = str(tmp_path / "evaluation.npz")
        np.savez(path, x=np.array(values, float)[:, None], y=np.array(values) % 2)
        x, _, is_held_out = read_labelled_rows(path, model, Selection(), unseen=True)
        return x.ravel().tolist(), is_held_out

    return read


def test_each_checksum_excludes_one_row(read_with_checksums):
    with pytest.warns(EvaluationWarning, match="trained on 20 rows"):
        assert read_with_checksums([*range(22), 3]) == ([20, 21, 3], True)


def test_partial_checksum_overlap_warns_and_keeps_rows(read_with_checksums):
    with pytest.warns(EvaluationWarning, match="1 of the 3 rows"):
        assert read_with_checksums([19, 20, 21]) == ([19, 20, 21], False)
