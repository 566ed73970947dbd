import cirq
import keras
import numpy as np
import pytest
import scipy.sparse
import sympy

import qc_keras as qck
from qc_keras.exceptions import InvalidInputError
from qc_keras.layers import Ansatz, Encoding, SwapTestPQC
from tests import reference
from tests.reference import build_random_layer

to_numpy = keras.ops.convert_to_numpy


@pytest.mark.parametrize("encoding", ["dual", "amplitude"])
@pytest.mark.parametrize("shots", [None, 100])
def test_compiled_predict_raises_for_nan_in_a_stream(encoding, shots):
    layer = SwapTestPQC(2, encoding, states_per_class=3, engine=qck.engines.Native(shots))
    model = qck.Sequential([keras.Input((2,)), layer])
    model.compile(jit_compile=layer.supports_jit and keras.backend.backend() != "torch")
    batches = ((np.array([[0.5, 0.5], [0.5, value]]),) for value in (0, np.nan))
    with pytest.raises(ValueError, match="NaN"):
        model.predict(batches, verbose=0)


@pytest.mark.parametrize("half_width", [0.5, 0.2, 0.01])
def test_zero_centred_features_raise_without_adapt(rng, half_width):
    x = rng.uniform(-half_width, half_width, (50, 3))
    layer = SwapTestPQC(2)
    model = qck.Sequential([keras.Input((3,)), layer])
    for function in (layer, model.predict):
        with pytest.raises(InvalidInputError, match=r"column \d.*adapt"):
            function(x)


@pytest.mark.parametrize("half_width", [0.5, 0.2, 0.01])
def test_zero_centred_features_are_accepted_after_adapt(rng, half_width):
    x = rng.uniform(-half_width, half_width, (50, 3))
    layer = SwapTestPQC(2)
    layer.adapt(x)
    assert np.isfinite(to_numpy(layer(x))).all()


@pytest.mark.parametrize("fraction", [0.5, 0.2, 0.02])
@pytest.mark.parametrize("trainable_scale", [False, True])
def test_binary_ry_feature_preserves_the_rz_feature_on_its_qubit(rng, fraction, trainable_scale):
    x = np.column_stack([np.arange(200) < 200 * fraction, np.arange(200) % 2]).astype(float)
    layer = SwapTestPQC(2, Encoding(trainable_scale=trainable_scale))
    layer.adapt(x, x[:, 1])
    fidelities = to_numpy(layer(x))
    margins = (2 * x[:, 1] - 1) * (fidelities[:, 1] - fidelities[:, 0])
    assert margins.min() > 0.1


def test_complex_features_raise_at_every_entry_point():
    x = np.array([[1, 1j], [1, -1j]]) / np.sqrt(2)
    layer = SwapTestPQC(2, "amplitude")
    model = qck.Sequential([keras.Input((2,)), keras.layers.Identity(), layer])
    for function in (layer, layer.adapt, model.predict, lambda x: layer.circuit(x[0], 0)):
        with pytest.raises(ValueError, match="complex"):
            function(x)


def test_sparse_input_matches_dense_input(rng):
    x = 9 * rng.uniform(size=(20, 4)) * (rng.uniform(size=(20, 4)) < 0.5)
    y = np.arange(20) % 2
    results = []
    for rows in (x, scipy.sparse.csr_matrix(x)):
        model = qck.Sequential([keras.Input((4,)), SwapTestPQC(2, ansatz=Ansatz(seed=0))])
        model.layers[0].adapt(rows, y)
        results.append(model.predict(rows, verbose=0))
    np.testing.assert_allclose(*results, atol=1e-6)


def test_values_slightly_outside_the_unit_range_are_clipped(rng):
    layer = build_random_layer(rng, 3)
    x = rng.uniform(-0.1, 1.1, (50, 3))
    np.testing.assert_array_equal(to_numpy(layer(x)), to_numpy(layer(x.clip(0, 1))))


def test_wrong_feature_count_raises(rng):
    with pytest.raises(ValueError, match="value 4"):
        build_random_layer(rng, 4)(np.zeros((1, 3)))


def test_unflattened_images_raise():
    with pytest.raises(InvalidInputError, match="flatten"):
        SwapTestPQC(2)(np.zeros((1, 3, 3)))


def test_zero_vector_raises_under_amplitude_encoding():
    with pytest.raises(InvalidInputError, match="all zeros"):
        SwapTestPQC(2, "amplitude")(np.zeros((1, 4)))


def test_adapt_maps_raw_features_to_the_unit_range_and_clips(rng):
    raw = np.array([[0, 10, 7], [255, 30, 7], [51, 15, 7]], "uint8")
    layer = build_random_layer(rng, 3)
    layer.adapt(raw)
    unit = [[0.2, 0.25, 0.5], [1, 0, 0.5]]
    expected = reference.compute_fidelities("dual", "S", unit, layer.ansatz.angles.numpy())
    actual = to_numpy(layer(np.array([[51, 15, 7], [9999, -50, 7]])))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_infinite_feature_raises_after_adapt():
    layer = SwapTestPQC(2)
    layer.adapt([[0, 10], [255, 30]])
    with pytest.raises(InvalidInputError, match="infinite"):
        layer(np.array([[np.inf, 20]]))


def create_custom_ansatz():
    qubits = cirq.LineQubit.range(2)
    symbols = sympy.numbered_symbols("w")

    def create_rotations():
        return [gate(next(symbols))(qubit) for qubit in qubits for gate in (cirq.rx, cirq.rz)]

    return cirq.Circuit(create_rotations(), cirq.CZ(*qubits), create_rotations())


@pytest.mark.parametrize(
    ("encoding", "ansatz"),
    [("dual", "S"), ("single", "DSE"), ("amplitude", "SDES"), ("dual", create_custom_ansatz())],
    ids=["S", "DSE", "amplitude", "custom"],
)
def test_adapt_initializes_a_state_on_each_cluster(rng, encoding, ansatz):
    centroids = np.array([[1, 1, 9, 9], [9, 9, 1, 1], [1, 9, 1, 9], [9, 1, 9, 1.0]])
    x = np.repeat(centroids, 20, axis=0) + rng.normal(0, 0.01, (80, 4))
    y = np.repeat([0, 0, 1, 1], 20)
    layer = SwapTestPQC(2, encoding, ansatz, states_per_class=2)
    layer.adapt(x, np.eye(2)[y])
    assert to_numpy(layer(x))[np.arange(80), y].min() > 0.97


def test_adapt_accepts_a_missing_class_and_fewer_samples_than_states():
    layer = SwapTestPQC(3, states_per_class=4)
    x = np.array([[0.0, 1], [5, 3]])
    layer.adapt(x, [0, 2])
    assert to_numpy(layer(x)).argmax(axis=1).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([[0, np.nan]], None, "row 0, column 1"),
        ([[0, 1.7e9], [1, 1.7e9 + 50]], None, "Feature 1 varies by 50"),
        ([[0, 1]], [5], "out of range.*Row 0 has 5"),
        ([[0, 1]], ["cat"], "out of range.*Row 0 has 'cat'"),
        ([[0, 1]], [0, 1], "labels of shape"),
    ],
)
def test_adapt_raises_for_invalid_data(x, y, message):
    with pytest.raises(ValueError, match=message):
        SwapTestPQC(2).adapt(x, y)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: SwapTestPQC(0), "num_classes=0"),
        (lambda: SwapTestPQC(10**9), "num_classes=1000000000"),
        (lambda: SwapTestPQC(2, states_per_class=1.5), "states_per_class=1.5"),
        (lambda: SwapTestPQC(2, engine="native"), "'native'"),
        (lambda: SwapTestPQC(2).build((None, 10**7)), "features=10000000"),
        (lambda: Encoding("duel"), "'duel'"),
        (lambda: Ansatz(3), "kind=3"),
        (lambda: qck.engines.Native(shots=10**12), "shots=1000000000000"),
        (lambda: qck.engines.Native(test="hadamard"), "'hadamard'"),
        (lambda: Ansatz()(np.zeros((1, 2))), "SwapTestPQC"),
    ],
)
def test_invalid_argument_raises(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        function()


def test_sharing_an_ansatz_between_widths_raises_and_leaves_it_intact(rng):
    layer = build_random_layer(rng, 4)
    x = rng.uniform(size=(2, 4))
    with pytest.raises(ValueError, match="widths differ"):
        SwapTestPQC(2, ansatz=layer.ansatz).build((None, 2))
    expected = reference.compute_fidelities("dual", "S", x, layer.ansatz.angles.numpy())
    np.testing.assert_allclose(to_numpy(layer(x)), expected, atol=1e-5)
