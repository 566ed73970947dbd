"""Each fixture was saved by the release in its name.

It is a functional model that concatenates the outputs of several encodings, each adapted on
features from 2 to 9. The JSON file beside it holds that release's outputs.
"""

import json
from pathlib import Path

import keras
import numpy as np
import pytest

from qc_keras.encodings.unit_range import SingleEncoding
from qc_keras.exceptions import InvalidInputError

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")


@pytest.fixture(scope="module", params=["0.1.0", "0.2.0"])
def legacy_case(request):
    """The loaded model, its inputs, and the expected outputs."""
    model = keras.saving.load_model(FIXTURE_DIRECTORY / f"standalone_{request.param}.keras")
    record = json.loads((FIXTURE_DIRECTORY / f"standalone_{request.param}.json").read_text())
    return model, np.float32(record["x"]), record["outputs"]


def test_standalone_encodings_load_their_weights(legacy_case):
    model, x, expected = legacy_case
    assert isinstance(model.layers[1], SingleEncoding)
    np.testing.assert_allclose(keras.ops.convert_to_numpy(model(x)), expected, atol=1e-5)


def test_loaded_model_can_be_saved_again(legacy_case, tmp_path):
    model, x, expected = legacy_case
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(keras.ops.convert_to_numpy(reloaded(x)), expected, atol=1e-5)


def test_loaded_model_rejects_an_erased_batch(legacy_case):
    model, x, _ = legacy_case
    with pytest.raises(InvalidInputError, match="range"):
        model(255 * x)
