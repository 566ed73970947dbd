"""Metrics and `predict_proba` mean what the loss trains."""

import keras
import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

import qc_keras as qck
from qc_keras.models.metrics import OnProbabilities

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(288, 2))
NOISY_FEATURE = X[:, 0] + RNG.normal(0, 0.15, len(X))


def create_model(class_count):
    return qck.Sequential([keras.Input((2,)), qck.layers.SwapTestPQC(class_count)])


@pytest.mark.parametrize("is_one_hot", [False, True])
def test_binary_metrics_match_scikit_learn(is_one_hot):
    model = create_model(2)
    y = (NOISY_FEATURE > 0.7).astype(int)
    weights = RNG.uniform(size=len(X))
    model.layers[0].adapt(X, y)
    stock_metrics = [keras.metrics.Precision(name="p"), keras.metrics.AUC(2000, name="auc")]
    model.compile(
        loss=qck.losses.FidelityCrossentropy(sharpness=10),
        metrics=[*stock_metrics, "Recall", "binary_crossentropy"],
        weighted_metrics=["Precision"],
    )
    labels = np.eye(2)[y] if is_one_hot else y
    logs = model.evaluate(X, labels, sample_weight=weights, verbose=0, return_dict=True)
    probabilities = model.predict_proba(X, verbose=0)[:, 1]
    expected = {
        "loss": logs["loss"],
        "p": metrics.precision_score(y, probabilities > 0.5),
        "Recall": metrics.recall_score(y, probabilities > 0.5),
        "auc": metrics.roc_auc_score(y, probabilities),
        "binary_crossentropy": metrics.log_loss(y, probabilities),
        "Precision": metrics.precision_score(y, probabilities > 0.5, sample_weight=weights),
    }
    assert logs == pytest.approx(expected, abs=2e-3)


def test_multiclass_metrics_match_scikit_learn():
    model = create_model(3)
    y = np.digitize(NOISY_FEATURE, [0.33, 0.66])
    model.layers[0].adapt(X, y)
    model.compile(
        metrics=[
            keras.metrics.F1Score("macro", name="f1"),
            keras.metrics.MeanIoU(3, name="iou"),
            keras.metrics.Recall(class_id=2, name="recall"),
            keras.metrics.SparseCategoricalCrossentropy(name="log_loss"),
        ]
    )
    logs = model.evaluate(X, y, verbose=0, return_dict=True)
    probabilities = model.predict_proba(X, verbose=0)
    expected = {
        "loss": metrics.log_loss(y, probabilities),
        "log_loss": metrics.log_loss(y, probabilities),
        "f1": metrics.f1_score(y, probabilities.argmax(axis=1), average="macro"),
        "iou": metrics.jaccard_score(y, probabilities.argmax(axis=1), average="macro"),
        "recall": metrics.recall_score(y == 2, probabilities[:, 2] > 0.5),
    }
    assert logs == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("output_count", [1, 2], ids=["one class", "multi-label"])
def test_binary_crossentropy_treats_fidelities_as_probabilities(output_count):
    model = create_model(output_count)
    y = (X[:, :output_count] > 0.8).astype(int)
    model.compile(loss="binary_crossentropy", metrics=[keras.metrics.AUC(5000, name="auc")])
    fidelities = model.predict(X, verbose=0)
    logs = model.evaluate(X, y, verbose=0, return_dict=True)
    expected_auc = metrics.roc_auc_score(y.ravel(), fidelities.ravel())
    assert logs["auc"] == pytest.approx(expected_auc, abs=2e-3)
    np.testing.assert_array_equal(model.predict_proba(X, verbose=0), fidelities)


def test_regression_metrics_receive_fidelities():
    model = create_model(1)
    model.compile(loss="mse", metrics=[keras.metrics.R2Score(name="r2")])
    expected = metrics.r2_score(X[:, :1], model.predict(X, verbose=0))
    logs = model.evaluate(X, X[:, :1], verbose=0, return_dict=True)
    assert logs["r2"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("from_logits", [False, True])
def test_predict_proba_reproduces_categorical_loss(from_logits):
    model = create_model(3)
    y = np.digitize(NOISY_FEATURE, [0.33, 0.66])
    model.compile(loss=keras.losses.SparseCategoricalCrossentropy(from_logits))
    expected = metrics.log_loss(y, model.predict_proba(X, verbose=0))
    assert model.evaluate(X, y, verbose=0) == pytest.approx(expected, abs=1e-4)


def test_predict_proba_applies_sigmoid_to_binary_logits():
    model = create_model(1)
    model.compile(loss=keras.losses.BinaryCrossentropy(from_logits=True))
    expected = expit(model.predict(X, verbose=0))
    np.testing.assert_allclose(model.predict_proba(X, verbose=0), expected, atol=1e-6)


def test_single_class_under_default_loss_raises():
    model = create_model(1)
    model.compile("adam")
    with pytest.raises(ValueError, match="needs at least 2 classes"):
        model.fit(X, np.zeros(len(X)), verbose=0)


def test_single_class_accuracy_counts_recognized_rows():
    model = create_model(1)
    model.compile(loss=qck.losses.FidelityCrossentropy("own_class"), metrics=["accuracy"])
    expected = np.mean(model.predict_proba(X, verbose=0) > 0.5)
    assert 0 < expected < 1
    assert model.evaluate(X, np.zeros(len(X)), verbose=0)[1] == pytest.approx(expected)


def test_wrapped_metric_from_earlier_file_is_unwrapped_under_stock_loss():
    model = create_model(1)
    y = (X[:, :1] > 0.5).astype(int)
    wrapped_metric = OnProbabilities("BinaryCrossentropy", 40, name="stored")
    model.compile(loss="binary_crossentropy", metrics=[wrapped_metric])
    logs = model.evaluate(X, y, verbose=0, return_dict=True)
    assert logs["stored"] == pytest.approx(logs["loss"], abs=1e-5)


def test_model_that_ends_in_another_layer_gets_no_default_loss():
    model = create_model(2)
    model.add(keras.layers.Dense(1, "sigmoid"))
    model.compile(metrics=[keras.metrics.Precision()])
    assert model.loss is None
    assert model.get_compile_config()["metrics"][0]["class_name"] == "Precision"
    with pytest.raises(ValueError, match="SwapTestPQC's"):
        model.predict_proba(X)


@pytest.mark.filterwarnings("ignore::qc_keras.exceptions.ShotNoiseWarning")
def test_probabilities_are_calibrated_under_shot_noise():
    model = create_model(2)
    y = (X[:, 0] > 0.5).astype(int)
    model.layers[0].adapt(X, y)
    sampled_model = qck.with_engine(model, qck.engines.Native(10, 0))
    probabilities = sampled_model.predict_proba(np.tile(X, (10, 1)), verbose=0)
    accuracy = np.mean(probabilities.argmax(axis=1) == np.tile(y, 10))
    assert accuracy < 0.85
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)
