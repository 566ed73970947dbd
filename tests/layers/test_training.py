"""`SwapTestPQC` trains in plain Keras models, with Keras's own options."""

import gc
import tracemalloc
from types import SimpleNamespace

import keras
import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.preprocessing import minmax_scale

import qc_keras as qck
from qc_keras.layers import Ansatz, Encoding, SwapTestPQC, quantum_layers
from qc_keras.losses import FidelityCrossentropy
from tests import reference
from tests.reference import build_random_layer, requires_module, requires_tensorflow_backend


def make_dataset(class_count=3, feature_count=4, row_count=96):
    x, y = make_blobs(row_count, feature_count, centers=class_count, random_state=1)
    return minmax_scale(x).astype("float32"), y


def compile_model(model, learning_rate=0.05):
    model.compile(keras.optimizers.Adam(learning_rate), FidelityCrossentropy())
    return model


def build_sequential_model(layer, feature_count=4):
    return keras.Sequential([keras.Input((feature_count,)), layer])


def build_functional_model(layer):
    inputs = keras.Input((4,))
    return keras.Model(inputs, layer(keras.layers.Dropout(0.0)(inputs)))


class SubclassedModel(keras.Model):
    def __init__(self, class_count):
        super().__init__()
        self.head = SwapTestPQC(class_count, ansatz="SDE")

    def call(self, inputs):
        return self.head(inputs)


MODEL_FACTORIES = {
    "sequential": lambda: build_sequential_model(SwapTestPQC(3, ansatz="SDE")),
    "functional": lambda: build_functional_model(SwapTestPQC(3, ansatz="SDE")),
    "subclassed": lambda: SubclassedModel(3),
}


def compute_accuracy(model, x, y):
    return np.mean(model.predict(x, verbose=0).argmax(axis=1) == y)


@pytest.fixture(scope="module", params=MODEL_FACTORIES)
def trained(request):
    """A trained model of each type, and its copy on an engine with shots."""
    keras.utils.set_random_seed(0)
    x, y = make_dataset(row_count=100)
    model = compile_model(MODEL_FACTORIES[request.param]())
    model.fit(x, y, epochs=8, verbose=0)
    sampling_model = qck.with_engine(model, qck.engines.Native(shots=8000, seed=0))
    return SimpleNamespace(model=model, sampling_model=sampling_model, x=x, y=y)


def test_model_reaches_high_accuracy(trained):
    assert compute_accuracy(trained.model, trained.x, trained.y) > 0.95


def test_with_engine_changes_engine_of_copy_only(trained):
    assert quantum_layers(trained.sampling_model)[0].engine.shots == 8000
    assert quantum_layers(trained.model)[0].engine.shots is None


def test_with_engine_preserves_optimizer_iterations(trained):
    iteration_count = trained.model.optimizer.iterations.numpy()
    assert trained.sampling_model.optimizer.iterations.numpy() == iteration_count > 0


def test_with_engine_preserves_predictions(trained):
    expected = trained.model.predict(trained.x, verbose=0)
    actual = trained.sampling_model.predict(trained.x, verbose=0)
    np.testing.assert_allclose(actual, expected, atol=0.06)


@pytest.mark.parametrize("class_count", [2, 4, 10])
def test_default_loss_decreases(class_count):
    x, y = make_dataset(class_count)
    model = compile_model(build_sequential_model(SwapTestPQC(class_count)))
    losses = model.fit(x, y, epochs=8, verbose=0).history["loss"]
    assert losses[-1] < 0.5 * losses[0]


@pytest.mark.slow
def test_layer_trains_between_conv2d_and_dense(rng):
    y = np.arange(64) % 2
    x = rng.normal(0, 0.3, (64, 4, 4, 1)) + y[:, None, None, None]
    convolution = keras.layers.Conv2D(2, 3)
    model = keras.Sequential(
        [
            keras.Input((4, 4, 1)),
            convolution,
            keras.layers.Flatten(),
            keras.layers.Dense(4, "sigmoid"),
            SwapTestPQC(3),
            keras.layers.Dense(2),
        ]
    )
    initial_kernel = convolution.kernel.numpy()
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.05), loss)
    model.fit(x, y, epochs=20, verbose=0)
    assert compute_accuracy(model, x, y) > 0.95
    assert np.abs(convolution.kernel.numpy() - initial_kernel).max() > 0.05


@requires_module("tensorflow")
@pytest.mark.parametrize(("ansatz", "feature_count"), [("S", 4), ("SDE", 24)])
@pytest.mark.slow
def test_tf_dataset_with_single_class_batches_and_partial_last_batch(ansatz, feature_count):
    import tensorflow as tf

    x, y = make_dataset(feature_count=feature_count, row_count=97)
    order = np.argsort(y)
    dataset = tf.data.Dataset.from_tensor_slices((x[order], y[order])).batch(8)
    layer = SwapTestPQC(3, ansatz=ansatz)
    layer.adapt(dataset)
    model = compile_model(build_sequential_model(layer, feature_count), learning_rate=0.01)
    losses = model.fit(dataset, epochs=2, verbose=0, shuffle=False).history["loss"]
    assert np.isfinite(losses).all()
    assert compute_accuracy(model, x, y) > 0.95


@pytest.mark.slow
def test_class_weight_matches_equivalent_sample_weight():
    x, y = make_dataset()

    def train_angles(**fit_options):
        layer = SwapTestPQC(3, ansatz=Ansatz(seed=1))
        model = compile_model(build_sequential_model(layer))
        model.fit(x, y, shuffle=False, verbose=0, **fit_options)
        return layer.ansatz.angles.numpy()

    actual = train_angles(class_weight={0: 1.0, 1: 9.0, 2: 0.1})
    expected = train_angles(sample_weight=np.array([1, 9, 0.1])[y])
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert np.abs(actual - train_angles()).max() > 0.01


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
@pytest.mark.slow
def test_mixed_precision_keeps_float32_fidelities(rng, policy):
    keras.config.set_dtype_policy(policy)
    try:
        layer = build_random_layer(rng, 4, ansatz="SDE")
        model = compile_model(build_sequential_model(layer))
        x = rng.uniform(size=(4, 4)).astype("float32")
        model.fit(x, np.array([0, 1, 0, 1]), verbose=0)
        actual = model.predict(x, verbose=0)
    finally:
        keras.config.set_dtype_policy("float32")
    expected = reference.compute_fidelities("dual", "SDE", x, layer.ansatz.angles.numpy())
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.fixture
def enable_float64():
    if keras.backend.backend() == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        yield
        jax.config.update("jax_enable_x64", False)
    else:
        previous_mode = keras.config.x64_mode()
        keras.config.set_x64_mode("explicit_x64")
        yield
        keras.config.set_x64_mode(previous_mode)


@pytest.mark.usefixtures("enable_float64")
@pytest.mark.parametrize(
    ("encoding", "ansatz"), [("dual", "S"), ("dual", "SDE"), ("amplitude", "SD")]
)
def test_float64_layer_has_double_precision(rng, encoding, ansatz):
    layer = build_random_layer(rng, 6, encoding=encoding, ansatz=ansatz, dtype="float64")
    x = rng.uniform(size=(3, 6))
    expected = reference.compute_fidelities(encoding, ansatz, x, layer.ansatz.angles.numpy())
    np.testing.assert_allclose(keras.ops.convert_to_numpy(layer(x)), expected, atol=1e-10)


@pytest.mark.parametrize("encoding", ["dual", "single", "amplitude"])
@pytest.mark.parametrize("ansatz", ["S", "SDE"])
def test_gradients_are_finite_at_range_boundaries(encoding, ansatz):
    layer = SwapTestPQC(2, encoding, Ansatz(ansatz, initializer="zeros"))
    layer.build((None, 4))
    x = np.array([[0, 0, 0, 1], [1, 1, 1, 1], [1, 0, 0, 0], [0, 1e-9, 0, 1]])
    x_gradient, angle_gradient = reference.compute_gradients(layer, x, np.ones((4, 2)))
    assert np.isfinite(x_gradient).all()
    assert np.isfinite(angle_gradient).all()


@pytest.mark.parametrize("feature_count", [64, 784])
@pytest.mark.slow
def test_wide_register_learns_without_adapt(rng, feature_count):
    y = np.arange(64) % 2
    class_centers = rng.uniform(size=(2, feature_count)).round()
    x = np.clip(class_centers[y] + rng.normal(0, 0.1, (64, feature_count)), 0, 1)
    model = compile_model(build_sequential_model(SwapTestPQC(2), feature_count))
    model.fit(x, y, epochs=5, verbose=0)
    assert compute_accuracy(model, x, y) == 1


def test_fit_updates_trainable_scale():
    x, y = make_dataset()
    layer = SwapTestPQC(3, Encoding(trainable_scale=True))
    layer.adapt(x, y)
    initial_scale = layer.encoding.scale.numpy()
    compile_model(build_sequential_model(layer)).fit(x, y, verbose=0)
    assert np.abs(layer.encoding.scale.numpy() - initial_scale).min() > 1e-3


@pytest.fixture(scope="module")
def steady_state():
    """The memory growth and the number of Python calls of the layer in epochs 6 to 50."""
    measurements = SimpleNamespace(call_count=0, allocated_bytes=None)

    class CountingPQC(SwapTestPQC):
        def call(self, inputs):
            measurements.call_count += 1
            return super().call(inputs)

    def on_epoch_end(epoch, logs):
        if epoch == 4:
            gc.collect()
            measurements.call_count = 0
            tracemalloc.start()
        elif epoch == 49:
            gc.collect()
            measurements.allocated_bytes = tracemalloc.get_traced_memory()[0]

    x, y = make_dataset(row_count=70)
    model = compile_model(build_sequential_model(CountingPQC(3)))
    callback = keras.callbacks.LambdaCallback(on_epoch_end=on_epoch_end)
    try:
        model.fit(x, y, epochs=50, verbose=0, callbacks=[callback])
    finally:
        tracemalloc.stop()
    return measurements


@pytest.mark.slow
def test_memory_does_not_grow_with_epochs(steady_state):
    assert steady_state.allocated_bytes < 1_000_000


@pytest.mark.skipif(keras.backend.backend() == "torch", reason="PyTorch does not trace")
def test_later_epochs_do_not_retrace(steady_state):
    assert steady_state.call_count == 0


@requires_tensorflow_backend
@pytest.mark.parametrize("feature_count", [4, 24])
@pytest.mark.slow
def test_graph_and_xla_training_match_eager_training(feature_count):
    x, y = make_dataset(feature_count=feature_count, row_count=64)

    def train_angles(**compile_options):
        layer = SwapTestPQC(3, ansatz=Ansatz("SDE", seed=1))
        model = build_sequential_model(layer, feature_count)
        model.compile("sgd", FidelityCrossentropy(), **compile_options)
        model.fit(x, y, shuffle=False, verbose=0)
        return layer.ansatz.angles.numpy()

    expected = train_angles(run_eagerly=True)
    np.testing.assert_allclose(train_angles(), expected, atol=1e-5)
    xla_angles = train_angles(jit_compile=True, steps_per_execution=2)
    np.testing.assert_allclose(xla_angles, expected, atol=1e-5)


def build_cloned_model(**ansatz_options):
    """Clone a model whose angles start at -1, so that the options must survive its config."""
    ansatz = Ansatz("S", keras.initializers.Constant(-1.0), **ansatz_options)
    return keras.models.clone_model(build_sequential_model(SwapTestPQC(3, ansatz=ansatz)))


def test_ansatz_regularizer_adds_loss():
    model = build_cloned_model(regularizer=keras.regularizers.L2(0.1))
    angle_count = 3 * 4
    assert float(sum(model.losses)) == pytest.approx(0.1 * angle_count)


def test_ansatz_constraint_applies_in_fit():
    model = compile_model(build_cloned_model(constraint="non_neg"))
    model.fit(*make_dataset(), verbose=0)
    assert model.layers[0].ansatz.angles.numpy().min() >= 0
