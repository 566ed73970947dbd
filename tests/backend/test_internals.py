"""Each test fails when a library removes or changes a private name that qc_keras uses."""

import ast
from pathlib import Path

import cirq
import keras
import numpy as np
import pytest

import qc_keras
from qc_keras.backend import keras_internals
from qc_keras.utils import private_api
from tests.hardware.services import ibm, journal  # noqa: F401

BACKEND = keras.backend.backend()
needs_tensorflow = pytest.mark.skipif(BACKEND != "tensorflow", reason="needs Keras on TensorFlow")


def create_model(*layers):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1), *layers])
    model.compile("sgd", "mae")
    return model


def find_foreign_private_names(path):
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    own_names = {node.attr for node in attributes if ast.unparse(node.value) == "self"}
    own_names |= {node.id for node in nodes if isinstance(node, ast.Name)}
    own_names |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    names = [node.attr for node in attributes if node.attr not in own_names]
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            names += [node.module.replace("keras.src", "_"), *(alias.name for alias in node.names)]
    return [name for name in names if name.startswith("_") and not name.endswith("__")]


def test_only_internals_modules_use_private_names():
    paths = Path(qc_keras.__file__).parent.rglob("*.py")
    file_names = {path.name for path in paths if find_foreign_private_names(path)}
    assert "keras_internals.py" in file_names
    assert {name for name in file_names if not name.endswith("_internals.py")} == {"private_api.py"}


def test_compile_arguments_and_restored_epoch():
    model = create_model()
    assert keras_internals.get_compile_arguments(model)["loss"] == "mae"
    assert keras_internals.get_restored_epoch(model) is None


def test_marked_error_leaves_layer_unwrapped():
    error = ValueError("original")

    def raise_error(_):
        raise error

    keras_internals.disable_error_wrapping(error)
    with pytest.raises(ValueError) as raised:
        keras.layers.Lambda(raise_error)(np.zeros(1))
    assert raised.value is error


def test_shape_inference_is_detected():
    flags = []
    layer = keras.layers.Lambda(lambda x: flags.append(keras_internals.is_inferring_shapes()) or x)
    layer(keras.Input((2,)))
    layer(np.ones((1, 2)))
    assert flags[0]
    assert not flags[-1]


def test_model_input_is_detected():
    inputs = keras.Input((2,))
    assert keras_internals.is_model_input(inputs)
    assert not keras_internals.is_model_input(keras.layers.Identity()(inputs))


def test_running_loop_is_found():
    loops = []
    model = create_model()
    callback = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: loops.extend(keras_internals.find_running_loops())
    )
    model.fit(np.ones((2, 2)), np.ones(2), callbacks=[callback], verbose=0)
    (loop,) = loops
    assert loop.model is model
    assert callback in loop.callbacks.callbacks
    assert len(loop.state or ()) == (4 if BACKEND == "jax" else 0)


@needs_tensorflow
def test_hidden_variable_gets_no_gradient():
    import tensorflow as tf

    from qc_keras.backend.tensorflow_internals import hide_from_gradient_tapes

    variable = tf.Variable(1.0)
    with hide_from_gradient_tapes([variable]), tf.GradientTape() as tape:
        doubled = 2 * variable
    assert tape.gradient(doubled, variable) is None
    assert variable.trainable


@needs_tensorflow
@pytest.mark.parametrize("jit_compile", [False, True])
def test_xla_context_is_detected(jit_compile):
    import tensorflow as tf

    from qc_keras.backend.tensorflow_internals import is_in_xla_context

    assert tf.function(lambda: is_in_xla_context(), jit_compile=jit_compile)() == jit_compile


@needs_tensorflow
def test_optimization_barrier_reaches_xla():
    import tensorflow as tf

    from qc_keras.backend.tensorflow_internals import add_optimization_barrier

    double = tf.function(lambda x: 2 * add_optimization_barrier(x), jit_compile=True)
    assert double(tf.ones(2)).numpy().tolist() == [2, 2]
    assert "opt-barrier" in double.experimental_get_compiler_ir(tf.ones(2))(stage="hlo")


@pytest.mark.skipif(BACKEND != "torch", reason="needs Keras on PyTorch")
def test_fake_tensor_is_detected():
    import torch
    from torch.fx.experimental.proxy_tensor import make_fx

    from qc_keras.backend.torch_internals import is_fake_tensor

    flags = [is_fake_tensor(torch.ones(1))]
    make_fx(lambda x: flags.append(is_fake_tensor(x)), tracing_mode="fake")(torch.ones(1))
    assert flags == [False, True]


def test_cirq_eigen_gate_methods():
    assert private_api.with_exponent(cirq.X**0.3, 0.5) == cirq.X**0.5
    parts = [(-1) ** turns * part for turns, part in private_api.get_eigen_components(cirq.Z)]
    np.testing.assert_allclose(sum(parts), cirq.unitary(cirq.Z))


def test_scikit_learn_sample_weight_check():
    assert private_api.validate_sample_weight(None, np.zeros(2)).tolist() == [1, 1]
    with pytest.raises(ValueError, match="Negative"):
        private_api.validate_sample_weight([1, -1], np.zeros(2))


def test_aer_noise_passes():
    noise = pytest.importorskip("qiskit_aer.noise")
    from qiskit.circuit import Delay
    from qiskit.providers.fake_provider import GenericBackendV2

    model = noise.NoiseModel.from_backend(GenericBackendV2(2, seed=0))
    ((_, operation_types),) = private_api.get_aer_noise_passes(model)
    assert operation_types == (Delay,)


def test_scikit_learn_arff_parser():
    header = "@relation r\n@attribute a numeric\n@attribute b {x,y}\n@data\n"
    attributes, rows = private_api.parse_arff(header + "?,y\n{0 2}")
    assert attributes == [("a", "NUMERIC"), ("b", ["x", "y"])]
    assert rows == [[None, "y"], [2, "x"]]
    with pytest.raises(ValueError, match=r"5%.*line 5"):
        private_api.parse_arff(header + "1,5%")


def test_ibm_backend_attributes(ibm):  # noqa: F811
    from tests.hardware.ibm_server import NAME

    backend = ibm.create_service().backend(NAME)
    assert private_api.get_ibm_instance(backend) == "instance"
    assert private_api.get_ibm_session(backend).base_url.startswith(ibm.origin)
