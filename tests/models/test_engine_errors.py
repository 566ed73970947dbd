"""After an engine fails, the model still predicts, trains and saves."""

import signal

import keras
import numpy as np
import pytest

import qc_keras as qck
from qc_keras.hardware import BudgetError, DeviceError
from tests.models.engines import ScriptedEngine

BACKEND = keras.backend.backend()
X = np.random.default_rng(0).uniform(size=(40, 2))
Y = np.arange(40) % 2
ERRORS = [BudgetError("limit", 7), DeviceError("offline"), KeyboardInterrupt()]
#: Each method, with the number of the engine's call that fails. A training step makes three.
CALLS = {
    "predict": (lambda model: model.predict(X, verbose=0), 1),
    "evaluate": (lambda model: model.evaluate(X, Y, verbose=0), 1),
    "fit forward": (lambda model: model.fit(X, Y, verbose=0), 1),
    "fit backward": (lambda model: model.fit(X, Y, verbose=0), 2),
    "train_on_batch": (lambda model: model.train_on_batch(X, Y), 2),
}


def create_model(engine, model_class=qck.Sequential):
    layers = [keras.layers.Dense(2, "sigmoid"), qck.layers.SwapTestPQC(2, engine=engine)]
    model = model_class([keras.Input((2,)), *layers])
    model.compile("adam", qck.losses.FidelityCrossentropy())
    return model


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: type(error).__name__)
def test_engine_error_propagates_unwrapped(error):
    engine = ScriptedEngine()
    model = create_model(engine)
    for call, failing_call in CALLS.values():
        engine.fail_on(failing_call, error)
        with pytest.raises(type(error)) as raised:
            call(model)
        assert raised.value is error


@pytest.mark.parametrize("model_class", [qck.Sequential, keras.Sequential])
def test_engine_error_preserves_weights(model_class, tmp_path):
    engine = ScriptedEngine()
    model = create_model(engine, model_class)
    expected_weights = model.get_weights()
    for call, failing_call in CALLS.values():
        engine.fail_on(failing_call, DeviceError("offline"))
        with pytest.raises(Exception, match="offline"):
            call(model)
        # In a TensorFlow graph, a layer whose gradient did arrive may still take its one step.
        tolerance = 3e-3 if BACKEND == "tensorflow" and model_class is keras.Sequential else 0
        for actual, expected in zip(model.get_weights(), expected_weights, strict=True):
            np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
    assert np.isfinite(model.fit(X, Y, verbose=0).history["loss"]).all()
    model.save(tmp_path / "model.keras")


def test_error_in_later_batch_of_plain_model_leaves_no_stale_state():
    engine = ScriptedEngine()
    model = create_model(engine, keras.Sequential)
    engine.fail_on(2, DeviceError("offline"))
    with pytest.raises(Exception, match="offline"):
        model.predict(X, verbose=0)
    new_weights = [weight + 1 for weight in model.get_weights()]
    model.set_weights(new_weights)
    reader = keras.callbacks.Callback()
    reader.set_model(model)
    np.testing.assert_equal(reader.model.get_weights(), new_weights)


def test_plain_model_respects_budget():
    engine = ScriptedEngine()
    engine.budget = 20
    model = create_model(engine, keras.Sequential)
    with pytest.raises(Exception, match="budget"):
        model.predict(X, batch_size=8, verbose=0)
    assert engine.shots_spent == 16
    assert np.isfinite(model.get_weights()[0]).all()


def test_completed_device_steps_are_preserved():
    engine = ScriptedEngine()
    model = create_model(engine)
    engine.fail_on(7, DeviceError("offline"))
    with pytest.raises(DeviceError):
        model.fit(X, Y, batch_size=8, verbose=0)
    assert model.optimizer.iterations.numpy() == 2


def test_prediction_is_one_engine_call_for_any_batching():
    engine = ScriptedEngine()
    model = create_model(engine)
    model.predict(X, batch_size=8, verbose=0)
    model.predict(((X[start : start + 8],) for start in range(0, 40, 8)), verbose=0)
    model.evaluate(X, Y, batch_size=8, steps=2, verbose=0)
    assert engine.call_sizes == [80, 80, 32]


@pytest.mark.parametrize("model_class", [qck.Sequential, keras.Sequential])
def test_frozen_layer_causes_no_input_shifts(model_class):
    engine = ScriptedEngine()
    model = create_model(engine, model_class)
    model.layers[0].trainable = False
    model.compile("adam", qck.losses.FidelityCrossentropy())
    model.fit(X[:4], Y[:4], verbose=0)
    assert len(engine.call_sizes) == 2


def test_eager_steps_do_not_carry_over_to_simulator():
    model = create_model(ScriptedEngine())
    model.predict(X, verbose=0)
    assert not qck.with_engine(model, qck.engines.Native()).run_eagerly


@pytest.mark.skipif(BACKEND != "jax", reason="only JAX donates the weights to a step")
def test_interrupt_during_compiled_step_preserves_frozen_weights(request):
    # A process that a shell starts in the background ignores SIGINT.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    model = create_model(qck.engines.Native())
    model.layers[0].trainable = False
    expected_weights = model.get_weights()
    keras.Model.make_predict_function(model)
    run_step = model.predict_function

    def run_step_and_interrupt(state, iterator):
        result = run_step(state, iterator)
        signal.raise_signal(signal.SIGINT)
        return result

    model.predict_function = run_step_and_interrupt
    with pytest.raises(KeyboardInterrupt):
        model.predict(((X,) for _ in range(2)), verbose=0)
    np.testing.assert_equal(model.get_weights(), expected_weights)


def test_export_rejects_circuit_engine(tmp_path):
    with pytest.raises(ValueError, match="could not serve"):
        create_model(ScriptedEngine()).export(tmp_path / "served")
    assert not (tmp_path / "served").exists()


@pytest.mark.skipif(BACKEND != "tensorflow", reason="needs Keras on TensorFlow")
@pytest.mark.parametrize("shots", [None, 1_000_000])
def test_native_export_serves(shots, tmp_path):
    import tensorflow as tf

    model = create_model(qck.engines.Native(shots))
    model.export(tmp_path / "served", verbose=False)
    loaded = tf.saved_model.load(tmp_path / "served")
    served = loaded.serve(X.astype("float32"))
    np.testing.assert_allclose(served, model.predict(X, verbose=0), atol=0.01 if shots else 1e-6)
