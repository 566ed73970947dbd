"""A cached model must keep no state from the fits that used it before."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import cirq
import keras
import numpy as np
import pytest
import sympy

from qc_keras import QuClassiClassifier
from qc_keras.engines import Native
from qc_keras.estimator.model_cache import CachedModel
from qc_keras.estimator.recipes.base import Plan
from qc_keras.estimator.training_model import TrainingModel
from qc_keras.layers import Encoding, SwapTestPQC
from qc_keras.losses import FidelityCrossentropy


def test_cached_model_trains_like_new_model(iris, monkeypatch):
    x, y = iris
    options = {"encoding": "dual", "states_per_class": 1, "epochs": 2, "random_state": 0}
    # Callbacks get a model of their own.
    expected = QuClassiClassifier(**options).fit(x, y, callbacks=[keras.callbacks.Callback()])
    QuClassiClassifier(**options | {"learning_rate": 0.5}).fit(-x, y[::-1])

    monkeypatch.delattr(TrainingModel, "__init__")  # so it cannot compile another
    cached = QuClassiClassifier(**options).fit(x, y)
    np.testing.assert_allclose(cached.fidelities(x), expected.fidelities(x), atol=1e-4)


@pytest.mark.slow
def test_later_fits_and_threads_do_not_affect_results(iris):
    x, y = iris

    def fit(seed):
        options = {"encoding": "dual", "states_per_class": 1, "epochs": 2, "random_state": seed}
        return QuClassiClassifier(**options).fit(x[seed:], y[seed:])

    first = fit(0)
    expected = [first.fidelities(x), fit(1).fidelities(x)]
    with ThreadPoolExecutor(2) as pool:
        concurrent_results = list(pool.map(lambda seed: fit(seed).fidelities(x), [0, 1, 1, 0]))
    np.testing.assert_array_equal(concurrent_results, expected + expected[::-1])
    np.testing.assert_array_equal(first.fidelities(x), expected[0])
    assert not np.array_equal(*expected)


def test_long_predictions_share_code_but_not_weights(iris):
    x, y = map(np.asarray, iris)
    options = {"encoding": "dual", "states_per_class": 1, "epochs": 2, "random_state": 0}
    for model in [QuClassiClassifier(**options).fit(x, labels) for labels in (y, y[::-1])]:
        expected = keras.ops.convert_to_numpy(model.pqc_(model.layer_inputs(x)))
        many = model.fidelities(np.tile(x, (5, 1)))
        np.testing.assert_allclose(many[-len(x) :], expected, atol=1e-5)


def test_compiled_predictions_draw_new_shots_and_can_be_pickled(iris):
    x, y = map(np.asarray, iris)
    exact = QuClassiClassifier(encoding="dual", states_per_class=1, epochs=2).fit(x, y)
    measured, many = exact.with_engine(Native(shots=100, seed=0)), np.tile(x[:1], (17_000, 1))
    first, second = (measured.fidelities(many) for _ in range(2))
    assert not np.array_equal(first, second)
    assert first.mean(axis=0).max() == pytest.approx(exact.fidelities(x[:1]).max(), abs=0.01)
    assert pickle.loads(pickle.dumps(measured)).predict(x[:1]) == exact.predict(x[:1])


@pytest.mark.parametrize("rows", [3, 600])
def test_row_outside_expression_domain_raises_for_any_row_count(rows):
    feature, gain = sympy.symbols("f gain")
    circuit = cirq.Circuit(cirq.ry(gain * sympy.sqrt(feature))(cirq.LineQubit(0)))
    encoding = Encoding(circuit, trainable_symbols=[gain])
    model = QuClassiClassifier(encoding=encoding, preprocess=False, states_per_class=1, epochs=1)
    model.fit([[0.1], [0.2], [4], [5]], [0, 0, 1, 1])
    with pytest.raises(ValueError, match="expression"):
        model.predict(np.r_[np.ones(rows), -1][:, None])


def test_fitted_layer_keeps_no_penalty(iris):
    model = QuClassiClassifier(encoding="reuploading", n_qubits=2, epochs=1, random_state=0)
    model.fit(*iris, callbacks=[keras.callbacks.Callback()])
    assert model.trials_[0]["style"] == "winding"  # which has one
    assert not model.pqc_.losses


def test_penalty_does_not_carry_over_to_next_plan():
    pqc = SwapTestPQC(2, Encoding("reuploading", qubits=2, depth=2))
    pqc.build((None, 3))
    cached_model = CachedModel(pqc, is_shared=True)
    for penalty in (0.5, 0, 0.5):
        plan = Plan(1, 1, keras.optimizers.Adam, 0.1, FidelityCrossentropy(), penalty=penalty)
        assert bool(
            sum(map(float, cached_model.get_training_model("float32", plan).losses))
        ) == bool(penalty)


@pytest.mark.skipif(keras.backend.backend() != "torch", reason="the others compile at once")
def test_recorded_step_rounds_like_direct_step(iris, monkeypatch):
    monkeypatch.setattr("qc_keras.estimator.model_cache._idle_models", [])
    options = {"encoding": "dual", "states_per_class": 1, "epochs": 2, "random_state": 1}
    first, *later = (QuClassiClassifier(**options).fit(*iris).fidelities(iris[0]) for _ in range(4))
    np.testing.assert_array_equal(later, [first] * 3)
