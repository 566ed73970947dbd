"""Circuits as samples. Keras receives their state vectors, which are the keys to look them up."""

import weakref
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cirq
import numpy as np
import sympy

from qc_keras.circuits.generators import RotationGenerator, extract_generator
from qc_keras.circuits.importing import as_cirq, is_circuit, is_qasm, is_qiskit_statevector
from qc_keras.circuits.program import Program
from qc_keras.circuits.state_preparation import describe_non_unitary, drop_final_measurements

MAX_QUBITS = 12


@dataclass(frozen=True, eq=False)
class Sample:
    """A bound circuit on `num_qubits` line qubits, some of which may be idle."""

    operations: tuple[cirq.Operation, ...]
    num_qubits: int


#: Each sample by the bytes of its state vector, for the lifetime of the array of those vectors.
_samples_by_vector: "weakref.WeakValueDictionary[bytes, Sample]" = weakref.WeakValueDictionary()


def is_quantum_sample(value: object) -> bool:
    """Check whether `value` is a circuit, OpenQASM text or a Qiskit `Statevector`."""
    return is_circuit(value) or is_qasm(value) or is_qiskit_statevector(value)


def contains_quantum_samples(data: Any) -> bool:
    """Check whether `data` is a sequence or a 1-D array with at least one quantum sample."""
    dtype_kind = getattr(getattr(data, "dtype", None), "kind", None)
    is_object_vector = dtype_kind in ("O", "U") and data.ndim == 1
    is_sequence = isinstance(data, Sequence) and not isinstance(data, str)
    return (is_sequence or is_object_vector) and any(map(is_quantum_sample, data))


def validate_circuit(sample: object, row: int) -> cirq.AbstractCircuit:
    """Convert a sample to a bound Cirq circuit of unitary gates on qubits."""
    try:
        circuit = drop_final_measurements(as_cirq(sample))
    except ValueError as error:
        raise ValueError(f"Sample {row} cannot be converted. {error}") from error
    symbol_names = cirq.parameter_names(circuit)
    if symbol_names:
        raise ValueError(
            f"Sample {row} has the symbol {min(symbol_names)}. Bind it with"
            " cirq.resolve_parameters first."
        )
    for operation in circuit.all_operations():
        if any(qubit.dimension != 2 for qubit in operation.qubits):
            raise ValueError(
                f"Sample {row} has {operation}, which is not a unitary gate on qubits."
            )
        if not cirq.has_unitary(operation):
            raise ValueError(
                f"Sample {row} has {operation}, which {describe_non_unitary(operation)}"
            )
    return circuit


def convert_statevector(statevector: Any, register: Sequence[str]) -> np.ndarray:
    """Reorder the amplitudes of a Qiskit `Statevector`, whose qubit 0 is the least significant.

    Its qubit i is `cirq.LineQubit(i)`, as in a Qiskit circuit. If `register`, the names of the
    state's qubits, has other qubits than those, its qubit i is the register's qubit i.
    """
    qubit_count = statevector.num_qubits
    if qubit_count is None:
        raise ValueError(f"A Statevector must be on qubits. Received: dims={statevector.dims()}")
    tensor = statevector.data.reshape((2,) * qubit_count).transpose()
    names = [repr(qubit) for qubit in cirq.LineQubit.range(qubit_count)]
    if sorted(register) == sorted(names):
        tensor = tensor.transpose([names.index(name) for name in register])
    return tensor.ravel()


def compute_state_vectors(
    circuits: Sequence[cirq.AbstractCircuit], qubit_indices: dict[cirq.Qid, int], num_qubits: int
) -> np.ndarray:
    """Simulate the state vector of each circuit, and register the circuit under that vector.

    Args:
        circuits: Bound, unitary circuits.
        qubit_indices: The index in the state of each qubit that the circuits use.
        num_qubits: The number of qubits in the state.
    """
    line_qubits = cirq.LineQubit.range(num_qubits)
    vectors = np.empty((len(circuits), 2**num_qubits), "complex64")
    registered_samples = []
    for row, circuit in enumerate(circuits):
        operations = tuple(
            operation.transform_qubits(lambda qubit: line_qubits[qubit_indices[qubit]])
            for operation in circuit.all_operations()
        )
        sample = Sample(operations, num_qubits)
        state = cirq.Circuit(operations).final_state_vector(qubit_order=line_qubits, dtype=complex)
        # A unique global phase distinguishes it from any other circuit or vector of the same state.
        vectors[row] = state * np.exp(1j * (row + 1) ** 0.5)
        while True:
            registered = _samples_by_vector.setdefault(_to_key(vectors[row]), sample)
            if registered.operations == sample.operations:
                break
            vectors[row] *= np.exp(0.1j)
        registered_samples.append(registered)
    # The finalizer references the samples until `vectors` is garbage collected.
    weakref.finalize(vectors, registered_samples.clear)
    return vectors


def find_sample(vector: np.ndarray) -> Sample | None:
    """Find the sample that is registered under `vector`, if there is one."""
    return _samples_by_vector.get(_to_key(vector)) if _samples_by_vector else None


def _to_key(vector: np.ndarray) -> bytes:
    return vector.astype("complex64").tobytes()


class TemplateCache:
    """A cache of programs. Samples that differ only in angles share one, and so a device job."""

    def __init__(self) -> None:
        self._programs: dict[tuple, Program] = {}

    def group_samples(self, samples: dict[int, Sample]) -> dict[Program, dict[int, list[float]]]:
        """Group `samples`, which are keyed by row, as {program: {row: gate angles}}."""
        groups: dict[Program, dict[int, list[float]]] = defaultdict(dict)
        for row, sample in samples.items():
            program, angles = self.split(sample)
            groups[program][row] = angles
        return groups

    def split(self, sample: Sample) -> tuple[Program, list[float]]:
        """Split `sample` into the program for its structure, and its gate angles."""
        operations = [operation.untagged for operation in sample.operations if operation.qubits]
        rotations = _find_rotations(operations)
        if not rotations:
            # A program needs a symbol, so prepend a rotation by zero.
            operations.insert(0, cirq.rz(0).on(cirq.LineQubit(0)))
            rotations = _find_rotations(operations[:1])
        structure = []
        for index, operation in enumerate(operations):
            if index in rotations:
                generator, _ = rotations[index]
                structure.append((generator, operation.qubits))
            else:
                unitary = cirq.Circuit(operation).unitary(operation.qubits)
                structure.append((unitary.tobytes(), operation.qubits))
        key = (tuple(structure), sample.num_qubits)
        if key not in self._programs:
            for symbol_index, (index, (generator, _)) in enumerate(rotations.items()):
                symbol = sympy.Symbol(f"x_{symbol_index}")
                operations[index] = generator.on(symbol, operations[index].qubits)
            identities = cirq.I.on_each(cirq.LineQubit.range(sample.num_qubits))
            self._programs[key] = Program(cirq.Circuit(operations, identities))
        program = self._programs[key]
        symbol_values = np.array([angle for _, angle in rotations.values()])
        return program, program.compute_gate_angles(symbol_values).tolist()


def _find_rotations(operations: list[cirq.Operation]) -> dict[int, tuple[RotationGenerator, float]]:
    """Find the generator and angle of each rotation, by its index in `operations`.

    Gates such as H, CNOT and T are excluded, because they cost less as fixed gates.
    """
    rotations = {}
    for index, operation in enumerate(operations):
        extracted = extract_generator(operation.gate)
        if extracted is None:
            continue
        generator, exponent = extracted
        exponent = float(exponent)
        is_explicit_rotation = isinstance(operation.gate, cirq.Rx | cirq.Ry | cirq.Rz)
        if is_explicit_rotation or not (4 * exponent).is_integer():
            rotations[index] = (generator, np.pi * exponent)
    return rotations
