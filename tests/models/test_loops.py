"""The fast loop: when it runs, and what it leaves as Keras has it."""

import keras
import numpy as np
import pytest

import qc_keras as qck
from qc_keras.backend import backend
from qc_keras.models.batches import ArrayBatches
from tests import reference

BACKEND = keras.backend.backend()
X = np.random.default_rng(0).random((64, 4), "float32")
Y = (3 * X[:, 0]).astype(int)
needs_tensorflow = pytest.mark.skipif(BACKEND != "tensorflow", reason="needs Keras on TensorFlow")


def create_model(*layers):
    model = qck.Sequential([keras.Input((4,)), *layers, qck.layers.SwapTestPQC(3)])
    loss = qck.losses.FidelityCrossentropy(sharpness=5)
    model.compile(keras.optimizers.Adam(0.01), loss, metrics=["accuracy"])
    return model


@pytest.fixture(scope="module")
def shared_model():
    return create_model()


@pytest.fixture
def step_counts(monkeypatch):
    """The number of steps in each call of a fast loop that is created during the test."""
    counts = []
    create_step_loop = backend.create_step_loop

    def create_counting_loop(*arguments):
        loop = create_step_loop(*arguments)
        return lambda batches, count: counts.append(count) or loop(batches, count)

    monkeypatch.setattr(backend, "create_step_loop", create_counting_loop)
    return counts


@pytest.fixture
def chunk_sizes(monkeypatch):
    """The number of rows in each call of an inference function created during the test."""
    sizes = []
    create_function = backend.create_inference_function

    def create_counting_function(*arguments):
        function = create_function(*arguments)
        return lambda x: sizes.append(x.shape[0]) or function(x)

    monkeypatch.setattr(backend, "create_inference_function", create_counting_function)
    return sizes


def test_fit_runs_many_steps_per_call_and_shows_progress(step_counts, capsys):
    create_model().fit(X, Y, batch_size=8, epochs=3)
    assert "8/8" in capsys.readouterr().out
    assert max(step_counts) > 1
    assert sum(step_counts) == 24


def test_stream_uses_keras_loop(step_counts):
    model = create_model()
    model.fit(((X, Y) for _ in range(3)), steps_per_epoch=2, shuffle=False, verbose=0)
    assert not step_counts
    assert model.optimizer.iterations.numpy() == 2


def test_each_epoch_has_every_row_once_in_new_order():
    batches = ArrayBatches(np.arange(10), batch_size=4, shuffle=True)
    first, second = (np.concatenate(list(batches.iter_epoch(epoch))).tolist() for epoch in (0, 1))
    assert first != second
    assert sorted(first) == sorted(second) == list(range(10))


def test_resumed_fit_shuffles_as_uninterrupted_fit(shared_model):
    shared_model.fit(X, Y, batch_size=8, verbose=0)
    variables = [*shared_model.variables, *shared_model.optimizer.variables]
    start_values = [variable.numpy().copy() for variable in variables]
    shared_model.fit(X, Y, batch_size=8, epochs=2, verbose=0)
    expected_weights = shared_model.get_weights()
    for variable, value in zip(variables, start_values, strict=True):
        variable.assign(value)
    for _ in range(2):
        shared_model.fit(X, Y, batch_size=8, verbose=0)
    np.testing.assert_equal(shared_model.get_weights(), expected_weights)


def test_batch_callback_can_stop_training(shared_model):
    batch_indices = []

    def stop_after_third_batch(batch, logs):
        batch_indices.append(batch)
        shared_model.stop_training = batch == 2

    callback = keras.callbacks.LambdaCallback(on_train_batch_end=stop_after_third_batch)
    shared_model.fit(X, Y, batch_size=8, epochs=5, verbose=0, callbacks=[callback])
    assert batch_indices == [0, 1, 2]


def test_model_trains_after_interrupt(shared_model):
    def interrupt(epoch, logs):
        raise KeyboardInterrupt

    callback = keras.callbacks.LambdaCallback(on_epoch_end=interrupt)
    with pytest.raises(KeyboardInterrupt):
        shared_model.fit(X, Y, batch_size=8, verbose=0, callbacks=[callback])
    assert np.isfinite(shared_model.fit(X, Y, batch_size=8, verbose=0).history["loss"]).all()


def test_backup_resumes_at_its_epoch(tmp_path):
    def crash(epoch, logs):
        if epoch == 2:
            raise RuntimeError

    model = create_model()
    backup = keras.callbacks.BackupAndRestore(tmp_path / "backup")
    with pytest.raises(RuntimeError):
        model.fit(X, Y, 8, 4, 0, [backup, keras.callbacks.LambdaCallback(on_epoch_begin=crash)])
    assert model.fit(X, Y, 8, 4, 0, [backup]).epoch == [2, 3]


def test_overridden_evaluate_receives_keyword_arguments():
    class CustomModel(qck.Sequential):
        def evaluate(self, x, y, **kwargs):
            return super().evaluate(x, y, **kwargs)

    model = CustomModel([keras.Input((4,)), qck.layers.SwapTestPQC(3)])
    model.compile("sgd")
    assert "val_loss" in model.fit(X, Y, validation_data=(X, Y), verbose=0).history


def test_frozen_weights_are_never_read_or_replaced(monkeypatch):
    frozen_layer = keras.layers.Dense(4, "sigmoid", trainable=False)
    model = create_model(frozen_layer)
    kernel_value = frozen_layer.kernel.value
    read_variables = []
    read_variable = backend.read_variable
    monkeypatch.setattr(
        backend, "read_variable", lambda v: read_variables.append(id(v)) or read_variable(v)
    )
    model.fit(X, Y, verbose=0)
    model.predict(X, verbose=0)
    assert id(model.layers[-1].ansatz.angles) in read_variables
    assert id(frozen_layer.kernel) not in read_variables
    assert frozen_layer.kernel.value is kernel_value


def test_predict_after_changing_trainable_keeps_weights():
    normalization = keras.layers.BatchNormalization()
    model = create_model(normalization, keras.layers.Activation("sigmoid"))
    expected_outputs = model.predict(X, verbose=0)
    expected_weights = model.get_weights()
    for trainable in (False, True):
        normalization.trainable = trainable
        np.testing.assert_allclose(model.predict(X, verbose=0), expected_outputs, atol=1e-6)
        np.testing.assert_equal(model.get_weights(), expected_weights)


def test_predict_follows_added_layer():
    model = qck.Sequential([keras.Input((4,)), qck.layers.SwapTestPQC(3)])
    fidelities = model.predict(X, verbose=0)
    model.add(keras.layers.Rescaling(2.0))
    np.testing.assert_allclose(model.predict(X, verbose=0), 2 * fidelities, atol=1e-6)


def test_predict_is_exact_with_one_chunk_size_for_any_row_count(rng, chunk_sizes):
    model = create_model()
    x = rng.random((300, 4))
    expected = reference.compute_fidelities(
        "dual", "S", x[-3:], model.layers[0].ansatz.angles.numpy()
    )
    np.testing.assert_allclose(model.predict(x, verbose=0)[-3:], expected, atol=1e-5)
    np.testing.assert_allclose(model.predict(x[-3:], verbose=0), expected, atol=1e-5)
    assert chunk_sizes == [256] * 3


def test_predict_does_not_pad_expensive_rows(rng, chunk_sizes):
    pqc = qck.layers.SwapTestPQC(2, "single", engine=qck.engines.Native(path="dense"))
    qck.Sequential([keras.Input((16,)), pqc]).predict(rng.random((1, 16)), verbose=0)
    assert chunk_sizes == [1]


def test_predict_limits_chunk_memory_for_wide_layers(rng, chunk_sizes):
    model = create_model(keras.layers.Dense(50_000), keras.layers.Dense(4, "sigmoid"))
    model.predict(rng.random((600, 4)), verbose=0)
    assert max(chunk_sizes) * 50_000 * 4 <= 2**26


def test_seeded_shots_match_keras():
    def predict(model_class):
        engine = qck.engines.Native(shots=50, seed=0)
        pqc = qck.layers.SwapTestPQC(3, ansatz=qck.layers.Ansatz(seed=0), engine=engine)
        return model_class([keras.Input((4,)), pqc]).predict(X[:7], verbose=0)

    np.testing.assert_allclose(predict(qck.Sequential), predict(keras.Sequential), atol=1e-6)


@pytest.mark.skipif(BACKEND != "torch", reason="the other backends compile their steps")
@pytest.mark.parametrize("layer_class", [keras.layers.Identity, keras.layers.BatchNormalization])
def test_pytorch_replays_recorded_step(layer_class, monkeypatch):
    model = create_model(layer_class(), keras.layers.Dense(4, "sigmoid"))
    first_loss = model.fit(X, Y, batch_size=2, epochs=3, verbose=0).history["loss"][0]
    monkeypatch.setattr(qck.layers.SwapTestPQC, "call", None)
    assert model.fit(X, Y, batch_size=2, verbose=0).history["loss"][0] < first_loss


@needs_tensorflow
def test_out_of_range_embedding_index_raises():
    import tensorflow as tf

    layers = [keras.layers.Embedding(5, 4), keras.layers.Activation("sigmoid")]
    model = qck.Sequential([keras.Input((), dtype="int32"), *layers, qck.layers.SwapTestPQC(3)])
    model.compile("sgd")
    indices = np.array([4, 99])
    for call in (model.fit, model.evaluate, lambda x, y: model.predict(x)):
        with pytest.raises(tf.errors.InvalidArgumentError, match="99"):
            call(indices, Y[:2])


@needs_tensorflow
def test_user_assertion_is_not_dropped():
    import tensorflow as tf

    def compute_checked_loss(y_true, y_pred):
        tf.debugging.assert_less(y_pred, 0.0, "user assertion")
        return tf.reduce_sum(y_pred, axis=1)

    model = qck.Sequential([keras.Input((4,)), qck.layers.SwapTestPQC(3)])
    model.compile("sgd", compute_checked_loss)
    with pytest.raises(tf.errors.InvalidArgumentError, match="user assertion"):
        model.fit(X, Y, verbose=0)


@needs_tensorflow
def test_single_pass_dataset_loses_no_batch():
    import tensorflow as tf

    source = iter([(X[start : start + 8], Y[start : start + 8]) for start in range(0, 64, 8)])
    signature = tf.TensorSpec((None, 4)), tf.TensorSpec((None,), "int64")
    dataset = tf.data.Dataset.from_generator(lambda: source, output_signature=signature)
    model = qck.Sequential([qck.layers.SwapTestPQC(3)])
    model.compile("adam")
    model.fit(dataset, shuffle=False, verbose=0)
    assert model.optimizer.iterations.numpy() == 8
