"""Initializes the class states at the encoded centroids of their data."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from keras import ops
from scipy import sparse
from scipy.optimize import minimize

from qc_keras.backend import Tensor, backend, get_tiny_value
from qc_keras.circuits import TESTS, FidelityCircuit, Program
from qc_keras.circuits.generators import Y_GENERATOR, Z_GENERATOR
from qc_keras.encodings import Encoding
from qc_keras.encodings.circuit_layer import CircuitLayer
from qc_keras.engines import Native
from qc_keras.utils import chunking, feature_statistics

#: This many rows estimate a class's mean to 3% of its standard deviation. Encoding all the rows
#: would take most of the time of a large fit.
_MAX_ROWS_PER_CLASS = 1000
_MAX_LBFGS_ITERATIONS = 128


def compute_initial_angles(
    encoding: Encoding,
    ansatz: CircuitLayer,
    rows_by_class: list[np.ndarray],
    states_per_class: int,
    seed: int,
) -> np.ndarray:
    """Compute initial ansatz angles of shape (classes, states_per_class, symbols)."""
    rng = np.random.default_rng(seed)
    max_rows = max(_MAX_ROWS_PER_CLASS, feature_statistics.MAX_ROWS_PER_CENTROID * states_per_class)
    rows_by_class = [x[rng.permutation(len(x))[:max_rows]] for x in rows_by_class]

    is_exact = not ansatz.formulas.trees and _can_copy_angles(ansatz.program, encoding.program)
    if is_exact:
        class_boundaries = np.cumsum([len(x) for x in rows_by_class])[:-1]
        encoded_rows = _encode_rows(encoding, np.concatenate(rows_by_class))
        centroids = [
            feature_statistics.compute_centroids(class_angles, states_per_class, rng)
            for class_angles in np.split(encoded_rows, class_boundaries)
        ]
        targets = np.concatenate(centroids)
    else:
        centroids = [encoding.compute_centroids(x, states_per_class, rng) for x in rows_by_class]
        targets = _encode_rows(encoding, np.concatenate(centroids))

    angles = compute_matching_angles(ansatz, encoding.program, targets)
    # The noise separates equal states, and moves gates off the saddle point at zero.
    noise_norm = 0.02 if is_exact else 0.5
    angles += rng.normal(scale=noise_norm / angles.shape[1] ** 0.5, size=angles.shape)
    if not is_exact:
        maximizer = _FidelityMaximizer.from_circuits(encoding.program, ansatz, len(angles))
        angles = maximizer.maximize(angles, targets)
    return angles.reshape(len(rows_by_class), states_per_class, -1)


def _encode_rows(encoding: Encoding, x: np.ndarray) -> np.ndarray:
    if not encoding.takes_states:
        x = x.astype(encoding.compute_dtype)
    return chunking.map_in_chunks(encoding, x)


@dataclass(frozen=True)
class _FidelityMaximizer:
    """Maximizes each state's fidelity with its target. Equal instances share compiled code."""

    encoding: Program = field(compare=False)
    ansatz: CircuitLayer = field(compare=False)
    state_count: int
    fingerprint: str

    @classmethod
    def from_circuits(
        cls, encoding: Program, ansatz: CircuitLayer, state_count: int
    ) -> "_FidelityMaximizer":
        program = ansatz.program
        gates = FidelityCircuit(encoding, program, TESTS["swap"]).fingerprint
        coefficients = [
            array.tolist() for array in (*sparse.find(program.coefficients), program.offsets)
        ]
        formulas = ansatz.formulas.symbols, ansatz.formulas.trees
        return cls(encoding, ansatz, state_count, str([gates, coefficients, formulas]))

    def maximize(self, initial_angles: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Run L-BFGS. `targets` holds the encoding's symbol values, one row for each state."""
        compute_loss_and_gradient = _compile_loss_and_gradient(self)
        target_angles = ops.convert_to_tensor(self.encoding.compute_gate_angles(targets), "float32")

        def evaluate_objective(flat_angles: np.ndarray) -> list[np.ndarray]:
            angles = ops.convert_to_tensor(flat_angles.reshape(initial_angles.shape), "float32")
            outputs = compute_loss_and_gradient(angles, target_angles)
            return [ops.convert_to_numpy(output).astype(float).ravel() for output in outputs]

        options = {"maxiter": _MAX_LBFGS_ITERATIONS, "ftol": 1e-5}
        result = minimize(
            evaluate_objective, initial_angles.ravel(), method="L-BFGS-B", jac=True, options=options
        )
        return result.x.reshape(initial_angles.shape)


@functools.lru_cache(maxsize=16)
def _compile_loss_and_gradient(maximizer: _FidelityMaximizer) -> Callable:
    ansatz = maximizer.ansatz
    evaluator = Native().compile(maximizer.encoding, ansatz.program, maximizer.state_count)

    def compute_loss(angles: Tensor, target_angles: Tensor) -> Tensor:
        state_angles = backend.compute_gate_angles(ansatz.program, ansatz.map_symbol_values(angles))
        fidelities = evaluator(target_angles, state_angles, seed=None)
        diagonal = ops.sum(fidelities * ops.eye(maximizer.state_count), axis=1)
        return -ops.sum(backend.math.log(diagonal + get_tiny_value(diagonal)))

    return backend.compile_function(backend.create_value_and_gradient(compute_loss))


def _can_copy_angles(ansatz: Program, encoding: Program) -> bool:
    """Return whether `compute_matching_angles` reproduces the encoded sample exactly."""
    encoding_rotations = _find_leading_rotations(encoding)
    has_only_rotations = ansatz.angles_are_symbols and len(ansatz.gates) == ansatz.num_angles
    is_covered = encoding_rotations.keys() <= _find_leading_rotations(ansatz).keys()
    return has_only_rotations and is_covered and len(encoding_rotations) == len(encoding.gates)


def compute_matching_angles(
    ansatz: CircuitLayer, encoding: Program, symbol_values: np.ndarray
) -> np.ndarray:
    """Copy each qubit's first RY and RZ from the encoding, and set all other symbols to zero."""
    if ansatz.formulas.trees:
        # The gradient of a product vanishes at 0, and that of an inverse sine is undefined at 1.
        return np.full((len(symbol_values), len(ansatz.formulas.symbols)), 0.5)
    program = ansatz.program
    encoding_angles = encoding.compute_gate_angles(symbol_values)
    encoding_rotations = _find_leading_rotations(encoding)
    coefficients = program.coefficients.tocsc()
    angles = np.zeros((len(symbol_values), len(program.symbols)))
    for qubit_and_axis, angle_index in _find_leading_rotations(program).items():
        first_entry = coefficients.indptr[angle_index]
        symbol_index = coefficients.indices[first_entry]
        coefficient = coefficients.data[first_entry]
        if qubit_and_axis in encoding_rotations and coefficient:
            target = encoding_angles[:, encoding_rotations[qubit_and_axis]]
            angles[:, symbol_index] = (target - program.offsets[angle_index]) / coefficient
    return angles


def _find_leading_rotations(program: Program) -> dict[tuple[int, str], int]:
    """Find the gate angle index of each qubit's first RY, and of the first RZ after it."""
    angle_indices: dict[tuple[int, str], int] = {}
    for gate in program.gates:
        if gate.angle is None:
            continue
        qubit = gate.qubits[0]
        if gate.action == Y_GENERATOR:
            angle_indices.setdefault((qubit, "y"), gate.angle)
        elif gate.action == Z_GENERATOR and (qubit, "y") in angle_indices:
            angle_indices.setdefault((qubit, "z"), gate.angle)
    return angle_indices
