"""Three implementations on TensorFlow Quantum. None of them uses qc_keras."""

from collections.abc import Callable

import cirq
import numpy as np
import tensorflow as tf
import tensorflow_quantum as tfq

from tools.benchmarks.cirq_gates import build_circuit
from tools.benchmarks.workload import (
    NUM_CLASSES,
    SHARPNESS,
    Workload,
    build_shift_table,
    compute_loss_and_gradient,
    encode_as_angles,
    time_step,
)


def _list_symbol_names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{index}" for index in range(count)]


def _time_autodiff(
    workload: Workload, compute_fidelities: Callable[[tf.Tensor], tf.Tensor]
) -> dict:
    """Time a step. `compute_fidelities` takes one row of weights for each sample and class."""
    weights = tf.constant(workload.generate_weights())
    _, y = workload.generate_data(workload.batch)

    @tf.function(autograph=False)
    def run_graph(weights: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        fidelities = compute_fidelities(tf.tile(weights, (len(y), 1)))
        logits = SHARPNESS * tf.reshape(fidelities, (-1, NUM_CLASSES))
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits))
        return loss, tf.gradients(loss, weights)[0]

    def run_step() -> tuple[float, np.ndarray]:
        loss, gradient = run_graph(weights)
        return loss.numpy(), gradient.numpy()

    return time_step(workload, run_step)


def train_with_swap_test(workload: Workload) -> dict:
    """Run the SWAP test on 2n + 1 qubits, with the adjoint gradient."""
    num_qubits = workload.num_qubits
    ansatz = workload.build_ansatz()
    *qubits, ancilla = cirq.LineQubit.range(2 * num_qubits + 1)
    swaps = [
        cirq.SWAP(qubits[index], qubits[index + num_qubits]).controlled_by(ancilla)
        for index in range(num_qubits)
    ]
    circuit = build_circuit(ansatz, "w") + build_circuit(workload.build_layer("S"), "x", num_qubits)
    circuit += [cirq.H(ancilla), swaps, cirq.H(ancilla)]
    row_count = workload.batch * NUM_CLASSES
    programs = tf.tile(tfq.convert_to_tensor([circuit]), [row_count])
    observables = tf.tile(tfq.convert_to_tensor([[cirq.Z(ancilla)]]), [row_count, 1])
    symbol_names = tf.constant(
        _list_symbol_names("w", len(ansatz)) + _list_symbol_names("x", workload.features)
    )
    x, _ = workload.generate_data(workload.batch)
    sample_angles = np.repeat(encode_as_angles(x), NUM_CLASSES, axis=0)
    expectation_op = tfq.differentiators.Adjoint().generate_differentiable_op(
        analytic_op=tfq.get_expectation_op()
    )

    def compute_fidelities(weights: tf.Tensor) -> tf.Tensor:
        symbol_values = tf.concat([weights, sample_angles], 1)
        return expectation_op(programs, symbol_names, symbol_values, observables)

    return _time_autodiff(workload, compute_fidelities)


def train_with_fidelity_op(workload: Workload) -> dict:
    """Run `tfq.math.fidelity` on n qubits. Serialising the samples is not timed."""
    ansatz = workload.build_ansatz()
    encoding = build_circuit(workload.build_layer("S"), "x")
    input_names = _list_symbol_names("x", workload.features)
    x, _ = workload.generate_data(workload.batch)
    sample_circuits = [
        cirq.resolve_parameters(encoding, dict(zip(input_names, row, strict=True)))
        for row in encode_as_angles(x).tolist()
    ]
    samples = tf.repeat(tfq.convert_to_tensor(sample_circuits), NUM_CLASSES)[:, None]
    programs = tf.tile(tfq.convert_to_tensor([build_circuit(ansatz, "w")]), [len(samples)])
    weight_names = tf.constant(_list_symbol_names("w", len(ansatz)))
    return _time_autodiff(
        workload, lambda weights: tfq.math.fidelity(programs, weight_names, weights, samples)
    )


def train_with_state_op(workload: Workload) -> dict:
    """Use TFQ only for state vectors: compute each shifted class state once, then one matmul."""
    weights = workload.generate_weights()
    x, y = workload.generate_data(workload.batch)
    offsets, coefficients = build_shift_table(workload)
    # Shift 0 is the unshifted circuit.
    all_offsets = np.vstack([np.zeros_like(offsets[:1]), offsets]).astype("float32")
    shifted_weights = weights[:, None] + all_offsets
    programs = {
        "x": tfq.convert_to_tensor([build_circuit(workload.build_layer("S"), "x")]),
        "w": tfq.convert_to_tensor([build_circuit(workload.build_ansatz(), "w")]),
    }
    state_op = tfq.get_state_op()

    def compute_states(prefix: str, angles: np.ndarray) -> tf.Tensor:
        symbol_names = tf.constant(_list_symbol_names(prefix, angles.shape[1]))
        return state_op(tf.tile(programs[prefix], [len(angles)]), symbol_names, angles).to_tensor()

    def run_step() -> tuple[float, np.ndarray]:
        class_states = compute_states("w", shifted_weights.reshape(-1, weights.shape[1]))
        sample_states = compute_states("x", encode_as_angles(x))
        overlaps = tf.matmul(sample_states, class_states, adjoint_b=True).numpy()
        fidelities = np.abs(overlaps.reshape(len(x), NUM_CLASSES, -1)) ** 2
        loss, upstream = compute_loss_and_gradient(fidelities[..., 0], y)
        return loss, np.einsum("bc,bcs->cs", upstream, fidelities[..., 1:]) @ coefficients

    return time_step(workload, run_step)
