import cirq
import keras
import numpy as np
import pytest

import qc_keras as qck
from tests import reference
from tests.reference import build_random_layer, generate_random_circuit

pytestmark = pytest.mark.tfq


@pytest.mark.parametrize("seed", range(4))
def test_random_circuits_match_cirq(seed):
    rng = np.random.default_rng(seed)
    encoding = generate_random_circuit(rng, 3, 3, "x", 3)
    ansatz = generate_random_circuit(rng, 3, 9, "w", 4, three_qubit=True)
    layer = build_random_layer(rng, 3, encoding=encoding, ansatz=ansatz, engine=qck.engines.TFQ())
    x = rng.normal(size=(2, 3))
    expected = reference.compute_fidelities(encoding, ansatz, x, layer.ansatz.angles.numpy())
    np.testing.assert_allclose(np.asarray(layer(x)), expected, atol=1e-5)


@pytest.mark.parametrize("test", ["swap", "inversion"])
def test_noise_matches_cirq_density_matrix(test):
    noise = cirq.depolarize(0.03)
    shots = 20_000
    layer = qck.layers.SwapTestPQC(1, ansatz="SE", engine=qck.engines.TFQ(shots, test, noise))
    x = np.array([[0.3, 0.6, 0.2, 0.7]])
    layer.adapt(np.vstack([x, np.zeros(4), np.ones(4)]))
    circuit = layer.circuit(x[0], 0, test=test)
    noisy = circuit[:-1].with_noise(noise)
    populations = np.diag(cirq.final_density_matrix(noisy, qubit_order=sorted(noisy.all_qubits())))
    half_dimension = len(populations) // 2
    expected = 2 * populations[:half_dimension].sum() - 1 if test == "swap" else populations[0]
    exact = reference.compute_fidelities("dual", "SE", x, layer.ansatz.angles.numpy())
    assert abs(exact[0, 0] - expected.real) > 0.08
    assert float(layer(x)[0, 0]) == pytest.approx(expected.real, abs=5 / np.sqrt(shots))


def test_chunked_batch_matches_native(rng):
    layer = build_random_layer(rng, 1)
    x = rng.uniform(size=(1300, 1))
    tfq_layer = qck.with_engine(layer, qck.engines.TFQ())
    np.testing.assert_allclose(np.asarray(tfq_layer(x)), np.asarray(layer(x)), atol=1e-5)


def test_register_over_memory_limit_raises():
    with pytest.raises(ValueError, match=r"41 qubits on TFQ would need about .* GiB"):
        qck.layers.SwapTestPQC(2, engine=qck.engines.TFQ()).build((None, 40))


def test_saved_model_preserves_engine_and_noise(rng, tmp_path):
    engine = qck.engines.TFQ(100, "bell", cirq.depolarize(0.01))
    model = keras.Sequential([keras.Input((2,)), build_random_layer(rng, 2, engine=engine)])
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras").layers[0].engine
    assert (loaded.shots, loaded.test, loaded.noise) == (100, "bell", engine.noise)
