import cirq
import keras
import numpy as np
import pytest
import sympy

import qc_keras as qck
from qc_keras.backend import backend
from qc_keras.engines.native.engine import PATHS
from qc_keras.engines.native.states.grouping import QubitGrouping
from qc_keras.engines.native.states.matrix_product import MatrixProductBuilder
from tests import reference
from tests.reference import build_random_layer, generate_random_circuit, requires_tensorflow_backend

Native = qck.engines.Native
to_numpy = keras.ops.convert_to_numpy


def list_supported_paths(layer):
    programs = layer.encoding.program, layer.ansatz.program
    return [name for name, path in PATHS.items() if path.supports_programs(*programs)]


def assert_every_path_matches_cirq(layer, x):
    kinds = layer.encoding.kind, layer.ansatz.kind
    kinds = [kind if isinstance(kind, str) else kind.unfreeze() for kind in kinds]
    expected = reference.compute_fidelities(*kinds, x, layer.ansatz.angles.numpy())
    for path in list_supported_paths(layer):
        rebound_layer = qck.with_engine(layer, Native(path=path, max_gib=64))
        np.testing.assert_allclose(to_numpy(rebound_layer(x)), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("encoding", "feature_count", "word"),
    [
        ("dual", 1, "S"),
        ("dual", 7, "S"),
        ("dual", 4, "SDE"),
        ("dual", 16, "SDE"),
        ("dual", 18, "SE"),
        ("dual", 21, "SD"),
        ("dual", 6, "DESS"),
        ("single", 5, "SDESDE"),
        ("single", 2, "SSSSS"),
        ("amplitude", 1, "S"),
        ("amplitude", 7, "SE"),  # on one more qubit, a forced mps path takes 4 GB
    ],
)
def test_built_in_circuits_match_cirq_on_every_path(rng, encoding, feature_count, word):
    layer = build_random_layer(
        rng, feature_count, encoding=encoding, ansatz=word, states_per_class=2
    )
    x = rng.uniform(-1 if encoding == "amplitude" else 0, 1, (3, feature_count)).astype("float32")
    assert_every_path_matches_cirq(layer, x)


@pytest.mark.parametrize("seed", range(6))
def test_random_circuits_match_cirq_on_every_path(seed):
    rng = np.random.default_rng(seed)
    qubit_count = 2 + seed % 3
    encoding = generate_random_circuit(rng, qubit_count, 2 * (seed % 3), "x", 3)
    ansatz = generate_random_circuit(rng, qubit_count, 7, "w", 5, three_qubit=seed > 3)
    layer = build_random_layer(rng, 3, encoding=encoding, ansatz=ansatz)
    assert_every_path_matches_cirq(layer, rng.normal(size=(3, 3)).astype("float32"))


def test_entangled_states_with_middle_groups_match_cirq(rng):
    encoding = generate_random_circuit(rng, 13, 3, "x", 6, adjacent_qubits_only=True)
    ansatz = generate_random_circuit(rng, 13, 8, "w", 9, adjacent_qubits_only=True)
    layer = build_random_layer(rng, 6, encoding=encoding, ansatz=ansatz)
    layer.ansatz.angles.assign(0.1 * layer.ansatz.angles)
    assert_every_path_matches_cirq(layer, 0.2 * rng.normal(size=(3, 6)).astype("float32"))


def test_mps_gradients_match_dense_path(rng):
    layer = build_random_layer(rng, 26, ansatz="SDE", engine=Native(path="mps"))
    x = rng.uniform(0.3, 0.7, (2, 26))
    layer.adapt(np.vstack([x, np.zeros(26), np.ones(26)]), [0, 1, 0, 1])
    layer.ansatz.angles.assign(layer.ansatz.angles + rng.normal(0, 0.2, layer.ansatz.angles.shape))
    dense_layer = qck.with_engine(layer, Native(path="dense"))
    upstream = rng.normal(size=(2, 2))
    actual_gradients = reference.compute_gradients(layer, x, upstream)
    expected_gradients = reference.compute_gradients(dense_layer, x, upstream)
    for actual, expected in zip(actual_gradients, expected_gradients, strict=True):
        assert np.abs(expected).max() > 0.01
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def choose_path_class(feature_count, **options):
    layer = qck.layers.SwapTestPQC(10, **options)
    layer.build((None, feature_count))
    return type(Native().choose_path(layer.encoding.program, layer.ansatz.program, 10))


def test_path_selection_follows_circuit_structure(rng):
    entangling_ansatz = generate_random_circuit(rng, 6, 40, "w", 8)
    assert choose_path_class(784) is PATHS["product"]
    assert choose_path_class(784, ansatz="SDE") is PATHS["mps"]
    assert choose_path_class(12, ansatz=entangling_ansatz) is PATHS["matmul"]
    assert choose_path_class(64, encoding="amplitude", ansatz=entangling_ansatz) is PATHS["dense"]


@pytest.mark.parametrize(("word", "expected"), [("S", 1), ("SD", 2), ("SE", 2), ("SDE", 4)])
def test_bond_dimension_does_not_grow_with_qubit_count(word, expected):
    program = qck.circuits.Program(qck.circuits.ansatz_circuit(word, 50))
    assert MatrixProductBuilder(program, QubitGrouping(50)).bond_dimension == expected


@pytest.mark.parametrize("word", ["S", "SDE"])
def test_wide_register_matches_closed_form(rng, word):
    x = rng.uniform(0.2, 0.8, (2, 784)).astype("float32")
    layer = build_random_layer(rng, 784, ansatz=word)
    angles = np.zeros(layer.ansatz.angles.shape)
    angles[:, 0, :784] = 2 * np.arcsin(np.sqrt(x.astype(float)))
    angles[:, 0, :784:2] += 0.05
    layer.ansatz.angles.assign(angles)
    result = to_numpy(layer(x))
    np.testing.assert_allclose(np.diag(result), np.cos(0.025) ** 784, atol=5e-5)


@pytest.mark.parametrize("feature_count", [3, 21])
def test_preselected_class_maxima_match_mps_values_and_gradients(rng, feature_count):
    """The product path selects the maxima first. The MPS path differentiates every state."""
    x = rng.uniform(0.1, 0.9, (5, feature_count))
    upstream = rng.normal(size=(5, 2))
    layer = build_random_layer(rng, feature_count, states_per_class=7)
    angles = rng.normal(np.pi / 2, 0.5, layer.ansatz.angles.shape)
    angles[0, 1:] = angles[0, 0]  # Tied states must count once.
    layer.ansatz.angles.assign(angles)
    mps_layer = qck.with_engine(layer, Native(path="mps"))
    np.testing.assert_allclose(to_numpy(layer(x)), to_numpy(mps_layer(x)), atol=1e-5)
    actual_gradients = reference.compute_gradients(layer, x, upstream)
    expected_gradients = reference.compute_gradients(mps_layer, x, upstream)
    for actual, expected in zip(actual_gradients, expected_gradients, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_underflowing_fidelities_preserve_order():
    layer = qck.layers.SwapTestPQC(3, "single")
    layer.build((None, 400))
    angles = np.zeros((3, 1, 800))
    angles[:, 0, ::2] = np.array([[2.0], [1.6], [1.8]])
    layer.ansatz.angles.assign(angles)
    result = to_numpy(layer(np.zeros((1, 400))))[0]
    assert 0 < result[0] < result[2] < result[1] < 1e-29


def test_circuit_over_memory_limit_raises(rng):
    qubits = cirq.LineQubit.range(60)
    circuit = cirq.Circuit(cirq.ry(sympy.Symbol(f"w{q.x}"))(q) for q in qubits)
    for _ in range(100):
        circuit.append(cirq.ISWAP(*(qubits[i] for i in rng.permutation(60)[:2])))
    with pytest.raises(ValueError, match=r"need about .* GiB of memory"):
        qck.layers.SwapTestPQC(2, "single", circuit).build((None, 60))


@pytest.mark.parametrize(
    ("differentiator", "row_count", "jit_compile"),
    [
        (None, 75, "auto"),  # a short last batch hides the batch size from TensorFlow
        (qck.differentiators.ParameterShift(), 64, "auto"),
        pytest.param(None, 64, True, marks=requires_tensorflow_backend),
        pytest.param(
            qck.differentiators.ParameterShift(), 75, True, marks=requires_tensorflow_backend
        ),
    ],
)
@pytest.mark.slow
def test_batch_over_memory_limit_is_chunked(
    rng, monkeypatch, differentiator, row_count, jit_compile
):
    x = rng.uniform(size=(row_count, 4))
    y = np.arange(row_count) % 3
    chunk_sizes = []

    def fit_and_predict(max_gib):
        options = {"engine": Native(max_gib=max_gib), "differentiator": differentiator}
        layer = qck.layers.SwapTestPQC(3, ansatz=qck.layers.Ansatz(seed=0), **options)
        model = keras.Sequential([keras.Input((4,)), layer])
        model.compile("sgd", qck.losses.FidelityCrossentropy(), jit_compile=jit_compile)
        model.fit(x, y, batch_size=32, shuffle=False, verbose=0)
        return model.predict(x, batch_size=32, verbose=0)

    def record_chunk_size(path, samples, states, original_call=PATHS["product"].__call__):
        chunk_sizes.append(samples.shape[1] or 0)
        return original_call(path, samples, states)

    expected = fit_and_predict(max_gib=4)
    monkeypatch.setattr(PATHS["product"], "__call__", record_chunk_size)
    np.testing.assert_allclose(fit_and_predict(max_gib=6e-6), expected, atol=1e-5)
    assert chunk_sizes
    assert max(chunk_sizes) < 16


def test_unsupported_path_raises():
    with pytest.raises(ValueError, match="product path cannot"):
        qck.layers.SwapTestPQC(2, ansatz="SD", engine=Native(path="product")).build((None, 4))


@pytest.mark.parametrize(("test", "variance"), [("swap", 1 - 0.25), ("inversion", 0.25)])
def test_shot_noise_is_binomial(test, variance):
    layer = qck.layers.SwapTestPQC(1, "single", engine=Native(shots=400, seed=1, test=test))
    layer.build((None, 1))
    layer.ansatz.angles.assign(np.zeros((1, 1, 2)))
    estimates = to_numpy(layer(np.full((20_000, 1), 0.5)))
    assert estimates.mean() == pytest.approx(0.5, abs=1e-3)
    assert estimates.var() == pytest.approx(variance / 400, rel=0.05)


def predict_twice_with_shots(seed):
    rng = np.random.default_rng(0)
    layer = build_random_layer(rng, 4, classes=3, engine=Native(shots=100, seed=seed))
    model = keras.Sequential([keras.Input((4,)), layer])
    x = rng.uniform(size=(20, 4))
    return np.array([model.predict(x, verbose=0) for _ in range(2)])


@pytest.fixture(scope="module")
def seeded_predictions():
    return predict_twice_with_shots(seed=5)


def test_same_seed_repeats_shots(seeded_predictions):
    np.testing.assert_array_equal(seeded_predictions, predict_twice_with_shots(seed=5))


def test_different_seed_changes_shots(seeded_predictions):
    assert not np.array_equal(seeded_predictions, predict_twice_with_shots(seed=6))


def test_successive_calls_sample_different_shots(seeded_predictions):
    assert not np.array_equal(seeded_predictions[0], seeded_predictions[1])


@pytest.mark.skipif(keras.backend.backend() == "torch", reason="PyTorch does not compile")
def test_compiled_mps_path_has_second_derivative(rng):
    pqc = build_random_layer(rng, 8, ansatz="SDE", engine=Native(path="mps"))
    evaluator = pqc.engine.compile(*pqc.programs, 1)
    angles, direction = rng.normal(size=(2, 1, pqc.ansatz.program.num_angles)).astype("float32")
    sample = rng.random((1, 8), "float32")

    def sum_fidelities(angles, x):
        return keras.ops.sum(evaluator(x, angles, None))

    def compute_directional_derivative(angles, x):
        _, gradient = backend.create_value_and_gradient(sum_fidelities)(angles, x)
        return keras.ops.sum(gradient * direction)

    compiled_function = backend.compile_function(
        backend.create_value_and_gradient(compute_directional_derivative)
    )

    def evaluate_at(step):
        arrays = (angles + step * direction, sample)
        return compiled_function(*map(keras.ops.convert_to_tensor, arrays))

    forward_derivative, _ = evaluate_at(0.01)
    backward_derivative, _ = evaluate_at(-0.01)
    _, hessian_product = evaluate_at(0)
    expected = (forward_derivative - backward_derivative) / 0.02
    np.testing.assert_allclose(np.sum(hessian_product * direction), expected, rtol=0.02)


@pytest.mark.skipif(keras.backend.backend() != "jax", reason="needs Keras on JAX")
@pytest.mark.parametrize("noise", [None, cirq.depolarize(0.01)])
def test_an_eager_call_on_jax_does_not_compile_each_operation(rng, caplog, noise):
    import jax

    layer = build_random_layer(rng, 6, ansatz="SDE", engine=Native(noise=noise))
    x = rng.uniform(size=(13, 6)).astype("float32")
    layer.encoding(x)
    with jax.log_compiles():
        layer(x)
    assert 0 < caplog.text.count("Finished XLA compilation") < 15
