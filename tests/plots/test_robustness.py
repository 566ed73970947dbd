import numpy as np
import pytest

from qc_keras import plots


def test_single_shot_accuracy_matches_closed_form(basis_pqc):
    x = np.tile([0.7, 0], (1000, 1))
    y = np.ones(1000, int)
    ax = plots.accuracy_against_shots(basis_pqc, x, y, shots=[2000, 1], test="inversion")
    # Class 1 wins only if its single shot passes the test and that of class 0 fails it.
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[1, 0.7 * 0.7], [2000, 1]], atol=0.03)


def test_accuracy_under_readout_error_matches_closed_form(basis_pqc):
    x = np.tile([1.0, 0], (2000, 1))
    y = np.ones(2000, int)
    ax = plots.accuracy_against_noise(
        basis_pqc, x, y, noise="all-to-all:0,0,0.1", scales=[2, 0], shots=1
    )
    curves = {line.get_label(): line.get_xydata() for line in ax.lines[1:]}
    assert list(curves) == ["swap test", "bell test", "inversion test"]
    # The bits of both classes must be read correctly, and two readout errors on a bit cancel.
    correct_readout_probability = 0.9**2 + 0.1**2
    expected = [[0, 1], [2, correct_readout_probability**2]]
    np.testing.assert_allclose(curves["inversion test"], expected, atol=0.02)


@pytest.mark.parametrize(
    ("plot", "argument"),
    [
        (plots.accuracy_against_shots, "shots"),
        (plots.accuracy_against_noise, "scales"),
        (plots.accuracy_against_noise, "tests"),
    ],
)
def test_empty_sweep_raises(basis_pqc, plot, argument):
    with pytest.raises(ValueError, match=rf"{argument}=\[\]"):
        plot(basis_pqc, [[0, 0]], [0], **{argument: []})
