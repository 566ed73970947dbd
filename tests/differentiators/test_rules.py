import keras
import numpy as np
import pytest

import qc_keras as qck
from qc_keras.differentiators import SPSA, EpochShift, ParameterShift
from tests import reference
from tests.reference import build_random_layer, generate_random_circuit

OWN_CLASS_LOSS = qck.losses.FidelityCrossentropy("own_class")


class CountingEngine(qck.engines.CircuitEngine):
    """Records the number of circuits in each call."""

    is_paid = False

    def __init__(self):
        super().__init__(None, "swap")
        self.circuit_counts = []

    def prepare(self, circuit):
        def run(angles):
            self.circuit_counts.append(len(angles))
            return 0.5 + 0.4 * np.sin(angles.sum(axis=1))

        return run


def compute_product_fidelity(sample, angles):
    """Compute the closed form for the "dual" encoding and the "S" ansatz."""
    sample_angles = 2 * np.arcsin(np.sqrt(sample))
    polar_term = np.cos(sample_angles[::2]) * np.cos(angles[::2])
    azimuth_cosine = np.cos(sample_angles[1::2] - angles[1::2])
    equatorial_term = np.sin(sample_angles[::2]) * np.sin(angles[::2]) * azimuth_cosine
    return np.prod((1 + polar_term + equatorial_term) / 2)


def compute_equation_15_gradient(sample, angles, epoch, difference):
    """Estimate the gradient of log F with the paper's shift."""
    offsets = np.eye(len(angles)) * np.pi / (2 * np.sqrt(epoch))
    positive = np.array([compute_product_fidelity(sample, angles + offset) for offset in offsets])
    negative = np.array([compute_product_fidelity(sample, angles - offset) for offset in offsets])
    if difference == "cost":
        return np.log(positive / negative) / 2
    return (positive - negative) / (2 * compute_product_fidelity(sample, angles))


def compute_fixed_layer_gradients(differentiator):
    rng = np.random.default_rng(3)
    layer = build_random_layer(rng, 4, ansatz="SE", differentiator=differentiator)
    return reference.compute_gradients(layer, rng.uniform(0.2, 0.8, (2, 4)), np.eye(2))


@pytest.mark.parametrize("differentiator", [None, ParameterShift()], ids=["autodiff", "shift"])
@pytest.mark.parametrize("seed", range(2))
def test_exact_gradients_match_finite_differences_on_random_circuits(seed, differentiator):
    rng = np.random.default_rng(seed)
    encoding = generate_random_circuit(rng, 2, 2, "x", 2)
    ansatz = generate_random_circuit(rng, 2, 6, "w", 3)
    layer = build_random_layer(
        rng, 2, encoding=encoding, ansatz=ansatz, states_per_class=2, differentiator=differentiator
    )
    x = rng.normal(size=(2, 2))
    upstream = rng.normal(size=(2, 2))
    angles = layer.ansatz.angles.numpy()

    def compute_weighted_sum(x, angles):
        return np.sum(upstream * reference.compute_fidelities(encoding, ansatz, x, angles))

    x_gradient, angle_gradient = reference.compute_gradients(layer, x, upstream)
    expected = reference.compute_finite_differences(
        lambda point: compute_weighted_sum(point, angles), x
    )
    np.testing.assert_allclose(x_gradient, expected, atol=1e-4)
    expected = reference.compute_finite_differences(
        lambda point: compute_weighted_sum(x, point), angles
    )
    np.testing.assert_allclose(angle_gradient, expected, atol=1e-4)


@pytest.mark.parametrize("difference", ["cost", "expectation"])
def test_epoch_shift_updates_match_equation_15(rng, difference):
    learning_rate = 0.01
    x = rng.uniform(size=(4, 4))
    y = np.array([0, 1, 1, 0])
    layer = build_random_layer(rng, 4, differentiator=EpochShift(difference))
    layer.ansatz.angles.assign(rng.uniform(1, 2, (2, 1, 4)))
    expected = layer.ansatz.angles.numpy().astype(float)
    for epoch in (1, 2, 3):
        for sample, label in zip(x, y, strict=True):
            gradient = compute_equation_15_gradient(sample, expected[label, 0], epoch, difference)
            expected[label, 0] += learning_rate * gradient

    model = keras.Sequential([keras.Input((4,)), layer])
    model.compile(keras.optimizers.SGD(learning_rate), OWN_CLASS_LOSS)
    clock = qck.callbacks.EpochClock()
    model.fit(x, y, batch_size=1, epochs=3, shuffle=False, verbose=0, callbacks=[clock])
    np.testing.assert_allclose(layer.ansatz.angles.numpy(), expected, atol=2e-5)


@pytest.fixture
def epoch_shift_model(rng):
    """A plain Keras model, which does not add an `EpochClock` to `fit` as `qck.Model` does."""
    model = keras.Sequential(
        [keras.Input((2,)), build_random_layer(rng, 2, differentiator=EpochShift())]
    )
    model.compile("sgd", OWN_CLASS_LOSS)
    return model


def test_epoch_shift_evaluates_without_epoch_clock(epoch_shift_model, rng):
    loss = epoch_shift_model.evaluate(rng.uniform(size=(2, 2)), np.array([0, 1]), verbose=0)
    assert np.isfinite(loss)


@pytest.mark.parametrize("has_trained_with_clock", [False, True])
def test_epoch_shift_fit_without_epoch_clock_raises(epoch_shift_model, rng, has_trained_with_clock):
    x = rng.uniform(size=(4, 2))
    y = np.array([0, 1, 1, 0])
    if has_trained_with_clock:
        epoch_shift_model.fit(x, y, verbose=0, callbacks=[qck.callbacks.EpochClock()])
    with pytest.raises(ValueError, match="EpochClock"):
        epoch_shift_model.fit(x, y, verbose=0)


def test_spsa_converges_to_exact_gradient():
    estimates = compute_fixed_layer_gradients(SPSA(0.02, repeats=5000, seed=1))
    for estimate, exact in zip(estimates, compute_fixed_layer_gradients(None), strict=True):
        assert np.linalg.norm(estimate - exact) < 0.08 * np.linalg.norm(exact)


def test_spsa_is_reproducible_with_seed():
    first_run = compute_fixed_layer_gradients(SPSA(seed=1))
    second_run = compute_fixed_layer_gradients(SPSA(seed=1))
    for first, second in zip(first_run, second_run, strict=True):
        np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("registered_name", "config", "expected"),
    [
        ("qc_keras>ParameterShift", {}, ParameterShift()),
        ("qc_keras>EpochShift", {"difference": "expectation"}, EpochShift("expectation")),
        ("qc_keras>SPSA", {"perturbation": 0.2, "repeats": 3, "seed": 4}, SPSA(0.2, 3, 4)),
    ],
)
def test_stored_names_and_configs_are_stable(registered_name, config, expected):
    assert keras.saving.get_registered_object(registered_name).from_config(config) == expected
    assert expected.get_config() == config


def test_predict_after_with_engine_makes_one_engine_call(rng):
    engine = CountingEngine()
    model = keras.Sequential([keras.Input((2,)), build_random_layer(rng, 2)])
    qck.with_engine(model, engine).predict(rng.uniform(size=(100, 2)), verbose=0)
    assert engine.circuit_counts == [200]


@pytest.mark.parametrize("uses_with_engine", [False, True])
@pytest.mark.parametrize("is_dense_trainable", [False, True])
def test_training_step_runs_only_required_circuits(rng, is_dense_trainable, uses_with_engine):
    engine = CountingEngine()
    layer = build_random_layer(rng, 4, classes=3, ansatz="SE", states_per_class=2, engine=engine)
    dense = keras.layers.Dense(4, "sigmoid", trainable=is_dense_trainable)
    model = keras.Sequential([keras.Input((4,)), dense, layer])
    model.compile("sgd", OWN_CLASS_LOSS)
    if uses_with_engine:
        model = qck.with_engine(model, engine)
    model.fit(rng.normal(size=(5, 4)), np.array([0, 1, 2, 0, 1]), verbose=0)

    # Only the best state of each sample's own class is shifted. A rotation takes 2 circuits, and a
    # controlled rotation takes 4.
    sample_count = 5
    forward_count = sample_count * 3 * 2
    weight_shift_count = sample_count * (4 * 2 + 2 * 4)
    input_shift_count = sample_count * 4 * 2
    expected = [forward_count, weight_shift_count]
    if is_dense_trainable:
        expected.append(input_shift_count)
    assert sorted(engine.circuit_counts) == sorted(expected)


def test_autodiff_second_derivative_matches_finite_differences(rng):
    layer = build_random_layer(rng, 2, classes=1)
    x = np.array([[0.3, 0.6]])

    def compute_fidelity(angles):
        return reference.compute_fidelities("dual", "S", x, angles)

    def sum_gradient(angles):
        return reference.compute_finite_differences(compute_fidelity, angles, 1e-4).sum()

    expected = reference.compute_finite_differences(sum_gradient, layer.ansatz.angles.numpy(), 1e-3)
    np.testing.assert_allclose(reference.compute_hessian_row_sums(layer, x), expected, atol=1e-4)


def test_second_derivative_through_shift_rule_raises(rng):
    layer = build_random_layer(rng, 2, differentiator=ParameterShift())
    with pytest.raises(NotImplementedError, match="second derivative"):
        reference.compute_hessian_row_sums(layer, np.array([[0.3, 0.6]]))
