"""Exact Gram matrices on few qubits: each state vector is built once, then multiplied in NumPy."""

import functools
from collections.abc import Callable

import numpy as np
from keras import ops

from qc_keras.backend import Tensor, backend
from qc_keras.circuits import Program
from qc_keras.engines.base import Engine
from qc_keras.engines.memory import GIB
from qc_keras.engines.native.engine import Native
from qc_keras.engines.native.paths.dense import DensePath
from qc_keras.engines.native.states.statevector import get_state_builder
from qc_keras.utils import chunking

#: Up to this width, full vectors are faster than any other path, even for product states.
_MAX_ALWAYS_DENSE_QUBITS = 6
_GRAM_BLOCK_ROWS = 256
_AMPLITUDES_PER_CHUNK = 2**18
_BYTES_PER_AMPLITUDE = 16


def compute_exact_gram(
    engine: Engine, program: Program, left: np.ndarray, right: np.ndarray
) -> np.ndarray | None:
    """Compute the fidelity of each row of gate angles in `left` with each in `right`.

    Returns:
        The matrix, or `None` if the engine's own evaluator is the better way to compute it.
    """
    if not isinstance(engine, Native):
        return None
    required_bytes = (len(left) + len(right)) * _BYTES_PER_AMPLITUDE * 2**program.num_qubits
    if required_bytes > engine.max_gib * GIB:
        return None
    build_vectors = _get_vector_function(engine, program)
    if build_vectors is None:
        return None
    max_rows = int(np.clip(_AMPLITUDES_PER_CHUNK >> program.num_qubits, 16, 4096))
    kets = chunking.map_in_chunks(build_vectors, left, max_rows, postprocess=_to_complex)
    if right is left:
        return _compute_symmetric_gram(kets)
    bras = chunking.map_in_chunks(build_vectors, right, max_rows, postprocess=_to_complex).conj()
    gram = np.empty((len(kets), len(bras)))
    for start in range(0, len(kets), _GRAM_BLOCK_ROWS):
        rows = slice(start, start + _GRAM_BLOCK_ROWS)
        gram[rows] = _compute_fidelities(kets[rows], bras)
    return gram


def _compute_symmetric_gram(kets: np.ndarray) -> np.ndarray:
    """Compute the upper triangle and mirror it. The diagonal is exactly 1."""
    bras = kets.conj()
    gram = np.empty((len(kets), len(kets)))
    for start in range(0, len(kets), _GRAM_BLOCK_ROWS):
        rows = slice(start, start + _GRAM_BLOCK_ROWS)
        block = _compute_fidelities(kets[rows], bras[start:])
        gram[rows, start:] = block
        gram[start:, rows] = block.T
        upper_triangle = np.triu(gram[rows, rows], 1)
        gram[rows, rows] = upper_triangle + upper_triangle.T + np.eye(len(upper_triangle))
    return gram


def _compute_fidelities(kets: np.ndarray, bras: np.ndarray) -> np.ndarray:
    overlaps = kets @ bras.T
    return np.minimum(overlaps.real**2 + overlaps.imag**2, 1)


@functools.lru_cache(maxsize=8)
def _get_vector_function(engine: Native, program: Program) -> Callable[[Tensor], Tensor] | None:
    """Return a map from (rows, angles) to (rows, 2, 2**qubits), if dense vectors are cheapest."""
    if engine.path is not None or program.num_qubits > _MAX_ALWAYS_DENSE_QUBITS:
        path = engine.choose_path(program, program, _GRAM_BLOCK_ROWS)
        if not isinstance(path, DensePath):
            return None
    build_state = get_state_builder(program)

    def build_vectors(angles: Tensor) -> Tensor:
        return ops.stack(build_state(ops.transpose(angles)).parts, 1)

    return build_vectors if backend.has_fast_eager_mode else backend.compile_function(build_vectors)


def _to_complex(parts: np.ndarray) -> np.ndarray:
    return parts[:, 0] + 1j * parts[:, 1]
