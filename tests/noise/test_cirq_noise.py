import pickle

import cirq
import keras
import numpy as np
import pytest
from sklearn.datasets import load_iris

import qc_keras as qck
from qc_keras.circuits import TESTS, FidelityCircuit
from qc_keras.engines import Native
from qc_keras.noise import as_noise
from tests import reference
from tests.noise.oracles import compute_noisy_fidelities, simulate_mean_score
from tests.reference import build_random_layer, generate_random_circuit

to_numpy = keras.ops.convert_to_numpy


class CorrelatedNoise(cirq.NoiseModel):
    """Adds correlated noise after multi-qubit gates, and a coherent error after the others."""

    def noisy_operation(self, operation):
        qubits = operation.qubits
        if cirq.is_measurement(operation):
            return [cirq.amplitude_damp(0.03).on_each(qubits), operation]
        if len(qubits) == 1:
            return [operation, cirq.rx(0.05)(*qubits)]
        return [operation, cirq.depolarize(0.04, n_qubits=2)(*qubits[:2])]


class OverRotationNoise(cirq.NoiseModel):
    def noisy_operation(self, operation):
        return [operation, operation**0.1] if isinstance(operation.gate, cirq.Ry) else operation


NOISE_MODELS = [
    cirq.depolarize(0.01),
    cirq.amplitude_damp(0.02),
    cirq.generalized_amplitude_damp(0.7, 0.02),
    cirq.asymmetric_depolarize(0.01, 0.0, 0.004),
    cirq.ConstantQubitNoiseModel(cirq.phase_damp(0.03), prepend=True),
    CorrelatedNoise(),
    OverRotationNoise(),
]


def assign_small_angles(layer, rng):
    """Keep fidelities high. Random states score near zero under any noise, right or wrong."""
    layer.ansatz.angles.assign(rng.uniform(0, 0.4, layer.ansatz.angles.shape))


@pytest.mark.parametrize("seed", range(21))
def test_random_circuits_match_density_matrix(seed):
    rng = np.random.default_rng(seed)
    noise = NOISE_MODELS[seed % len(NOISE_MODELS)]
    test = list(TESTS)[seed % len(TESTS)]
    wide_qubit_counts = {0: 4, 8: 9, 15: 4}
    qubit_count = wide_qubit_counts.get(seed) or int(rng.integers(1, 4))
    encoding = generate_random_circuit(rng, qubit_count, 4, "x", 3, three_qubit=True)
    ansatz = generate_random_circuit(rng, qubit_count, 4, "w", 3, three_qubit=True)
    # The oracle is slow on wide circuits, so they get one sample and one class.
    count = 1 if qubit_count > 3 else 2
    engine = Native(test=test, noise=noise)
    layer = build_random_layer(rng, 3, count, encoding=encoding, ansatz=ansatz, engine=engine)
    assign_small_angles(layer, rng)
    x = rng.uniform(0, 0.4, (count, 3))
    np.testing.assert_allclose(
        to_numpy(layer(x)), compute_noisy_fidelities(layer, x, noise), atol=1e-5
    )


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("kind", ["amplitude", "reuploading"])
def test_other_encodings_match_density_matrix(rng, kind, test):
    options = {"qubits": 2, "depth": 3} if kind == "reuploading" else {}
    engine = Native(test=test, noise=NOISE_MODELS[1])
    x = rng.uniform(size=(2, 4))
    layer = build_random_layer(rng, 4, encoding=qck.layers.Encoding(kind, **options), engine=engine)
    expected = compute_noisy_fidelities(layer, x, NOISE_MODELS[1])
    assert expected.max() > 0.1
    np.testing.assert_allclose(to_numpy(layer(x)), expected, atol=1e-5)


@pytest.mark.parametrize("test", TESTS)
def test_gradients_match_finite_differences(rng, test):
    engine = Native(test=test, noise=CorrelatedNoise())
    layer = build_random_layer(rng, 4, 1, ansatz="SE", engine=engine)
    assign_small_angles(layer, rng)
    x = rng.uniform(0.1, 0.3, (1, 4))
    angles = layer.ansatz.angles.numpy()
    encoding, ansatz = layer.programs
    circuit = FidelityCircuit(encoding, ansatz, TESTS[test])

    def simulate(x, angles):
        sample_angles = encoding.compute_gate_angles(2 * np.arcsin(np.sqrt(x[0])))
        state_angles = ansatz.compute_gate_angles(angles[0, 0])
        bound_circuit = circuit.bind(sample_angles.tolist() + state_angles.tolist())
        return simulate_mean_score(bound_circuit.with_noise(CorrelatedNoise()), test)

    expected_gradients = [
        reference.compute_finite_differences(lambda shifted: simulate(shifted, angles), x),
        reference.compute_finite_differences(lambda shifted: simulate(x, shifted), angles),
    ]
    actual_gradients = reference.compute_gradients(layer, x, [[1.0]])
    for actual, expected in zip(actual_gradients, expected_gradients, strict=True):
        assert np.abs(expected).max() > 0.05
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_confusion_map_matches_closed_form(rng):
    class ReadoutNoise(cirq.NoiseModel):
        def noisy_operation(self, operation):
            if not cirq.is_measurement(operation):
                return operation
            confusion_map = {(0,): np.array([[0.9, 0.1], [0.3, 0.7]])}
            return cirq.measure(*operation.qubits, key="test", confusion_map=confusion_map)

    x = np.array([[0.3, 0.6]])
    ideal = build_random_layer(rng, 2, engine=Native(test="inversion"))
    noisy = qck.with_engine(ideal, Native(test="inversion", noise=ReadoutNoise()))
    exact = to_numpy(ideal(x))
    np.testing.assert_allclose(to_numpy(noisy(x)), 0.9 * exact + 0.3 * (1 - exact), atol=1e-5)


@pytest.mark.parametrize(
    ("noise", "scale", "equivalent_noise"),
    [
        (cirq.amplitude_damp(0.02), 2.5, cirq.amplitude_damp(1 - 0.98**2.5)),
        (cirq.bit_flip(0.02), 0.5, cirq.bit_flip((1 - 0.96**0.5) / 2)),
        (cirq.depolarize(0.3), 0, cirq.I),
    ],
)
def test_noise_scale_is_power_of_channel(rng, noise, scale, equivalent_noise):
    layer = build_random_layer(rng, 3, engine=Native(noise=noise, noise_scale=scale))
    x = rng.uniform(0, 0.3, (2, 3))
    assign_small_angles(layer, rng)
    expected = compute_noisy_fidelities(layer, x, equivalent_noise)
    np.testing.assert_allclose(to_numpy(layer(x)), expected, atol=1e-5)


def test_noise_scale_multiplies_over_rotation(rng):
    class TripledOverRotationNoise(cirq.NoiseModel):
        def noisy_operation(self, operation):
            return [operation, operation**0.3] if isinstance(operation.gate, cirq.Ry) else operation

    layer = build_random_layer(rng, 2, engine=Native(noise=OverRotationNoise(), noise_scale=3))
    x = rng.uniform(size=(2, 2))
    np.testing.assert_allclose(
        to_numpy(layer(x)),
        compute_noisy_fidelities(layer, x, TripledOverRotationNoise()),
        atol=1e-5,
    )


def test_shots_have_noisy_mean_and_variance(rng):
    layer = build_random_layer(rng, 2, 1, engine=Native(400, 1, noise=NOISE_MODELS[0]))
    assign_small_angles(layer, rng)
    x = np.full((4000, 2), 0.1)
    estimates = to_numpy(layer(x))
    mean = compute_noisy_fidelities(layer, x[:1], NOISE_MODELS[0]).item()
    assert estimates.mean() == pytest.approx(mean, abs=2e-3)
    assert estimates.std() == pytest.approx(np.sqrt((1 - mean**2) / 400), rel=0.1)


@pytest.mark.parametrize("word", ["S", "SDE"])
@pytest.mark.slow
def test_cost_is_linear_in_qubit_count(rng, word):
    def count_multiplications(feature_count):
        circuit = FidelityCircuit(
            *build_random_layer(rng, feature_count, ansatz=word).programs, TESTS["swap"]
        )
        cost = (
            as_noise("depolarize:0.01").get_contraction_plan(circuit, 1, 10).multiplication_counts
        )
        return cost.once + 128 * cost.per_sample + 10 * cost.per_state + 1280 * cost.per_pair

    # The planner is a heuristic, so the ratio varies around 2. Quadratic growth would give 4.
    assert count_multiplications(96) < 3.5 * count_multiplications(48)


@pytest.mark.slow
def test_oversized_network_error_suggests_smaller_test(rng):
    with pytest.raises(ValueError, match=r'17-qubit test would take .* test="inversion" would fit'):
        build_random_layer(rng, 16, engine=Native(noise=NOISE_MODELS[0], max_gib=1e-5))


@pytest.mark.slow
def test_oversized_network_error_suggests_sampling(rng):
    with pytest.raises(ValueError, match=r"engines\.TFQ\(noise="):
        build_random_layer(
            rng,
            60,
            ansatz=generate_random_circuit(rng, 30, 500, "w", 4),
            engine=Native(noise=NOISE_MODELS[0]),
        )


@pytest.mark.parametrize(
    ("transform", "scale", "message"),
    [
        (lambda op: [cirq.bit_flip(0.1)(cirq.q(99)), op], 1, "outside the test circuit"),
        (lambda op: [] if cirq.is_measurement(op) else op, 1, "removes the measurement"),
        (lambda op: op**1.1 if op.gate == cirq.H else op, 2, "Received: noise_scale=2"),
    ],
    ids=["extra_qubit", "no_measurement", "replaced_gate"],
)
def test_unsupported_noise_model_raises(rng, transform, scale, message):
    class TransformingNoise(cirq.NoiseModel):
        def noisy_operation(self, operation):
            return transform(operation)

    with pytest.raises(ValueError, match=message):
        build_random_layer(rng, 2, engine=Native(noise=TransformingNoise(), noise_scale=scale))


def test_random_noise_model_raises(rng):
    class RandomNoise(cirq.NoiseModel):
        def noisy_operation(self, operation):
            return [cirq.rx(rng.normal()).on_each(operation.qubits), operation]

    with pytest.raises(ValueError, match="RandomNoise is random"):
        build_random_layer(rng, 2, engine=Native(noise=RandomNoise()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": 0.1}, "`noise` must be"),
        ({"noise": "ionq-aria", "noise_scale": -1}, "noise_scale"),
        ({"noise_scale": 2}, "needs `noise`"),
        ({"noise": "ionq-aria", "path": "dense"}, "path"),
    ],
)
def test_invalid_noise_arguments_raise(options, message):
    with pytest.raises(ValueError, match=message):
        Native(**options)


@pytest.mark.parametrize(
    "noise", [NOISE_MODELS[1], NOISE_MODELS[4], CorrelatedNoise(), "ionq-2019"]
)
def test_saved_and_pickled_models_preserve_noise(rng, tmp_path, noise):
    layer = build_random_layer(rng, 4, engine=Native(test="bell", noise=noise, noise_scale=2))
    assign_small_angles(layer, rng)
    model = qck.Sequential([keras.Input((4,)), layer])
    x = rng.uniform(0, 0.3, (3, 4))
    model.save(tmp_path / "noisy.keras")
    expected = to_numpy(model(x))
    assert np.abs(expected - to_numpy(qck.with_engine(model, Native())(x))).max() > 0.01
    for restored in (
        keras.saving.load_model(tmp_path / "noisy.keras"),
        pickle.loads(pickle.dumps(model)),
    ):
        assert restored.layers[0].engine.name == layer.engine.name
        np.testing.assert_allclose(to_numpy(restored(x)), expected, atol=1e-6)


def test_fit_compensates_for_coherent_error():
    x = np.array([[0.15, 0.5], [0.4, 0.5]] * 8)
    y = np.array([0, 1] * 8)
    layer = qck.layers.SwapTestPQC(2, engine=Native(test="inversion", noise=cirq.rx(0.25)))
    layer.adapt(x, y)
    model = qck.Sequential([keras.Input((2,)), layer])
    model.compile(keras.optimizers.Adam(0.05), qck.losses.FidelityCrossentropy("own_class"))
    loss = model.fit(x, y, 4, epochs=15, verbose=0).history["loss"]
    assert loss[-1] < 0.1 * loss[0]


def test_estimator_trained_with_noise_preserves_it_when_saved(tmp_path):
    x, y = load_iris(return_X_y=True)
    engine = Native(noise=CorrelatedNoise())
    classifier = qck.QuClassiClassifier("S", "dual", 1, engine=engine, epochs=20, random_state=0)
    classifier.fit(x, y)
    classifier.save(tmp_path / "noisy.keras")
    expected = classifier.fidelities(x)
    assert classifier.score(x, y) > 0.9
    assert expected.max() < 0.95
    for restored in (
        classifier.load(tmp_path / "noisy.keras"),
        pickle.loads(pickle.dumps(classifier)),
    ):
        np.testing.assert_allclose(restored.fidelities(x), expected, atol=1e-6)
