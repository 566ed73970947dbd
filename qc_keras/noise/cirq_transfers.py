"""Converts the Cirq operations of a noisy test circuit to Pauli transfer matrices."""

from collections import Counter
from collections.abc import Iterator, Sequence

import cirq
import numpy as np

from qc_keras.circuits.contraction import transfer
from qc_keras.circuits.contraction.transfer import Transfer
from qc_keras.circuits.rotations import Rotation, decompose_into_rotations
from qc_keras.circuits.unitaries import simulate_unitary
from qc_keras.hardware.export.lowering import lower_operation

SAMPLER_ADVICE = "Use engines.Sampler(cirq.DensityMatrixSimulator(noise=...))."

#: A gate on more qubits than this is cheaper to contract after lowering it to basic gates.
_MAX_UNLOWERED_QUBITS = 3
_BIT_FLIP_CONFUSION_MATRIX = np.array([[0.0, 1.0], [1.0, 0.0]])


def convert_to_transfers(
    ideal_circuit: cirq.Circuit,
    noisy_operations: Sequence[cirq.Operation],
    symbol_names: Sequence[str],
    scale: float,
) -> list[Transfer]:
    """Convert the operations that precede the measurement, and the measurement's own errors.

    Args:
        ideal_circuit: The symbolic test circuit. Its last moment is its only measurement.
        noisy_operations: What the noise model made of it. Those that are not in `ideal_circuit`
            are errors.
        symbol_names: The circuit's symbols, in the order of its gate angles.
        scale: How many times to apply each error.
    """
    converter = OperationConverter(symbol_names)
    circuit_qubits = ideal_circuit.all_qubits()
    # The ideal operations that `noisy_operations` has not yet matched, with their multiplicities.
    unmatched_counts = Counter(ideal_circuit[:-1].all_operations())
    ideal_gate_types = {type(operation.gate) for operation in unmatched_counts}
    pending_qubits = set(ideal_circuit[-1].qubits)
    measured_qubits: set[cirq.Qid] = set()

    transfers: list[Transfer] = []
    for operation in noisy_operations:
        qubits = set(operation.qubits)
        if isinstance(operation.gate, cirq.MeasurementGate) and qubits <= pending_qubits:
            transfers += _convert_readout_errors(operation, scale)
            measured_qubits |= qubits
            pending_qubits -= qubits
            if not pending_qubits:
                break
        elif not qubits <= circuit_qubits:
            raise ValueError(f"`noise` adds {operation}, on a qubit outside the test circuit.")
        elif qubits.isdisjoint(measured_qubits):
            # Check the type first, because a channel may be unhashable.
            if type(operation.gate) in ideal_gate_types and unmatched_counts[operation] > 0:
                unmatched_counts[operation] -= 1
                transfers += converter.convert(operation, scale=1)
            else:
                transfers += converter.convert(operation, scale)

    if pending_qubits:
        raise ValueError("`noise` removes the measurement from the test circuit.")
    if scale != 1 and unmatched_counts.total():
        raise ValueError(
            "`noise_scale` must be 1 for a noise model that replaces gates, because its errors"
            f" cannot be separated from the gates. Received: noise_scale={scale:g}"
        )
    return transfer.fuse_transfers(transfers)


def compute_transfer_matrix(operation: cirq.Operation) -> np.ndarray:
    """Compute the Pauli transfer matrix of a gate or a channel that has no symbols."""
    if len(operation.qubits) > transfer.MAX_QUBITS or not cirq.has_kraus(operation):
        raise ValueError(
            f"`noise` must add only channels on at most {transfer.MAX_QUBITS} qubits."
            f" Received: {operation}. {SAMPLER_ADVICE}"
        )
    if cirq.has_unitary(operation):
        return transfer.convert_kraus_operators([simulate_unitary(operation, operation.qubits)])
    return transfer.convert_kraus_operators(cirq.kraus(operation))


class OperationConverter:
    """Converts single operations, and caches the matrices of fixed gates and channels."""

    def __init__(self, symbol_names: Sequence[str]) -> None:
        self._symbol_indices = {name: index for index, name in enumerate(symbol_names)}
        # Keyed by identity: a model repeats one gate many times, and Cirq's equality can be wrong.
        # Each value references its gate, so that the id cannot be reused.
        self._matrix_cache: dict[tuple[int, float], tuple[cirq.Gate, np.ndarray]] = {}

    def convert(self, operation: cirq.Operation, scale: float) -> Iterator[Transfer]:
        """Yield the transfers of `operation` applied `scale` times."""
        operations = lower_operation(operation) if _should_lower(operation, scale) else [operation]
        for lowered in operations:
            for part in decompose_into_rotations(lowered):
                qubits = tuple(qubit.x for qubit in part.qubits)
                if isinstance(part, Rotation):
                    coefficients = {
                        self._symbol_indices[name]: value
                        for name, value in part.coefficients.items()
                    }
                    generator = scale * part.generator.matrix
                    yield from transfer.build_rotation(generator, qubits, coefficients, part.offset)
                else:
                    yield Transfer(self._get_scaled_matrix(part, scale), qubits)

    def _get_scaled_matrix(self, operation: cirq.Operation, scale: float) -> np.ndarray:
        key = (id(operation.gate), scale)
        if key not in self._matrix_cache or operation.gate is None:
            matrix = transfer.repeat_channel(compute_transfer_matrix(operation), scale)
            self._matrix_cache[key] = (operation.gate, matrix)
        _, matrix = self._matrix_cache[key]
        return matrix


def _should_lower(operation: cirq.Operation, scale: float) -> bool:
    if len(operation.qubits) <= _MAX_UNLOWERED_QUBITS or scale != 1:
        return False
    return cirq.is_parameterized(operation) or cirq.has_unitary(operation)


def _convert_readout_errors(measurement: cirq.Operation, scale: float) -> Iterator[Transfer]:
    """Convert a confusion map and an invert mask to channels that precede an ideal measurement."""
    confusion_matrices = list(measurement.gate.confusion_map.items())
    for bit_index, is_inverted in enumerate(measurement.gate.invert_mask):
        if is_inverted:
            confusion_matrices.append(((bit_index,), _BIT_FLIP_CONFUSION_MATRIX))

    for bit_indices, confusion_matrix in confusion_matrices:
        basis = np.eye(len(confusion_matrix))
        probabilities = transfer.repeat_channel(confusion_matrix, scale)
        kraus_operators = [
            np.sqrt(abs(probability)) * np.outer(basis[measured_value], basis[true_value])
            for (true_value, measured_value), probability in np.ndenumerate(probabilities)
        ]
        qubits = tuple(measurement.qubits[index].x for index in bit_indices)
        yield Transfer(transfer.convert_kraus_operators(kraus_operators), qubits)
