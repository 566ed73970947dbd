"""An `Encoding` layer as the estimator's `encoding` parameter."""

import pickle
import random

import cirq
import keras
import numpy as np
import pytest
import sympy
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from qc_keras import QuClassiClassifier
from qc_keras.layers import Ansatz, Encoding

X = np.random.default_rng(0).uniform(size=(24, 2)).astype("float32")
Y = (X[:, 0] > X[:, 1]).astype(int)


@keras.saving.register_keras_serializable("estimator_tests")
class LinearEncoding(Encoding):
    """One RY rotation by a linear function, whose initializer is unseeded and not in the config."""

    def create_circuit(self, num_features):
        return cirq.Circuit(cirq.ry(sympy.Symbol("x_0"))(cirq.LineQubit(0)))

    def add_weights(self):
        self.slopes = self.add_weight((self.num_features, 1), "random_normal", name="slopes")

    def compute_symbol_values(self, inputs):
        return keras.ops.matmul(inputs, self.slopes)


def create_circuit_encoding(initializer="ones"):
    gain, first, second = sympy.symbols("gain f0 f1")
    qubit = cirq.LineQubit(0)
    circuit = cirq.Circuit(cirq.ry(gain * first)(qubit), cirq.rx(second)(qubit))
    return Encoding(circuit, trainable_symbols=[gain], initializer=initializer)


ENCODING_FACTORIES = {
    "dual": lambda: Encoding("dual", trainable_scale=True),
    "reuploading": lambda: Encoding("reuploading", qubits=1, depth=2),
    "circuit": create_circuit_encoding,
    "subclass": LinearEncoding,
}


def create_pretrained_encoding(kind="dual", trainable=True):
    encoding = ENCODING_FACTORIES[kind]()
    encoding.adapt(3 * X - 1)
    for weight in encoding.trainable_weights:
        weight.assign(weight + 0.25)
    encoding.trainable = trainable
    return encoding


def assert_weights_equal(encoding, expected):
    for actual_weight, expected_weight in zip(encoding.get_weights(), expected, strict=True):
        np.testing.assert_array_equal(actual_weight, expected_weight)


@pytest.mark.parametrize(
    ("kind", "recipe"), [*((kind, "default") for kind in ENCODING_FACTORIES), ("dual", "paper")]
)
def test_frozen_encoding_keeps_its_class_and_weights(kind, recipe, create_one_step_classifier):
    encoding = create_pretrained_encoding(kind, trainable=False)
    classifier = create_one_step_classifier(encoding=encoding, preprocess=False, recipe=recipe).fit(
        X, Y
    )
    assert type(classifier.pqc_.encoding) is type(encoding)
    assert_weights_equal(classifier.pqc_.encoding, encoding.get_weights())


def test_training_starts_from_a_copy_of_the_pretrained_weights(create_one_step_classifier):
    encoding = create_pretrained_encoding()
    expected = encoding.get_weights()
    classifier = create_one_step_classifier(
        encoding=encoding, preprocess=False, learning_rate=0.01
    ).fit(X, Y)
    change = np.abs(classifier.pqc_.encoding.scale.numpy() - encoding.scale.numpy())
    # Adam's first step is its rate, which is halved in the middle of the cosine schedule.
    np.testing.assert_allclose(change, 0.005, rtol=0.02)
    assert_weights_equal(encoding, expected)


def test_single_frozen_weight_stays_frozen(create_one_step_classifier):
    encoding = create_pretrained_encoding("reuploading")
    encoding.kernel.trainable = False
    trained = (
        create_one_step_classifier(encoding=encoding, preprocess=False).fit(X, Y).pqc_.encoding
    )
    np.testing.assert_array_equal(trained.kernel.numpy(), encoding.kernel.numpy())
    assert not np.array_equal(trained.offsets.numpy(), encoding.offsets.numpy())


@pytest.mark.parametrize("kind", ENCODING_FACTORIES)
@pytest.mark.parametrize(
    "copy", [clone, lambda value: pickle.loads(pickle.dumps(value))], ids=["clone", "pickle"]
)
def test_copy_of_the_estimator_keeps_the_pretrained_encoding(copy, kind):
    encoding = create_pretrained_encoding(kind)
    encoding.weights[0].trainable = False
    copied = copy(QuClassiClassifier(encoding=encoding, preprocess=False)).encoding
    assert copied is not encoding
    assert type(copied) is type(encoding)
    assert not copied.weights[0].trainable
    assert_weights_equal(copied, encoding.get_weights())


def test_grid_search_over_encodings_keeps_frozen_weights(create_one_step_classifier):
    encoding = create_pretrained_encoding(trainable=False)
    search = GridSearchCV(
        create_one_step_classifier(preprocess=False), {"encoding": [encoding]}, cv=2
    ).fit(X, Y)
    assert_weights_equal(search.best_estimator_.pqc_.encoding, encoding.get_weights())


@pytest.mark.parametrize("kind", ["reuploading", "subclass"])
def test_loaded_estimator_keeps_frozen_weights_in_a_later_fit(
    kind, create_one_step_classifier, tmp_path
):
    encoding = create_pretrained_encoding(kind, trainable=False)
    create_one_step_classifier(encoding=encoding, preprocess=False).fit(X, Y).save(
        tmp_path / "model.keras"
    )
    loaded = QuClassiClassifier.load(tmp_path / "model.keras")
    assert_weights_equal(loaded.pqc_.encoding, encoding.get_weights())
    assert_weights_equal(loaded.fit(X, 1 - Y).pqc_.encoding, encoding.get_weights())


def test_pretrained_encoding_rejects_preprocessing(create_one_step_classifier):
    with pytest.raises(ValueError, match="Set `preprocess=False`"):
        create_one_step_classifier(encoding=create_pretrained_encoding()).fit(X, Y)


def test_pretrained_encoding_rejects_another_width(create_one_step_classifier):
    with pytest.raises(ValueError, match="`X` has 1 features, but `encoding` was built with 2"):
        create_one_step_classifier(encoding=create_pretrained_encoding(), preprocess=False).fit(
            X[:, :1], Y
        )


def test_ansatz_layer_is_rejected(create_one_step_classifier):
    with pytest.raises(ValueError, match="`ansatz` must be a word or a symbolic circuit"):
        create_one_step_classifier(ansatz=Ansatz("S")).fit(X, Y)


@pytest.mark.parametrize(
    ("create_encoding", "recipe"),
    [
        (lambda: create_circuit_encoding("random_normal"), "default"),
        (lambda: create_circuit_encoding(keras.initializers.RandomUniform()), "default"),
        (ENCODING_FACTORIES["reuploading"], "paper"),
        (LinearEncoding, "default"),
    ],
    ids=["initializer name", "initializer object", "reuploading", "subclass"],
)
@pytest.mark.slow
def test_random_state_seeds_the_encoding_without_global_seeds(
    create_encoding, recipe, create_one_step_classifier
):
    def fit_first_weight(random_state):
        classifier = create_one_step_classifier(
            encoding=create_encoding(), recipe=recipe, random_state=random_state
        )
        global_state = random.getstate()
        classifier.fit(X, Y)
        assert random.getstate() == global_state
        return classifier.pqc_.encoding.trainable_weights[0].numpy()

    expected = fit_first_weight(0)
    np.testing.assert_array_equal(fit_first_weight(0), expected)
    assert not np.allclose(fit_first_weight(1), expected, atol=1e-3)


def test_encoding_seed_of_zero_is_preserved(create_one_step_classifier):
    expected = Encoding("reuploading", qubits=1, depth=2, seed=0)
    expected.build(X.shape)
    encoding = Encoding("reuploading", qubits=1, depth=2, seed=0, trainable=False)
    trained = create_one_step_classifier(encoding=encoding).fit(X, Y).pqc_.encoding
    np.testing.assert_array_equal(trained.kernel.numpy(), expected.kernel.numpy())
