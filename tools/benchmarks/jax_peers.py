"""TensorCircuit-NG and PennyLane under `jax.jit`: each state once per step, then one matmul."""

import itertools
import time
from collections.abc import Callable

import jax
import numpy as np
import optax
from jax import Array
from jax import numpy as jnp

from tools.benchmarks.workload import (
    CUSTOM_ANSATZ_DEPTH,
    LEARNING_RATE,
    SHARPNESS,
    Gate,
    Workload,
    measure_median_seconds,
    measure_seconds,
)

#: Maps gates and their angles to a state vector.
Simulator = Callable[[Workload, list[Gate], Array], Array]


def _simulate_with_tensorcircuit(
    workload: Workload, gates: list[Gate], angles: Array, initial_state: Array | None = None
) -> Array:
    import tensorcircuit as tc

    circuit = tc.Circuit(workload.num_qubits, inputs=initial_state)
    remaining_angles = iter(angles)
    for name, qubits in gates:
        parameters = {} if name in ("cnot", "h") else {"theta": next(remaining_angles)}
        getattr(circuit, name)(*qubits, **parameters)
    return circuit.state()


def _simulate_with_pennylane(workload: Workload, gates: list[Gate], angles: Array) -> Array:
    from tools.benchmarks.other_peers import apply_in_pennylane, qml

    @qml.qnode(qml.device("default.qubit", wires=workload.num_qubits), interface="jax")
    def compute_state(angles: Array) -> Array:
        apply_in_pennylane(gates, angles)
        return qml.state()

    return compute_state(angles)


def _build_zz_feature_map(num_qubits: int, x: Array) -> tuple[list[Gate], Array]:
    """Build the gates of two repetitions, and their angles for each row of `x`."""
    qubits = range(num_qubits)
    pairs = list(itertools.combinations(qubits, 2))
    gates: list[Gate] = [(name, (qubit,)) for name in ("h", "rz") for qubit in qubits]
    gates += [("rzz", pair) for pair in pairs]
    products = [(jnp.pi - x[:, first]) * (jnp.pi - x[:, second]) for first, second in pairs]
    return 2 * gates, jnp.tile(2 * jnp.column_stack([x, *products]), 2)


def compute_sample_states(workload: Workload, simulate: Simulator, x: Array) -> Array:
    if workload.encoding == "zz":
        gates, angles = _build_zz_feature_map(workload.num_qubits, x)
    else:
        gates = workload.build_layer("S")
        angles = 2 * jnp.arcsin(jnp.sqrt(x))
    return jax.vmap(lambda row: simulate(workload, gates, row))(angles)


def _compute_fidelities(workload: Workload, simulate: Simulator, weights: Array, x: Array) -> Array:
    def apply_custom_layer(state: Array, angles: Array) -> tuple[Array, None]:
        gates = workload.build_layer("S") + workload.build_layer("C")
        return _simulate_with_tensorcircuit(workload, gates, angles, state), None

    def compute_class_state(angles: Array) -> Array:
        if workload.ansatz != "own":
            return simulate(workload, workload.build_ansatz(), angles)
        # Unrolled, this circuit takes minutes to compile.
        zero_state = jnp.eye(1, 2**workload.num_qubits, dtype="complex64")[0]
        layer_angles = angles.reshape(CUSTOM_ANSATZ_DEPTH, -1)
        return jax.lax.scan(apply_custom_layer, zero_state, layer_angles)[0]

    sample_states = compute_sample_states(workload, simulate, x)
    class_states = jax.vmap(compute_class_state)(weights)
    overlaps = sample_states @ class_states.conj().T
    return overlaps.real**2 + overlaps.imag**2


def _compute_reuploading_fidelities(weights: list[Array], x: Array) -> Array:
    """Simulate each qubit separately and multiply the fidelities, since no gate entangles."""
    class_angles, kernel, offsets = weights
    one_qubit = Workload("", features=2)
    zero_state = jnp.eye(1, 2, dtype="complex64")[0]

    def apply_upload(state: Array, angles: Array) -> tuple[Array, None]:
        gates = one_qubit.build_layer("S")
        return _simulate_with_tensorcircuit(one_qubit, gates, angles, state), None

    def compute_qubit_state(angle_pairs: Array) -> Array:
        return jax.lax.scan(apply_upload, zero_state, angle_pairs)[0]

    sample_angles = jnp.einsum("dgqf,bf->bqdg", kernel, x) + offsets.transpose(2, 0, 1)
    compute_states = jax.vmap(jax.vmap(compute_qubit_state))
    class_states = compute_states(class_angles.reshape(len(class_angles), -1, 1, 2))
    overlaps = jnp.einsum("bqi,cqi->bcq", compute_states(sample_angles), class_states.conj())
    return (overlaps.real**2 + overlaps.imag**2).prod(axis=2)


def _choose_step_count(workload: Workload) -> int:
    if workload.encoding != "dual":
        return 16
    return 128 if workload.features <= 16 else 1


def _time_training(workload: Workload, simulate: Simulator) -> dict:
    optimizer = optax.adam(LEARNING_RATE)
    is_reuploading = workload.encoding == "reuploading"

    def compute_loss(weights: list[Array], x: Array, y: Array) -> Array:
        if is_reuploading:
            fidelities = _compute_reuploading_fidelities(weights, x)
        else:
            fidelities = _compute_fidelities(workload, simulate, weights[0], x)
        return optax.softmax_cross_entropy_with_integer_labels(SHARPNESS * fidelities, y).mean()

    @jax.jit
    def run_step(state: tuple, batch: tuple) -> tuple:
        weights, optimizer_state = state
        loss, gradients = jax.value_and_grad(compute_loss)(weights, *batch)
        updates, optimizer_state = optimizer.update(gradients, optimizer_state)
        return (optax.apply_updates(weights, updates), optimizer_state), (loss, gradients[0])

    step_count = _choose_step_count(workload)
    features, labels = workload.generate_data(step_count * workload.batch)
    x = jnp.reshape(features, (step_count, workload.batch, -1))
    y = jnp.reshape(labels, (step_count, workload.batch))
    batches = list(zip(x, y, strict=True))
    weights = [jnp.asarray(workload.generate_weights())]
    if is_reuploading:
        weights += map(jnp.asarray, workload.generate_reuploading_weights())
    initial_state = (weights, optimizer.init(weights))

    start = time.perf_counter()
    loss, gradient = jax.block_until_ready(run_step(initial_state, batches[0])[1])
    first_step_seconds = time.perf_counter() - start

    def run_python_loop() -> None:
        state = initial_state
        for batch in batches:
            state = run_step(state, batch)[0]
        jax.block_until_ready(state)

    seconds = measure_median_seconds(run_python_loop)
    if step_count > 1:  # report the faster of a Python loop and a compiled loop
        run_scan = jax.jit(lambda *data: jax.lax.scan(run_step, initial_state, data)[0])
        run_scan(x, y)
        scan_seconds = measure_median_seconds(lambda: jax.block_until_ready(run_scan(x, y)))
        seconds = min(seconds, scan_seconds)
    return {
        "rate": step_count * workload.batch / seconds,
        "first_step": first_step_seconds,
        "loss": float(loss),
        "gradient": gradient,
    }


def load_tensorcircuit() -> Simulator:
    import tensorcircuit as tc

    tc.set_backend("jax")
    return _simulate_with_tensorcircuit


def train_tensorcircuit(workload: Workload) -> dict:
    return _time_training(workload, load_tensorcircuit())


def train_default_qubit(workload: Workload) -> dict:
    from tools.benchmarks.other_peers import load_pennylane_for_jax

    load_pennylane_for_jax()  # before training, so that the import is not timed
    return _time_training(workload, _simulate_with_pennylane)


def predict_tensorcircuit(workload: Workload) -> dict:
    simulate = load_tensorcircuit()
    weights = workload.generate_weights()
    x, _ = workload.generate_data(1_000_000)
    first_batch = x[: workload.batch]

    @jax.jit
    def predict_batch(weights: Array, batch: Array) -> Array:
        return _compute_fidelities(workload, simulate, weights, batch)

    def predict_all() -> np.ndarray:
        batches = np.split(x, len(x) // workload.batch)
        return np.concatenate([predict_batch(weights, batch) for batch in batches])

    first_step_seconds = measure_seconds(lambda: np.asarray(predict_batch(weights, first_batch)))
    return {
        "rate": len(x) / measure_median_seconds(predict_all),
        "first_step": first_step_seconds,
        "fidelities": predict_batch(weights, first_batch)[:8],
    }
