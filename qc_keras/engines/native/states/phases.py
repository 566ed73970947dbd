"""Runs of monomial gates, which only permute the basis states and change their phases.

For any number of diagonal gates, CNOTs and swaps, a run's phases are one matmul from its angles.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from qc_keras.backend import Tensor, backend, constant, take_rows
from qc_keras.circuits.program import Gate
from qc_keras.engines.native.complex_math import ComplexTensor

#: A run's table has one row for each basis state, and one column for each rotation.
_MAX_TABLE_ELEMENTS = 2**25


class _PhaseTable(NamedTuple):
    """For each output basis state: its input basis state, and its phase as a linear function."""

    angle_indices: np.ndarray
    source_indices: np.ndarray
    coefficients: np.ndarray
    offsets: np.ndarray


class PhaseRun:
    """Applies consecutive monomial gates as one gather and one multiplication by phases."""

    def __init__(self, gates: list[Gate], num_qubits: int) -> None:
        self._gates = gates
        self._num_qubits = num_qubits
        self.element_count = 4 * 2**num_qubits

    def __call__(self, state: ComplexTensor, angles: Tensor) -> ComplexTensor:
        """Apply the run to a state of shape (2**qubits, batch), or (2**qubits, 1) if constant."""
        table = self._table
        coefficients = constant(table.coefficients, angles)
        phases = backend.matmul(coefficients, take_rows(angles, table.angle_indices))
        phases = phases + constant(table.offsets, angles)
        if (table.source_indices != np.arange(len(table.source_indices))).any():
            state = state.map(lambda part: ops.take(part, table.source_indices, axis=0))
        sines, cosines = backend.sin_and_cos(phases)
        return state * ComplexTensor(cosines, sines)

    @functools.cached_property
    def _table(self) -> _PhaseTable:
        # Where the gates so far have mapped each input basis state.
        basis_indices = np.arange(2**self._num_qubits)
        offsets = np.zeros(2**self._num_qubits)
        coefficients = []
        angle_indices = []
        for gate in self._gates:
            register_shifts = self._num_qubits - 1 - np.array(gate.qubits)
            gate_shifts = np.arange(len(gate.qubits))[::-1]
            gate_inputs = ((basis_indices[:, None] >> register_shifts) & 1) @ (1 << gate_shifts)
            if gate.angle is not None:
                eigenvalues = gate.matrix.diagonal().real.astype("float64")
                coefficients.append(-eigenvalues[gate_inputs])
                angle_indices.append(gate.angle)
                continue
            gate_outputs = np.abs(gate.matrix).argmax(axis=0)[gate_inputs]
            offsets += np.angle(gate.matrix[gate_outputs, gate_inputs])
            flipped_bits = ((gate_inputs ^ gate_outputs)[:, None] >> gate_shifts) & 1
            basis_indices = basis_indices ^ (flipped_bits @ (1 << register_shifts))
        source_indices = np.argsort(basis_indices)
        return _PhaseTable(
            np.array(angle_indices),
            source_indices,
            np.transpose(coefficients)[source_indices],
            offsets[source_indices, None],
        )


def extract_phase_runs(gates: Sequence[Gate], num_qubits: int) -> list[list[Gate] | PhaseRun]:
    """Split gates into alternating lists and runs. Gates on disjoint qubits may be reordered."""
    if 2**num_qubits > _MAX_TABLE_ELEMENTS:
        return [list(gates)]
    stages: list[list[Gate] | PhaseRun] = []
    pending_gates: list[Gate] = []
    for index, layer in enumerate(_schedule_layers(gates, num_qubits)):
        if index % 2 == 1 and _should_tabulate(layer, num_qubits):
            stages += [pending_gates, PhaseRun(layer, num_qubits)]
            pending_gates = []
        else:
            pending_gates += layer
    return [*stages, pending_gates] if stages else [list(gates)]


def _schedule_layers(gates: Sequence[Gate], num_qubits: int) -> list[list[Gate]]:
    """Put each gate in its earliest layer: an odd one if it is monomial, or else an even one."""
    layers: list[list[Gate]] = []
    last_layer_by_qubit = dict.fromkeys(range(num_qubits), 0)
    for gate in gates:
        layer_index = max(last_layer_by_qubit[qubit] for qubit in gate.qubits)
        if (layer_index % 2 == 1) != _is_monomial(gate):
            layer_index += 1
        while len(layers) <= layer_index:
            layers.append([])
        layers[layer_index].append(gate)
        last_layer_by_qubit.update(dict.fromkeys(gate.qubits, layer_index))
    return layers


def _is_monomial(gate: Gate) -> bool:
    is_nonzero = np.abs(gate.matrix) > 1e-12
    if gate.angle is not None:
        return is_nonzero.sum() == is_nonzero.trace()  # The generator must be diagonal.
    return is_nonzero.sum() == len(is_nonzero)


def _should_tabulate(gates: list[Gate], num_qubits: int) -> bool:
    """Check that a table pays off. A few rotations fuse into adjacent gates at no cost."""
    rotations = [gate for gate in gates if gate.angle is not None]
    multi_qubit_count = sum(len(gate.qubits) > 1 for gate in rotations)
    is_long = len(rotations) > num_qubits or multi_qubit_count >= max(2, num_qubits - 1)
    return is_long and 2**num_qubits * len(rotations) <= _MAX_TABLE_ELEMENTS
