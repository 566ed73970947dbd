import keras
import numpy as np
import pytest
from scipy.special import log_softmax

from qc_keras.losses import OBJECTIVES, FidelityCrossentropy

F = np.array([[0.9, 0.2, 0.4], [0.3, 0.35, 0.05]], "float32")
LABELS = np.array([0, 2])
ONE_HOT = np.eye(3, dtype="float32")[LABELS]
BY_SAMPLE = {
    "softmax": -log_softmax(40 * F, axis=1)[[0, 1], LABELS],
    "binary": -(ONE_HOT * np.log(F) + (1 - ONE_HOT) * np.log(1 - F)).mean(axis=1),
    "own_class": -np.log(F[[0, 1], LABELS]),
}


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("labels", [LABELS, LABELS[:, None], ONE_HOT])
def test_each_objective_matches_its_formula_under_sample_weights(objective, labels):
    weights = np.array([0.5, 3.0])
    loss = FidelityCrossentropy(objective)(labels, F, sample_weight=weights)
    assert float(loss) == pytest.approx((weights * BY_SAMPLE[objective]).mean(), rel=1e-5)


def test_own_class_weight_adds_that_term():
    expected = (BY_SAMPLE["softmax"] + 0.1 * BY_SAMPLE["own_class"]).mean()
    assert float(FidelityCrossentropy(own_class_weight=0.1)(LABELS, F)) == pytest.approx(expected)


def test_vanishing_fidelities_add_own_class_term():
    loss = FidelityCrossentropy()([1], np.array([[1e-20, 1e-25]], "float32"))
    assert float(loss) == pytest.approx(np.log(2) - np.log(1e-25))


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_loss_is_finite_at_fidelity_zero_and_one(objective):
    loss = FidelityCrossentropy(objective)([0, 1], np.array([[0.0, 1.0], [0.0, 1.0]]))
    assert np.isfinite(float(loss))


@pytest.mark.parametrize("labels", [[0, 3], [-1, 0], [0.5, 1], [np.nan, 1], 2 * ONE_HOT])
def test_out_of_range_label_raises(labels):
    with pytest.raises(ValueError, match="out of range"):
        FidelityCrossentropy()(np.array(labels), F)


def test_one_hot_labels_of_wrong_width_raise():
    with pytest.raises(ValueError, match="one-hot over 3 classes"):
        FidelityCrossentropy()(np.eye(2), F)


def test_config_round_trips():
    loss = FidelityCrossentropy("binary", 7, own_class_weight=0.2, reduction="sum")
    copy = keras.losses.deserialize(keras.losses.serialize(loss))
    assert float(copy(LABELS, F)) == float(loss(LABELS, F))
