"""No entangling gates: F is the product over qubits of (1 + r.s) / 2, r and s Bloch vectors."""

import functools
import math
import operator
from collections.abc import Callable

import cirq
import numpy as np
from keras import ops

from qc_keras.backend import Tensor, backend, constant, get_dtype, get_tiny_value
from qc_keras.circuits import Program
from qc_keras.engines.native.fourier.series import Series, memoize
from qc_keras.engines.native.fourier.table import SeriesTable
from qc_keras.engines.native.paths.base import Footprint, Path, compute_exp_without_underflow
from qc_keras.engines.native.states.qubits import get_qubit_factors, is_simple_product

_PAULIS = np.array([cirq.unitary(pauli) for pauli in (cirq.X, cirq.Y, cirq.Z)])
#: A product of this many factors underflows float32 only if all its qubits are nearly orthogonal.
_MAX_GROUP_SIZE = 8
_MIN_FACTOR = 1e-12
#: From this many states per class, it is faster to find the maxima before differentiating.
_MIN_STATES_FOR_PRESELECTION = 6
#: Log fidelities that differ by less than this, relatively, are tied.
_TIE_TOLERANCE = 1e-6


class ProductPath(Path):
    """Multiplies the factors of a group of qubits before each logarithm, which is the main cost."""

    def __init__(self, encoding: Program, ansatz: Program) -> None:
        self._encoding = encoding
        self._ansatz = ansatz
        num_qubits = encoding.num_qubits
        self._group_count = math.ceil(num_qubits / _MAX_GROUP_SIZE)
        self._group_size = math.ceil(num_qubits / self._group_count)
        self.footprint = Footprint(
            per_sample=24 * num_qubits, per_state=24 * num_qubits, per_pair=2 * num_qubits
        )

    @staticmethod
    def supports_programs(encoding: Program, ansatz: Program) -> bool:
        return is_simple_product(encoding) and is_simple_product(ansatz)

    def __call__(self, samples: Tensor, states: Tensor) -> Tensor:
        half_vectors = self._compute_half_state_vectors(states)
        sample_vectors = self._sample_table.evaluate_batch_last(samples)
        return self._multiply_qubit_fidelities(backend.matmul(half_vectors, sample_vectors))

    def compute_class_maxima(
        self, samples: Tensor, states: Tensor, states_per_class: int
    ) -> Tensor:
        """Select each class's best state without gradients, and differentiate only that one."""
        if states_per_class < _MIN_STATES_FOR_PRESELECTION:
            return super().compute_class_maxima(samples, states, states_per_class)
        sample_vectors = self._sample_table.evaluate_batch_last(samples)
        half_vectors = self._compute_half_state_vectors(states)
        qubit_count = sample_vectors.shape[0]
        class_count = half_vectors.shape[1] // states_per_class
        log_fidelities = self._compute_detached_log_fidelities(sample_vectors, half_vectors)

        grouped = ops.reshape(half_vectors, (qubit_count, class_count, states_per_class, 3))
        grouped = ops.transpose(grouped, (1, 0, 3, 2))
        grouped = ops.reshape(grouped, (class_count, -1, states_per_class))
        log_fidelities = ops.reshape(log_fidelities, (class_count, states_per_class, -1))
        selected = backend.matmul(grouped, _compute_one_hot_argmax(log_fidelities))
        selected = ops.reshape(selected, (class_count, qubit_count, 3, -1))
        half_dot_products = ops.sum(selected * sample_vectors, axis=2)
        return self._multiply_qubit_fidelities(ops.swapaxes(half_dot_products, 0, 1))

    @functools.cached_property
    def _sample_table(self) -> SeriesTable:
        return self._build_bloch_table(self._encoding)

    @functools.cached_property
    def _state_table(self) -> SeriesTable:
        return self._build_bloch_table(self._ansatz)

    def _build_bloch_table(self, program: Program) -> SeriesTable:
        qubits = range(self._group_count * self._group_size)  # Idle qubits pad the last group.
        factors = get_qubit_factors(program, qubits)
        return SeriesTable(
            [factor.with_series(_to_bloch_vector(factor.series)) for factor in factors]
        )

    def _compute_half_state_vectors(self, states: Tensor) -> Tensor:
        """Compute half of each Bloch vector, as (qubits, states, 3)."""
        vectors = self._state_table.evaluate_batch_last(states)
        # Scale after the transpose. Otherwise XLA folds the transpose into the next matmul.
        return ops.swapaxes(vectors, 1, 2) * 0.5

    def _compute_detached_log_fidelities(
        self, sample_vectors: Tensor, half_vectors: Tensor
    ) -> Tensor:
        """Compute the log fidelities, (states, samples), without gradients."""
        group_shape = (self._group_count, self._group_size)
        sample_groups = ops.reshape(ops.stop_gradient(sample_vectors), (*group_shape, 3, -1))
        state_groups = ops.reshape(ops.stop_gradient(half_vectors), (*group_shape, -1, 3))
        result_shape = (half_vectors.shape[1], ops.shape(sample_vectors)[2])
        zeros = ops.zeros(result_shape, get_dtype(sample_vectors))
        (total,) = backend.fold(_add_group_logarithm, (zeros,), (sample_groups, state_groups))
        return total

    def _multiply_qubit_fidelities(self, half_dot_products: Tensor) -> Tensor:
        """Reduce r.s / 2, shaped (qubits, states, samples), to the fidelities (samples, states)."""
        shape = (self._group_size, self._group_count, half_dot_products.shape[1], -1)
        group_logarithms = _compute_log_product(0.5 + ops.reshape(half_dot_products, shape))
        return ops.transpose(compute_exp_without_underflow(ops.sum(group_logarithms, axis=0)))


@ops.custom_gradient
def _compute_log_product(factors: Tensor) -> tuple[Tensor, Callable]:
    """Reduce axis 0. Rounding can make the factor of orthogonal qubits slightly negative."""

    def compute_gradient(*args: Tensor, upstream: Tensor = None) -> Tensor:
        upstream = args[0] if upstream is None else upstream
        return upstream * factors / (factors * factors + _MIN_FACTOR**2)

    product = ops.prod(ops.abs(factors) + _MIN_FACTOR, axis=0)
    return backend.math.log(product + get_tiny_value(product)), compute_gradient


def _add_group_logarithm(carry: tuple[Tensor], group: tuple[Tensor, Tensor]) -> tuple[Tensor]:
    """Add one group's log fidelity. It is unrolled, so that XLA stores no qubit's factors."""
    (total,) = carry
    sample_vectors, half_vectors = group

    def compute_qubit_fidelity(qubit: int) -> Tensor:
        return 0.5 + sum(
            half_vectors[qubit, :, axis, None] * sample_vectors[qubit, axis] for axis in range(3)
        )

    qubit_fidelities = map(compute_qubit_fidelity, range(sample_vectors.shape[0]))
    product = functools.reduce(operator.mul, qubit_fidelities)
    return (total + backend.math.log(ops.abs(product) + get_tiny_value(product)),)


def _compute_one_hot_argmax(log_fidelities: Tensor) -> Tensor:
    """Mark the first entry on axis 1 that ties for the maximum. XLA does not vectorise `argmax`."""
    maxima = ops.max(log_fidelities, axis=1, keepdims=True)
    priorities = constant(np.arange(log_fidelities.shape[1], 0, -1)[:, None], maxima)
    is_tied = log_fidelities >= maxima - _TIE_TOLERANCE * (1 + ops.abs(maxima))
    tied_priorities = ops.where(is_tied, priorities, 0.0)
    is_selected = ops.equal(ops.max(tied_priorities, axis=1, keepdims=True), priorities)
    return ops.cast(is_selected, get_dtype(maxima))


@memoize
def _to_bloch_vector(unitary: Series) -> Series:
    """Build the series of (x, y, z) for the state that `unitary` prepares from |0>."""
    terms = []
    for bra_frequency, bra in unitary.terms.items():
        for ket_frequency, ket in unitary.terms.items():
            frequency = tuple(np.subtract(ket_frequency, bra_frequency).round(12))
            terms.append((frequency, bra[:, 0].conj() @ _PAULIS @ ket[:, 0]))
    return Series.from_terms(terms)
