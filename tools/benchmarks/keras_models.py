"""qc_keras under `model.fit` and `model.predict`.

This module also runs against release 0.1.0, so it may use only public names.
"""

import resource
import statistics
import time
from functools import partial

import keras
import numpy as np

import qc_keras as qck
from tools.benchmarks.cirq_gates import build_circuit
from tools.benchmarks.workload import (
    LEARNING_RATE,
    NOISE_PROBABILITY,
    NUM_CLASSES,
    Workload,
    measure_median_seconds,
    measure_seconds,
)

PREDICT_ROWS = 1_000_000

#: Evaluated lazily, so that no import moves out of the timed first step.
type OptionalEngine = qck.engines.Engine | None


def _build_model(
    workload: Workload, engine: OptionalEngine = None, model_class: type | None = None
) -> keras.Model:
    ansatz = workload.ansatz
    if ansatz == "own":
        ansatz = build_circuit(workload.build_ansatz(), "w")
    differentiator = getattr(qck.differentiators, workload.rule)() if workload.rule else None
    layer = qck.layers.SwapTestPQC(
        NUM_CLASSES, workload.encoding, ansatz, workload.states, engine, differentiator
    )
    model = (model_class or qck.Sequential)([keras.Input((workload.features,)), layer])
    layer.ansatz.angles.assign(workload.generate_weights().reshape(layer.ansatz.angles.shape))
    if workload.encoding == "reuploading":
        kernel, offsets = workload.generate_reuploading_weights()
        layer.encoding.kernel.assign(kernel / layer.encoding.kernel_unit)
        layer.encoding.offsets.assign(offsets / layer.encoding.offset_unit)
    return model


def _choose_epoch_schedule(workload: Workload, engine: OptionalEngine) -> tuple[int, int]:
    """Choose the number of epochs and of steps per epoch. Slower steps get fewer of both."""
    if engine is not None:
        return 4, 1
    if workload.features > 16:
        return 4, 8
    if workload.encoding != "dual" or workload.states > 1 or keras.backend.backend() == "torch":
        return 12, 128
    return 12, 1024


def _time_fit(
    workload: Workload,
    engine: OptionalEngine = None,
    model_class: type | None = None,
    is_tuned: bool = False,
) -> dict:
    batch_size = workload.batch
    epochs, step_count = _choose_epoch_schedule(workload, engine)
    options = {"jit_compile": True, "steps_per_execution": min(step_count, 128)} if is_tuned else {}
    x, y = workload.generate_data(batch_size * step_count)

    start = time.perf_counter()
    model = _build_model(workload, engine, model_class)
    optimizer = keras.optimizers.Adam(LEARNING_RATE)
    model.compile(optimizer, qck.losses.FidelityCrossentropy(), **options)
    history = model.fit(x[:batch_size], y[:batch_size], batch_size, verbose=0).history
    first_step_seconds = time.perf_counter() - start
    # After one step, Adam's first moment is a tenth of the gradient.
    moment = next(slot for slot in model.optimizer.variables if "angles_momentum" in slot.name)
    gradient = 10 * moment.numpy().reshape(workload.generate_weights().shape)

    epoch_end_times: list[float] = []
    timer = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: epoch_end_times.append(time.perf_counter())
    )
    model.fit(x, y, batch_size, epochs=epochs, verbose=0, callbacks=[timer])
    return {
        "first_step": first_step_seconds,
        "loss": history["loss"][0],
        "gradient": gradient,
        "rate": len(x) / statistics.median(np.diff(epoch_end_times)),
    }


def fit(workload: Workload) -> dict:
    return _time_fit(workload)


def fit_plain_keras(workload: Workload) -> dict:
    return _time_fit(workload, model_class=keras.Sequential)


def fit_tuned_keras(workload: Workload) -> dict:
    """Use the `compile` options that are fastest in release 0.1.0."""
    return _time_fit(workload, model_class=keras.Sequential, is_tuned=True)


def fit_on_tfq(workload: Workload) -> dict:
    return _time_fit(workload, qck.engines.TFQ())


def predict(workload: Workload) -> dict:
    model = _build_model(workload)
    x, _ = workload.generate_data(4 * PREDICT_ROWS)

    def predict_rows(row_count: int) -> None:
        model.predict(x[:row_count], verbose=0)

    def measure_peak_bytes(row_count: int) -> int:
        predict_rows(row_count)
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

    first_step_seconds = measure_seconds(partial(predict_rows, workload.batch))
    small_peak_bytes = measure_peak_bytes(PREDICT_ROWS)
    large_peak_bytes = measure_peak_bytes(len(x))
    return {
        "rate": PREDICT_ROWS / measure_median_seconds(partial(predict_rows, PREDICT_ROWS)),
        "first_step": first_step_seconds,
        "bytes_per_row": (large_peak_bytes - small_peak_bytes) / (len(x) - PREDICT_ROWS),
        "fidelities": model.predict(x[: workload.batch], workload.batch, verbose=0)[:8],
    }


def predict_under_noise(workload: Workload) -> dict:
    start = time.perf_counter()
    x, _ = workload.generate_data(2**18)
    model = _build_model(workload, qck.engines.Native(noise=f"depolarize:{NOISE_PROBABILITY}"))
    expectations = model.predict(x[: workload.batch], workload.batch, verbose=0)[:8].ravel()
    first_step_seconds = time.perf_counter() - start
    return {
        "rate": len(x) / measure_median_seconds(partial(model.predict, x, verbose=0)),
        "first_step": first_step_seconds,
        "expectations": expectations,
    }
