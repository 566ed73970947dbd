"""The shift rules as TensorFlow Quantum differentiators, for models built on TFQ's own ops."""

import functools
from collections.abc import Callable

import cirq
import numpy as np
import sympy

from qc_keras.backend import Tensor
from qc_keras.circuits.rotations import Rotation, decompose_into_rotations
from qc_keras.utils.optional_imports import import_extra

tfq = import_extra("tensorflow_quantum", "tfq")
tf = import_extra("tensorflow", "tfq")


class TFQEpochShift(tfq.differentiators.Differentiator):  # type: ignore[name-defined]
    """The paper's Eq. 15 on expectations. `EpochClock(rule)` or `set_epoch` supplies the epoch."""

    def __init__(self, compute_shift_size: Callable[[Tensor], Tensor]) -> None:
        self._compute_shift_size = compute_shift_size
        self._epoch = tf.Variable(0.0, trainable=False)

    def set_epoch(self, epoch: int | None) -> None:
        """Set the epoch, counted from 1. After `None`, computing a gradient raises an error."""
        self._epoch.assign(epoch or 0)

    def get_gradient_circuits(
        self, programs: Tensor, symbol_names: Tensor, symbol_values: Tensor
    ) -> tuple[Tensor, ...]:
        message = (
            "EpochShift needs the epoch. Pass `EpochClock(rule)` in the `callbacks` of `fit`, or"
            " call `rule.set_epoch`."
        )
        with tf.control_dependencies([tf.debugging.assert_positive(self._epoch, message=message)]):
            identity = tf.eye(tf.size(symbol_names), batch_shape=tf.shape(programs))
        offsets = self._compute_shift_size(tf.identity(self._epoch)) * identity
        weights = identity / 2
        return _build_gradient_circuits(programs, symbol_names, symbol_values, offsets, weights)


class TFQParameterShift(tfq.differentiators.Differentiator):  # type: ignore[name-defined]
    """A parameter-shift rule that, unlike TFQ's two-term one, is exact for controlled rotations."""

    def get_gradient_circuits(
        self, programs: Tensor, symbol_names: Tensor, symbol_values: Tensor
    ) -> tuple[Tensor, ...]:
        outputs = tf.numpy_function(
            _compute_per_gate_shifts,
            [programs, symbol_names, symbol_values],
            [tf.string, tf.string, tf.float32, tf.float32, tf.float32],
        )
        ranks = (1, 1, 2, 3, 3)
        ranked_outputs = [
            tf.ensure_shape(output, [None] * rank)
            for output, rank in zip(outputs, ranks, strict=True)
        ]
        return _build_gradient_circuits(*ranked_outputs)


def _build_gradient_circuits(
    programs: Tensor, symbol_names: Tensor, symbol_values: Tensor, offsets: Tensor, weights: Tensor
) -> tuple[Tensor, ...]:
    """Build the five tensors that TFQ's `get_gradient_circuits` returns.

    `offsets` is shaped (programs, shifts, `symbol_names`), and `weights` is shaped
    (programs, shifts, differentiated symbols).
    """
    offsets = tf.concat([offsets, -offsets], axis=1)
    batch_weights = tf.transpose(tf.concat([weights, -weights], axis=1), (0, 2, 1))
    circuit_count = tf.shape(offsets)[1]
    batch_mapper = tf.broadcast_to(tf.range(circuit_count), tf.shape(batch_weights))
    batch_programs = tf.tile(programs[:, None], [1, circuit_count])
    batch_symbol_values = symbol_values[:, None] + offsets
    return batch_programs, symbol_names, batch_symbol_values, batch_weights, batch_mapper


def _compute_per_gate_shifts(
    programs: np.ndarray, symbol_names: np.ndarray, symbol_values: np.ndarray
) -> list[np.ndarray]:
    """Return the arguments of `_build_gradient_circuits`, with one symbol per rotation.

    All the programs are padded with zeros to the same numbers of symbols and shifts.
    """
    new_programs, rotations_by_program = zip(*map(_assign_gate_symbols, programs), strict=True)
    terms_by_program = [_list_shift_terms(rotations) for rotations in rotations_by_program]
    rotation_count = max(1, *map(len, rotations_by_program))
    shift_count = max(1, *map(len, terms_by_program))
    names = [name.decode() for name in symbol_names]

    angles = np.zeros((len(programs), rotation_count), "float32")
    offsets = np.zeros((len(programs), shift_count, rotation_count), "float32")
    weights = np.zeros((len(programs), shift_count, len(names)), "float32")
    for row, rotations in enumerate(rotations_by_program):
        jacobian = np.zeros((len(rotations), len(names)))
        for angle_index, rotation in enumerate(rotations):
            jacobian[angle_index] = [rotation.coefficients.get(name, 0) for name in names]
            angles[row, angle_index] = jacobian[angle_index] @ symbol_values[row] + rotation.offset
        for shift_index, (angle_index, shift_size, coefficient) in enumerate(terms_by_program[row]):
            offsets[row, shift_index, angle_index] = shift_size
            weights[row, shift_index] = coefficient * jacobian[angle_index]
    new_names = [f"gate_{index}".encode() for index in range(rotation_count)]
    return [np.array(new_programs, object), np.array(new_names, object), angles, offsets, weights]


def _list_shift_terms(rotations: list[Rotation]) -> list[tuple[int, float, float]]:
    return [
        (angle_index, shift_size, coefficient)
        for angle_index, rotation in enumerate(rotations)
        for shift_size, coefficient in rotation.generator.shift_rule
    ]


@functools.lru_cache(maxsize=16384)
def _assign_gate_symbols(program: bytes) -> tuple[bytes, list[Rotation]]:
    """Rewrite a serialized circuit so that the angle of rotation i is the symbol `gate_i`."""
    (circuit,) = tfq.from_tensor(tf.constant([program]))
    operations = []
    rotations: list[Rotation] = []
    for operation in circuit.all_operations():
        for factor in decompose_into_rotations(operation):
            if isinstance(factor, Rotation):
                symbol = sympy.Symbol(f"gate_{len(rotations)}")
                operations.append(factor.generator.on(symbol, factor.qubits))
                rotations.append(factor)
            else:
                operations.append(factor)
    return tfq.convert_to_tensor([cirq.Circuit(operations)]).numpy()[0], rotations
