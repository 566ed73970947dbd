"""A circuit of one- and two-qubit gates as an exact matrix product state.

Site operators are scheduled into layers, with at most one block across each bond, so that a layer
is one table for the whole register at any width.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from keras import ops

from qc_keras.backend import Tensor, backend
from qc_keras.circuits import Program
from qc_keras.engines.native.complex_math import ComplexTensor
from qc_keras.engines.native.fourier.series import Factor, Series, memoize
from qc_keras.engines.native.fourier.table import REAL_FORM, SeriesTable
from qc_keras.engines.native.states.grouping import QubitGrouping
from qc_keras.engines.native.states.site_operators import (
    IDENTITY_SITE,
    SiteOperators,
    compose_sites,
    split_program,
)

_MAX_MERGED_BOND_DIMENSION = 4


class MatrixProductBuilder:
    """Computes the site tensors of the state that a program prepares."""

    def __init__(self, program: Program, grouping: QubitGrouping) -> None:
        self._grouping = grouping
        self._layers = _schedule_layers(program)
        self._layer_bond_dimensions = [
            max(max(factor.series.shape[:2]) for factor in layer.values()) for layer in self._layers
        ]
        self.bond_dimension = math.prod(self._layer_bond_dimensions)
        self.layer_count = len(self._layers)

    def build_groups(self, angles: Tensor) -> ComplexTensor:
        """Map (angles, batch) to (groups, batch, left, dimension, right), in grouping order."""
        group_count = self._grouping.group_count
        bond = self.bond_dimension
        # An end group needs only the first entry of its outer bond.
        left_bond = 1 if group_count == 2 else bond
        sites_shape = (self._grouping.group_size, group_count, -1, 2 * bond, 4 * bond)
        first_site, *later_sites = backend.unstack(
            ops.reshape(self._build_sites(angles), sites_shape)
        )
        groups = first_site[:, :, :left_bond]
        dimension = 2
        for site in later_sites:
            groups = ops.reshape(groups, (group_count, -1, left_bond * dimension, 2 * bond))
            groups = _multiply_matrices(groups, site)
            dimension *= 2
        groups = ops.reshape(groups, (group_count, -1, left_bond, dimension, 2, bond))
        real, negated_imag = backend.unstack(groups, axis=4)
        return ComplexTensor(real, -negated_imag)

    def _build_sites(self, angles: Tensor) -> Tensor:
        """Build complex matrices in real form, shaped (sites, batch, 2 * left, 2, 2 * right)."""
        site_count = len(self._grouping.qubits)
        first_table, bond = self._tables[0]
        # The table has only the upper half of the real form, which halves its largest matmul.
        upper_half = first_table.evaluate_matrices(angles)
        real, negated_imag = backend.unstack(upper_half, axis=4)
        lower_half = ops.stack([-negated_imag, real], axis=4)
        sites = ops.stack([upper_half, lower_half], axis=2)
        for table, new_bond in self._tables[1:]:
            columns = ops.reshape(sites, (site_count, -1, 2, bond, 2, 2 * bond))
            columns = ops.reshape(ops.swapaxes(columns, 3, 4), (site_count, -1, 4, 2 * bond**2))
            product = backend.matmul(table.evaluate_matrices(angles), columns)
            product = ops.reshape(product, (-1, 2, new_bond, 2, new_bond, bond, 2, bond))
            sites = ops.transpose(product, (0, 1, 2, 5, 3, 6, 4, 7))
            bond *= new_bond
        return sites

    @functools.cached_property
    def _tables(self) -> list[tuple[SeriesTable, int]]:
        """The table and the bond dimension of each merged layer."""
        tables = []
        for index, (factors, bond) in enumerate(self._merge_layers()):
            convert = _to_real_state if index == 0 else _to_real_operator
            real_factors = [factor.with_series(convert(factor.series)) for factor in factors]
            tables.append((SeriesTable(real_factors), bond))
        return tables

    def _merge_layers(self) -> list[tuple[list[Factor], int]]:
        """Merge consecutive layers while their bond dimension and their series stay small."""
        merged_layers: list[tuple[list[Factor], int]] = []
        for layer, bond in zip(self._layers, self._layer_bond_dimensions, strict=True):
            factors = []
            for qubit in self._grouping.qubits:
                factor = layer.get(qubit, IDENTITY_SITE)
                series = _pad_bonds(factor.series, bond, self._grouping.is_mirrored(qubit))
                factors.append(factor.with_series(series))
            if merged_layers:
                previous_factors, previous_bond = merged_layers[-1]
                is_bond_small = previous_bond * bond <= _MAX_MERGED_BOND_DIMENSION
                if is_bond_small and all(map(Factor.can_multiply, previous_factors, factors)):
                    composed = list(map(compose_sites, previous_factors, factors))
                    merged_layers[-1] = (composed, previous_bond * bond)
                    continue
            merged_layers.append((factors, bond))
        return merged_layers


def _schedule_layers(program: Program) -> list[SiteOperators]:
    """Put each block's site operators in the earliest layer that can take them."""
    layers: list[SiteOperators] = []
    min_layer_by_qubit: dict[int, int] = defaultdict(int)
    min_layer_by_bond: dict[int, int] = defaultdict(int)
    for block, operators in split_program(program):
        bonds = range(block.qubits[0], block.qubits[-1])
        lower_bounds = [min_layer_by_qubit[qubit] for qubit in block.qubits]
        lower_bounds += [min_layer_by_bond[bond] for bond in bonds]
        index = max(lower_bounds)
        while index < len(layers) and not _has_capacity(layers[index], operators):
            index += 1
        if index == len(layers):
            layers.append({})
        for site, operator in operators.items():
            layers[index][site] = compose_sites(layers[index].get(site, IDENTITY_SITE), operator)
        min_layer_by_qubit.update(dict.fromkeys(block.qubits, index))
        min_layer_by_bond.update(dict.fromkeys(bonds, index + 1))
    return layers


def _has_capacity(layer: SiteOperators, operators: SiteOperators) -> bool:
    return all(layer[site].can_multiply(operators[site]) for site in operators if site in layer)


@ops.custom_gradient
def _multiply_matrices(left: Tensor, right: Tensor) -> tuple[Tensor, Callable]:
    """Compute a matmul whose backward pass avoids XLA's slow transposed left operand."""

    def compute_gradients(*args: Tensor, upstream: Tensor = None) -> tuple[Tensor, Tensor]:
        upstream = args[0] if upstream is None else upstream
        left_gradient = backend.matmul(upstream, ops.swapaxes(right, -1, -2))
        right_gradient = backend.matmul(backend.transpose_matrices(left), upstream)
        return left_gradient, right_gradient

    return backend.matmul(left, right), compute_gradients


@memoize
def _pad_bonds(series: Series, bond_dimension: int, is_mirrored: bool) -> Series:
    """Zero-pad both bonds to `bond_dimension`, and swap them on a mirrored site."""
    left_bond, right_bond = series.shape[:2]
    padding = [(0, bond_dimension - left_bond), (0, bond_dimension - right_bond), (0, 0), (0, 0)]
    axes = (1, 0, 2, 3) if is_mirrored else (0, 1, 2, 3)
    return series.map(lambda term: np.pad(term, padding).transpose(axes))


@memoize
def _to_real_state(series: Series) -> Series:
    """Apply a site operator to |0>, and build the upper half of the result's real form."""
    return series.map(lambda term: np.einsum("d,lro->lodr", REAL_FORM[0], term[..., 0]))


@memoize
def _to_real_operator(series: Series) -> Series:
    """Build the real matrix that applies a site operator to a site tensor."""
    return series.map(lambda term: np.einsum("cd,lroi->clordi", REAL_FORM, term).reshape(-1, 4))
