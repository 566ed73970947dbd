"""Invalid features and labels raise where they can, and never corrupt a weight."""

import keras
import numpy as np
import pytest
from scipy import sparse

import qc_keras as qck
from qc_keras.layers import Ansatz, Encoding, SwapTestPQC
from qc_keras.losses import FidelityCrossentropy

BACKEND = keras.backend.backend()
#: On PyTorch, `jit_compile=True` needs a C++ compiler, and a step can raise anyway.
USES_XLA = BACKEND != "torch"
MESSAGES = {"nan": "NaN", "inf": "infinite", "label": "label is out of range", "weight": "NaN"}
needs_xla = pytest.mark.skipif(not USES_XLA, reason="needs XLA")


def create_data(fault=None):
    x = np.random.default_rng(0).uniform(size=(24, 2)).astype("float32")
    y = np.arange(24) % 2
    sample_weight = np.ones(24, "float32")
    if fault == "label":
        y[17] = 2
    elif fault == "weight":
        sample_weight[17] = np.nan
    elif fault:
        x[17, 1] = {"nan": np.nan, "inf": np.inf, "far": 255}[fault]
    return x, y, sample_weight


def create_stream(*arrays):
    return (tuple(array[start : start + 8] for array in arrays) for start in (0, 8, 16))


def create_hybrid_model(jit_compile="auto"):
    layers = [keras.layers.BatchNormalization(), keras.layers.Dense(2, "sigmoid")]
    model = qck.Sequential([keras.Input((2,)), *layers, SwapTestPQC(2, states_per_class=2)])
    model.compile("adam", jit_compile=jit_compile)
    model.optimizer.build(model.trainable_variables)
    return model


def read_state(model):
    return [variable.numpy().copy() for variable in (*model.weights, *model.optimizer.variables)]


class SubclassedModel(qck.Model):
    def __init__(self):
        super().__init__()
        self.head = SwapTestPQC(2)

    def call(self, inputs):
        return self.head(inputs)


@pytest.mark.parametrize("jit_compile", [False, True] if USES_XLA else [False])
def test_invalid_streamed_row_undoes_epoch(jit_compile):
    model = create_hybrid_model(jit_compile)
    expected_state = read_state(model)
    for fault, message in MESSAGES.items():
        with pytest.raises(ValueError, match=message):
            model.fit(create_stream(*create_data(fault)), shuffle=False, verbose=0)
        np.testing.assert_equal(read_state(model), expected_state)
    history = model.fit(create_stream(*create_data()), shuffle=False, verbose=0).history
    assert np.isfinite(history["loss"]).all()


@pytest.mark.parametrize("fault", MESSAGES)
def test_invalid_array_row_is_named_before_any_step(fault):
    model = create_hybrid_model()
    expected_state = read_state(model)
    x, y, sample_weight = create_data(fault)
    for train in (model.fit, model.train_on_batch):
        with pytest.raises(ValueError, match=f"{MESSAGES[fault]}.*(row|Row) 17"):
            train(x, y, sample_weight=sample_weight)
    np.testing.assert_equal(read_state(model), expected_state)


def test_invalid_validation_row_is_named_before_any_step():
    model = create_hybrid_model()
    with pytest.raises(ValueError, match="row 17, column 1"):
        model.fit(*create_data()[:2], validation_data=create_data("nan"))
    assert model.optimizer.iterations.numpy() == 0


@pytest.mark.slow
def test_subclassed_model_raises_from_every_method():
    model = SubclassedModel()
    model.compile("adam", jit_compile=USES_XLA)
    x, y, _ = create_data("far")
    calls = [
        lambda: model.fit(create_stream(x, y), shuffle=False, verbose=0),
        lambda: model.fit(x, y, verbose=0),
        lambda: model.train_on_batch(x, y),
        lambda: model.evaluate(x, y, verbose=0),
        lambda: model.evaluate(create_stream(x, y), verbose=0),
        lambda: model.test_on_batch(x, y),
        lambda: model.predict(x, verbose=0),
        lambda: model.predict(create_stream(x), verbose=0),
        lambda: model.predict_on_batch(x),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="far outside"):
            call()
    assert np.isfinite(model.evaluate(*create_data()[:2], verbose=0))


def test_row_invalidated_by_earlier_layer_raises_in_predict():
    model = qck.Sequential([keras.Input((2,)), keras.layers.Identity(), SwapTestPQC(2)])
    with pytest.raises(ValueError, match=r"(?s)Row 17.*far outside"):
        model.predict(create_data("far")[0], verbose=0)


def test_layer_called_twice_checks_its_second_input():
    inputs = keras.Input((2,))
    pqc = SwapTestPQC(2)
    model = qck.Model(inputs, pqc(keras.layers.Rescaling(1, offset=50)(pqc(inputs))))
    with pytest.raises(ValueError, match="far outside"):
        model.predict(create_data()[0], verbose=0)


@pytest.mark.parametrize("ansatz", ["S", "SDE"])
def test_one_nan_state_of_a_class_raises(ansatz):
    pqc = SwapTestPQC(2, "single", ansatz, states_per_class=2)
    model = qck.Sequential([keras.Input((2,)), pqc])
    model.compile("adam")
    angles = pqc.ansatz.angles.numpy().copy()
    angles[1, 1, 0] = np.nan
    pqc.ansatz.angles.assign(angles)
    x, y, _ = create_data()
    with pytest.raises(ValueError, match="angles is NaN"):
        model.predict(x, verbose=0)
    with pytest.raises(ValueError, match="angles is NaN"):
        model.evaluate(x, y, verbose=0)


def test_angle_that_only_the_step_can_check_undoes_epoch():
    model = qck.Sequential([keras.Input((2,)), SwapTestPQC(2, "reuploading", states_per_class=2)])
    model.compile("adam")
    expected_weights = model.get_weights()
    x, y, _ = create_data()
    x[17, 1] = 1e9
    with pytest.raises(ValueError, match="angle"):
        model.fit(x, y, batch_size=8, verbose=0)
    np.testing.assert_equal(model.get_weights(), expected_weights)


def test_first_batch_of_stream_is_checked_for_wrong_scale():
    model = qck.Sequential([keras.Input((2,)), SwapTestPQC(2)])
    centred = np.random.default_rng(0).uniform(-0.2, 0.2, (32, 2))
    with pytest.raises(ValueError, match="clipping would remove"):
        model.predict(((centred,) for _ in range(3)), verbose=0)


def test_nan_is_accepted_if_earlier_layer_fills_it():
    fill = keras.layers.Lambda(lambda x: keras.ops.nan_to_num(x, nan=0.5))
    model = qck.Sequential([keras.Input((2,)), fill, SwapTestPQC(2)])
    assert np.isfinite(model.predict(create_data("nan")[0], verbose=0)).all()


def test_nan_in_unrelated_output_is_returned():
    inputs = [keras.Input((2,)), keras.Input((2,))]
    model = qck.Model(inputs, [SwapTestPQC(2)(inputs[0]), keras.layers.Dense(1)(inputs[1])])
    model.compile(loss=[FidelityCrossentropy(), "mse"])
    x = [create_data()[0], create_data("nan")[0]]
    y = create_data()[1]
    fidelities, other_output = model.predict(x, verbose=0)
    assert np.isfinite(fidelities).all()
    assert np.isnan(other_output[17])
    assert np.isnan(model.evaluate(x, [y, y], verbose=0)[0])


def test_sparse_input_is_validated_without_densifying(monkeypatch):
    x = sparse.csr_matrix(create_data("nan")[0])
    monkeypatch.setattr(sparse.csr_matrix, "toarray", None)
    with pytest.raises(ValueError, match="row 17, column 1"):
        create_hybrid_model().predict(x)


@pytest.mark.parametrize("method_name", ["save", "save_weights"])
def test_nan_weights_never_replace_saved_file(method_name, tmp_path):
    model = create_hybrid_model()
    path = tmp_path / ("model.keras" if method_name == "save" else "model.weights.h5")
    path.write_bytes(b"earlier")
    angles = model.layers[-1].ansatz.angles
    angles.assign(np.full(angles.shape, np.nan))
    with pytest.raises(ValueError, match="angles is NaN"):
        getattr(model, method_name)(path)
    assert path.read_bytes() == b"earlier"


def test_keras_model_methods_are_not_replaced():
    SwapTestPQC(2)
    for name in ("fit", "evaluate", "predict", "train_on_batch", "save", "save_weights", "export"):
        assert "qc_keras" not in getattr(keras.Model, name).__code__.co_filename


def create_plain_model(jit_compile):
    encoding = Encoding("dual", trainable_scale=True)
    model = keras.Sequential([keras.Input((2,)), SwapTestPQC(2, encoding, Ansatz(seed=0))])
    model.compile("sgd", FidelityCrossentropy(reduction="sum"), jit_compile=jit_compile)
    return model


def test_plain_model_raises_without_xla_and_keeps_weights():
    model = create_plain_model(jit_compile=False)
    expected_weights = model.get_weights()
    for fault, message in [("far", "far outside"), ("label", "label is out of range")]:
        x, y, _ = create_data(fault)
        for call in (model.fit, model.evaluate):
            with pytest.raises(Exception, match=message):
                call(x, y, verbose=0)
            np.testing.assert_equal(model.get_weights(), expected_weights)


@needs_xla
def test_plain_model_under_xla_gives_nan_for_invalid_row_only():
    outputs = create_plain_model(jit_compile=True).predict(create_data("far")[0], verbose=0)
    np.testing.assert_array_equal(np.isnan(outputs).all(axis=1), np.arange(24) == 17)
    assert np.isnan(outputs).sum() == 2


@needs_xla
def test_plain_model_under_xla_takes_no_gradient_from_invalid_row():
    model = create_plain_model(jit_compile=True)
    initial_weights = model.get_weights()
    x, y, _ = create_data()
    model.train_on_batch(x, y, (np.arange(24) != 17).astype("float32"))
    expected_weights = model.get_weights()
    for fault in ("nan", "inf", "far", "label", "weight"):
        model.set_weights(initial_weights)
        model.train_on_batch(*create_data(fault))
        for actual, expected in zip(model.get_weights(), expected_weights, strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-5, err_msg=fault)


def test_plain_model_keeps_weights_after_tracing_error():
    pqc = SwapTestPQC(2, differentiator=qck.differentiators.EpochShift())
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, "sigmoid"), pqc])
    model.compile("adam", FidelityCrossentropy())
    expected_weights = model.get_weights()
    with pytest.raises(Exception, match="EpochShift needs the epoch"):
        model.fit(*create_data()[:2], verbose=0)
    np.testing.assert_equal(model.get_weights(), expected_weights)


def test_plain_model_with_real_input_rejects_state_encoding():
    with pytest.raises(ValueError, match="complex64"):
        keras.Sequential([SwapTestPQC(2, "state")]).build((None, 4))
