"""Quantum data: each sample is a state, given as a vector or as the circuit that prepares it."""

from collections.abc import Iterable
from typing import Any

import cirq
import keras
import numpy as np
from keras import ops

from qc_keras.backend import Tensor, backend, constant
from qc_keras.circuits import samples
from qc_keras.circuits.importing import is_circuit, is_qasm, is_qiskit_statevector
from qc_keras.encodings import amplitude
from qc_keras.encodings.base import Encoding, reraise_as_invalid_input
from qc_keras.exceptions import InvalidInputError
from qc_keras.utils import arrays
from qc_keras.utils.formatting import format_list

#: A complex number with a smaller squared magnitude is treated as zero, which has no phase.
_MIN_SQUARED_MAGNITUDE = 1e-12
_KMEANS_ITERATIONS = 10


@keras.saving.register_keras_serializable("qc_keras")
class StateEncoding(Encoding):
    """Encodes state vectors, which it normalises, or circuits from Cirq, Qiskit or OpenQASM.

    An array is in Cirq's order, and a Qiskit `Statevector` in Qiskit's.

    A vector is prepared by RY, RZ and CNOT gates. An engine that executes gates runs a sample's own
    circuit instead, if it has one.

    Args:
        kind: Always `"state"`.
        trainable_scale: Must be false.
        qubits: The qubits of the samples' circuits, in order. By default, the sorted qubits of the
            first circuits that the layer receives.
    """

    kind_name = "state"
    input_rule = amplitude.AmplitudeEncoding.input_rule
    max_features = 2**samples.MAX_QUBITS
    takes_states = True

    def __init__(
        self,
        kind: str = "state",
        trainable_scale: bool = False,
        qubits: Iterable[cirq.Qid | str] | None = None,
        **kwargs: Any,
    ) -> None:
        if trainable_scale:
            raise ValueError(
                "`trainable_scale` must be false for states, which are encoded unchanged."
                f" Received: trainable_scale={trainable_scale!r}"
            )
        super().__init__(kind, **kwargs)
        self.qubits = tuple(
            qubit if isinstance(qubit, str) else repr(qubit) for qubit in qubits or ()
        )

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if samples.contains_quantum_samples(inputs):
            inputs = self.rows(inputs)
        return super().__call__(inputs, *args, **kwargs)

    def rows(self, data: Any) -> np.ndarray:
        if samples.is_quantum_sample(data):
            data = [data]
        if samples.contains_quantum_samples(data):
            with reraise_as_invalid_input():
                data = self._convert_samples(list(data))
        try:
            return arrays.as_array(data).astype("complex64", copy=False)
        except (TypeError, ValueError) as error:
            raise InvalidInputError(
                f"States must be circuits, or numeric vectors of equal length: {error}"
            ) from None

    def _convert_samples(self, states: list[Any]) -> np.ndarray | list[Any]:
        """Convert the circuits and `Statevector`s among `states` to vectors in Cirq's order."""
        circuits = {
            row: samples.validate_circuit(state, row)
            for row, state in enumerate(states)
            if is_circuit(state) or is_qasm(state)
        }
        if circuits:
            vectors = self._simulate_circuits(list(circuits.values()))
            if len(circuits) == len(states):
                return vectors  # The circuits can be looked up only while this array exists.
            for row, vector in zip(circuits, vectors, strict=True):
                states[row] = vector
        for row, state in enumerate(states):
            if is_qiskit_statevector(state):
                states[row] = samples.convert_statevector(state, self.qubits)
        return states

    def _simulate_circuits(self, circuits: list[cirq.AbstractCircuit]) -> np.ndarray:
        sample_qubits = sorted(set().union(*(circuit.all_qubits() for circuit in circuits)))
        register = self._resolve_register(sample_qubits)
        indices = {}
        for qubit in sample_qubits:
            if repr(qubit) not in register:
                raise InvalidInputError(
                    f"A sample acts on {qubit!r}, but the encoding's qubits are"
                    f" {format_list(register)}."
                )
            indices[qubit] = register.index(repr(qubit))
        return samples.compute_state_vectors(circuits, indices, len(register))

    def _resolve_register(self, sample_qubits: list[cirq.Qid]) -> list[str]:
        """Return the names of the qubits, and store them if these samples determine them."""
        if self.qubits:
            num_qubits = len(self.qubits)
        else:
            num_qubits = self.program.num_qubits if self.built else len(sample_qubits)
        if not 1 <= num_qubits <= samples.MAX_QUBITS:
            raise InvalidInputError(
                f"A state must have 1 to {samples.MAX_QUBITS} qubits. Received {num_qubits}."
            )
        if not self.qubits and len(sample_qubits) == num_qubits:
            self.qubits = tuple(map(repr, sample_qubits))
        return list(self.qubits or map(repr, cirq.LineQubit.range(num_qubits)))

    def create_circuit(self, num_features: int) -> cirq.Circuit:
        num_qubits = len(self.qubits) or max(1, num_features.bit_length() - 1)
        if num_features != 2**num_qubits:
            expected = 2**num_qubits if self.qubits else "2, 4, 8, ..."
            raise InvalidInputError(
                f"A state must have {expected} amplitudes. Received {num_features}."
            )
        magnitude_gates = amplitude.generate_cascade(cirq.ry, num_qubits)
        phase_gates = amplitude.generate_cascade(cirq.rz, num_qubits, 2**num_qubits - 1)
        return cirq.Circuit(magnitude_gates) + cirq.Circuit(phase_gates)

    def convert_to_tensor(self, inputs: Tensor) -> Tensor:
        """Convert a batch to a dense tensor. A complex batch stays complex."""
        inputs = ops.convert_to_tensor(inputs, sparse=False)
        return inputs if arrays.is_complex(inputs) else ops.cast(inputs, self.compute_dtype)

    def _split_complex(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        if not arrays.is_complex(inputs):
            return inputs, 0 * inputs
        real = ops.cast(ops.real(inputs), self.compute_dtype)
        imag = ops.cast(ops.imag(inputs), self.compute_dtype)
        return real, imag

    def find_valid_rows(self, inputs: Tensor) -> Tensor:
        real, imag = self._split_complex(inputs)
        norms = ops.sum(ops.abs(real) + ops.abs(imag), axis=1, keepdims=True)
        return ops.logical_and(ops.isfinite(norms), norms > 0)

    def compute_symbol_values(self, inputs: Tensor) -> Tensor:
        real, imag = self._split_complex(inputs)
        max_magnitude = ops.max(ops.abs(real) + ops.abs(imag), axis=1, keepdims=True)
        real = real / ops.stop_gradient(max_magnitude)
        imag = imag / ops.stop_gradient(max_magnitude)
        squares = real**2 + imag**2
        is_zero = squares < _MIN_SQUARED_MAGNITUDE
        magnitudes = ops.where(is_zero, 0.0, backend.math.sqrt(ops.where(is_zero, 1.0, squares)))
        phases = _compute_relative_phases(real, imag, is_zero)

        num_qubits = self.program.num_qubits
        rz_angles = []
        for level in reversed(range(num_qubits)):
            zero_branch, one_branch = ops.unstack(ops.reshape(phases, (-1, 2**level, 2)), axis=2)
            rz_angles.append(amplitude.compute_level_angles(one_branch - zero_branch, level))
            phases = (zero_branch + one_branch) / 2
        ry_angles = amplitude.compute_cascade_angles(magnitudes, num_qubits)
        return ops.concatenate([ry_angles, *rz_angles[::-1]], axis=1)

    def check_features(self, x: np.ndarray) -> None:
        if x.ndim != 2:
            raise InvalidInputError(
                f"States must have shape (samples, amplitudes). Received: x.shape={x.shape}"
            )
        with reraise_as_invalid_input():
            arrays.check_finite(abs(x), "state's amplitude")
        amplitude.check_nonzero_rows(x)

    def compute_centroids(self, x: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Run k-means by fidelity. A mean would cancel states that differ in their global phase."""
        states = x / np.linalg.norm(x, axis=1, keepdims=True)
        centroids = states[rng.integers(len(states), size=1)]
        while len(centroids) < count:
            farthest_index = abs(states @ centroids.conj().T).max(axis=1).argmin()
            centroids = np.vstack([centroids, states[farthest_index]])
        # Each iteration is one step of the power method in each cluster.
        for _ in range(_KMEANS_ITERATIONS):
            overlaps = states @ centroids.conj().T
            is_member = np.arange(count) == abs(overlaps).argmax(axis=1, keepdims=True)
            centroids = (overlaps * is_member).conj().T @ states + 1e-6 * centroids
            centroids /= np.linalg.norm(centroids, axis=1, keepdims=True)
        return centroids

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "qubits": list(self.qubits)}


def _compute_relative_phases(real: Tensor, imag: Tensor, is_zero: Tensor) -> Tensor:
    """Measure phases from the overlap with a fixed vector, which removes the global phase."""
    reference_phases = np.arange(real.shape[1]) ** 1.5 + 1
    cos = constant(np.cos(reference_phases), real)
    sin = constant(np.sin(reference_phases), real)
    overlap_real = ops.sum(real * cos + imag * sin, axis=1, keepdims=True)
    overlap_imag = ops.sum(imag * cos - real * sin, axis=1, keepdims=True)
    is_orthogonal = overlap_real**2 + overlap_imag**2 < _MIN_SQUARED_MAGNITUDE
    overlap_real = ops.where(is_orthogonal, 1.0, overlap_real)
    relative_imag = imag * overlap_real - real * overlap_imag
    relative_real = real * overlap_real + imag * overlap_imag
    return backend.math.arctan2(relative_imag, ops.where(is_zero, 1.0, relative_real))
