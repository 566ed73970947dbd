import ast

import numpy as np
import pytest

from tests import reference
from tools import benchmark
from tools.benchmarks.workload import Workload, compute_loss_and_gradient

WORKLOAD = Workload("", ansatz="SDE", batch=3, features=4)


def compute_reference_loss(weights):
    x, y = WORKLOAD.generate_data(WORKLOAD.batch)
    fidelities = reference.compute_fidelities("dual", "SDE", x, weights[:, None])
    return compute_loss_and_gradient(fidelities, y)[0]


@pytest.fixture(scope="module")
def fit_result():
    from tools.benchmarks import keras_models

    return keras_models.fit(WORKLOAD)


def test_fit_reports_reference_loss(fit_result):
    expected = compute_reference_loss(WORKLOAD.generate_weights().astype(float))
    assert fit_result["loss"] == pytest.approx(expected, rel=1e-4)


def test_fit_gradient_matches_finite_differences(fit_result, rng):
    weights = WORKLOAD.generate_weights().astype(float)
    direction = rng.normal(size=weights.shape)
    expected = reference.compute_finite_differences(
        lambda step: compute_reference_loss(weights + step * direction), 0.0
    )
    assert np.sum(fit_result["gradient"] * direction) == pytest.approx(expected, rel=1e-3)


@pytest.mark.tfq
@pytest.mark.parametrize("method", ["swap_test", "fidelity_op", "state_op"])
def test_tfq_peer_gradient_matches_fit(fit_result, method):
    from tools.benchmarks import tfq_peers

    result = getattr(tfq_peers, f"train_with_{method}")(WORKLOAD)
    np.testing.assert_allclose(result["gradient"], fit_result["gradient"], atol=1e-3)


def test_every_entry_point_is_defined():
    # The peers are not installed here, so their modules are parsed and not imported.
    defined = {
        f"{path.stem}.{node.name}"
        for path in (benchmark.ROOT / "tools" / "benchmarks").glob("*.py")
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.FunctionDef)
    }
    assert {program.entry_point for program in benchmark.PROGRAMS.values()} <= defined
