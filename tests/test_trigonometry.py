import numpy as np
import pytest
from keras import ops, tree

from qc_keras.backend import backend


def call_compiled(function, *arguments):
    results = backend.compile_function(function)(*map(ops.convert_to_tensor, arguments))
    return tree.map_structure(ops.convert_to_numpy, results)


@pytest.mark.parametrize(("max_angle", "tolerance"), [(1e4, 3e-7), (2**17, 3e-6)])
def test_compiled_sin_and_cos_match_numpy(rng, max_angle, tolerance):
    angles = max_angle * rng.uniform(-1, 1, 20_000) * 10 ** rng.uniform(-7, 2, 20_000).clip(max=0)
    angles = angles.astype("float32")
    sin, cos = call_compiled(backend.sin_and_cos, angles)
    np.testing.assert_allclose(sin, np.sin(angles.astype(float)), rtol=0, atol=tolerance)
    np.testing.assert_allclose(cos, np.cos(angles.astype(float)), rtol=0, atol=tolerance)


def test_compiled_sin_and_cos_of_huge_angles_are_correct_or_nan(rng):
    angles = (rng.choice([-1, 1], 20_000) * 10 ** rng.uniform(4, 38, 20_000)).astype("float32")
    results = call_compiled(backend.sin_and_cos, angles)
    for actual, function in zip(results, (np.sin, np.cos), strict=True):
        is_correct = abs(actual - function(angles.astype(float))) < 3e-6
        assert (is_correct | np.isnan(actual)).all()


def test_compiled_sin_and_cos_of_nonfinite_angles_are_nan():
    assert np.isnan(call_compiled(backend.sin_and_cos, np.float32([np.nan, np.inf, -np.inf]))).all()


def test_compiled_arctan2_matches_numpy(rng):
    y, x = rng.normal(size=(2, 4000)) * 10.0 ** rng.integers(-3, 3, (2, 4000))
    y[:4] = 0, 0, 1, -1
    x[:4] = 1, -1, 0, 0
    actual = call_compiled(backend.arctan2, *np.float32([y, x]))
    np.testing.assert_allclose(actual, np.arctan2(y, x), atol=5e-7)
