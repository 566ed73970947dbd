"""Computes the Bloch vector of one qubit of a register. Entanglement makes it shorter than 1."""

import cirq
import numpy as np
import sympy
from keras import ops

from qc_keras.circuits import Program
from qc_keras.engines.native.states.statevector import get_state_builder

MAX_QUBITS = 16
_MAX_AMPLITUDES_PER_CHUNK = 2**20


def compute_bloch_vectors(program: Program, symbol_values: np.ndarray, qubit: int) -> np.ndarray:
    """Map (..., symbols) to (..., 3): the expectations of X, Y and Z on `qubit`."""
    light_cone, angle_indices = _extract_light_cone(program, qubit)
    if light_cone.num_qubits > MAX_QUBITS:
        raise ValueError(
            f"Qubit {qubit} depends on {light_cone.num_qubits} qubits, but a Bloch sphere can be"
            f" computed from at most {MAX_QUBITS}. Choose other `qubits`; those with the lowest"
            " indices have the smallest light cones."
        )
    rows = symbol_values.reshape(-1, symbol_values.shape[-1])
    angles = program.compute_gate_angles(rows)[:, angle_indices]
    build_state = get_state_builder(light_cone)
    chunk_size = _MAX_AMPLITUDES_PER_CHUNK >> light_cone.num_qubits
    vectors = []
    for chunk in np.split(angles, range(chunk_size, len(angles), chunk_size)):
        state = build_state(ops.convert_to_tensor(chunk.T, "float32"))
        real, imaginary = map(ops.convert_to_numpy, state.parts)
        amplitudes = (real + 1j * imaginary).reshape(len(chunk), 2, -1)
        vectors.append(_reduce_to_first_qubit(amplitudes))
    return np.concatenate(vectors).reshape(*symbol_values.shape[:-1], 3)


def _reduce_to_first_qubit(amplitudes: np.ndarray) -> np.ndarray:
    """Map states shaped (rows, 2, other amplitudes) to the first qubit's Bloch vectors."""
    zero_branch = amplitudes[:, 0]
    one_branch = amplitudes[:, 1]
    coherence = 2 * np.vecdot(zero_branch, one_branch)
    z_expectation = np.vecdot(zero_branch, zero_branch) - np.vecdot(one_branch, one_branch)
    return np.stack([coherence.real, coherence.imag, z_expectation.real], axis=-1)


def _extract_light_cone(program: Program, qubit: int) -> tuple[Program, list[int]]:
    """Return the gates that can affect `qubit`, and the indices of the gate angles that they take.

    `qubit` becomes the first qubit of the returned program.
    """
    symbols = sympy.symbols(f"a:{program.num_angles + 1}")
    line_qubits = cirq.LineQubit.range(program.num_qubits)
    target = cirq.LineQubit(-1)
    line_qubits[qubit] = target
    operations = []
    cone_qubits = {target}
    for operation in reversed(program.build_operations(symbols[1:], line_qubits)):
        if cone_qubits.intersection(operation.qubits):
            operations.append(operation)
            cone_qubits.update(operation.qubits)
    # A program needs at least one symbol, and RZ on |0> changes only the global phase.
    placeholder = cirq.rz(symbols[0]).on(target)
    light_cone = Program(cirq.Circuit(placeholder, operations[::-1]))
    return light_cone, [int(name.removeprefix("a")) - 1 for name in light_cone.symbols]
