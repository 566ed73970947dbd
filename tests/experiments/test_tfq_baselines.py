import itertools

import cirq
import numpy as np
import pytest

from experiments import data
from experiments.baselines import classical, tfq_fair, tfq_tutorial
from qc_keras.baselines.tfq import compute_expectations
from qc_keras.baselines.tfq_ops import sample_expectations


def simulate_expectations(circuit, observables):
    return np.real(cirq.Simulator().simulate_expectation_values(circuit, observables))


def simulate_tutorial_model(bits, weights):
    *pixels, readout = cirq.LineQubit.range(17)
    circuit = cirq.Circuit(cirq.X.on_each(itertools.compress(pixels, bits)))
    circuit.append([cirq.X(readout), cirq.H(readout)])
    for gate, exponents in ((cirq.XX, weights[:16]), (cirq.ZZ, weights[16:])):
        for pixel, exponent in zip(pixels, exponents, strict=True):
            circuit.append(gate(pixel, readout) ** exponent)
    circuit.append(cirq.H(readout))
    return simulate_expectations(circuit, cirq.Z(readout))[0]


def simulate_fair_model(features, weights):
    qubits = cirq.LineQubit.range((len(features) + 1) // 2)
    circuit = cirq.Circuit()
    for index, angle in enumerate(2 * np.arcsin(np.sqrt(features))):
        rotation = cirq.rz if index % 2 else cirq.ry
        circuit.append(rotation(angle)(qubits[index // 2]))
    exponents = iter(weights)
    for pair in itertools.pairwise(qubits):
        circuit.append(cirq.ZZ(*pair) ** next(exponents))
    for qubit in qubits:
        circuit.append(cirq.ry(np.pi * next(exponents))(qubit))
        circuit.append(cirq.rx(np.pi * next(exponents))(qubit))
    observables = [pauli(qubit) for qubit in qubits for pauli in (cirq.Z, cirq.X)]
    return simulate_expectations(circuit, observables)


@pytest.mark.tfq
def test_tutorial_model_matches_cirq(rng):
    model = tfq_tutorial.TutorialModel(seed=0)
    weights = rng.normal(0, 0.15, 32)
    model.weights.assign(weights)
    images = rng.random((2, 16)) < 0.4
    expected = np.array([simulate_tutorial_model(bits, weights) for bits in images])
    assert abs(expected[0] - expected[1]) > 0.01
    indices = [1, 0, 1]  # includes a duplicate, which the model simulates once
    np.testing.assert_allclose(model.compute_outputs(images[indices]), expected[indices], atol=1e-4)


@pytest.mark.tfq
def test_tutorial_model_learns_single_pixel():
    bits = np.zeros((2, 16), bool)
    bits[1, 5] = True
    model = tfq_tutorial.TutorialModel(seed=0)
    (initial_margin,) = np.diff(model.compute_outputs(bits))
    model.fit(bits, np.array([0, 1]), steps=25)
    (trained_margin,) = np.diff(model.compute_outputs(bits))
    assert trained_margin > abs(initial_margin) + 0.3


@pytest.mark.tfq
@pytest.mark.parametrize("num_features", [1, 5, 16])
def test_fair_model_matches_cirq(rng, num_features):
    num_qubits = (num_features + 1) // 2
    weights = rng.normal(size=3 * num_qubits - 1).astype("float32")
    x = rng.random((2, num_features))
    expected = [simulate_fair_model(features, weights) for features in x]
    np.testing.assert_allclose(compute_expectations(x, weights), expected, atol=1e-4)


@pytest.mark.tfq
def test_training_fair_circuit_improves_accuracy(rng):
    x = rng.random((400, 2))
    # The class depends on the qubit's Y, which the readout sees only after a trained rotation.
    bloch_y = 4 * np.sqrt(x * (1 - x)).prod(axis=1)
    y = (bloch_y + 0.3 * x[:, 0] > 0.8).astype(int)
    split = data.Split(x[:200], y[:200], x[200:], y[200:])
    untrained = tfq_fair.evaluate_model(split, seed=0, steps=0)
    trained = tfq_fair.evaluate_model(split, seed=0, steps=150)
    assert trained["exact"] > untrained["exact"] + 15


@pytest.mark.tfq
def test_multiclass_fair_model_matches_logistic_regression():
    split = data.load_components("01369", 16, is_bundled=True)
    record = tfq_fair.evaluate_model(split, seed=0, steps=3)
    assert record["parameters"] == 7 + 16 + 4 * 17
    assert record["exact"] > classical.evaluate_logistic_regression(split)["exact"] - 2


def test_max_accuracy_uses_majority_label_of_each_unique_image():
    bits = np.array([[0, 1], [0, 1], [0, 1], [1, 1], [1, 1]], bool)
    assert tfq_tutorial.compute_max_accuracy(bits, np.array([0, 0, 1, 1, 1])) == 80


def test_shot_samples_have_binomial_mean_and_std(rng):
    samples = sample_expectations(np.full(20_000, 0.6), 8000, rng)
    assert samples.mean() == pytest.approx(0.6, abs=1e-3)
    assert samples.std() == pytest.approx(0.8 / np.sqrt(8000), rel=0.03)
