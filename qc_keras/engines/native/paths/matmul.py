"""Product samples against full class vectors, as L^T W R with L and R the sample's two halves."""

from keras import ops

from qc_keras.backend import Tensor
from qc_keras.circuits import Program
from qc_keras.engines.native.complex_math import compute_inner_products, compute_kronecker_product
from qc_keras.engines.native.paths.base import Footprint, Path
from qc_keras.engines.native.states.qubits import QubitStateBuilder, is_simple_product
from qc_keras.engines.native.states.statevector import get_state_builder


class MatmulPath(Path):
    """Never builds the 2**n amplitudes of a sample."""

    def __init__(self, encoding: Program, ansatz: Program) -> None:
        num_qubits = encoding.num_qubits
        self._build_sample_qubits = QubitStateBuilder(encoding, range(num_qubits))
        self._build_state_vectors = get_state_builder(ansatz)
        self._left_qubit_count = num_qubits // 2
        self.footprint = Footprint(
            per_sample=16 * 2 ** (num_qubits - self._left_qubit_count),
            per_state=self._build_state_vectors.element_count + 4 * 2**num_qubits,
            per_pair=4 * 2**self._left_qubit_count,
        )

    @staticmethod
    def supports_programs(encoding: Program, ansatz: Program) -> bool:
        return is_simple_product(encoding) and encoding.num_qubits > 1

    def __call__(self, samples: Tensor, states: Tensor) -> Tensor:
        qubit_states = self._build_sample_qubits(samples).unstack()
        left = compute_kronecker_product(qubit_states[: self._left_qubit_count])
        right = compute_kronecker_product(qubit_states[self._left_qubit_count :])
        state_matrices = self._build_state_vectors(states).reshape(-1, right.shape[0])
        partial_overlaps = compute_inner_products(right, state_matrices)
        partial_overlaps = partial_overlaps.reshape(states.shape[1], left.shape[0], -1)
        overlaps = (partial_overlaps * left.conjugate()).sum(axis=1)
        return ops.transpose(overlaps.compute_squared_modulus())
