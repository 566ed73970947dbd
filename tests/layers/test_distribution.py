"""Virtual devices must be configured before the backend starts, so training uses a subprocess."""

import keras
import numpy as np
import pytest

from tests.processes import run_in_subprocess

TRAINING_SCRIPT = """
import contextlib, os, sys
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
import keras, numpy as np, qc_keras as qck

if keras.backend.backend() == "jax":
    strategy = keras.distribution.DataParallel(devices=keras.distribution.list_devices("cpu"))
    assert len(keras.distribution.list_devices("cpu")) == 2
else:
    import tensorflow as tf
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    assert strategy.num_replicas_in_sync == 2

rng = np.random.default_rng(0)
x = rng.normal(size=(64, 18)).astype("float32")
y = rng.integers(3, size=64)

def compute_angle_update(scope, ansatz):
    with scope:
        encoding = qck.layers.Encoding(trainable_scale=True)
        layer = qck.layers.SwapTestPQC(3, encoding, qck.layers.Ansatz(ansatz, seed=0))
        model = keras.Sequential([keras.Input((18,)), layer])
        layer.adapt(x)
        model.compile("sgd", qck.losses.FidelityCrossentropy())
        initial_angles = layer.ansatz.angles.numpy()
        model.fit(x, y, epochs=2, shuffle=False, verbose=0)
        return (layer.ansatz.angles.numpy() - initial_angles).ravel()

np.save(sys.argv[1], [
    np.concatenate([compute_angle_update(create_scope(), ansatz) for ansatz in ("S", "SDE")])
    for create_scope in (contextlib.nullcontext, strategy.scope)
])
"""


@pytest.mark.slow
@pytest.mark.skipif(keras.backend.backend() == "torch", reason="PyTorch has no virtual devices")
def test_data_parallel_training_matches_single_device(tmp_path):
    output_path = tmp_path / "updates.npy"
    run_in_subprocess(TRAINING_SCRIPT, output_path)
    single_device_update, parallel_update = np.load(output_path)
    assert np.abs(single_device_update).max() > 1e-3
    np.testing.assert_allclose(parallel_update, single_device_update, atol=1e-5)
