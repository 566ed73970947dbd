"""Quantum data: classify ground states of a transverse-field Ising ring as ordered or not."""

import functools
import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cirq
import numpy as np
import scipy.optimize

import qc_keras as qck
from experiments.scoring import SHOTS, time_call
from experiments.store import TFQ_MODULES, Record, ResultStore

TASK = "ising"
MODEL_TITLES = {
    "vectors": "QuClassi on vectors",
    "circuits": "QuClassi on circuits",
    "qcnn": "Quantum convolutional network on TFQ",
}
_NUM_SPINS = 8
_CRITICAL_FIELD = 1
_FIELD_RANGE = (0.2, 1.8)
_MAX_INFIDELITY = 1e-5


class _HamiltonianTerms(NamedTuple):
    #: The sum of ZZ over neighbours, in the Z basis.
    zz_diagonal: np.ndarray
    #: The sum of X over spins, in the X basis.
    x_diagonal: np.ndarray
    #: The change between those bases.
    hadamard: np.ndarray


@functools.cache
def _build_terms(num_spins: int) -> _HamiltonianTerms:
    bits = np.arange(2**num_spins)[:, None] >> np.arange(num_spins) & 1
    signs = 1 - 2 * bits
    return _HamiltonianTerms(
        zz_diagonal=(signs * np.roll(signs, 1, axis=1)).sum(axis=1),
        x_diagonal=signs.sum(axis=1),
        hadamard=functools.reduce(np.kron, [cirq.unitary(cirq.H).real] * num_spins),
    )


def compute_ground_state(field: float, num_spins: int) -> np.ndarray:
    """Compute the ground state of -sum(ZZ) - field * sum(X) that is even under a global flip."""
    zz_diagonal, x_diagonal, hadamard = _build_terms(num_spins)
    is_even = (num_spins - x_diagonal) % 4 == 0
    hamiltonian = -hadamard * zz_diagonal @ hadamard - field * np.diag(x_diagonal)
    _, eigenvectors = np.linalg.eigh(hamiltonian[np.ix_(is_even, is_even)])
    return hadamard[:, is_even] @ eigenvectors[:, 0]


def build_ground_state_circuits(fields: np.ndarray, num_spins: int) -> list[cirq.Circuit]:
    """Build circuits of `num_spins / 2` layers of ZZ and X rotations, which suffice exactly."""
    zz_diagonal, x_diagonal, hadamard = _build_terms(num_spins)
    # A state is held as a square matrix, so that H on all spins is two small matmuls.
    dimension = 2 ** (num_spins // 2)
    shape = (dimension, dimension)
    half_hadamard = hadamard[:dimension, :dimension].astype(complex) * dimension**0.5

    def compute_infidelity(angles: np.ndarray, target_state: np.ndarray) -> float:
        state = hadamard[0].reshape(shape)
        for angle, diagonal in zip(angles, itertools.cycle((zz_diagonal, x_diagonal))):
            phases = np.exp(-0.5j * angle * diagonal).reshape(shape)
            state = half_hadamard @ (phases * state) @ half_hadamard
        return 1 - abs(target_state @ state.ravel()) ** 2

    circuits = {}
    angles = np.full(num_spins, -0.5)
    for field in np.sort(fields)[::-1]:  # each search starts from the previous field's angles
        target_state = compute_ground_state(field, num_spins)
        solution = scipy.optimize.minimize(compute_infidelity, angles, (target_state,))
        if solution.fun > _MAX_INFIDELITY:
            raise ValueError(
                f"The circuit for field={field:.3f} has an infidelity of {solution.fun:.2g}."
                f" Expected at most {_MAX_INFIDELITY:g}."
            )
        angles = solution.x
        circuits[field] = _build_circuit(angles, num_spins)
    return [circuits[field] for field in fields]


def _build_circuit(angles: np.ndarray, num_spins: int) -> cirq.Circuit:
    qubits = cirq.GridQubit.rect(1, num_spins)
    ring = list(zip(qubits, qubits[1:] + qubits[:1], strict=True))
    circuit = cirq.Circuit(cirq.H.on_each(qubits))
    for zz_exponent, x_exponent in angles.reshape(-1, 2) / np.pi:
        circuit += [
            [cirq.ZZ(*pair) ** zz_exponent for pair in ring],
            (cirq.X**x_exponent).on_each(qubits),
        ]
    return circuit


def run_experiment(store: ResultStore) -> None:
    num_spins = store.select(_NUM_SPINS, quick=4)
    train_count = store.select(100, quick=30)
    sample_count = train_count + store.select(400, quick=20)
    train = slice(train_count)
    test = slice(train_count, None)

    def draw_fields(seed: int) -> np.ndarray:
        return np.random.default_rng(seed).uniform(*_FIELD_RANGE, sample_count)

    @functools.cache
    def generate_circuits(seed: int) -> list[cirq.Circuit]:
        return build_ground_state_circuits(draw_fields(seed), num_spins)

    def generate_vectors(seed: int) -> np.ndarray:
        global_phases = np.exp(2j * np.pi * np.random.default_rng(seed).random((sample_count, 1)))
        states = [compute_ground_state(field, num_spins) for field in draw_fields(seed)]
        return np.array(states) * global_phases

    def evaluate_quclassi(
        generate_samples: Callable[[int], np.ndarray | list[cirq.Circuit]], seed: int
    ) -> Record:
        x = generate_samples(seed)
        y = draw_fields(seed) > _CRITICAL_FIELD
        settings: dict = store.select({}, quick={"states_per_class": 1, "epochs": 5})
        model = qck.QuClassiClassifier(encoding="state", random_state=seed, **settings)
        _, seconds = time_call(lambda: model.fit(x[train], y[train]))
        exact_model = model.with_engine(qck.engines.Native())
        sampled_model = model.with_engine(qck.engines.Native(SHOTS, seed))
        return {
            "exact": 100 * exact_model.score(x[test], y[test]),
            "shots": 100 * sampled_model.score(x[test], y[test]),
            "parameters": model.pqc_.count_params(),
            "qubits": model.pqc_.num_qubits,
            "circuits": model.pqc_.circuits_per_prediction,
            "fit_seconds": seconds,
        }

    def evaluate_qcnn(seed: int) -> Record:
        from experiments.baselines import tfq_qcnn

        x = generate_circuits(seed)
        y = draw_fields(seed) > _CRITICAL_FIELD
        steps = store.select(300, quick=10)
        return tfq_qcnn.evaluate_model(x[train], y[train], x[test], y[test], seed, steps)

    store.measure(TASK, "vectors", partial(evaluate_quclassi, generate_vectors))
    if not store.is_quick:
        store.measure(TASK, "circuits", partial(evaluate_quclassi, generate_circuits))
    store.measure(TASK, "qcnn", evaluate_qcnn, required_modules=TFQ_MODULES)
