import keras
import numpy as np
import pytest

from qc_keras.layers import Ansatz, Encoding, SwapTestPQC


def create_angles(initializer, seed):
    layer = SwapTestPQC(2, ansatz=Ansatz("S", initializer, seed))
    layer.build((None, 2))
    return layer.ansatz.angles.numpy()


def create_kernel(seed):
    encoding = Encoding("reuploading", qubits=1, depth=2, seed=seed)
    encoding.build((None, 2))
    return encoding.kernel.numpy()


def test_seed_zero_determines_reuploading_weights():
    np.testing.assert_array_equal(create_kernel(0), create_kernel(0))
    assert not np.array_equal(create_kernel(0), create_kernel(1))


@pytest.mark.parametrize("initializer", [None, "random_normal", "glorot_uniform"])
def test_seed_zero_determines_ansatz_angles(initializer):
    np.testing.assert_array_equal(create_angles(initializer, 0), create_angles(initializer, 0))
    assert not np.array_equal(create_angles(initializer, 0), create_angles(initializer, 1))


def test_ansatz_seeds_an_unseeded_initializer_instance():
    expected = keras.initializers.RandomUniform(1, 2, seed=0)((2, 1, 2))
    actual = create_angles(keras.initializers.RandomUniform(1, 2), 0)
    np.testing.assert_array_equal(actual, keras.ops.convert_to_numpy(expected))


def test_initializer_seed_takes_precedence_over_ansatz_seed():
    initializer = keras.initializers.RandomUniform(seed=0)
    expected = keras.ops.convert_to_numpy(initializer((2, 1, 2)))
    np.testing.assert_array_equal(create_angles(initializer, 5), expected)
