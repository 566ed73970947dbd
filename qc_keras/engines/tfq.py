"""The engine that simulates the full test circuit with TensorFlow Quantum's ops."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, Self

import cirq
import numpy as np

from qc_keras.backend import Tensor, backend
from qc_keras.circuits import TESTS, FidelityCircuit, Program
from qc_keras.circuits.fidelity_tests import SwapTest
from qc_keras.circuits.serialization import read_cirq_json
from qc_keras.engines.base import DEFAULT_SHOTS, Engine
from qc_keras.engines.evaluator import Evaluator
from qc_keras.engines.host_engine import HostEvaluator, build_pair_angles
from qc_keras.engines.memory import DEFAULT_MEMORY_LIMIT, check_memory_limit
from qc_keras.engines.shots import add_shot_noise
from qc_keras.hardware.export.lowering import lower_operation
from qc_keras.noise.cirq_model import serialize_cirq_model
from qc_keras.utils.optional_imports import import_extra
from qc_keras.utils.progress import track_progress

_MAX_VALUES_PER_CALL = 2**24
_MAX_CIRCUITS_PER_CALL = 1024
_BYTES_PER_AMPLITUDE = 48
_SERIALIZABLE_GATE_TYPES = {
    *(cirq.Rx, cirq.Ry, cirq.Rz, cirq.XPowGate, cirq.YPowGate, cirq.ZPowGate, cirq.HPowGate),
    *(cirq.XXPowGate, cirq.YYPowGate, cirq.ZZPowGate, cirq.CZPowGate, cirq.CXPowGate),
    *(cirq.SwapPowGate, cirq.ISwapPowGate),
}


class TFQ(Engine):
    """Simulates the whole test circuit, ancilla included, with TensorFlow Quantum, in float32.

    Args:
        shots: Repetitions of each circuit, or `None` for exact values (8,000 under noise).
        test: `"swap"`, `"bell"` or `"inversion"`.
        noise: A `cirq.NoiseModel`, or a channel to apply to every qubit after every moment.
        seed: Makes the shots of a noiseless run reproducible. TFQ's noisy sampler takes no seed.

    Raises:
        ValueError: An argument is out of range, or both `noise` and `seed` are set.
    """

    is_paid = False

    def __init__(
        self,
        shots: int | None = None,
        test: str = "swap",
        noise: cirq.NOISE_MODEL_LIKE = None,
        seed: int | None = None,
    ) -> None:
        if noise is not None and seed is not None:
            raise ValueError(
                "`seed` must be None when `noise` is set, because TFQ's noisy sampler takes no"
                f" seed. Received: seed={seed!r}"
            )
        if shots is None and noise:
            shots = DEFAULT_SHOTS
        super().__init__(shots, test, seed)
        self.noise = None if noise is None else cirq.NoiseModel.from_noise_model_like(noise)
        import_extra("tensorflow_quantum", "tfq")

    def compile(self, encoding: Program, ansatz: Program, num_states: int) -> Evaluator:
        circuit = FidelityCircuit(encoding, ansatz, TESTS[self.test])
        description = f"Simulating {circuit.num_qubits} qubits on TFQ"
        required_bytes = _BYTES_PER_AMPLITUDE * 2**circuit.num_qubits
        check_memory_limit(DEFAULT_MEMORY_LIMIT, required_bytes, description)
        simulator = _Simulator(circuit, self.noise)
        if self.noise is not None:
            shots = self.shots or DEFAULT_SHOTS
            return HostEvaluator(functools.partial(simulator.sample_scores, shots=shots), shots)
        if isinstance(circuit.test, SwapTest):
            return add_shot_noise(_AdjointEvaluator(simulator), self)
        return add_shot_noise(HostEvaluator(simulator.compute_exact_scores, None), self)

    def get_config(self) -> dict[str, Any]:
        noise_json = None
        if self.noise is not None:
            noise_json = serialize_cirq_model(self.noise)
            if noise_json is None:
                raise TypeError(
                    "`noise` can be saved only if Cirq's JSON reproduces it."
                    f" Received: {type(self.noise).__name__}"
                )
        return {**super().get_config(), "noise": noise_json}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        noise = read_cirq_json(config["noise"]) if config["noise"] else None
        return cls(**{**config, "noise": noise})


class _Simulator:
    """Serializes one circuit, and runs TFQ's ops on rows of its gate angles."""

    def __init__(self, circuit: FidelityCircuit, noise: cirq.NoiseModel | None) -> None:
        self._tfq = import_extra("tensorflow_quantum", "tfq")
        self._tf = import_extra("tensorflow", "tfq")
        self._circuit = circuit
        self._symbol_names = [symbol.name for symbol in circuit.symbols]
        self._measured_qubits = sorted(qubit.x for qubit in circuit.symbolic[-1].qubits)
        tfq_circuit = _build_tfq_circuit(circuit, noise)
        with self._tf.init_scope():  # Keras may build a layer while it traces a graph.
            self._serialized_circuit = self._tfq.convert_to_tensor([tfq_circuit]).numpy()
            self._ancilla_z = self._tfq.convert_to_tensor([[cirq.Z(cirq.LineQubit(0))]]).numpy()

    def compute_ancilla_expectations(self, angles: np.ndarray) -> np.ndarray:
        """Compute the exact result of the SWAP test for each row."""
        expectation_op = self._tfq.get_expectation_op()

        def compute_chunk(circuits: Tensor, names: Tensor, values: Tensor) -> Tensor:
            observables = self._repeat_observable(len(circuits))
            return expectation_op(circuits, names, values, observables)[:, 0]

        return self._run_in_chunks(compute_chunk, angles)

    def compute_ancilla_gradients(self, angles: np.ndarray) -> np.ndarray:
        """Compute the gradient of each row's SWAP test by the adjoint method."""
        adjoint = self._tfq.differentiators.Adjoint()

        def compute_chunk(circuits: Tensor, names: Tensor, values: Tensor) -> Tensor:
            observables = self._repeat_observable(len(circuits))
            ones = self._tf.ones((len(circuits), 1))
            return adjoint.differentiate_analytic(circuits, names, values, observables, ones, ones)

        return self._run_in_chunks(compute_chunk, angles)

    def compute_exact_scores(self, angles: np.ndarray) -> np.ndarray:
        """Compute each row's exact result, for a test that measures every qubit."""
        num_qubits = self._circuit.num_qubits
        outcomes = (np.arange(2**num_qubits)[:, None] >> np.arange(num_qubits)[::-1]) & 1
        outcome_scores = self._circuit.test.scores(outcomes)
        state_op = self._tfq.get_state_op()

        def compute_chunk(circuits: Tensor, names: Tensor, values: Tensor) -> np.ndarray:
            amplitudes = state_op(circuits, names, values).to_tensor()
            return np.abs(amplitudes) ** 2 @ outcome_scores

        return self._run_in_chunks(compute_chunk, angles, values_per_row=2**num_qubits)

    def sample_scores(self, angles: np.ndarray, shots: int) -> np.ndarray:
        """Sample each row's mean score from `shots` noisy trajectories."""

        def sample_chunk(circuits: Tensor, names: Tensor, values: Tensor) -> np.ndarray:
            bits = self._tfq.noise.samples(circuits, names, values, [shots]).to_tensor().numpy()
            return self._circuit.test.scores(bits[..., self._measured_qubits]).mean(axis=-1)

        return self._run_in_chunks(sample_chunk, angles, shots * self._circuit.num_qubits)

    def _repeat_observable(self, row_count: int) -> Tensor:
        return self._tf.constant(np.repeat(self._ancilla_z, row_count, axis=0))

    def _run_in_chunks(
        self,
        function: Callable[[Tensor, Tensor, Tensor], Tensor],
        angles: np.ndarray,
        values_per_row: int = 1,
    ) -> np.ndarray:
        """Call `function(circuits, symbol_names, symbol_values)` on chunks of the rows.

        TFQ aborts the process on a batch that does not fit in memory.
        """
        chunk_size = min(_MAX_CIRCUITS_PER_CALL, max(1, _MAX_VALUES_PER_CALL // values_per_row))
        chunks = np.split(angles.astype("float32"), range(chunk_size, len(angles), chunk_size))
        names = self._tf.constant(self._symbol_names)
        results = []
        for chunk in track_progress(chunks, f"Running {len(angles):,} circuits on TFQ"):
            circuits = self._tf.constant(np.repeat(self._serialized_circuit, len(chunk)))
            results.append(function(circuits, names, self._tf.constant(chunk)))
        return np.concatenate(results)


def _build_tfq_circuit(circuit: FidelityCircuit, noise: cirq.NoiseModel | None) -> cirq.Circuit:
    """Build the part of the test before its measurement, in gates that TFQ serializes."""
    full_circuit = circuit.symbolic if noise is None else circuit.symbolic.with_noise(noise)
    operations = []
    for moment in itertools.takewhile(lambda moment: not cirq.is_measurement(moment), full_circuit):
        for operation in moment:
            operations += _convert_operation(operation)
    # TFQ drops idle qubits, which would renumber the measured bits.
    identities = cirq.I.on_each(cirq.LineQubit.range(circuit.num_qubits))
    return cirq.Circuit(identities, operations)


def _convert_operation(operation: cirq.Operation) -> list[cirq.Operation]:
    """Convert an operation to a form that TFQ serializes, lowering it only if necessary."""
    operation = operation.untagged
    gate = operation.gate
    if gate == cirq.CSWAP:
        control, *targets = operation.qubits
        return [cirq.SWAP(*targets).controlled_by(control)]
    is_channel = not (cirq.is_parameterized(gate) or cirq.has_unitary(gate))
    if isinstance(operation, cirq.ControlledOperation) and _has_one_control_pattern(operation):
        gate = operation.sub_operation.gate
    if is_channel or type(gate) in _SERIALIZABLE_GATE_TYPES:
        return [operation]
    return list(lower_operation(operation))


def _has_one_control_pattern(operation: cirq.ControlledOperation) -> bool:
    values = operation.control_values
    return isinstance(values, cirq.ProductOfSums) and all(len(bits) == 1 for bits in values)


class _AdjointEvaluator(HostEvaluator):
    """Computes the SWAP test's ancilla expectation, with TFQ's adjoint method as its gradient."""

    differentiable = True

    def __init__(self, simulator: _Simulator) -> None:
        super().__init__(simulator.compute_ancilla_expectations, None)
        self._simulator = simulator

    def __call__(
        self, samples: Tensor, states: Tensor, seed: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        fidelities = super().__call__(samples, states, seed, mask)

        def compute_gradients(upstream: Tensor, *angles: Tensor) -> Tensor:
            return backend.call_host(self._compute_host_gradients, [upstream, *angles], angles)

        angles = (samples, states)
        return fidelities + backend.attach_gradient(angles, angles, fidelities, compute_gradients)

    def _compute_host_gradients(
        self, upstream: np.ndarray, samples: np.ndarray, states: np.ndarray
    ) -> list[np.ndarray]:
        """Compute the gradients for both sets of angles, skipping pairs whose `upstream` is 0."""
        mask = upstream != 0
        sample_angle_count = samples.shape[1]
        jacobian = np.zeros((*mask.shape, sample_angle_count + states.shape[1]))
        if mask.any():
            angles = build_pair_angles(samples, states, mask)
            jacobian[mask] = self._simulator.compute_ancilla_gradients(angles)
        pair_gradients = upstream[..., None] * jacobian
        sample_gradients = pair_gradients[..., :sample_angle_count].sum(axis=1)
        state_gradients = pair_gradients[..., sample_angle_count:].sum(axis=0)
        return [sample_gradients, state_gradients]
