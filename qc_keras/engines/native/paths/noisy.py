"""The full test circuit under noise, contracted as a tensor network."""

import contextlib
import dataclasses
import math

from keras import ops

from qc_keras.backend import Tensor, backend, constant
from qc_keras.circuits import TESTS, FidelityCircuit
from qc_keras.circuits.contraction.plan import MAX_OPERATIONS, ArrayOps, ContractionPlan
from qc_keras.engines.native.paths.base import Footprint, Path
from qc_keras.noise import Noise

_KERAS_OPS = ArrayOps(
    constant,
    lambda tensor, indices: ops.take(tensor, indices, axis=0),
    backend.cos,
    backend.unstack,
    ops.reshape,
    ops.transpose,
    backend.matmul,
)


class NoisyPath(Path):
    """Executes a contraction plan with Keras operations."""

    def __init__(self, plan: ContractionPlan) -> None:
        self._plan = plan
        counts = plan.element_counts
        self.footprint = Footprint(counts.per_sample, counts.per_state, counts.per_pair)

    def __call__(self, samples: Tensor, states: Tensor) -> Tensor:
        return self._plan(samples, states, _KERAS_OPS)


def create_noisy_path(
    circuit: FidelityCircuit, noise: Noise, scale: float, num_states: int, max_bytes: float
) -> NoisyPath:
    """ContractionPlan the contraction, without computing any large tensor.

    Raises:
        ValueError: One circuit exceeds `max_bytes` or `MAX_OPERATIONS`.
    """
    plan = noise.get_contraction_plan(circuit, scale, num_states)
    if plan.is_within_limits(num_states, max_bytes):
        return NoisyPath(plan)
    test_name = _find_smaller_test(circuit, noise, scale, num_states, max_bytes)
    if test_name is None:
        advice = (
            "Use fewer qubits or layers, or sample the noise with engines.IBM for a fake backend"
            " or engines.TFQ(noise=...) for a Cirq channel."
        )
    else:
        advice = f'The same fidelity from test="{test_name}" would fit.'
    operations_exponent = int(math.log10(max(1, sum(plan.multiplication_counts))))
    bytes_exponent = int(math.log10(8 * sum(plan.element_counts)))
    raise ValueError(
        f"Exact noise on this {circuit.num_qubits}-qubit test would take about"
        f" 1e{operations_exponent} operations and 1e{bytes_exponent} bytes for one circuit. The"
        f" limits are {MAX_OPERATIONS:.0e} operations and `max_gib`. {advice}"
    )


def _find_smaller_test(
    circuit: FidelityCircuit, noise: Noise, scale: float, num_states: int, max_bytes: float
) -> str | None:
    """Find the test with the fewest qubits that is smaller than the circuit's and within limits."""
    for name, test in reversed(TESTS.items()):
        if test.num_qubits(circuit.encoding.num_qubits) >= circuit.num_qubits:
            break
        with contextlib.suppress(ValueError):  # The noise model may not support this test.
            smaller_circuit = dataclasses.replace(circuit, test=test)
            noisy_circuit = noise.build_noisy_circuit(smaller_circuit, scale)
            plan = ContractionPlan(
                noisy_circuit, circuit.encoding.num_angles, num_states, use_annealing=False
            )
            if plan.is_within_limits(num_states, max_bytes):
                return name
    return None
