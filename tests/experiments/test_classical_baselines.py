import pytest
from sklearn.datasets import make_circles

from experiments import data
from experiments.baselines import classical


@pytest.fixture(scope="module")
def circles():
    x, y = make_circles(4000, noise=0.08, factor=0.5, random_state=0)
    return data.Split(x[:3000], y[:3000], x[3000:], y[3000:])


@pytest.mark.parametrize(
    ("digits", "requested_size", "expected_size"), [("36", 306, 307), ("01369", 1308, 1303)]
)
def test_network_has_nearest_parameter_count(digits, requested_size, expected_size):
    split = data.load_components(digits, 16, is_bundled=True)
    record = classical.evaluate_paper_dnn(split, requested_size, seed=0, epochs=1)
    assert record["parameters"] == expected_size


def test_tuned_network_learns_nonlinear_boundary(circles):
    assert classical.evaluate_tuned_dnn(circles, 60, seed=0)["exact"] > 97


def test_logistic_regression_fails_on_nonlinear_boundary(circles):
    assert classical.evaluate_logistic_regression(circles)["exact"] < 65
