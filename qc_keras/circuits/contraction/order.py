"""Finds a low-cost order in which to contract a network, with cotengra."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

if TYPE_CHECKING:
    from cotengra import ContractionTree

Indices = tuple[int, ...]

#: Below this many operations per (sample, state) pair, annealing costs more time than it saves.
_MIN_ANNEALING_COST = 2e3
#: Annealing reduced the cost of routed and random circuits by a factor of at most 300, so from this
#: many operations per pair it cannot make a contraction feasible.
_MAX_ANNEALING_COST = 1e12


@functools.lru_cache(maxsize=32)
def find_contraction_order(
    tensors: tuple[Indices, ...],
    index_sizes: tuple[tuple[int, int], ...],
    batch_indices: Indices,
    use_annealing: bool,
) -> list[tuple[int, int]]:
    """Find the pairs of tensors to contract, in order.

    Args:
        tensors: The indices of each tensor.
        index_sizes: Pairs of an index and its size.
        batch_indices: The indices that remain in the result. The search uses their sizes, so work
            that depends on at most one of them precedes the work for every pair.
        use_annealing: Whether to refine the order by simulated annealing, which takes seconds.
            The rest of the search takes a tenth of a second.

    Returns:
        Pairs of tensor IDs. An input's ID is its position in `tensors`, and the result of each
        contraction takes the next ID.
    """
    import cotengra  # Takes a quarter of a second, and only noise simulation needs it.

    sizes = dict(index_sizes)
    label_sizes = {_to_label(index): size for index, size in sizes.items()}
    pair_count = np.prod([sizes[index] for index in batch_indices], dtype=float)
    unbatched_tensors = [
        tuple(index for index in tensor if index not in batch_indices) for tensor in tensors
    ]

    def generate_initial_paths() -> Iterator[dict[str, Sequence]]:
        greedy = cotengra.RandomGreedyOptimizer(32, seed=0, accel=False, parallel=False)
        unbatched_inputs = [_to_labels(tensor) for tensor in unbatched_tensors]
        yield {"ssa_path": greedy.ssa_path(unbatched_inputs, (), label_sizes)}
        # Greedy search contracts the middle of a long chain, leaving open indices at both ends.
        yield {"edge_path": _to_labels(_sort_indices_by_sweep(unbatched_tensors))}
        # Indices are numbered in time order, which suits a deep circuit.
        yield {"edge_path": _to_labels(sorted(sizes.keys() - set(batch_indices)))}

    inputs = [_to_labels(tensor) for tensor in tensors]
    output = _to_labels(batch_indices)
    trees = []
    for path in generate_initial_paths():
        tree = cotengra.ContractionTree.from_path(
            inputs, output, label_sizes, **path, autocomplete=True
        )
        trees.append(tree)
        if tree.combo_cost() < _MIN_ANNEALING_COST * pair_count:
            break
    trees.sort(key=lambda tree: tree.combo_cost())
    best_tree = _optimize_by_annealing(trees, pair_count) if use_annealing else trees[0]
    return list(best_tree.get_ssa_path())


def _optimize_by_annealing(trees: list["ContractionTree"], pair_count: float) -> "ContractionTree":
    """Anneal the first two of `trees`, which are sorted by cost, and then the best result."""
    min_cost = _MIN_ANNEALING_COST * pair_count
    best_tree = trees[0]
    if not min_cost <= best_tree.combo_cost() < _MAX_ANNEALING_COST * pair_count:
        return best_tree
    initial_trees = trees[:2]
    for seed in range(len(initial_trees) + 1):
        tree = initial_trees[seed] if seed < len(initial_trees) else best_tree
        tree = tree.simulated_anneal(tsteps=12, numiter=12, minimize="combo", seed=seed)
        tree = tree.subtree_reconfigure(minimize="combo", seed=0)
        if tree.combo_cost() < best_tree.combo_cost():
            best_tree = tree
        # Later rounds gain little, so their upper limit is lower.
        if not min_cost <= best_tree.combo_cost() < _MAX_ANNEALING_COST / 100 * pair_count:
            break
    return best_tree


def _to_labels(indices: Sequence[int]) -> tuple[str, ...]:
    return tuple(map(_to_label, indices))


def _to_label(index: int) -> str:
    """Convert an index to a single character, as cotengra requires."""
    return chr(2**16 + index)


def _sort_indices_by_sweep(tensors: list[Indices]) -> list[int]:
    """Sort the indices in the order that a sweep from one end of the network reaches them."""
    tensor_ids_by_index = defaultdict(list)
    for tensor_id, tensor in enumerate(tensors):
        for index in tensor:
            tensor_ids_by_index[index].append(tensor_id)
    indices = np.array(list(tensor_ids_by_index))
    endpoints = np.array(list(tensor_ids_by_index.values())).T
    graph = sparse.csr_array((np.ones(len(indices)), endpoints), (len(tensors), len(tensors)))
    tensor_positions = np.argsort(reverse_cuthill_mckee(graph))
    index_positions = tensor_positions[endpoints].max(axis=0)
    return indices[np.argsort(index_positions, kind="stable")].tolist()
