"""The tests that every engine must pass. Subclass the suite, and implement its engine factory."""

import functools
import math

import cirq
import keras
import numpy as np
import pytest
import sympy

import qc_keras as qck
from tests import reference
from tests.reference import build_random_layer


def build_irregular_circuits():
    """Cover named and idle qubits, a distant pair, fixed gates and a reused symbol."""
    a, b, c = cirq.NamedQubit.range(3, prefix="q")
    x = sympy.symbols("x:2")
    w = sympy.symbols("w:3")
    encoding = cirq.Circuit(cirq.rx(x[0])(a), cirq.CNOT(a, c), cirq.ry(x[1] - x[0])(c), cirq.I(b))
    ansatz = cirq.Circuit(
        cirq.H(c),
        cirq.ry(w[0]).controlled()(c, a),
        cirq.ry(0.5 * w[1])(b),
        cirq.XX(a, b) ** (w[2] / 4),
        cirq.T(a),
        cirq.rx(w[0] + 0.3)(c),
    )
    return encoding, ansatz


class EngineConformanceTests:
    def create_engine(self, test="swap"):
        raise NotImplementedError

    def compute_tolerance(self, exact_tolerance=1e-5, scale=1.0):
        """Return five standard deviations of shot noise, or `exact_tolerance` without shots."""
        shots = self.create_engine().shots
        return 5 * scale / np.sqrt(shots) if shots else exact_tolerance

    @pytest.mark.parametrize("test", ["swap", "bell", "inversion"])
    @pytest.mark.parametrize(
        ("encoding", "feature_count", "ansatz"),
        [
            ("dual", 3, "SDE"),
            ("amplitude", 4, "S"),
            (build_irregular_circuits()[0], 2, build_irregular_circuits()[1]),
        ],
        ids=["dual", "amplitude", "custom"],
    )
    def test_fidelities_match_cirq(self, rng, encoding, feature_count, ansatz, test):
        engine = self.create_engine(test)
        layer = build_random_layer(
            rng, feature_count, encoding=encoding, ansatz=ansatz, engine=engine
        )
        x = rng.uniform(size=(3, feature_count))
        expected = reference.compute_fidelities(encoding, ansatz, x, layer.ansatz.angles.numpy())
        actual = keras.ops.convert_to_numpy(layer(x))
        np.testing.assert_allclose(actual, expected, atol=self.compute_tolerance())

    @pytest.mark.parametrize("differentiator", [None, qck.differentiators.ParameterShift()])
    @pytest.mark.parametrize(
        "circuits", [("dual", "SE"), build_irregular_circuits()], ids=["SE", "custom"]
    )
    def test_gradients_match_finite_differences(self, rng, circuits, differentiator):
        encoding, ansatz = circuits
        feature_count = 4 if isinstance(encoding, str) else 2
        options = {"engine": self.create_engine(), "differentiator": differentiator}
        layer = build_random_layer(
            rng, feature_count, 1, encoding=encoding, ansatz=ansatz, **options
        )
        layer.ansatz.angles.assign(rng.uniform(0.5, 1.5, layer.ansatz.angles.shape))
        x = rng.uniform(0.3, 0.7, (1, feature_count))
        angles = layer.ansatz.angles.numpy()
        compute_fidelities = functools.partial(reference.compute_fidelities, encoding, ansatz)
        expected_gradients = [
            reference.compute_finite_differences(
                lambda shifted: compute_fidelities(shifted, angles), x
            ),
            reference.compute_finite_differences(
                lambda shifted: compute_fidelities(x, shifted), angles
            ),
        ]
        # Average over copies of the row until a gradient of half the true size would fail.
        copy_count = math.ceil(40_000 / layer.engine.shots) if layer.engine.shots else 1
        tolerance = self.compute_tolerance(1e-4, scale=1.5 / np.sqrt(copy_count))
        upstream = [[1 / copy_count]] * copy_count
        x_gradients, angle_gradient = reference.compute_gradients(
            layer, x.repeat(copy_count, 0), upstream
        )
        actual_gradients = [x_gradients.sum(0, keepdims=True), angle_gradient]
        for actual, expected in zip(actual_gradients, expected_gradients, strict=True):
            assert np.abs(expected).max() > 2 * tolerance
            np.testing.assert_allclose(actual, expected, atol=tolerance)

    @pytest.mark.parametrize(
        "differentiator",
        [None, qck.differentiators.EpochShift(), qck.differentiators.SPSA(0.3, seed=0)],
        ids=["default", "epoch", "spsa"],
    )
    @pytest.mark.slow
    def test_fit_trains_class_states_and_preceding_layer(self, differentiator):
        layer = qck.layers.SwapTestPQC(
            2, engine=self.create_engine(), differentiator=differentiator
        )
        dense = keras.layers.Dense(2, "sigmoid", kernel_initializer="identity")
        model = keras.Sequential([keras.Input((2,)), dense, layer])
        model.compile(keras.optimizers.SGD(0.3), qck.losses.FidelityCrossentropy("own_class"))
        x = np.array([[-1.5, -1.0], [1.5, 1.0], [-1.0, -1.5]])
        y = np.array([0, 1, 0])
        clock = qck.callbacks.EpochClock()
        loss = model.fit(x, y, batch_size=2, epochs=3, verbose=0, callbacks=[clock]).history["loss"]
        assert loss[-1] < 0.7 * loss[0]
        assert np.abs(dense.kernel.numpy() - np.eye(2)).max() > 1e-3

    def test_builds_inside_traced_layer(self):
        class Wrapper(keras.layers.Layer):
            def call(self, inputs):
                return self.inner(inputs)

        wrapper = Wrapper()
        wrapper.inner = qck.layers.SwapTestPQC(2, engine=self.create_engine())
        model = keras.Sequential([keras.Input((2,)), wrapper])
        assert model.predict(np.full((1, 2), 0.5), verbose=0).min() > 0.8

    def test_with_engine_preserves_predictions(self, rng):
        layer = build_random_layer(rng, 2, states_per_class=2)
        model = keras.Sequential([keras.Input((2,)), layer])
        x = rng.uniform(size=(3, 2))
        expected = model.predict(x, verbose=0)
        rebound_model = qck.with_engine(model, self.create_engine())
        np.testing.assert_allclose(
            rebound_model.predict(x, verbose=0), expected, atol=self.compute_tolerance()
        )

    @pytest.mark.parametrize("invalid_value", [np.nan, 255.0])
    def test_invalid_input_raises(self, rng, invalid_value):
        layer = build_random_layer(rng, 2, engine=self.create_engine())
        with pytest.raises(ValueError, match=r"NaN or infinite|far outside"):
            layer(np.array([[0.5, invalid_value]]))
