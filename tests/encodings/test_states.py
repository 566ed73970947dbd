import pickle

import cirq
import keras
import numpy as np
import pytest
import sympy

import qc_keras as qck
from qc_keras.engines import Native, Sampler
from qc_keras.exceptions import BudgetError, InvalidInputError
from tests import reference
from tests.hardware.services import ionq, journal  # noqa: F401
from tests.noise.oracles import compute_noisy_fidelities

# ruff: noqa: F811
to_numpy = keras.ops.convert_to_numpy
a, b, c = QUBITS = cirq.GridQubit.rect(1, 3)
CIRCUITS = [
    cirq.Circuit(cirq.H(a), cirq.CNOT(a, b), cirq.ry(0.4)(c)),
    cirq.Circuit(cirq.X(c)),
    cirq.Circuit(cirq.H(a), cirq.CNOT(a, b), cirq.ry(1.9)(c)),
    cirq.Circuit(cirq.X(c), cirq.X(c), cirq.X(c)),
    cirq.Circuit(cirq.H.on_each(QUBITS), cirq.CCZ(c, a, b) ** 0.3, cirq.ISWAP(a, c)),
]
VECTORS = np.array([circuit.final_state_vector(qubit_order=QUBITS) for circuit in CIRCUITS])


def simulate_fidelities(layer, vectors):
    num_qubits = vectors.shape[1].bit_length() - 1
    class_states = [
        reference.simulate_class_state(layer.ansatz.kind, angles, num_qubits)
        for angles in layer.ansatz.angles.numpy()[:, 0]
    ]
    squared_norms = np.sum(abs(vectors) ** 2, axis=1, keepdims=True)
    return abs(vectors.conj() @ np.transpose(class_states)) ** 2 / squared_norms


def create_layer(rng, engine=None, num_qubits=3):
    return reference.build_random_layer(
        rng, 2**num_qubits, encoding="state", ansatz="S", engine=engine
    )


def apply_random_global_phases(rng, vectors):
    return vectors * np.exp(7j * rng.normal(size=(len(vectors), 1)))


@pytest.fixture(scope="module", params=[1, 3, 7])
def vector_case(request):
    """A layer, and unnormalised complex vectors with some zero amplitudes."""
    rng = np.random.default_rng(0)
    shape = 4, 2**request.param
    vectors = rng.normal(size=(*shape, 2)) @ [1, 1j] * (rng.uniform(size=shape) < 0.7)
    vectors[:, -1] += 1
    return create_layer(rng, num_qubits=request.param), vectors


def test_vector_fidelities_match_cirq(vector_case):
    layer, vectors = vector_case
    for x in vectors, vectors * np.exp(2j), vectors.real:
        np.testing.assert_allclose(to_numpy(layer(x)), simulate_fidelities(layer, x), atol=1e-5)


def test_register_has_one_qubit_per_index_bit(vector_case):
    layer, vectors = vector_case
    assert layer.num_qubits == 2 * np.log2(vectors.shape[1]) + 1


def test_angles_are_independent_of_global_phase(vector_case):
    layer, vectors = vector_case
    expected = to_numpy(layer.encoding(vectors))
    np.testing.assert_allclose(to_numpy(layer.encoding(-1j * vectors)), expected, atol=1e-4)


def test_circuit_fidelities_match_cirq(rng):
    layer = create_layer(rng)
    expected = simulate_fidelities(layer, VECTORS)
    np.testing.assert_allclose(to_numpy(layer(CIRCUITS)), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("sample", "has_iswap"), [(VECTORS[4], False), (CIRCUITS[4], True)], ids=["vector", "circuit"]
)
def test_swap_test_uses_the_sample_circuit_if_there_is_one(rng, sample, has_iswap):
    layer = create_layer(rng)
    circuit = layer.circuit(sample, 1)
    expected = simulate_fidelities(layer, VECTORS)[4, 1]
    assert reference.compute_ancilla_fidelity(circuit) == pytest.approx(expected, abs=1e-5)
    assert any(op.gate == cirq.ISWAP for op in circuit.all_operations()) == has_iswap


def test_noise_distinguishes_two_circuits_of_the_same_state(rng):
    noise = cirq.depolarize(0.03)
    layer = create_layer(rng, Native(test="inversion", noise=noise))
    actual = qck.Sequential([layer]).predict(CIRCUITS, verbose=0)
    np.testing.assert_allclose(actual, compute_noisy_fidelities(layer, CIRCUITS, noise), atol=1e-5)
    assert abs(actual[1] - actual[3]).max() > 1e-3


@pytest.mark.parametrize(
    "create_engine",
    [
        pytest.param(lambda: Native(noise="ionq-aria", noise_scale=0), id="noise"),
        pytest.param(lambda: Sampler(cirq.Simulator(seed=0), 4000, "inversion"), id="sampler"),
        pytest.param(lambda: qck.engines.TFQ(), id="tfq", marks=pytest.mark.tfq),
    ],
)
@pytest.mark.slow
def test_training_on_circuits_matches_exact_training_on_vectors(rng, create_engine):
    y = np.array([0, 1, 0, 1, 1])
    exact_model = qck.Sequential([keras.Input((8,), dtype="complex64"), create_layer(rng)])
    exact_model.compile(keras.optimizers.SGD(0.1), qck.losses.FidelityCrossentropy(sharpness=10))
    initial_angles = exact_model.get_weights()[0]
    model = qck.with_engine(exact_model, create_engine())
    exact_model.fit(VECTORS, y, verbose=0)
    model.fit(CIRCUITS, y, validation_data=(CIRCUITS[:2], y[:2]), verbose=0)
    expected = exact_model.get_weights()[0] - initial_angles
    actual = model.get_weights()[0] - initial_angles
    np.testing.assert_allclose(actual, expected, atol=0.25 * abs(expected).max())


def test_no_job_is_submitted_if_all_circuits_exceed_the_budget(rng, ionq):
    engine = qck.engines.IonQ("simulator", 10, "inversion", budget=99)
    with pytest.raises(BudgetError):
        qck.Sequential([create_layer(rng, engine)]).predict(CIRCUITS, verbose=0)
    assert not ionq.accepted


def test_one_job_is_submitted_per_circuit_structure(rng, ionq):
    layer = create_layer(rng, qck.engines.IonQ("simulator", 10, "inversion", budget=100))
    actual = qck.Sequential([layer]).predict(CIRCUITS, verbose=0)
    np.testing.assert_allclose(actual, simulate_fidelities(layer, VECTORS), atol=1e-5)
    assert [len(body["input"]["circuits"]) for body in ionq.accepted] == [4, 2, 2, 2]
    assert len(ionq.accepted[1]["input"]["circuits"][0]["circuit"]) <= 8


@pytest.fixture(scope="module", params=["vectors", "circuits"])
def estimator_case(request):
    """A fitted estimator, its samples and labels, and a new sample of class 1."""
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    x = [
        cirq.Circuit(cirq.ry(angle)(a), cirq.CNOT(a, c), cirq.rx(angle)(b))
        for angle in rng.normal(1 + y, 0.15)
    ]
    new_samples = [cirq.Circuit(cirq.X(a), cirq.X(c))]
    if request.param == "vectors":
        vectors = np.array([circuit.final_state_vector() for circuit in x])
        x = apply_random_global_phases(rng, vectors)
        new_samples = np.eye(8)[5:6]
    classifier = qck.QuClassiClassifier("SE", "state", 1, epochs=5, random_state=0).fit(x, y)
    return classifier, x, y, new_samples


def test_estimator_learns_states(estimator_case):
    classifier, x, y, new_samples = estimator_case
    assert classifier.score(x, y) > 0.97
    assert classifier.predict(new_samples).tolist() == [1]


def test_state_estimator_survives_saving_and_pickling(estimator_case, tmp_path):
    classifier, x, y, _ = estimator_case
    classifier.save(tmp_path / "model.keras")
    for loaded in classifier.load(tmp_path / "model.keras"), pickle.loads(pickle.dumps(classifier)):
        assert loaded.score(x, y) > 0.97
        assert loaded.n_qubits_ == 3


@pytest.mark.parametrize("samples", [VECTORS, CIRCUITS], ids=["vectors", "circuits"])
def test_default_estimator_rejects_states(samples):
    with pytest.raises(ValueError, match='encoding="state"'):
        qck.QuClassiClassifier().fit(samples, [0, 1, 0, 1, 1])


def test_adapt_initializes_each_class_on_its_states(rng):
    circuits = [
        cirq.Circuit(cirq.ry(angle)(a), cirq.rx(angle)(b)) for angle in (0.3, 1.5, 2.9, -1.4)
    ]
    states = np.array([circuit.final_state_vector() for circuit in circuits])
    x = apply_random_global_phases(rng, np.tile(states, (10, 1)))
    layer = qck.layers.SwapTestPQC(2, "state", states_per_class=2)
    layer.adapt(x, np.arange(40) % 2)
    assert to_numpy(layer(states))[range(4), [0, 1, 0, 1]].min() > 0.98


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.ones((2, 6)), "2, 4, 8"),
        (np.array([[1, 0], [0, 0j]]), "Row 1 is all zeros"),
        (np.array([[1, np.nan * 1j]]), "NaN or infinite"),
        ([cirq.Circuit(cirq.measure(a), cirq.H(a))], "Sample 0 has .* mid-circuit measurement"),
        ([CIRCUITS[0], cirq.Circuit(cirq.rx(sympy.Symbol("t"))(a))], "Sample 1 has the symbol t"),
        ([CIRCUITS[0], np.ones(2)], "vectors of equal length"),
        ([cirq.Circuit(cirq.H.on_each(cirq.LineQubit.range(40)))], "1 to 12"),
    ],
)
def test_invalid_states_raise(samples, message):
    with pytest.raises(InvalidInputError, match=message):
        qck.layers.SwapTestPQC(2, "state")(samples)


def test_unknown_qubit_raises(rng):
    layer = create_layer(rng)
    layer(CIRCUITS)
    with pytest.raises(InvalidInputError, match=r"acts on cirq.LineQubit\(0\)"):
        layer([cirq.Circuit(cirq.H(cirq.q(0)))])


def test_complex_states_raise_in_a_model_with_real_inputs(rng):
    inputs = keras.Input((8,))
    with pytest.raises(ValueError, match="complex64"):
        qck.Model(inputs, create_layer(rng)(inputs)).predict(VECTORS)
