"""States prepared by RY and CNOT gates that finish one qubit before it controls later ones.

For each basis state of the earlier qubits, a qubit's gates sum to a single RY. So the thousands of
gates that load a vector of amplitudes take one matmul per qubit.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import cirq
import numpy as np
from keras import ops

from qc_keras.backend import Tensor, backend, constant, take_rows
from qc_keras.circuits.generators import Y_GENERATOR
from qc_keras.circuits.program import Gate
from qc_keras.engines.native.complex_math import ComplexTensor

_CNOT_MATRIX = cirq.unitary(cirq.CNOT)


def count_cascade_gates(gates: Sequence[Gate]) -> int:
    """Count the leading gates that form a cascade."""
    used_controls: set[int] = set()
    for index, gate in enumerate(gates):
        *controls, target = gate.qubits
        is_cnot = gate.angle is None and np.array_equal(gate.matrix, _CNOT_MATRIX)
        is_forward_cnot = is_cnot and controls[0] < target
        if target in used_controls or not (is_forward_cnot or gate.action == Y_GENERATOR):
            return index
        used_controls.update(controls)
    return len(gates)


class _MultiplexedRotation(NamedTuple):
    """A qubit's RY angle for each control pattern: `signs @ angles[angle_indices] + offsets`."""

    angle_indices: np.ndarray
    signs: np.ndarray
    offsets: np.ndarray


class Cascade:
    """Computes the state that a cascade of `gates` prepares from |0...0>."""

    def __init__(self, gates: Sequence[Gate], num_qubits: int) -> None:
        self._gates = gates
        self._num_qubits = num_qubits
        self.element_count = 8 * 2**num_qubits

    def __call__(self, angles: Tensor) -> ComplexTensor:
        """Map (angles, batch) to (2**qubits, batch)."""
        state = ops.ones_like(angles[:1])
        for qubit, rotation in enumerate(self._rotations):
            qubit_angles = take_rows(angles, rotation.angle_indices)
            summed_angles = backend.matmul(constant(rotation.signs, angles), qubit_angles)
            half_angles = (summed_angles + constant(rotation.offsets, angles)) * 0.5
            sines, cosines = backend.sin_and_cos(half_angles)
            branches = ops.stack([state * cosines, state * sines], axis=1)
            state = ops.reshape(branches, (2 ** (qubit + 1), -1))
        return ComplexTensor(state, ops.zeros_like(state))

    @functools.cached_property
    def _rotations(self) -> list[_MultiplexedRotation]:
        return [self._build_rotation(target) for target in range(self._num_qubits)]

    def _build_rotation(self, target: int) -> _MultiplexedRotation:
        control_patterns = np.arange(2**target)
        signs = np.ones(len(control_patterns))
        # An idle qubit still needs one column, so the first column is zero padding.
        angle_indices = [-1]
        sign_columns = [np.zeros(len(control_patterns))]
        for gate in reversed(self._gates):
            if gate.qubits[-1] != target:
                continue
            if gate.angle is None:
                # X RY(t)|0> = RY(pi - t)|0>
                control_bits = (control_patterns >> (target - 1 - gate.qubits[0])) & 1
                signs = np.where(control_bits, -signs, signs)
            else:
                angle_indices.append(gate.angle)
                sign_columns.append(signs)
        offsets = np.pi * (signs < 0)[:, None]
        return _MultiplexedRotation(
            np.array(angle_indices, "int32"), np.transpose(sign_columns), offsets
        )
