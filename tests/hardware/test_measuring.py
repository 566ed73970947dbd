"""The steps between a fidelity circuit and its result that need no service."""

import dataclasses
import functools
import itertools

import numpy as np
import pytest

from qc_keras.circuits import TESTS
from qc_keras.hardware.export.device_circuit import ShortSwapTest
from qc_keras.hardware.jobs.packing import pack_rows
from qc_keras.hardware.jobs.scoring import Outcomes, Scorer
from tests.hardware.services import create_fidelity_circuit
from tests.reference import compute_ancilla_fidelity


@pytest.mark.parametrize(("width", "ansatz"), [(1, "S"), (2, "SDE"), (3, "SDE")])
def test_short_swap_test_matches_the_literal_one(rng, width, ansatz):
    literal = create_fidelity_circuit("swap", width, ansatz)
    short = dataclasses.replace(literal, test=ShortSwapTest())
    for angles in rng.uniform(-2, 2, (3, len(literal.symbols))).tolist():
        expected = compute_ancilla_fidelity(literal.bind(angles))
        assert compute_ancilla_fidelity(short.bind(angles)) == pytest.approx(expected)


@pytest.mark.parametrize(("test", "bit_count"), [("swap", 1), ("bell", 6), ("inversion", 4)])
def test_readout_correction_is_unbiased(rng, test, bit_count):
    bits = np.array(list(itertools.product((False, True), repeat=bit_count)))
    probabilities = rng.dirichlet(np.ones(len(bits))) / 2
    probabilities[0] += 0.5
    error_rates = rng.uniform(0.02, 0.2, (bit_count, 2)).tolist()
    confusion = functools.reduce(np.kron, [[[1 - a, a], [b, 1 - b]] for a, b in error_rates])
    outcomes = Outcomes(bits, probabilities @ confusion)
    expected = TESTS[test].scores(bits) @ probabilities
    assert Scorer(TESTS[test], error_rates)(outcomes) == pytest.approx(expected)
    assert abs(Scorer(TESTS[test], None)(outcomes) - expected) > 0.01


def test_random_readout_is_not_corrected():
    outcomes = Outcomes(np.array([[False], [True]]), np.array([0.6, 0.4]))
    assert Scorer(TESTS["swap"], [[0.5, 0.5]])(outcomes) == pytest.approx(0.2)


@pytest.mark.parametrize("partition_count", [1, 2, 3, 4])
def test_packing_is_minimal_and_keeps_each_sample_in_one_partition(partition_count):
    for seed in range(28):
        sample_sizes = np.random.default_rng(seed).integers(1, 7, 1 + seed % 7)
        sample_indices = np.repeat(np.arange(len(sample_sizes)), sample_sizes)
        row_count = len(sample_indices)
        slots = pack_rows(range(row_count), sample_indices, partition_count)

        assert sorted(slots[slots >= 0]) == list(range(row_count))
        assert slots.shape[1] <= partition_count
        samples_by_partition = [set(sample_indices[rows[rows >= 0]]) for rows in slots.T]
        assert sum(map(len, samples_by_partition)) == len(sample_sizes)
        boundaries = np.r_[0, np.cumsum(sample_sizes)]
        splits = itertools.combinations_with_replacement(boundaries, partition_count - 1)
        assert len(slots) == min(np.diff([0, *split, row_count]).max() for split in splits)


def test_different_circuits_have_different_fingerprints():
    arguments = itertools.product(TESTS, (2, 3), ("S", "SD", "SE", "DS"))
    fingerprints = [create_fidelity_circuit(*argument).fingerprint for argument in arguments]
    assert len(set(fingerprints)) == len(fingerprints)
