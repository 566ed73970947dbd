"""Three circuits that measure the fidelity |<x|w>|^2 of two states, and how to score their bits."""

import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import cirq
import numpy as np
import sympy

from qc_keras.circuits.generators import Angle
from qc_keras.circuits.program import Program

MEASUREMENT_KEY = "test"
SAMPLE_PREFIX = "x_"


@dataclass(frozen=True)
class Preparation:
    """A program with its gate angles. Calling it builds the operations on `qubits`."""

    program: Program
    angles: Sequence[Angle]

    def __call__(self, qubits: Sequence[cirq.Qid]) -> list[cirq.Operation]:
        return self.program.build_operations(self.angles, qubits)

    def build_inverse(self, qubits: Sequence[cirq.Qid]) -> list[cirq.Operation]:
        """Build the operations that map the prepared state back to |0...0>."""
        return self.program.build_inverse_operations(self.angles, qubits)


class FidelityTest(ABC):
    """A measurement in which each shot has one of two scores, whose mean is the fidelity."""

    #: The lower of the two scores. The higher is 1.
    min_score: int
    #: A score is a product of factors of one form, each a function of this many measured bits.
    bits_per_factor = 1

    @abstractmethod
    def num_qubits(self, width: int) -> int:
        """Count the circuit's qubits, for states of `width` qubits."""

    @abstractmethod
    def build_operations(
        self, sample: Preparation, state: Preparation, width: int
    ) -> tuple[cirq.OP_TREE, list[cirq.LineQubit]]:
        """Return the operations, and the qubits to measure after them."""

    @abstractmethod
    def scores(self, bits: np.ndarray) -> np.ndarray:
        """Compute the score of each shot, from its measured bits along the last axis."""

    def compute_mean_score(self, probabilities: dict[str, float]) -> float:
        """Compute the fidelity from the probability of each measured bitstring."""
        bits = np.array([[bit == "1" for bit in bitstring] for bitstring in probabilities])
        return float(self.scores(bits) @ list(probabilities.values()))


class SwapTest(FidelityTest):
    """The SWAP test. Qubit 0 is the ancilla, followed by the class state and then the sample."""

    min_score = -1

    def num_qubits(self, width: int) -> int:
        return 2 * width + 1

    def build_operations(
        self, sample: Preparation, state: Preparation, width: int
    ) -> tuple[cirq.OP_TREE, list[cirq.LineQubit]]:
        ancilla, *qubits = cirq.LineQubit.range(self.num_qubits(width))
        state_qubits = qubits[:width]
        sample_qubits = qubits[width:]
        operations = [
            state(state_qubits),
            sample(sample_qubits),
            cirq.H(ancilla),
            [cirq.CSWAP(ancilla, *pair) for pair in zip(state_qubits, sample_qubits, strict=True)],
            cirq.H(ancilla),
        ]
        return operations, [ancilla]

    def scores(self, bits: np.ndarray) -> np.ndarray:
        return np.where(bits[..., 0], -1, 1)


class BellTest(FidelityTest):
    """Measures each pair of qubits in the Bell basis, with no ancilla."""

    min_score = -1
    bits_per_factor = 2

    def num_qubits(self, width: int) -> int:
        return 2 * width

    def build_operations(
        self, sample: Preparation, state: Preparation, width: int
    ) -> tuple[cirq.OP_TREE, list[cirq.LineQubit]]:
        qubits = cirq.LineQubit.range(self.num_qubits(width))
        state_qubits = qubits[:width]
        sample_qubits = qubits[width:]
        operations = [
            state(state_qubits),
            sample(sample_qubits),
            [cirq.CNOT(*pair) for pair in zip(state_qubits, sample_qubits, strict=True)],
            cirq.H.on_each(state_qubits),
        ]
        return operations, qubits

    def scores(self, bits: np.ndarray) -> np.ndarray:
        state_bits, sample_bits = np.split(bits, 2, axis=-1)
        singlet_counts = np.logical_and(state_bits, sample_bits).sum(axis=-1)
        return 1 - 2 * (singlet_counts % 2)


class InversionTest(FidelityTest):
    """Prepares the class state, applies the inverse encoding, and counts the all-zero outcomes."""

    min_score = 0

    def num_qubits(self, width: int) -> int:
        return width

    def build_operations(
        self, sample: Preparation, state: Preparation, width: int
    ) -> tuple[cirq.OP_TREE, list[cirq.LineQubit]]:
        qubits = cirq.LineQubit.range(self.num_qubits(width))
        return [state(qubits), sample.build_inverse(qubits)], qubits

    def scores(self, bits: np.ndarray) -> np.ndarray:
        return np.where(np.any(bits, axis=-1), 0, 1)


TESTS: dict[str, FidelityTest] = {
    "swap": SwapTest(),
    "bell": BellTest(),
    "inversion": InversionTest(),
}


@dataclass(frozen=True)
class FidelityCircuit:
    """A fidelity test between an encoding and an ansatz, on line qubits numbered from 0."""

    encoding: Program
    ansatz: Program
    test: FidelityTest

    @property
    def num_qubits(self) -> int:
        return self.test.num_qubits(self.encoding.num_qubits)

    @functools.cached_property
    def symbols(self) -> list[sympy.Symbol]:
        """One symbol per gate angle, in radians: the encoding's, then the ansatz's."""
        ranges = f"{SAMPLE_PREFIX}:{self.encoding.num_angles} w_:{self.ansatz.num_angles}"
        return list(sympy.symbols(ranges))

    @functools.cached_property
    def symbolic(self) -> cirq.Circuit:
        """The circuit with `symbols` as its gate angles."""
        return self.bind(self.symbols)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the gates' matrices, which is independent of Cirq's version and of lowering.

        Journal keys and saved noise models contain it, so the hashed bytes must not change.
        """
        digest = hashlib.sha256(f"{self.num_qubits} {self.test.min_score}".encode())
        for program in (self.encoding, self.ansatz):
            digest.update(f"|{program.num_qubits}|".encode())
            for gate in program.gates:
                components = np.stack([gate.matrix.real, gate.matrix.imag])
                fixed_point_components = np.rint(components * 1e9).astype("<i8")
                digest.update(f"{gate.qubits} {gate.angle}".encode())
                digest.update(fixed_point_components.tobytes())
        return digest.hexdigest()

    def bind(self, angles: Sequence[Angle]) -> cirq.Circuit:
        """Build the circuit for one value per symbol. Its last moment is its only measurement."""
        sample = Preparation(self.encoding, angles[: self.encoding.num_angles])
        state = Preparation(self.ansatz, angles[self.encoding.num_angles :])
        operations, measured_qubits = self.test.build_operations(
            sample, state, self.encoding.num_qubits
        )
        measurement = cirq.measure(*measured_qubits, key=MEASUREMENT_KEY)
        return cirq.Circuit(operations) + cirq.Moment(measurement)
