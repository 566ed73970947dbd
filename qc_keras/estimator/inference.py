"""Runs the trained layer on any number of rows."""

import numpy as np
from keras import ops

from qc_keras.backend import Tensor, backend
from qc_keras.estimator.model_cache import CachedModel, acquire_model
from qc_keras.exceptions import InvalidInputError
from qc_keras.layers import SwapTestPQC
from qc_keras.utils import chunking
from qc_keras.utils.chunking import RowTransform

#: From these numbers of rows, compilation repays its time: for exact values, and for the rest.
_MIN_EXACT_ROWS_TO_COMPILE = 500
_MIN_ROWS_TO_COMPILE = 2**14
#: Preprocessing holds three float64 copies of a raw row.
_BYTES_PER_RAW_FEATURE = 24


def compute_class_fidelities(
    pqc: SwapTestPQC, x: np.ndarray, preprocess: RowTransform, postprocess: RowTransform
) -> np.ndarray:
    """Compute `postprocess(pqc(preprocess(x)))`.

    A simulator works in chunks, so that only the result grows with the rows. An engine that runs
    circuits gets one call, so that a device can reject the whole cost before it spends anything.
    """
    if pqc.engine.runs_circuits:
        return postprocess(ops.convert_to_numpy(pqc(preprocess(x))))
    return _simulate(pqc, "__call__", x, preprocess, postprocess)


def compute_state_fidelities(pqc: SwapTestPQC, inputs: np.ndarray) -> np.ndarray:
    """Compute a simulator's fidelities, with shape (rows, classes, states)."""
    if pqc.states_per_class == 1:  # so that it shares its compiled code with class fidelities
        return _simulate(pqc, "__call__", inputs)[..., None]
    return _simulate(pqc, "state_fidelities", inputs)


def _simulate(
    pqc: SwapTestPQC, method_name: str, x: np.ndarray, *transforms: RowTransform
) -> np.ndarray:
    max_eager_rows = _MIN_ROWS_TO_COMPILE
    if pqc.engine.is_exact_simulator:
        max_eager_rows = _MIN_EXACT_ROWS_TO_COMPILE if backend.has_fast_eager_mode else 0
    if len(x) <= max_eager_rows or pqc.uses_sample_circuits:
        method = getattr(pqc, method_name)
        return chunking.map_in_chunks(method, x, _choose_chunk_size(pqc, x), *transforms)
    with acquire_model(pqc) as model:
        return run_compiled(model, method_name, x, *transforms)


def run_compiled(
    model: CachedModel, method_name: str, x: np.ndarray, *transforms: RowTransform
) -> np.ndarray:
    """Run a method of the layer in few chunk sizes, so that new row counts compile nothing."""
    chunk_size = _choose_chunk_size(model.pqc, x)
    if len(x) <= _MIN_ROWS_TO_COMPILE:
        chunk_size = min(chunk_size, chunking.SMALL_CHUNK_ROWS)
    function = model.get_inference_function(method_name)

    def run_checked(inputs: Tensor) -> np.ndarray:
        fidelities = ops.convert_to_numpy(function(inputs))
        if np.isnan(fidelities.min()):  # compiled code cannot raise
            raise InvalidInputError(model.pqc.encoding.input_rule)
        return fidelities

    return chunking.map_in_chunks(run_checked, x, chunk_size, *transforms)


def _choose_chunk_size(pqc: SwapTestPQC, x: np.ndarray) -> int:
    if pqc.uses_sample_circuits:
        return chunking.SMALL_CHUNK_ROWS
    bytes_per_row = pqc.estimate_bytes_per_row() + _BYTES_PER_RAW_FEATURE * x.shape[1]
    return chunking.choose_chunk_size_by_cost(len(x), bytes_per_row)
