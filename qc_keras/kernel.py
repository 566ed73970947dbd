"""The pairwise fidelity of samples, as a kernel for scikit-learn."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import cirq
import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from qc_keras.backend import Tensor, backend, derive_seed
from qc_keras.circuits import Program
from qc_keras.circuits.samples import TemplateCache, find_sample
from qc_keras.encodings import Encoding
from qc_keras.engines import Engine, Native
from qc_keras.engines.base import validate_engine
from qc_keras.engines.native.gram import compute_exact_gram
from qc_keras.utils import chunking
from qc_keras.utils.progress import track_progress

#: The rows and columns of one block of the matrix. A larger block recomputes fewer states, but
#: does not fit in the CPU cache.
_BLOCK_SIZE = 256
#: With fewer blocks, compiling takes longer than it saves.
_MIN_BLOCKS_TO_COMPILE = 8

#: Evaluators, by the programs of a block's rows and columns and by whether they are compiled.
_EvaluatorCache = dict[tuple[Program, Program, bool], Callable]


class FidelityKernel(BaseEstimator):
    """`kernel(x, x2)` is |<x|x2>|^2 for the unscaled rows, so `SVC(kernel=kernel)` works.

    Args:
        encoding: An `Encoding`, which may be trained, or its `kind`.
        engine: By default `engines.Native()`. With shots or noise, every entry is measured,
            including those on the diagonal.
        repair: Make a symmetric matrix positive semi-definite, by dropping the negative
            eigenvalues that shots and noise introduce.

    Examples:
        >>> FidelityKernel("single")(np.array([[0.0], [0.25]])).round(2).tolist()
        [[1.0, 0.75], [0.75, 1.0]]
    """

    _cached_builder: "_GramBuilder | None" = None

    def __init__(
        self,
        encoding: str | cirq.AbstractCircuit | Encoding = "dual",
        engine: Engine | None = None,
        repair: bool = False,
    ) -> None:
        self.encoding = encoding
        self.engine = engine
        self.repair = repair

    def __call__(self, x: ArrayLike, x2: ArrayLike | None = None) -> np.ndarray:
        """Compute the Gram matrix. If `x2` is omitted or equals `x`, each pair is run once.

        Args:
            x: Rows of features, or states.
            x2: Other rows. By default `x`.

        Returns:
            (rows of `x`, rows of `x2`), in float64, from 0 to 1 unless it is repaired.

        Raises:
            ValueError: The encoding rejects a row, or `x` and `x2` differ in width.
        """
        builder = self._get_builder()
        left_rows = builder.validate_rows("x", x)
        right_rows = left_rows if x2 is None or x2 is x else builder.validate_rows("x2", x2)
        is_symmetric = np.array_equal(left_rows, right_rows)
        gram = builder.compute_gram(left_rows, left_rows if is_symmetric else right_rows)
        if self.repair and is_symmetric:
            return _drop_negative_eigenvalues(gram)
        return gram

    @property
    def built_encoding(self) -> Encoding:
        """The kernel's encoding layer, which the first call builds."""
        return self._get_builder().encoding

    def _get_builder(self) -> "_GramBuilder":
        """Return the cached builder, or a new one if `encoding` or `engine` has been replaced."""
        builder = self._cached_builder
        if builder is None or not builder.has_arguments(self.encoding, self.engine):
            builder = _GramBuilder(self.encoding, self.engine)
            self._cached_builder = builder
        return builder

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        builder = state.pop("_cached_builder", None)
        if builder is not None and builder.has_stateful_encoding:
            state["encoding"] = builder.encoding
        return state


class _SampleGroup(NamedTuple):
    """Samples whose states one program prepares, with the gate angles of each."""

    program: Program
    row_indices: np.ndarray
    angles: np.ndarray


class _GramBuilder:
    """Computes Gram matrices for one encoding and engine, and caches their evaluators."""

    def __init__(
        self, encoding: str | cirq.AbstractCircuit | Encoding, engine: Engine | None
    ) -> None:
        self._encoding_argument = encoding
        self._engine_argument = engine
        self.encoding = encoding if isinstance(encoding, Encoding) else Encoding(encoding)
        self._engine = Native() if engine is None else validate_engine(engine)
        self._seed = self._engine.seed
        if self._seed is None:
            # Drawn as an initializer's seed is, so that `keras.utils.set_random_seed` applies.
            self._seed = keras.initializers.RandomNormal().seed
        self._block_counter = itertools.count()
        self._templates = TemplateCache()
        self._evaluators: _EvaluatorCache = {}

    def has_arguments(self, encoding: object, engine: object) -> bool:
        return encoding is self._encoding_argument and engine is self._engine_argument

    @property
    def has_stateful_encoding(self) -> bool:
        """Whether building gave the encoding random weights, or an order of qubits."""
        encoding = self.encoding
        return encoding.built and (bool(encoding.trainable_weights) or encoding.takes_states)

    def validate_rows(self, name: str, samples: ArrayLike) -> np.ndarray:
        """Convert `samples` to an array that the encoding accepts, building it on first use."""
        x = self.encoding.rows(samples)
        if x.ndim != 2 or not len(x):
            raise ValueError(
                f"`{name}` must have the shape (samples, features), with at least one sample."
                f" Received shape {x.shape}."
            )
        if not self.encoding.built:
            self.encoding.build((None, x.shape[1]))
        if x.shape[1] != self.encoding.num_features:
            raise ValueError(
                f"`{name}` has {x.shape[1]} features, but this FidelityKernel was built with"
                f" {self.encoding.num_features}. Create a new kernel for another width."
            )
        self.encoding.check_features(x)
        return x

    def compute_gram(self, left_rows: np.ndarray, right_rows: np.ndarray) -> np.ndarray:
        """Compute the matrix. Passing the same array twice marks it as symmetric."""
        left = self._group_samples(left_rows)
        right = left if right_rows is left_rows else self._group_samples(right_rows)
        if self._engine.is_exact_simulator:
            program = left[0].program
            gram = compute_exact_gram(self._engine, program, left[0].angles, right[0].angles)
            if gram is not None:
                return gram
        self._engine.check_affordable(
            lambda dry_run_engine: self._evaluate_blocks(dry_run_engine, left, right, {})
        )
        with self._engine.open_session():
            return self._evaluate_blocks(self._engine, left, right, self._evaluators)

    def _group_samples(self, x: np.ndarray) -> list[_SampleGroup]:
        """Group samples by their own circuits if the engine runs those, or else form one group."""
        if self.encoding.takes_states and self._engine.runs_gates:
            circuits = [find_sample(row) for row in x]
            if all(circuits):
                return self._group_circuits(circuits)
        program = self.encoding.program
        symbol_values = chunking.map_in_chunks(self.encoding.encode_unchecked, x)
        angles = program.compute_gate_angles(symbol_values).astype(symbol_values.dtype)
        return [_SampleGroup(program, np.arange(len(x)), angles)]

    def _group_circuits(self, circuits: list) -> list[_SampleGroup]:
        groups = []
        for program, angles_by_row in self._templates.group_samples(
            dict(enumerate(circuits))
        ).items():
            row_indices = np.array(list(angles_by_row))
            angles = np.array(list(angles_by_row.values()), "float32")
            groups.append(_SampleGroup(program, row_indices, angles))
        return groups

    def _evaluate_blocks(
        self,
        engine: Engine,
        left: list[_SampleGroup],
        right: list[_SampleGroup],
        evaluators: _EvaluatorCache,
    ) -> np.ndarray:
        is_symmetric = left is right
        gram = np.zeros((_count_rows(left), _count_rows(right)))
        block_size = max(gram.shape)
        if not self._engine.is_paid:  # a device receives as few requests as possible
            block_size = min(_BLOCK_SIZE, block_size)
        left_chunks = _split_groups(left, block_size)
        if is_symmetric:
            blocks = list(itertools.combinations_with_replacement(left_chunks, 2))
        else:
            blocks = list(itertools.product(left_chunks, _split_groups(right, block_size)))
        is_compiled = engine.is_compilable and len(blocks) >= _MIN_BLOCKS_TO_COMPILE
        padded_size = block_size if is_compiled else None

        description = f"Computing a {gram.shape[0]:,} by {gram.shape[1]:,} kernel matrix"
        for rows, columns in track_progress(blocks, description):
            key = (rows.program, columns.program, is_compiled)
            if key not in evaluators:
                state_count = min(_BLOCK_SIZE, block_size)
                evaluator = engine.compile(rows.program, columns.program, state_count)
                evaluators[key] = backend.compile_function(evaluator) if is_compiled else evaluator
            block = self._evaluate_block(evaluators[key], rows, columns, padded_size)
            gram[np.ix_(rows.row_indices, columns.row_indices)] = block
            if is_symmetric:
                gram[np.ix_(columns.row_indices, rows.row_indices)] = block.T
        return gram.clip(0, 1, out=gram)

    def _evaluate_block(
        self,
        evaluator: Callable,
        rows: _SampleGroup,
        columns: _SampleGroup,
        padded_size: int | None,
    ) -> np.ndarray:
        """Evaluate one block. A compiled evaluator needs both sides padded to `padded_size`."""

        def pad_angles(group: _SampleGroup) -> Tensor:
            size = len(group.angles) if padded_size is None else padded_size
            return ops.convert_to_tensor(chunking.pad_rows(group.angles, size))

        shape = (len(rows.row_indices), len(columns.row_indices))
        base_seed = keras.random.SeedGenerator(self._seed).next()
        seed = derive_seed(base_seed, next(self._block_counter))
        arguments = [pad_angles(rows), pad_angles(columns), seed]
        # A block on the diagonal is symmetric, so only its upper triangle is used.
        upper_mask = np.triu(np.ones(shape, bool)) if rows is columns else None
        if upper_mask is not None and padded_size is None:
            arguments.append(ops.convert_to_tensor(upper_mask))
        block = ops.convert_to_numpy(evaluator(*arguments))[: shape[0], : shape[1]]
        return block if upper_mask is None else np.where(upper_mask, block, block.T)


def _count_rows(groups: list[_SampleGroup]) -> int:
    return sum(len(group.row_indices) for group in groups)


def _split_groups(groups: list[_SampleGroup], max_rows: int) -> list[_SampleGroup]:
    chunks = []
    for program, row_indices, angles in groups:
        for start in range(0, len(row_indices), max_rows):
            rows = slice(start, start + max_rows)
            chunks.append(_SampleGroup(program, row_indices[rows], angles[rows]))
    return chunks


def _drop_negative_eigenvalues(gram: np.ndarray) -> np.ndarray:
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    factor = eigenvectors * np.sqrt(eigenvalues.clip(min=0))
    return factor @ factor.T
