import keras
import numpy as np
import pytest

import qc_keras as qck
from qc_keras.layers import SwapTestPQC, quantum_layers
from tests.models.engines import ScriptedEngine

X = np.random.default_rng(0).uniform(size=(8, 4)).astype("float32")
Y = np.arange(8) % 2


class Affine(keras.layers.Layer):
    def __init__(self, factor=1, **kwargs):
        super().__init__(**kwargs)
        self._factor = factor

    def build(self, shape):
        self.offset = self.add_weight(shape=shape[1:], regularizer="l2", constraint="non_neg")

    def call(self, inputs):
        return self._factor * inputs + self.offset


class ModelWithLayerArgument(keras.Model):
    def __init__(self, head):
        super().__init__()
        self.body = [Affine(3), keras.layers.BatchNormalization(), keras.layers.Dense(4, "sigmoid")]
        self.head = head

    def call(self, inputs):
        for layer in self.body:
            inputs = layer(inputs)
        return self.head(inputs)


@keras.saving.register_keras_serializable("tests")
class ModelWithOwnLayers(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.affine = Affine(2, activity_regularizer="l1")
        self.quantum = SwapTestPQC(2)
        self.head = lambda inputs: self.quantum(inputs)

    def call(self, inputs):
        return self.head(keras.ops.sigmoid(self.affine(inputs)))


class ModelWithUnstoredArguments(keras.Model):
    def __init__(self, layer_count, class_count):
        super().__init__()
        self.body = [keras.layers.Dense(4, "sigmoid") for _ in range(layer_count)]
        self.scale = 1 / layer_count
        self.head = SwapTestPQC(class_count)

    def call(self, inputs):
        for layer in self.body:
            inputs = layer(inputs)
        return self.head(self.scale * inputs)


class GraphSubclass(keras.Model):
    def __init__(self, pqc):
        inputs = keras.Input((4,))
        super().__init__(inputs, pqc(inputs))
        self.head = pqc


def halve(x):
    return keras.ops.multiply(0.5, x)


def create_sequential_with_functions():
    dense = keras.layers.Dense(4, lambda x: keras.ops.sigmoid(x))
    return keras.Sequential([keras.layers.Lambda(halve), dense, SwapTestPQC(2)])


def create_nested_and_shared():
    inputs = keras.Input((4,))
    inner = keras.Sequential([ModelWithLayerArgument(SwapTestPQC(2))])
    return keras.Model(inputs, (inner(inputs) + inner(1 - inputs)) / 2)


MODEL_FACTORIES = {
    "layer argument": lambda: ModelWithLayerArgument(SwapTestPQC(2)),
    "own layers": ModelWithOwnLayers,
    "unstored arguments": lambda: ModelWithUnstoredArguments(2, 2),
    "graph subclass": lambda: GraphSubclass(SwapTestPQC(2)),
    "functions": create_sequential_with_functions,
    "nested and shared": create_nested_and_shared,
}


def call_model(model):
    return keras.ops.convert_to_numpy(model(X))


@pytest.fixture(params=MODEL_FACTORIES)
def model(request):
    model = MODEL_FACTORIES[request.param]()
    model(X)
    return model


def test_copy_computes_same_outputs_with_its_own_weights(model):
    copy = qck.with_engine(model, qck.engines.Native(path="dense"))
    np.testing.assert_allclose(call_model(copy), call_model(model), atol=1e-5)
    assert not set(map(id, copy.weights)) & set(map(id, model.weights))


def test_copy_is_guarded_model_of_original_class(model):
    copy = qck.with_engine(model, qck.engines.Native())
    assert isinstance(copy, qck.Model)
    assert isinstance(copy, type(model))
    assert not isinstance(model, qck.Model)


def test_only_copy_runs_on_new_engine(model):
    engine = ScriptedEngine()
    copy = qck.with_engine(model, engine)
    call_model(model)
    assert not engine.call_sizes
    copy.predict(X, verbose=0)
    assert engine.call_sizes
    assert [pqc.engine for pqc in quantum_layers(copy)] == [engine]


@pytest.mark.slow
def test_copy_resumes_training_with_user_loss_and_schedule():
    class ConstantSchedule(keras.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return 0.1

        def get_config(self):
            return {}

    def compute_loss(y_true, y_pred):
        return keras.ops.square(y_pred[:, 0] - y_true)

    inputs = keras.Input((4,))
    model = keras.Model(inputs, SwapTestPQC(2)(inputs))
    model.compile(keras.optimizers.Adam(ConstantSchedule()), compute_loss, metrics=["accuracy"])
    model.fit(X, Y, verbose=0)
    copy = qck.with_engine(model, qck.engines.Native())
    for version in (copy, model):
        version.fit(X, Y, verbose=0)
    np.testing.assert_allclose(call_model(copy), call_model(model), atol=1e-4)


def test_copy_of_subclass_keeps_penalties_and_loads(tmp_path):
    model = ModelWithOwnLayers()
    expected = call_model(model)
    copy = qck.with_engine(model, qck.engines.Native())
    copy(X)
    assert float(sum(copy.losses)) == pytest.approx(float(sum(model.losses)))
    assert copy.trainable_weights[0].constraint is not None
    copy.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert type(loaded) is ModelWithOwnLayers
    np.testing.assert_allclose(call_model(loaded), expected, atol=1e-6)


def test_setting_changed_after_construction_is_copied():
    model = ModelWithOwnLayers()
    model.affine._factor = -5
    expected = call_model(model)
    copy = qck.with_engine(model, qck.engines.Native())
    np.testing.assert_allclose(call_model(copy), expected, atol=1e-6)


def test_frozen_layers_stay_frozen():
    model = ModelWithLayerArgument(SwapTestPQC(2))
    model(X)
    for layer in model.body:
        layer.trainable = False
    copy = qck.with_engine(model, qck.engines.Native())
    assert [weight.name for weight in copy.trainable_weights] == ["angles"]


def test_unbuilt_subclass_is_copied():
    engine = ScriptedEngine()
    qck.with_engine(ModelWithOwnLayers(), engine).predict(X, verbose=0)
    assert engine.call_sizes == [16]


def test_layer_captured_by_lambda_raises():
    pqc = SwapTestPQC(4)
    pqc.build((None, 4))
    model = keras.Sequential([keras.Input((4,)), keras.layers.Lambda(lambda x: pqc(x)), pqc])
    with pytest.raises(ValueError, match="would keep the old engine"):
        qck.with_engine(model, qck.engines.Native(shots=3))


def test_constructor_that_reuses_layer_raises_and_leaves_its_engine():
    pqc = SwapTestPQC(2)

    class ModelWithCapturedLayer(keras.Model):
        def __init__(self):
            super().__init__()
            self.head = pqc

    with pytest.raises(ValueError, match="reuses the existing"):
        qck.with_engine(ModelWithCapturedLayer(), qck.engines.Native(shots=3))
    assert pqc.engine.shots is None


def test_subclass_with_closure_and_unknown_arguments_raises():
    class ModelWithRenamedArgument(keras.Model):
        def __init__(self, layer):
            super().__init__()
            self.head = layer
            self.run_head = lambda inputs: self.head(inputs)

    with pytest.raises(ValueError, match="Add `get_config`"):
        qck.with_engine(ModelWithRenamedArgument(SwapTestPQC(2)), qck.engines.Native())


def test_model_without_quantum_layer_raises():
    with pytest.raises(ValueError, match="needs a model with a SwapTestPQC"):
        qck.with_engine(keras.Sequential([keras.layers.Dense(2)]), qck.engines.Native())
