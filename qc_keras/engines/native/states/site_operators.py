"""Splits fused blocks into the site operators of a matrix product.

A two-qubit block is a short sum of products of one-qubit operators. Its two halves go to its two
sites, joined by a bond whose dimension is the length of that sum. A site operator has the axes
(left bond, right bond, output, input).
"""

import functools
import math
from collections import defaultdict

import numpy as np

from qc_keras.circuits import Program
from qc_keras.engines.native.fourier.blocks import Block, fuse_program
from qc_keras.engines.native.fourier.series import Factor, Series, memoize

#: The operator on each site, by qubit index.
SiteOperators = dict[int, Factor]

IDENTITY_SITE = Factor(Series.from_constant(np.eye(2)[None, None]))
_SINGULAR_VALUE_TOLERANCE = 1e-10


def split_program(program: Program) -> list[tuple[Block, SiteOperators]]:
    """Fuse the program's gates, and split each block into site operators.

    Where both splits have the same bond, a block's angles go to the site that is next used later.
    """
    blocks = fuse_program(program, _preserves_bond_dimension)
    next_use_by_qubit: dict[int, float] = defaultdict(lambda: math.inf)
    split_blocks = []
    for index, block in reversed(list(enumerate(blocks))):
        prefer_left = next_use_by_qubit[block.qubits[0]] >= next_use_by_qubit[block.qubits[-1]]
        split_blocks.append((block, _split_block(block, prefer_left)))
        next_use_by_qubit.update(dict.fromkeys(block.qubits, index))
    return split_blocks[::-1]


def compose_sites(earlier: Factor, later: Factor) -> Factor:
    """Compose two operators on one site. Their bond dimensions multiply."""
    series = _compose_site_series(earlier.series, later.series)
    return Factor(series, earlier.angle_indices + later.angle_indices)


def _preserves_bond_dimension(earlier: Block, later: Block) -> bool:
    fused_dimension = _compute_bond_dimension(earlier.compose(later))
    return fused_dimension <= _compute_bond_dimension(earlier) * _compute_bond_dimension(later)


def _compute_bond_dimension(block: Block) -> int:
    if len(block.qubits) == 1:
        return 1
    left, _, _ = _split_two_qubit_series(block.factor.series)
    return left.shape[1]


def _split_block(block: Block, prefer_left: bool) -> SiteOperators:
    factor = block.factor
    if len(block.qubits) == 1:
        return {block.qubits[0]: factor.with_series(_add_trivial_bonds(factor.series))}
    first_qubit, last_qubit = block.qubits
    left, right, left_has_angles = _split_two_qubit_series(factor.series, prefer_left)
    identity = Factor(_build_identity_site(left.shape[1]))
    return {
        first_qubit: factor.with_series(left) if left_has_angles else Factor(left),
        **dict.fromkeys(range(first_qubit + 1, last_qubit), identity),
        last_qubit: Factor(right) if left_has_angles else factor.with_series(right),
    }


@memoize
def _split_two_qubit_series(
    series: Series, prefer_left: bool = True
) -> tuple[Series, Series, bool]:
    """Split a two-qubit matrix so that the side with the smaller basis is constant.

    Returns:
        The left operator, the right operator, and whether the left one depends on the angles.
    """
    # Rows index the left qubit's (output, input), and columns index the right qubit's.
    realigned = series.map(
        lambda term: term.reshape(2, 2, 2, 2).transpose(0, 2, 1, 3).reshape(4, 4)
    )
    left_basis = _compute_column_basis(np.hstack(list(realigned.terms.values())))
    right_basis = _compute_column_basis(np.hstack([term.T for term in realigned.terms.values()]))
    is_tie = len(right_basis) == len(left_basis)
    if len(right_basis) < len(left_basis) or (is_tie and prefer_left):
        left = realigned.map(lambda term: (right_basis.conj() @ term.T).reshape(1, -1, 2, 2))
        return left, Series.from_constant(right_basis.reshape(-1, 1, 2, 2)), True
    right = realigned.map(lambda term: (left_basis.conj() @ term).reshape(-1, 1, 2, 2))
    return Series.from_constant(left_basis.reshape(1, -1, 2, 2)), right, False


def _compute_column_basis(matrix: np.ndarray) -> np.ndarray:
    """Compute an orthonormal basis of the column space, with one vector per row."""
    vectors, singular_values, _ = np.linalg.svd(matrix, full_matrices=False)
    return vectors.T[singular_values > _SINGULAR_VALUE_TOLERANCE]


@memoize
def _add_trivial_bonds(series: Series) -> Series:
    return series.map(lambda matrix: matrix[None, None])


@functools.cache
def _build_identity_site(bond_dimension: int) -> Series:
    return Series.from_constant(np.multiply.outer(np.eye(bond_dimension), np.eye(2)))


@memoize
def _compose_site_series(earlier: Series, later: Series) -> Series:
    def compose(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        product = np.einsum("abki,cdok->acbdoi", first, second)
        return product.reshape(len(first) * len(second), -1, 2, 2)

    return earlier.multiply(later, compose)
