import pytest

from qc_keras import plots


def test_loss_is_first_panel():
    axes = plots.training_curves({"accuracy": [0.5], "loss": [3]})
    assert [ax.get_ylabel() for ax in axes] == ["loss", "accuracy"]


def test_validation_curve_shares_panel_with_its_metric():
    (ax,) = plots.training_curves({"loss": [3, 2], "val_loss": [4, 5]})
    training_line, validation_line = ax.lines
    assert training_line.get_xydata().tolist() == [[1, 3], [2, 2]]
    assert validation_line.get_xydata().tolist() == [[1, 4], [2, 5]]


def test_validation_curve_follows_validation_freq():
    (ax,) = plots.training_curves({"loss": [5, 4, 3, 2, 1], "val_loss": [4.5, 2.5]})
    assert ax.lines[1].get_xydata().tolist() == [[2, 4.5], [4, 2.5]]


def test_empty_history_raises():
    with pytest.raises(ValueError, match=r"Received: history=\{\}"):
        plots.training_curves({})
