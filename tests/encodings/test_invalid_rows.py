import cirq
import keras
import numpy as np
import pytest
import sympy
from keras import ops

import qc_keras as qck
from qc_keras.backend import backend
from qc_keras.exceptions import InvalidInputError
from qc_keras.layers import Ansatz, Encoding, SwapTestPQC
from tests.encodings.tracing import encode_compiled, trace_on_every_backend

QUBIT = cirq.LineQubit(0)
f0, f1, gain = sympy.symbols("f0 f1 gain")
NONFINITE_ROWS = [[np.nan, 0.5], [0.5, np.inf], [-np.inf, np.nan]]


def create_circuit_encoding(ry_angle, rz_angle=f1, **options):
    return Encoding(cirq.Circuit(cirq.ry(ry_angle)(QUBIT), cirq.rz(rz_angle)(QUBIT)), **options)


#: For each case, a factory of the encoding, and the finite rows that it must reject.
CASES = {
    "dual": (lambda: Encoding(trainable_scale=True), [[255, 0.5]]),
    "amplitude": (lambda: Encoding("amplitude", trainable_scale=True), [[0, 0]]),
    "state": (lambda: Encoding("state"), [[0, 0]]),
    "zz": (lambda: Encoding("zz", trainable_scale=True), [[100, 100], [3e38, 3e38]]),
    "reuploading": (lambda: Encoding("reuploading", qubits=2, depth=2), [[1e7, 0], [3e38, 3e38]]),
    "entangled": (lambda: Encoding("reuploading", qubits=2, depth=2, entangle=True), [[1e7, 0]]),
    "linear": (lambda: create_circuit_encoding(100 * f0, trainable_scale=True), [[50, 0]]),
    # A row of ones is outside the domain of this one.
    "domain": (
        lambda: create_circuit_encoding(sympy.log(0.95 * gain - f0), trainable_symbols=[gain]),
        [[2, 0]],
    ),
    "maximum": (
        lambda: create_circuit_encoding(sympy.Max(sympy.sqrt(f0), f1), trainable_scale=True),
        [[-1, 0]],
    ),
    "periodic": (lambda: create_circuit_encoding(sympy.sin(f0 * f1)), [[3001, 3001]]),
}


def compute_compiled_gradients(encoding, x):
    """Differentiate a loss whose own gradient is NaN in every row that is NaN."""
    arrays = [x, *(weight.numpy() for weight in encoding.trainable_weights)]
    boundaries = np.cumsum([array.size for array in arrays])[:-1].tolist()

    def compute_loss(flat_values, _):
        flat_tensors = ops.split(flat_values, boundaries) if boundaries else [flat_values]
        inputs, *weights = map(ops.reshape, flat_tensors, [array.shape for array in arrays])
        with keras.StatelessScope(list(zip(encoding.trainable_weights, weights, strict=True))):
            return ops.sum(ops.sin(encoding(inputs)))

    flat_values = ops.convert_to_tensor(np.concatenate([array.ravel() for array in arrays]))
    with trace_on_every_backend():
        differentiate = backend.compile_function(backend.create_value_and_gradient(compute_loss))
        gradient = ops.convert_to_numpy(differentiate(flat_values, ops.zeros(()))[1])
    return gradient[: x.size].reshape(x.shape), gradient[x.size :]


@pytest.fixture(params=CASES)
def case(request, rng):
    """A built encoding, three valid rows, and its invalid rows."""
    create_encoding, invalid_rows = CASES[request.param]
    encoding = create_encoding()
    encoding.build((None, 2))
    valid_rows = rng.uniform(0.2, 0.8, (3, 2)).astype("float32")
    return encoding, valid_rows, np.float32(invalid_rows + NONFINITE_ROWS)


def test_eager_call_raises_and_names_the_row(case):
    encoding, valid_rows, invalid_rows = case
    for row in invalid_rows:
        with pytest.raises(InvalidInputError, match=r"[Rr]ow 3"):
            encoding(np.vstack([valid_rows, row]))


def test_compiled_call_returns_nan_only_in_invalid_rows(case):
    encoding, valid_rows, invalid_rows = case
    actual = encode_compiled(encoding, np.vstack([valid_rows, invalid_rows]))
    np.testing.assert_allclose(actual[:3], ops.convert_to_numpy(encoding(valid_rows)), atol=1e-5)
    assert np.isnan(actual[3:]).all()


def test_invalid_rows_contribute_no_gradient(case):
    encoding, valid_rows, invalid_rows = case
    expected_inputs, expected_weights = compute_compiled_gradients(encoding, valid_rows)
    x = np.vstack([valid_rows, invalid_rows])
    actual_inputs, actual_weights = compute_compiled_gradients(encoding, x)
    tolerances = {"rtol": 1e-4, "atol": 1e-5, "equal_nan": False}
    assert expected_inputs.any()
    np.testing.assert_allclose(actual_inputs[:3], expected_inputs, **tolerances)
    np.testing.assert_array_equal(actual_inputs[3:], 0)
    np.testing.assert_allclose(actual_weights, expected_weights, **tolerances)


def test_compiled_call_masks_invalid_complex_states():
    encoding = Encoding("state")
    x = np.complex64([[1, 1j], [0, 0], [1, complex(0, np.nan)]])
    expected = ops.convert_to_numpy(encoding(x[:1]))
    actual = encode_compiled(encoding, x)
    np.testing.assert_allclose(actual[:1], expected, atol=1e-6)
    assert np.isnan(actual[1:]).all()


@pytest.mark.parametrize(
    ("kind", "x"),
    [
        ("dual", np.array([[1j, 0]])),
        ("dual", np.array([["a", "b"]], object)),
        ("dual", [cirq.Circuit(cirq.X(QUBIT))]),
        ("state", [cirq.Circuit(cirq.measure(QUBIT), cirq.X(QUBIT))]),
        ("state", [[1, 0], [1]]),
    ],
)
def test_unsupported_samples_raise_invalid_input_error(kind, x):
    with pytest.raises(InvalidInputError):
        Encoding(kind).rows(x)


@pytest.fixture(scope="module")
def single_rotation_model():
    """A model whose output is cos(x / 2) ** 2."""
    ansatz = Ansatz(cirq.Circuit(cirq.ry(gain)(QUBIT)), "zeros")
    layer = SwapTestPQC(1, cirq.Circuit(cirq.ry(f0)(QUBIT)), ansatz)
    return qck.Sequential([keras.Input((1,)), layer])


def test_largest_accepted_angles_are_accurate(single_rotation_model):
    x = np.linspace(-1024, 1024, 201, dtype="float32")[:, None]
    actual = single_rotation_model.predict(x, verbose=0)
    np.testing.assert_allclose(actual, np.cos(x.astype(float) / 2) ** 2, atol=5e-5)


@pytest.mark.parametrize("angle", [1025, -1e4, 1e7, 1e30])
def test_larger_angles_raise(single_rotation_model, angle):
    with pytest.raises(ValueError, match=r"too large.*Scale the features"):
        single_rotation_model.predict(np.float32([[0], [angle]]), verbose=0)


def test_trained_scale_that_gives_a_huge_angle_raises():
    encoding = Encoding(trainable_scale=True)
    encoding.build((None, 2))
    encoding.scale.assign([1e7, 1])
    with pytest.raises(InvalidInputError, match="too large"):
        encoding(np.float32([[0.1, 0.5]]))


def test_huge_feature_is_accepted_if_its_angle_is_small():
    encoding = create_circuit_encoding(sympy.log(f0), 1e-7 * f1)
    symbol_values = ops.convert_to_numpy(encoding(np.float32([[1e9, 1e7]])))
    gate_angles = np.sort(encoding.program.compute_gate_angles(symbol_values)[0])
    np.testing.assert_allclose(gate_angles, [1, np.log(1e9)], rtol=1e-6)


def test_adapt_with_trained_scale_accepts_huge_features(rng):
    x = rng.uniform(1e7, 1e8, (20, 2))
    encoding = create_circuit_encoding(f0, trainable_scale=True)
    encoding.adapt(x)
    expected = np.pi / 2 + 0.8 * (x - x.mean(axis=0)) / x.std(axis=0)
    np.testing.assert_allclose(ops.convert_to_numpy(encoding(x)), expected, atol=1e-5)
