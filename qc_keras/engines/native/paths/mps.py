"""Both states as matrix product states: time and memory are linear in the number of qubits."""

from keras import ops

from qc_keras.backend import Tensor, backend, get_tiny_value
from qc_keras.circuits import Program
from qc_keras.engines.native.complex_math import (
    ComplexTensor,
    compute_inner_products,
    compute_kronecker_product,
)
from qc_keras.engines.native.paths.base import Footprint, Path, compute_exp_without_underflow
from qc_keras.engines.native.states.grouping import QubitGrouping
from qc_keras.engines.native.states.matrix_product import MatrixProductBuilder
from qc_keras.engines.native.states.qubits import QubitStateBuilder, is_simple_product


class MatrixProductPath(Path):
    """Contracts each state's sites in small groups, and then the samples with the class states."""

    def __init__(self, encoding: Program, ansatz: Program) -> None:
        self._grouping = QubitGrouping(encoding.num_qubits)
        self._sample_builder = MatrixProductBuilder(encoding, self._grouping)
        self._state_builder = MatrixProductBuilder(ansatz, self._grouping)
        self._build_sample_qubits = None
        group_count = self._grouping.group_count
        if is_simple_product(encoding):
            self._build_sample_qubits = QubitStateBuilder(encoding, self._grouping.qubits)
            per_sample = group_count * 160
        else:
            per_sample = group_count * _estimate_group_elements(self._sample_builder)
        bond = self._sample_builder.bond_dimension * self._state_builder.bond_dimension
        self.footprint = Footprint(
            per_sample=per_sample,
            per_state=group_count * _estimate_group_elements(self._state_builder),
            per_pair=8 * bond + (group_count - 2) * 4 * (bond + bond**2),
        )

    @staticmethod
    def supports_programs(encoding: Program, ansatz: Program) -> bool:
        return all(len(gate.qubits) <= 2 for gate in encoding.gates + ansatz.gates)

    def __call__(self, samples: Tensor, states: Tensor) -> Tensor:
        kets = self._state_builder.build_groups(states).transpose(0, 2, 4, 1, 3)
        bras = self._build_sample_groups(samples)
        # The first two groups are the two ends of the register.
        first_bra, last_bra = bras[:2, :, :1].unstack()
        first_ket, last_ket = kets[:2, :1].unstack()
        left_boundary = _contract_end_group(first_bra, first_ket)
        right_boundary = _contract_end_group(last_bra, last_ket)
        if self._grouping.group_count == 2:
            overlaps = (left_boundary * right_boundary).sum(axis=0)
            return ops.transpose(overlaps.compute_squared_modulus())

        initial_carry = (*left_boundary.parts, ops.zeros_like(left_boundary.real[0]))
        middle_groups = bras[2:].parts + kets[2:].parts
        real, imag, log_scale = backend.fold(_advance_boundary, initial_carry, middle_groups)
        overlaps = (ComplexTensor(real, imag) * right_boundary).sum(axis=0)
        scaled_fidelities = overlaps.compute_squared_modulus()
        epsilon = get_tiny_value(scaled_fidelities) ** 0.5
        log_fidelities = backend.math.log(scaled_fidelities + epsilon) + log_scale
        return ops.transpose(compute_exp_without_underflow(log_fidelities))

    def _build_sample_groups(self, angles: Tensor) -> ComplexTensor:
        """Map (angles, samples) to (groups, dimension, left, right, samples)."""
        if self._build_sample_qubits is None:
            return self._sample_builder.build_groups(angles).transpose(0, 3, 2, 4, 1)
        shape = (self._grouping.group_size, self._grouping.group_count, 2, -1)
        qubit_states = self._build_sample_qubits(angles).reshape(*shape)
        return compute_kronecker_product(qubit_states.unstack())[:, :, None, None]


def _estimate_group_elements(builder: MatrixProductBuilder) -> int:
    return 256 * builder.bond_dimension**2 + 512 * builder.layer_count


def _contract_group(bra: ComplexTensor, ket: ComplexTensor) -> ComplexTensor:
    """Sum over one group's qubits.

    Args:
        bra: The samples' group, shaped (dimension, left, right, samples).
        ket: The class states' group, shaped (left, right, states, dimension).

    Returns:
        A transfer matrix (left, right, states, samples), whose bonds are the products of theirs.
    """
    ket_left, ket_right, state_count, dimension = ket.shape
    bra_left, bra_right = bra.shape[1:3]
    result = compute_inner_products(bra.reshape(dimension, -1), ket.reshape(-1, dimension))
    if bra_left * bra_right > 1:
        result = result.reshape(ket_left, ket_right, state_count, bra_left, bra_right, -1)
        result = result.transpose(0, 3, 1, 4, 2, 5)
    return result.reshape(ket_left * bra_left, ket_right * bra_right, state_count, -1)


def _contract_end_group(bra: ComplexTensor, ket: ComplexTensor) -> ComplexTensor:
    """Contract a group whose outer bond has dimension 1, to (bond, states, samples)."""
    matrix = _contract_group(bra, ket)
    return matrix.reshape(*matrix.shape[1:3], -1)


def _advance_boundary(carry: tuple[Tensor, ...], group: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Absorb one group into the boundary vector, normalise it, and accumulate its log scale."""
    real, imag, log_scale = carry
    bra_real, bra_imag, ket_real, ket_imag = group
    matrix = _contract_group(ComplexTensor(bra_real, bra_imag), ComplexTensor(ket_real, ket_imag))
    boundary = (ComplexTensor(real, imag)[:, None] * matrix).sum(axis=0)
    squared_norm = ops.sum(ops.stop_gradient(boundary.compute_squared_modulus()), axis=0)
    squared_norm = squared_norm + get_tiny_value(squared_norm) ** 0.5
    inverse_norm = 1 / backend.math.sqrt(squared_norm)
    real = boundary.real * inverse_norm
    imag = boundary.imag * inverse_norm
    return real, imag, log_scale + backend.math.log(squared_norm)
