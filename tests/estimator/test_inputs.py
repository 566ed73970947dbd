"""Labels, weights and parameters that `fit` accepts or rejects."""

import keras
import numpy as np
import pandas as pd
import pytest

from qc_keras import QuClassiClassifier

X = np.repeat([[0.0], [1.0]], 10, axis=0) + np.linspace(0, 0.1, 20)[:, None]
Y = np.repeat([0, 1], 10)
X_WITH_OFFSET = X + 1e12


@pytest.fixture(scope="module")
def offset_classifier():
    classifier = QuClassiClassifier(encoding="dual", states_per_class=1, epochs=1, random_state=0)
    return classifier.fit(X_WITH_OFFSET, Y)


def test_estimator_resolves_a_feature_with_a_large_offset(offset_classifier):
    assert offset_classifier.score(X_WITH_OFFSET, Y) == 1


def test_keras_predict_rejects_a_feature_that_float32_erases(offset_classifier):
    with pytest.raises(Exception, match="too fine for float32"):
        offset_classifier.model_.predict(X_WITH_OFFSET, verbose=0)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_fit_without_preprocessing_rejects_unscaled_features(recipe):
    classifier = QuClassiClassifier(recipe=recipe, encoding="dual", preprocess=False, epochs=1)
    with pytest.raises(ValueError, match="far outside the range"):
        classifier.fit(255 * X, Y)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="needs float64 tensors")
def test_keras_call_resolves_a_feature_with_a_large_offset(offset_classifier):
    expected = offset_classifier.fidelities(X_WITH_OFFSET)
    np.testing.assert_allclose(offset_classifier.model_(X_WITH_OFFSET), expected, atol=1e-5)


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["007", "7"]),
        np.array(["007", "é"], object),
        np.array([-1, 2**60]),
        np.array([0.5, 2.5]),
        np.array([False, True]),
        pd.array([3, 6], "Int64"),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_keep_their_type_through_save_and_load(
    classes, create_one_step_classifier, tmp_path
):
    y = pd.Series(classes[Y]) if classes.dtype == "Int64" else classes[Y]
    classifier = create_one_step_classifier().fit(X, y)
    classifier.save(tmp_path / "model.keras")
    loaded = QuClassiClassifier.load(tmp_path / "model.keras")
    assert repr(loaded.predict(X).tolist()) == repr(y.tolist())
    assert loaded.classes_.dtype == classifier.classes_.dtype
    assert loaded.score(X, y) == 1


def test_rows_of_weight_zero_are_ignored(create_one_step_classifier):
    weighted = create_one_step_classifier().fit(
        np.vstack([X, [[50.0]]]), [*Y, 2], sample_weight=[1] * 20 + [0]
    )
    np.testing.assert_array_equal(
        weighted.fidelities(X), create_one_step_classifier().fit(X, Y).fidelities(X)
    )


def test_fit_accepts_one_row_per_class(create_one_step_classifier):
    assert (
        create_one_step_classifier(states_per_class="auto").fit([[0], [1]], [3, 6]).predict([[0.9]])
        == 6
    )


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"recipe": "fast"}, "`recipe` must be one of"),
        ({"states_per_class": "many"}, "`states_per_class` must be 'auto' or"),
        ({"states_per_class": 0}, "states_per_class=0"),
        ({"n_components": 2}, "from 1 to 1"),
        ({"epochs": 0}, "epochs=0"),
        ({"n_qubits": 0}, "n_qubits=0"),
        ({"encoding": "duel"}, "'duel'"),
        ({"learning_rate": -1}, "learning_rate=-1"),
        ({"trainable_scale": "no"}, "True, False or None"),
        ({"class_weight": {"0": 2}}, "labels that are not in `y`"),
        ({"class_weight": {0: -1}}, "`class_weight` must be finite and non-negative"),
        ({"class_weight": {0: 0, 1: 0}}, "every row a weight of zero"),
        ({"engine": "native"}, "`engine` must be"),
        ({"differentiator": "spsa"}, "`differentiator` must be"),
        ({"ansatz": "XYZ"}, "XYZ"),
    ],
)
def test_fit_rejects_an_invalid_parameter(params, message, create_one_step_classifier):
    with pytest.raises((ValueError, TypeError), match=message):
        create_one_step_classifier(**params).fit(X, Y)


@pytest.mark.parametrize(
    ("y", "message"), [(["a"] * 20, "only one class, 'a'"), (["a", None] * 10, "NoneType")]
)
def test_fit_rejects_invalid_labels(y, message):
    with pytest.raises(ValueError, match=message):
        QuClassiClassifier().fit(X, np.array(y))


def test_score_rejects_labels_of_another_type(fitted_classifier, iris):
    with pytest.raises(ValueError, match="`y` must have the same type as the classes"):
        fitted_classifier.score(iris[0], np.zeros(150, int))


def test_predict_rejects_reordered_columns(fitted_classifier, iris):
    with pytest.raises(ValueError, match="same order"):
        fitted_classifier.predict(iris[0].iloc[:, ::-1])


def test_interrupted_fit_keeps_the_previous_model(create_one_step_classifier, iris):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    classifier = create_one_step_classifier().fit(X, Y)
    callback = keras.callbacks.LambdaCallback(on_epoch_end=raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        classifier.fit(*iris, callbacks=[callback])
    assert classifier.score(X, Y) == 1
