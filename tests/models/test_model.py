import keras
import numpy as np
import pytest
from scipy.special import softmax

import qc_keras as qck
from qc_keras.layers import SwapTestPQC

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(288, 2))
Y = (X[:, 0] + RNG.normal(0, 0.15, len(X)) > 0.5).astype(int)


class SubclassedModel(qck.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.head = SwapTestPQC(2)

    def call(self, inputs):
        return self.head(inputs)


class GraphSubclass(qck.Model):
    def __init__(self):
        inputs = keras.Input((2,))
        super().__init__(inputs, SwapTestPQC(2)(inputs))


def create_functional_model():
    inputs = keras.Input((2,))
    return qck.Model(inputs=inputs, outputs=SwapTestPQC(2)(inputs))


def create_sequential_model():
    return qck.Sequential([keras.Input((2,)), SwapTestPQC(2)])


def create_wrapped_model():
    return qck.Sequential([keras.Sequential([keras.Input((2,)), SwapTestPQC(2)])])


SAVABLE_FACTORIES = [
    create_functional_model,
    create_sequential_model,
    create_wrapped_model,
    SubclassedModel,
]


@pytest.mark.parametrize("create_model", [GraphSubclass, *SAVABLE_FACTORIES])
def test_model_trains_with_default_loss(create_model):
    model = create_model()
    model.compile(keras.optimizers.Adam(0.05), metrics=["accuracy"])
    assert model.fit(X, Y, epochs=3, verbose=0).history["accuracy"][-1] > 0.8


@pytest.mark.parametrize("create_model", SAVABLE_FACTORIES)
def test_loaded_model_keeps_its_class_and_settings(create_model, tmp_path):
    model = create_model()
    model.compile("adam", metrics=[keras.metrics.Recall()])
    expected = softmax(40 * keras.ops.convert_to_numpy(model(X)), axis=1)
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras", {"SubclassedModel": SubclassedModel})
    assert type(loaded) is type(model)
    assert loaded.get_compile_config()["jit_compile"] == "auto"
    assert loaded.get_compile_config()["metrics"][0]["class_name"] == "OnProbabilities"
    np.testing.assert_allclose(loaded.predict_proba(X, verbose=0), expected, atol=1e-4)


def test_epoch_shift_needs_no_callback():
    def train_angles(model_class, callbacks):
        differentiator = qck.differentiators.EpochShift()
        pqc = SwapTestPQC(2, ansatz=qck.layers.Ansatz(seed=0), differentiator=differentiator)
        model = model_class([keras.Input((2,)), pqc])
        model.compile("sgd", qck.losses.FidelityCrossentropy("own_class"))
        model.fit(X[:64], Y[:64], epochs=3, verbose=0, callbacks=callbacks, shuffle=False)
        return pqc.ansatz.angles.numpy()

    expected = train_angles(keras.Sequential, [qck.callbacks.EpochClock()])
    np.testing.assert_allclose(train_angles(qck.Sequential, None), expected, atol=1e-6)


def test_direct_call_rejects_complex_features():
    with pytest.raises(ValueError, match="complex"):
        create_sequential_model()(X * 1j)


@pytest.mark.skipif(keras.backend.backend() != "torch", reason="needs Keras on PyTorch")
def test_layer_trains_inside_torch_module():
    import torch

    pqc = SwapTestPQC(2, ansatz="SDE")
    pqc.build((None, 4))
    device = pqc.ansatz.angles.value.device
    x = torch.tensor(X, device=device).float()
    y = torch.tensor(Y, device=device)
    module = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Sigmoid(), pqc).to(device)
    optimizer = torch.optim.Adam(module.parameters(), 0.05)
    initial_angles = pqc.ansatz.angles.numpy().copy()
    for _ in range(40):
        optimizer.zero_grad()
        qck.losses.FidelityCrossentropy()(y, module(x)).backward()
        optimizer.step()
    assert (module(x).argmax(dim=1) == y).float().mean() > 0.8
    assert np.abs(pqc.ansatz.angles.numpy() - initial_angles).max() > 0.05


def test_repr_and_summary_report_cost(capsys):
    pqc = SwapTestPQC(3, ansatz="SDE", states_per_class=2)
    assert "qubits per state: not built" in repr(pqc)
    qck.Sequential([keras.Input((6,)), pqc]).summary()
    output = " ".join(capsys.readouterr().out.split())
    for text in ["encoding dual", "ansatz SDE", "state 3", "swap test 7", "per prediction 6"]:
        assert text in output
        assert text in repr(pqc).replace(":", "")
