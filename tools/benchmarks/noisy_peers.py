"""The SWAP test of QC-S with depolarising noise on every qubit after every moment.

Each peer gets a simplified circuit: consecutive channels are merged, and operations that cannot
affect the ancilla are omitted. A peer that samples is timed on a few trajectories, and its rate is
scaled to 8,000.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tools.benchmarks.workload import (
    NOISE_PROBABILITY,
    NOISY_BATCH_SIZES,
    NUM_CLASSES,
    Workload,
    encode_as_angles,
    measure_median_seconds,
)

SHOTS = 8000


class Operation(NamedTuple):
    name: str
    qubits: tuple[int, ...]
    #: For a rotation, an index into the class state's angles followed by the sample's.
    angle_index: int | None = None
    #: For "noise", the depolarising probability.
    probability: float = 0.0


def _merge_noise(qubit: int, channel_count: int) -> Operation:
    probability = 0.75 * (1 - (1 - NOISE_PROBABILITY / 0.75) ** channel_count)
    return Operation("noise", (qubit,), probability=probability)


def _generate_operations(workload: Workload) -> Iterator[Operation]:
    """Generate the test circuit. Qubit 0 is the ancilla."""
    yield Operation("h", (0,))
    yield _merge_noise(0, 2)
    for pair_index in range(workload.num_qubits):
        pair = (1 + pair_index, 1 + workload.num_qubits + pair_index)
        for qubit in pair:
            yield Operation("ry", (qubit,), angle_index=2 * qubit - 2)
            yield _merge_noise(qubit, 1)
            yield Operation("rz", (qubit,), angle_index=2 * qubit - 1)
            yield _merge_noise(qubit, 1 + pair_index)
        yield Operation("cswap", (0, *pair))
        yield _merge_noise(0, 1)
    yield Operation("h", (0,))
    yield _merge_noise(0, 1)


def _build_angle_rows(workload: Workload) -> np.ndarray:
    """Build the circuit's angles for the first sample, with one row per class state."""
    x, _ = workload.generate_data(1)
    (sample_angles,) = encode_as_angles(x)
    return np.array([[*state, *sample_angles] for state in workload.generate_weights()])


def _time_simulation(simulate: Callable[[], ArrayLike], trajectories: int | None = None) -> dict:
    """Time `simulate`, which returns the ancilla's Z for each class of the first samples."""
    start = time.perf_counter()
    expectations = np.ravel(simulate())
    first_step_seconds = time.perf_counter() - start
    sample_count = len(expectations) / NUM_CLASSES
    rate = sample_count / measure_median_seconds(lambda: np.asarray(simulate()))
    result = {
        "rate": rate,
        "first_step": first_step_seconds,
        "expectations": expectations[: 8 * NUM_CLASSES],
    }
    if trajectories:
        result["rate"] = rate * trajectories / SHOTS
        result["tolerance"] = 4 / np.sqrt(trajectories)
    return result


def run_tensorcircuit(workload: Workload) -> dict:
    import cotengra
    import jax
    import tensorcircuit as tc

    tc.set_backend("jax")
    path_optimizer = cotengra.ReusableHyperOptimizer(
        methods=["greedy"], minimize="combo", max_repeats=64, reconf_opts={}, parallel=False
    )
    tc.set_contractor("custom", optimizer=path_optimizer, preprocessing=True)

    def compute_expectation(state_angles: jax.Array, sample_angles: jax.Array) -> jax.Array:
        angles = [*state_angles, *sample_angles]
        circuit = tc.DMCircuit(2 * workload.num_qubits + 1)
        for name, qubits, angle_index, probability in _generate_operations(workload):
            if name == "noise":
                per_pauli = probability / 3
                circuit.depolarizing(*qubits, px=per_pauli, py=per_pauli, pz=per_pauli)
            elif angle_index is None:
                getattr(circuit, name)(*qubits)
            else:
                getattr(circuit, name)(*qubits, theta=angles[angle_index])
        return circuit.expectation((tc.gates.z(), [0]), reuse=False).real

    compute_grid = jax.jit(jax.vmap(jax.vmap(compute_expectation, (0, None)), (None, 0)))
    results = []
    for batch_size in NOISY_BATCH_SIZES:
        x, _ = workload.generate_data(batch_size)
        simulate = partial(compute_grid, workload.generate_weights(), encode_as_angles(x))
        results.append(_time_simulation(simulate))
    return max(results, key=lambda result: result["rate"])


def run_default_mixed(workload: Workload) -> dict:
    import jax

    from tools.benchmarks.other_peers import load_pennylane_for_jax

    qml = load_pennylane_for_jax()
    gates = {"h": qml.Hadamard, "ry": qml.RY, "rz": qml.RZ, "cswap": qml.CSWAP}

    @jax.jit
    @qml.qnode(qml.device("default.mixed", wires=2 * workload.num_qubits + 1), interface="jax")
    def compute_expectation(angles: jax.Array) -> jax.Array:
        for name, qubits, angle_index, probability in _generate_operations(workload):
            if name == "noise":
                qml.DepolarizingChannel(probability, qubits)
            elif angle_index is None:
                gates[name](wires=qubits)
            else:
                gates[name](angles[angle_index], wires=qubits)
        return qml.expval(qml.Z(0))

    angle_rows = _build_angle_rows(workload)
    return _time_simulation(lambda: [float(compute_expectation(row)) for row in angle_rows])


def run_aer(workload: Workload) -> dict:
    """Use a density matrix if it fits in memory, and otherwise one matrix product state a shot."""
    from qiskit.circuit import ParameterVector, QuantumCircuit
    from qiskit_aer import AerSimulator
    from qiskit_aer.noise import depolarizing_error

    circuit = QuantumCircuit(2 * workload.num_qubits + 1)
    angles = ParameterVector("p", 2 * workload.features)
    for name, qubits, angle_index, probability in _generate_operations(workload):
        if name == "noise":
            circuit.append(depolarizing_error(probability / 0.75, 1), qubits)
        elif name == "cswap":
            circuit.cx(qubits[2], qubits[1])
            circuit.ccx(*qubits)
            circuit.cx(qubits[2], qubits[1])
        elif angle_index is None:
            getattr(circuit, name)(*qubits)
        else:
            getattr(circuit, name)(angles[angle_index], *qubits)
    circuit.save_probabilities([0])
    shots = None if workload.num_qubits < 6 else 20
    simulator = AerSimulator(method="matrix_product_state" if shots else "density_matrix")
    # Make the two qubits of each swapped pair adjacent in the matrix product state.
    qubit_order = [0, *np.arange(1, circuit.num_qubits).reshape(2, -1).T.ravel()]
    circuit = QuantumCircuit(circuit.num_qubits).compose(circuit, np.argsort(qubit_order).tolist())
    bindings = dict(zip(angles, _build_angle_rows(workload).T.tolist(), strict=True))

    def simulate() -> list[float]:
        result = simulator.run(circuit, parameter_binds=[bindings], shots=shots or 1).result()
        return [2 * result.data(index)["probabilities"][0] - 1 for index in range(NUM_CLASSES)]

    return _time_simulation(simulate, shots)


def run_tfq(workload: Workload) -> dict:
    import cirq
    import sympy
    import tensorflow_quantum as tfq

    symbols = sympy.symbols(f"p:{2 * workload.features}")
    circuit = cirq.Circuit()
    for name, qubit_indices, angle_index, probability in _generate_operations(workload):
        qubit, *other_qubits = map(cirq.LineQubit, qubit_indices)
        if name == "cswap":
            circuit.append(cirq.SWAP(*other_qubits).controlled_by(qubit))
        elif name == "noise":
            circuit.append(cirq.depolarize(probability)(qubit))
        elif name == "h":
            circuit.append(cirq.H(qubit))
        else:
            circuit.append(getattr(cirq, name)(symbols[angle_index])(qubit))
    trajectories = 200 if workload.num_qubits < 6 else 20
    arguments = (
        tfq.convert_to_tensor([circuit] * NUM_CLASSES),
        list(map(str, symbols)),
        _build_angle_rows(workload),
        tfq.convert_to_tensor([[cirq.Z(cirq.LineQubit(0))]] * NUM_CLASSES),
        [[trajectories]] * NUM_CLASSES,
    )
    return _time_simulation(lambda: tfq.noise.expectation(*arguments), trajectories)
