"""Random models and `fit` options must give the results of a plain Keras model."""

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers

import qc_keras as qck

ROW_COUNT = 50
FEATURE_COUNT = 4

HIDDEN_LAYERS = [
    lambda x: layers.Dense(4, "tanh", activity_regularizer="l2", kernel_constraint="max_norm")(x),
    lambda x: layers.BatchNormalization()(x),
    lambda x: layers.BatchNormalization()(x, training=True),
    lambda x: layers.Dropout(0.3, seed=3)(x),
    lambda x: layers.Softmax(axis=0)(x),
    lambda x: layers.Activation(lambda rows: rows - keras.ops.mean(rows, axis=0))(x),
    lambda x: layers.LayerNormalization()(x),
    lambda x: layers.Dense(4, trainable=False)(x),
]
QUANTUM_LAYERS = [
    lambda: qck.layers.SwapTestPQC(3),
    lambda: qck.layers.SwapTestPQC(3, qck.layers.Encoding("single", trainable_scale=True)),
    lambda: qck.layers.SwapTestPQC(3, differentiator=qck.differentiators.SPSA(seed=1)),
]
OPTIMIZERS = [
    lambda: keras.optimizers.SGD(0.05, momentum=0.5),
    lambda: keras.optimizers.SGD(0.05, gradient_accumulation_steps=3),
    lambda: keras.optimizers.Adam(0.01, epsilon=1e-3, use_ema=True, global_clipnorm=1.0),
]


class BatchRecorder(keras.callbacks.Callback):
    def __init__(self, batch_indices):
        super().__init__()
        self.batch_indices = batch_indices

    def on_train_batch_end(self, batch, logs=None):
        self.batch_indices.append(batch)


def create_model(model_class, seed):
    keras.utils.set_random_seed(seed)
    rng = np.random.default_rng(seed)
    inputs = keras.Input((FEATURE_COUNT,))
    hidden = HIDDEN_LAYERS[seed % len(HIDDEN_LAYERS)](inputs)
    if rng.random() < 0.3:
        hidden = rng.choice(HIDDEN_LAYERS)(hidden)
    outputs = rng.choice(QUANTUM_LAYERS, p=[0.5, 0.3, 0.2])()(layers.Dense(4, "sigmoid")(hidden))
    model = model_class(inputs, outputs)
    model.compile(
        rng.choice(OPTIMIZERS)(),
        qck.losses.FidelityCrossentropy(sharpness=5),
        metrics=["accuracy"],
        steps_per_execution=int(rng.choice([1, 1, 4])),
    )
    return model


def create_fit_options(seed, x, y):
    rng = np.random.default_rng([seed, 1])
    weighting = [{}, {"sample_weight": rng.random(ROW_COUNT)}, {"class_weight": {0: 2.0, 2: 0.5}}]
    batches = ((x[start : start + 4], y[start : start + 4]) for start in range(0, 44, 4))
    validation = [
        {},
        {"validation_split": 0.2, "validation_freq": 2},
        {"validation_data": (x[:10], y[:10]), "validation_batch_size": 5, "validation_freq": [1]},
        {"validation_data": batches, "validation_steps": 2},
    ]
    options = {"batch_size": int(rng.choice([5, 15], p=[0.75, 0.25])), "shuffle": False}
    return options | rng.choice(weighting) | rng.choice(validation, p=[0.4, 0.25, 0.25, 0.1])


def run_model(model_class, seed):
    rng = np.random.default_rng(seed)
    x = rng.random((ROW_COUNT, FEATURE_COUNT))
    y = (3 * x[:, 0]).astype(int)
    model = create_model(model_class, seed)
    batch_indices = []
    callbacks = [keras.callbacks.LearningRateScheduler(lambda _, rate: 0.8 * rate)]
    if rng.random() < 0.4:
        callbacks.append(BatchRecorder(batch_indices))
    options = create_fit_options(seed, x, y)
    features = pd.DataFrame(x) if rng.random() < 0.3 else x
    history = model.fit(features, y, epochs=3, verbose=0, callbacks=callbacks, **options).history
    return {
        "history": history,
        "batch indices": batch_indices,
        "weights": model.get_weights(),
        "scores": model.evaluate(x[:10], y[:10], batch_size=5, verbose=0),
        "predictions": model.predict(x[:7], verbose=0),
    }


@pytest.mark.parametrize("seed", range(len(HIDDEN_LAYERS)))
@pytest.mark.slow
def test_random_model_matches_keras(seed):
    expected = run_model(keras.Model, seed)
    actual = run_model(qck.Model, seed)
    keras.tree.assert_same_structure(actual, expected)
    for (path, value), reference in zip(
        keras.tree.flatten_with_path(actual), keras.tree.flatten(expected), strict=True
    ):
        np.testing.assert_allclose(value, reference, atol=2e-4, err_msg=str(path))
