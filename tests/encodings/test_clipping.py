import keras
import numpy as np
import pytest
from keras import ops
from sklearn.datasets import load_digits, load_wine

import qc_keras as qck
from qc_keras.exceptions import InvalidInputError
from qc_keras.layers import Encoding, SwapTestPQC
from tests.encodings.tracing import encode_compiled

X = np.random.default_rng(0).uniform(size=(32, 4)).astype("float32")
DIGITS = load_digits().data[:100].astype("float32")
WINE = load_wine().data.astype("float32")


def create_adapted_encoding(x):
    encoding = Encoding("single")
    encoding.adapt(x)
    return encoding


def replace_values(x, index, value):
    x = x.copy()
    x[index] = value
    return x


FAR_BATCHES = {
    "pixels": (X, 255 * X + 2),
    "one row": (X, 255 * X[:1] + 2),
    "negative": (X, X - 10),
    "sparse pixels": (DIGITS / 16, 16 * DIGITS),
    "one sparse row": (DIGITS / 16, 16 * DIGITS[:1]),
}
NEAR_BATCHES = {
    "shifted": (X, X + 1),
    "normalised": (255 * X + 2, X),
    "standardised": (WINE, (WINE - WINE.mean(axis=0)) / WINE.std(axis=0)),
}
CLIPPED_BATCHES = {
    "wider": (X, 2 * X - 0.5),
    "one value": (X, replace_values(X, (0, 0), 1e9)),
    "one value in one row": (X, replace_values(X[:1], (0, 0), 1e9)),
    "one row": (X, replace_values(X, 0, 1e9)),
    "one column": (X, replace_values(X, np.s_[:, 1], 50)),
    "repeated near row": (X, np.full((256, 4), 1.3, "float32")),
    "zeros": (X + 5, np.zeros((20, 4), "float32")),
    "sigmoid after training": (0.49 + X / 50, X),
}


@pytest.mark.parametrize("name", FAR_BATCHES | NEAR_BATCHES)
def test_erased_batch_raises(name):
    adapted_on, x = (FAR_BATCHES | NEAR_BATCHES)[name]
    with pytest.raises(InvalidInputError, match="outside the range that `adapt` learned"):
        create_adapted_encoding(adapted_on)(x)


@pytest.mark.parametrize("name", FAR_BATCHES)
def test_erased_batch_is_nan_in_compiled_code(name):
    adapted_on, x = FAR_BATCHES[name]
    assert np.isnan(encode_compiled(create_adapted_encoding(adapted_on), x)).all()


@pytest.mark.parametrize("name", CLIPPED_BATCHES)
def test_outliers_are_clipped(name):
    adapted_on, x = CLIPPED_BATCHES[name]
    encoding = create_adapted_encoding(adapted_on)
    scaled = (x - adapted_on.min(axis=0)) / np.ptp(adapted_on, axis=0)
    for angles in (ops.convert_to_numpy(encoding(x)), encode_compiled(encoding, x)):
        np.testing.assert_allclose(np.sin(angles / 2) ** 2, scaled.clip(0, 1), atol=1e-5)


def test_infinite_rows_do_not_erase_the_valid_row_beside_them():
    x = replace_values(X, np.s_[1:], np.inf)
    is_nan = np.isnan(encode_compiled(create_adapted_encoding(X), x)).any(axis=1)
    assert is_nan.tolist() == [False] + [True] * 31


def test_loaded_model_rejects_erased_arrays_and_streams(tmp_path):
    layer = SwapTestPQC(2)
    layer.adapt(X)
    qck.Sequential([keras.Input((4,)), layer]).save(tmp_path / "model.keras")
    model = keras.models.load_model(tmp_path / "model.keras")
    with pytest.raises(ValueError, match="range"):
        model.predict(255 * X + 2, verbose=0)
    with pytest.raises(ValueError, match="range"):
        model.predict(((batch,) for batch in (X, X, 255 * X + 2)), verbose=0)


def test_prescaled_encoding_clips_any_batch_after_its_weights_are_copied():
    original = Encoding()
    original.build((None, 4))
    original.expect_scaled_inputs()
    original.adapt(X)
    copy = Encoding()
    copy.build((None, 4))
    copy.set_weights(original.get_weights())
    for angles in (ops.convert_to_numpy(copy(255 * X + 2)), encode_compiled(copy, 255 * X + 2)):
        np.testing.assert_allclose(angles, np.pi, atol=1e-6)


def test_estimator_warns_about_an_erased_batch_after_loading(tmp_path):
    x = X[:, :1] + X / 100  # Clipping these correlated columns does not bound their components.
    classifier = qck.QuClassiClassifier(
        encoding="dual", states_per_class=1, n_components=4, epochs=1, random_state=0
    )
    classifier.fit(x, np.arange(32) % 2).save(tmp_path / "model.keras")
    loaded = qck.QuClassiClassifier.load(tmp_path / "model.keras")
    with pytest.warns(UserWarning, match="range|trained"):
        fidelities = loaded.fidelities(255 * (X - 0.5))
    assert np.isfinite(fidelities).all()
