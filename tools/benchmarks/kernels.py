"""The Gram matrix of `batch` rows under the ZZ feature map. Rates are in rows per second."""

import time
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tools.benchmarks.workload import Workload, measure_median_seconds, measure_seconds

Kernel = Callable[[np.ndarray], ArrayLike]


def _time_kernel(
    workload: Workload, build_kernel: Callable[[], Kernel], is_slow: bool = False
) -> dict:
    """Time the first call, including `build_kernel`, then later calls: only one if `is_slow`."""
    start = time.perf_counter()
    x, _ = workload.generate_data(workload.batch)
    kernel = build_kernel()
    gram = np.asarray(kernel(x))
    first_step_seconds = time.perf_counter() - start
    measure = measure_seconds if is_slow else measure_median_seconds
    seconds = measure(lambda: np.asarray(kernel(x[::-1])))
    return {"rate": len(x) / seconds, "first_step": first_step_seconds, "gram": gram[::40, ::40]}


def run_qc_keras(workload: Workload) -> dict:
    from qc_keras import FidelityKernel

    return _time_kernel(workload, lambda: FidelityKernel(workload.encoding))


def run_qiskit(workload: Workload) -> dict:
    from qiskit.circuit.library import zz_feature_map
    from qiskit_machine_learning.kernels import FidelityStatevectorKernel

    feature_map = zz_feature_map(workload.features, reps=2)
    kernel = FidelityStatevectorKernel(feature_map=feature_map, enforce_psd=False)
    return _time_kernel(workload, lambda: kernel.evaluate, is_slow=True)


def run_tensorcircuit(workload: Workload) -> dict:
    import jax

    from tools.benchmarks import jax_peers

    simulate = jax_peers.load_tensorcircuit()

    def compute_gram(x: jax.Array) -> jax.Array:
        states = jax_peers.compute_sample_states(workload, simulate, x)
        overlaps = states @ states.conj().T
        return overlaps.real**2 + overlaps.imag**2

    return _time_kernel(workload, lambda: jax.jit(compute_gram))
