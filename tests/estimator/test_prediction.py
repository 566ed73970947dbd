"""Prediction and training on simulators and on engines that run circuits."""

import pickle
import tracemalloc

import cirq
import numpy as np
import pytest

import qc_keras as qck
from qc_keras import QuClassiClassifier, engines


class CountingEngine(engines.CircuitEngine):
    """A fake device that records the number of circuits in each request."""

    is_paid = False

    def __init__(self, max_request_size=np.inf):
        super().__init__(shots=None, test="swap")
        self.request_sizes = []
        self.max_request_size = max_request_size

    def prepare(self, circuit):
        def run(angles):
            if len(angles) > self.max_request_size:
                raise PermissionError("request too large")
            self.request_sizes.append(len(angles))
            return np.full(len(angles), 0.5)

        return run


def simulate_swap_test(circuit):
    (measurement,) = (op for op in circuit.all_operations() if cirq.is_measurement(op))
    state = cirq.Simulator().simulate(cirq.drop_terminal_measurements(circuit))
    return 2 * state.density_matrix_of(list(measurement.qubits))[0, 0].real - 1


def test_fidelities_match_a_simulated_swap_test(fitted_classifier, iris):
    x = iris[0][::60]
    pqc = fitted_classifier.pqc_
    for sample, fidelities in zip(
        fitted_classifier.layer_inputs(x), fitted_classifier.fidelities(x), strict=True
    ):
        circuits = [pqc.circuit(sample, 1, state) for state in range(pqc.states_per_class)]
        assert fidelities[1] == pytest.approx(max(map(simulate_swap_test, circuits)), abs=1e-4)


def test_predicting_a_million_rows_uses_little_temporary_memory(fitted_classifier, iris):
    x = iris[0].iloc[np.arange(1_000_000) % 150]
    tracemalloc.start()
    labels = fitted_classifier.predict(x)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes - labels.nbytes < x.to_numpy().nbytes / 2
    np.testing.assert_array_equal(labels, np.resize(fitted_classifier.predict(iris[0]), len(x)))


def test_predict_sends_one_request_to_a_device(fitted_classifier, iris):
    engine = CountingEngine()
    fitted_classifier.with_engine(engine).predict(iris[0].iloc[np.arange(20_000) % 150])
    assert engine.request_sizes == [20_000 * 3 * fitted_classifier.states_per_class_]


def test_with_engine_does_not_change_the_original(fitted_classifier):
    fitted_classifier.with_engine(CountingEngine())
    assert fitted_classifier.engine is None
    assert isinstance(fitted_classifier.pqc_.engine, engines.Native)


def test_only_the_final_run_uses_the_device(iris):
    x, y = iris
    engine = CountingEngine()
    classifier = QuClassiClassifier(engine=engine, epochs=1, trainable_scale=False, random_state=0)
    classifier.fit(x[::25], y[::25])
    pair_count = 6 * 3
    shift_count = 2 * 4
    assert engine.request_sizes == [pair_count, pair_count * shift_count]


def test_engine_error_propagates_unwrapped(iris):
    with pytest.raises(PermissionError, match="request too large"):
        QuClassiClassifier(engine=CountingEngine(max_request_size=3), recipe="paper").fit(*iris)


@pytest.fixture(scope="module")
def sampler_classifier(fitted_classifier):
    return fitted_classifier.with_engine(engines.Sampler(cirq.Simulator(seed=0), shots=100))


def test_pickle_keeps_the_engine(sampler_classifier):
    restored = pickle.loads(pickle.dumps(sampler_classifier))
    assert isinstance(restored.pqc_.engine, engines.Sampler)


def test_saved_file_omits_the_engine(sampler_classifier, fitted_classifier, iris, tmp_path):
    sampler_classifier.save(tmp_path / "model.keras")
    with pytest.warns(UserWarning, match="Sampler"):
        loaded = QuClassiClassifier.load(tmp_path / "model.keras")
    assert loaded.engine is None
    np.testing.assert_array_equal(loaded.fidelities(iris[0]), fitted_classifier.fidelities(iris[0]))


def test_with_engine_function_accepts_an_estimator(fitted_classifier, iris):
    classifier = qck.with_engine(fitted_classifier, engines.Native(shots=8000, seed=0))
    assert classifier.pqc_.engine.shots == 8000
    assert classifier.score(*iris) > 0.9
