"""A network's contraction as a list of matmuls, for NumPy or for any Keras backend."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from qc_keras.circuits.contraction.network import FourierBasis, Network, Node, contract_nodes
from qc_keras.circuits.contraction.order import Indices, find_contraction_order
from qc_keras.circuits.contraction.transfer import NoisyCircuit

#: A NumPy array or a tensor of any Keras backend. They have no common base class.
type Tensor = Any

#: The limit on multiplications for one sample and one state: about a second on one CPU core.
MAX_OPERATIONS = 10**10

_SAMPLE_INDEX = -1
_STATE_INDEX = -2
_BATCH_INDICES = (_SAMPLE_INDEX, _STATE_INDEX)
_TYPICAL_BATCH_SIZE = 128
_BYTES_PER_ELEMENT = 8


class ArrayOps(NamedTuple):
    """The array functions that a plan calls."""

    constant: Callable
    take_rows: Callable
    cos: Callable
    unstack: Callable
    reshape: Callable
    transpose: Callable
    matmul: Callable


_NUMPY_OPS = ArrayOps(
    constant=lambda array, like: array,
    take_rows=lambda array, rows: array[rows],
    cos=np.cos,
    unstack=list,
    reshape=np.reshape,
    transpose=np.transpose,
    matmul=np.matmul,
)


class Cost(NamedTuple):
    """A count, split by whether it is incurred once, per sample, per state, or per pair of them."""

    once: int = 0
    per_sample: int = 0
    per_state: int = 0
    per_pair: int = 0

    def compute_total(self, num_samples: int, num_states: int) -> int:
        """Compute the count for one call, excluding `once`."""
        state_cost = self.per_state + num_samples * self.per_pair
        return num_samples * self.per_sample + num_states * state_cost


class _Matmul(NamedTuple):
    """One contraction: (batch, rows, summed) @ (batch, summed, columns).

    Each of the four axes is a group of network indices.
    """

    left_id: int
    right_id: int
    batch: Indices
    rows: Indices
    summed: Indices
    columns: Indices

    @property
    def output_indices(self) -> Indices:
        return self.batch + self.rows + self.columns


class ContractionPlan:
    """Maps (angles, samples) and (angles, states) to expected scores, shape (samples, states).

    The constructor only finds the contraction order. Tensors that depend on no angle are
    contracted on the first call. By default the search for the order spends seconds on annealing.

    Args:
        circuit: The circuit to evaluate.
        num_sample_angles: How many leading gate angles belong to the sample. The rest belong to
            the state.
        num_states: The typical number of states in a call.
    """

    def __init__(
        self,
        circuit: NoisyCircuit,
        num_sample_angles: int,
        num_states: int,
        use_annealing: bool = True,
    ) -> None:
        self._network = Network.from_circuit(circuit)
        self._num_sample_angles = num_sample_angles
        self._index_sizes = {
            index: size
            for node in self._network.constants
            for index, size in zip(node.indices, node.array.shape, strict=True)
        }
        # By tensor ID: the constants, then the Fourier bases, then the result of each matmul.
        self._tensor_indices = [node.indices for node in self._network.constants]
        for basis in self._network.fourier_bases:
            self._tensor_indices.append((basis.term_index, self._get_batch_index(basis)))

        used_indices = {index for indices in self._tensor_indices for index in indices}
        self._output_indices = tuple(index for index in _BATCH_INDICES if index in used_indices)
        batch_sizes = {_SAMPLE_INDEX: _TYPICAL_BATCH_SIZE, _STATE_INDEX: max(2, num_states)}
        typical_sizes = self._index_sizes | batch_sizes
        order = find_contraction_order(
            tuple(self._tensor_indices),
            tuple((index, typical_sizes[index]) for index in sorted(used_indices)),
            self._output_indices,
            use_annealing,
        )
        # By the tensor ID of the result, in execution order.
        self._matmuls: dict[int, _Matmul] = {}
        for left_id, right_id in order:
            matmul = self._build_matmul(left_id, right_id)
            self._matmuls[len(self._tensor_indices)] = matmul
            self._tensor_indices.append(matmul.output_indices)

        #: The number of elements in all the tensors that the contraction creates.
        self.element_counts = self._compute_cost(self._tensor_indices)
        #: The number of scalar multiplications in the contraction.
        self.multiplication_counts = self._compute_cost(
            [matmul.output_indices + matmul.summed for matmul in self._matmuls.values()]
        )

    def is_within_limits(self, num_states: int, max_bytes: float) -> bool:
        """Check that one sample needs at most `max_bytes`, and one pair `MAX_OPERATIONS`."""
        element_count = self.element_counts.once + self.element_counts.compute_total(1, num_states)
        byte_count = _BYTES_PER_ELEMENT * element_count
        return (
            byte_count <= max_bytes
            and self.multiplication_counts.compute_total(1, 1) <= MAX_OPERATIONS
        )

    def _get_batch_index(self, basis: FourierBasis) -> int:
        return _SAMPLE_INDEX if basis.angle_index < self._num_sample_angles else _STATE_INDEX

    def _build_matmul(self, left_id: int, right_id: int) -> _Matmul:
        left = self._tensor_indices[left_id]
        right = self._tensor_indices[right_id]
        if _SAMPLE_INDEX in left and _SAMPLE_INDEX not in right:
            # The samples go last, on the axis that a CPU vectorises.
            return self._build_matmul(right_id, left_id)
        # Following the larger operand's index order avoids transposing it.
        larger = max(left, right, key=self._count_elements)
        shared = [index for index in larger if index in left and index in right]
        return _Matmul(
            left_id,
            right_id,
            batch=tuple(index for index in shared if index in _BATCH_INDICES),
            rows=tuple(index for index in left if index not in shared),
            summed=tuple(index for index in shared if index not in _BATCH_INDICES),
            columns=tuple(index for index in right if index not in shared),
        )

    def _count_elements(self, indices: Indices) -> int:
        """Count a tensor's elements for one sample and one state."""
        return math.prod(self._index_sizes.get(index, 1) for index in indices)

    def _compute_cost(self, tensors: Sequence[Indices]) -> Cost:
        # Keyed by whether a tensor has the sample index, and whether it has the state index.
        counts: dict[tuple[bool, bool], int] = defaultdict(int)
        for indices in tensors:
            key = (_SAMPLE_INDEX in indices, _STATE_INDEX in indices)
            counts[key] += self._count_elements(indices)
        return Cost(
            once=counts[False, False],
            per_sample=counts[True, False],
            per_state=counts[False, True],
            per_pair=counts[True, True],
        )

    @functools.cached_property
    def _constants(self) -> dict[int, Node]:
        """By tensor ID, the result of each maximal subtree that depends on no angle."""
        nodes = dict(enumerate(self._network.constants))
        for tensor_id, matmul in self._matmuls.items():
            if matmul.left_id in nodes and matmul.right_id in nodes:
                left = nodes.pop(matmul.left_id)
                right = nodes.pop(matmul.right_id)
                nodes[tensor_id] = contract_nodes(left, right)
        return nodes

    def __call__(self, samples: Tensor, states: Tensor, ops: ArrayOps = _NUMPY_OPS) -> Tensor:
        sizes = self._index_sizes | {_SAMPLE_INDEX: -1, _STATE_INDEX: states.shape[1]}
        tensors = self._evaluate_fourier_bases(samples, states, ops)

        def pop_operand(tensor_id: int, *groups: Indices) -> Tensor:
            if tensor_id in tensors:
                indices = self._tensor_indices[tensor_id]
                return _group_axes(tensors.pop(tensor_id), indices, groups, sizes, ops)
            node = self._constants[tensor_id]
            array = _group_axes(node.array, node.indices, groups, sizes, _NUMPY_OPS)
            return ops.constant(array, samples)

        for tensor_id, matmul in self._matmuls.items():
            if matmul.left_id in tensors or matmul.right_id in tensors:
                batch_groups = (matmul.batch,) if matmul.batch else ()
                tensors[tensor_id] = ops.matmul(
                    pop_operand(matmul.left_id, *batch_groups, matmul.rows, matmul.summed),
                    pop_operand(matmul.right_id, *batch_groups, matmul.summed, matmul.columns),
                )
        groups = [(index,) if index in self._output_indices else () for index in _BATCH_INDICES]
        # Broadcast to (samples, states), even if the score is independent of one of them.
        zeros = ops.reshape(0 * samples[0], (-1, 1)) + 0 * states[0]
        return zeros + pop_operand(len(self._tensor_indices) - 1, *groups)

    def _evaluate_fourier_bases(
        self, samples: Tensor, states: Tensor, ops: ArrayOps
    ) -> dict[int, Tensor]:
        """Evaluate each basis, by tensor ID, with one `cos` call per batch index and length."""
        groups: dict[tuple[int, int], dict[int, FourierBasis]] = defaultdict(dict)
        first_id = len(self._network.constants)
        for tensor_id, basis in enumerate(self._network.fourier_bases, first_id):
            groups[self._get_batch_index(basis), len(basis.phases)][tensor_id] = basis
        vectors: dict[int, Tensor] = {}
        for (batch_index, _), bases in groups.items():
            angle_indices, frequencies, phases, _ = map(np.array, zip(*bases.values(), strict=True))
            if batch_index == _SAMPLE_INDEX:
                angles = ops.take_rows(samples, angle_indices)
            else:
                angles = ops.take_rows(states, angle_indices - self._num_sample_angles)
            angles = angles[:, None]
            frequencies = ops.constant(frequencies[..., None], angles)
            phases = ops.constant(phases[..., None], angles)
            cosines = ops.unstack(ops.cos(frequencies * angles + phases))
            vectors.update(zip(bases, cosines, strict=True))
        return vectors


def _group_axes(
    tensor: Tensor,
    indices: Indices,
    groups: Sequence[Indices],
    sizes: dict[int, int],
    ops: ArrayOps,
) -> Tensor:
    """Transpose and reshape a tensor whose axes are `indices` to one axis per group."""

    def compute_shape(axes: Sequence[Sequence[int]]) -> tuple[int, ...]:
        # The sample index has size -1, so that `reshape` infers the axis that contains it.
        return tuple(max(-1, math.prod(sizes[index] for index in axis)) for axis in axes)

    # Indices that stay adjacent move as one axis, which keeps the rank of the transpose low.
    runs: list[list[int]] = []
    for group in groups:
        for index in group:
            if runs and indices.index(runs[-1][-1]) + 1 == indices.index(index):
                runs[-1].append(index)
            else:
                runs.append([index])
    if len(runs) > 1:
        source_runs = sorted(runs, key=lambda run: indices.index(run[0]))
        tensor = ops.reshape(tensor, compute_shape(source_runs))
        tensor = ops.transpose(tensor, tuple(map(source_runs.index, runs)))
    return ops.reshape(tensor, compute_shape(groups))
