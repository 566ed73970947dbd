"""`FidelityKernel` against Cirq and closed forms."""

import pickle

import cirq
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.svm import SVC

import qc_keras as qck
from qc_keras import FidelityKernel
from qc_keras.engines import Native, Sampler
from qc_keras.hardware import BudgetError
from tests import reference
from tests.encodings.test_feature_maps import NONLINEAR_ENCODING
from tests.encodings.test_states import CIRCUITS, VECTORS
from tests.hardware.services import ionq, journal  # noqa: F401

# ruff: noqa: F811


def simulate_gram(encoding, x, x2):
    left_states = [reference.simulate_sample_state(encoding, row) for row in x]
    right_states = [reference.simulate_sample_state(encoding, row) for row in x2]
    return abs(np.conj(left_states) @ np.transpose(right_states)) ** 2


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("qc_keras.kernel._BLOCK_SIZE", 2)
    monkeypatch.setattr("qc_keras.engines.native.gram._GRAM_BLOCK_ROWS", 2)


@pytest.mark.parametrize(
    ("encoding", "feature_count"),
    [("dual", 3), ("dual", 16), ("amplitude", 5), (NONLINEAR_ENCODING, 3)],
)
def test_blockwise_matrices_match_cirq(rng, small_blocks, encoding, feature_count):
    kernel = FidelityKernel(encoding)
    x = rng.uniform(0.3, 0.7, (7, feature_count))
    expected = simulate_gram(encoding, x, x)
    gram = kernel(x)
    np.testing.assert_allclose(gram, expected, atol=1e-5)
    np.testing.assert_array_equal(gram, gram.T)
    np.testing.assert_allclose(kernel(x, x[4:]), expected[:, 4:], atol=1e-5)


def test_dual_kernel_on_784_features_matches_its_closed_form(rng):
    x = rng.uniform(0.45, 0.55, (5, 784))
    angles = 2 * np.arcsin(np.sqrt(x))
    polar = angles[:, 0::2]
    azimuth = angles[:, 1::2]
    qubits = np.stack([np.cos(polar / 2), np.sin(polar / 2) * np.exp(1j * azimuth)])
    expected = np.prod(abs(np.einsum("aiq,ajq->ijq", qubits.conj(), qubits)) ** 2, axis=2)
    np.testing.assert_allclose(FidelityKernel()(x), expected, rtol=1e-3)


def test_device_runs_each_pair_once(rng, ionq, small_blocks):
    x = rng.uniform(size=(5, 2))
    kernel = FidelityKernel("dual", qck.engines.IonQ("simulator", 10, budget=150))
    np.testing.assert_allclose(kernel(x, x.copy()), simulate_gram("dual", x, x), atol=1e-5)
    assert len(ionq.circuits) == 15


def test_matrix_over_budget_sends_no_circuit(rng, ionq, small_blocks):
    kernel = FidelityKernel("dual", qck.engines.IonQ("simulator", 10, budget=149))
    with pytest.raises(BudgetError):
        kernel(rng.uniform(size=(5, 2)))
    assert not ionq.circuits


@pytest.mark.parametrize(
    "engine",
    [None, Native(noise="ionq-aria", noise_scale=0), Sampler(cirq.Simulator(seed=0), 20_000)],
)
def test_circuits_are_accepted_as_samples(engine):
    expected = abs(VECTORS.conj() @ VECTORS.T) ** 2
    np.testing.assert_allclose(FidelityKernel("state", engine)(CIRCUITS), expected, atol=0.03)


def sample_gram(x, repair=False):
    return FidelityKernel("dual", Native(100, seed=0, test="inversion"), repair)(x)


def test_sampled_matrix_is_symmetric_with_binomial_variance(rng):
    x = rng.uniform(size=(40, 2))
    compute_exact_gram = FidelityKernel("dual")(x)
    gram = sample_gram(x)
    np.testing.assert_array_equal(gram, gram.T)
    expected_deviation = np.sqrt(np.mean(compute_exact_gram - compute_exact_gram**2) / 100)
    assert np.std(gram - compute_exact_gram) == pytest.approx(expected_deviation, rel=0.1)


def test_shots_repeat_by_seed_and_repair_removes_negative_eigenvalues(rng):
    x = rng.uniform(size=(40, 2))
    compute_exact_gram = FidelityKernel("dual")(x)
    gram = sample_gram(x)
    np.testing.assert_array_equal(sample_gram(x), gram)
    repaired_gram = sample_gram(x, repair=True)
    assert np.linalg.eigvalsh(gram)[0] < -0.1
    assert np.linalg.eigvalsh(repaired_gram)[0] > -1e-9
    assert np.linalg.norm(repaired_gram - compute_exact_gram) < np.linalg.norm(
        gram - compute_exact_gram
    )


def test_noise_applies_to_the_diagonal():
    kernel = FidelityKernel("single", Native(test="inversion", noise="all-to-all:0,0,0.1"))
    expected = 0.1 + 0.8 * np.array([[1, 0.75], [0.75, 1]])
    np.testing.assert_allclose(kernel(np.array([[0.0], [0.25]])), expected, atol=1e-5)


@pytest.mark.parametrize("encoding", ["zz", "reuploading", qck.layers.Encoding("zz", depth=1)])
def test_svc_with_the_kernel_supports_clone_and_pickle(encoding):
    x, y = load_iris(return_X_y=True)
    x = x - x.mean(axis=0) if encoding == "reuploading" else x / 16 + 2.6
    svm = clone(SVC(kernel=FidelityKernel(encoding), C=100)).fit(x[::2], y[::2])
    assert svm.score(x[1::2], y[1::2]) > 0.9
    restored = pickle.loads(pickle.dumps(svm))
    np.testing.assert_allclose(restored.decision_function(x), svm.decision_function(x), atol=1e-3)


def test_set_params_replaces_the_cached_encoding(rng):
    x = rng.uniform(size=(3, 2))
    kernel = FidelityKernel("dual")
    kernel(x)
    kernel.set_params(encoding="single")
    np.testing.assert_allclose(kernel(x), simulate_gram("single", x, x), atol=1e-5)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ones(3), "samples, features"),
        (np.full((2, 2), 255), "far outside"),
        (np.ones((2, 2), complex), "complex"),
    ],
)
def test_invalid_rows_are_rejected(x, message):
    with pytest.raises(ValueError, match=message):
        FidelityKernel()(x)


def test_rows_of_another_width_are_rejected():
    with pytest.raises(ValueError, match=r"`x2` has 3 features, but .* was built with 2"):
        FidelityKernel()(np.ones((2, 2)), np.ones((2, 3)))
