import keras
import numpy as np
import pytest

import qc_keras as qck
from qc_keras.layers import Preprocessing

HAS_FLOAT64 = keras.backend.result_type("float64") == "float64"

pytestmark = pytest.mark.filterwarnings("ignore:Explicitly requested dtype float64")  # from JAX


def create_layer(centre, spread):
    """Return a layer that computes `clip((x - centre) / spread, -5, 5)` for one feature."""
    layer = Preprocessing([[centre - 5 * spread], [centre + 5 * spread]], [centre], [spread])
    layer.affine.assign([[1], [0]])
    return layer


def create_model(layer):
    return qck.Sequential([keras.Input((1,), dtype="float64"), layer])


def predict(layer, x):
    return create_model(layer).predict(x, verbose=0)


def predict_on_batch(layer, x):
    return create_model(layer).predict_on_batch(x)


def call_model(layer, x):
    return call(create_model(layer), x)


def call(layer, x):
    return keras.ops.convert_to_numpy(layer(x))


@pytest.mark.parametrize("run", [call, predict])
@pytest.mark.parametrize(
    ("centre", "spread", "value"),
    [
        (1e6, 1, 1_000_001.0),
        (1e6 + 0.03, 0.7, 1_000_001.0),
        (1e6 + 0.03, 0.7, 1_000_001),
        (1e9 + 1.5, 3, 1e9),
        (2.0**40 - 2, 3, 2.0**40),
        (1e15 + 3, 1, 1e12 + 1),  # rounded, but clipped to the same limit
        (1e-200, 1e-200, 0.0),
        (1e200, 1e200, 1.0),
    ],
)
def test_value_that_float32_preserves_is_computed_correctly(run, centre, spread, value):
    actual = run(create_layer(centre, spread), np.array([[value]]))
    np.testing.assert_allclose(actual, [[np.clip((value - centre) / spread, -5, 5)]], atol=1e-5)


@pytest.mark.parametrize(
    ("centre", "spread", "value"),
    [(1e6, 1, 1_000_001.03), (1e12, 1, 1e12 + 1), (0, 1e-200, 1e-200), (0, 1e200, 1e200)],
)
def test_predict_raises_if_rounding_changes_a_feature(centre, spread, value):
    with pytest.raises(ValueError, match=r"Feature 0 is too fine for float32.*row 1"):
        predict(create_layer(centre, spread), np.array([[0], [value]]))


@pytest.mark.parametrize(
    ("run", "value"),
    [
        (call, 1e12 + 1),
        (call, 10**12 + 1),
        (predict, 10**12 + 1),
        (call_model, 1e12 + 1),
        (predict_on_batch, 1e12 + 1),
    ],
)
def test_64_bit_value_is_exact_where_the_backend_has_float64(run, value):
    layer = create_layer(1e12, 1)
    x = np.array([[value]])
    if HAS_FLOAT64:
        np.testing.assert_allclose(run(layer, x), [[1]], atol=1e-6)
    else:
        with pytest.raises(ValueError, match="too fine"):
            run(layer, x)


def test_check_features_accepts_exactly_the_values_that_are_computed_correctly(rng):
    outcomes = set()
    for _ in range(60):
        centre = rng.normal() * 10 ** rng.uniform(0, 9)
        spread = 10 ** rng.uniform(-1, 2)
        x = centre + spread * rng.uniform(-4, 4, (1, 1))
        layer = create_layer(centre, spread)
        error = abs(call(layer, x.astype("float32")) - (x - centre) / spread).item()
        try:
            layer.check_features(x)
        except ValueError:
            assert error > 1.9e-3
            outcomes.add("rejected")
        else:
            assert error < 2.1e-3
            outcomes.add("accepted")
    assert outcomes == {"accepted", "rejected"}


@pytest.fixture(scope="module")
def estimator():
    """A classifier of one feature that varies by about 1 around a million."""
    x = 1e6 + np.array([[-1.01], [-0.52], [0.53], [1.04]])
    params = {"encoding": "dual", "states_per_class": 1, "epochs": 1, "random_state": 0}
    return qck.QuClassiClassifier(**params).fit(x, [0, 0, 1, 1])


def test_estimator_model_accepts_exact_values(estimator):
    x = np.array([[1_000_001.0], [999_999.5]])
    expected = estimator.fidelities(x)
    np.testing.assert_allclose(estimator.model_.predict(x, verbose=0), expected, atol=1e-5)
    np.testing.assert_allclose(call(estimator.model_, x), expected, atol=1e-5)


def test_estimator_model_rejects_values_that_predict_would_round(estimator):
    with pytest.raises(ValueError, match="too fine for float32"):
        estimator.model_.predict(np.array([[1_000_000.03]]), verbose=0)


def test_plain_model_gives_no_result_for_feature_that_rounding_erased():
    model = keras.Sequential([keras.Input((1,), dtype="float64"), create_layer(1e12, 1)])
    model.compile(jit_compile=False)
    with pytest.raises(Exception, match="too fine for float32"):
        model.predict(np.array([[1e12 + 1]]), verbose=0)


def test_plain_model_accepts_feature_that_float32_resolves():
    model = keras.Sequential([keras.Input((1,), dtype="float64"), create_layer(1e6, 1)])
    np.testing.assert_allclose(model.predict(np.array([[1_000_001.0]]), verbose=0), [[1]])
