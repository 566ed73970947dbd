"""PennyLane's `lightning.qubit`, and Qiskit Aer."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np
import pennylane as qml

from tools.benchmarks.workload import (
    Gate,
    Workload,
    build_shift_table,
    compute_loss_and_gradient,
    encode_as_angles,
    time_step,
)

_PENNYLANE_GATES = {
    "ry": "RY",
    "rz": "RZ",
    "ryy": "IsingYY",
    "rzz": "IsingZZ",
    "cry": "CRY",
    "crz": "CRZ",
}


def load_pennylane_for_jax() -> ModuleType:
    import jax

    # PennyLane 0.45 still calls this function, which JAX has removed.
    jax.core.is_concrete = lambda tracer: tracer.to_concrete_value() is not None
    return qml


def apply_in_pennylane(gates: list[Gate], angles: Sequence | np.ndarray) -> None:
    for index, (name, qubits) in enumerate(gates):
        getattr(qml, _PENNYLANE_GATES[name])(angles[index], wires=qubits)


def train_lightning(workload: Workload) -> dict:
    """Compute each state once, then one adjoint pass per class with the batch as its observable."""
    device = qml.device("lightning.qubit", wires=workload.num_qubits)
    weights = workload.generate_weights().astype(float)
    x, y = workload.generate_data(workload.batch)

    @qml.qnode(device, diff_method=None)
    def compute_states(gates: list[Gate], angles: np.ndarray) -> np.ndarray:
        apply_in_pennylane(gates, angles)
        return qml.state()

    @qml.qnode(device, diff_method="adjoint")
    def compute_expectation(angles: np.ndarray, observable: np.ndarray) -> float:
        apply_in_pennylane(workload.build_ansatz(), angles)
        return qml.expval(qml.Hermitian(observable, wires=range(workload.num_qubits)))

    def run_step() -> tuple[float, np.ndarray]:
        sample_angles = encode_as_angles(x).T.astype(float)
        sample_states = compute_states(workload.build_layer("S"), sample_angles)
        class_states = compute_states(workload.build_ansatz(), weights.T)
        overlaps = sample_states.conj() @ class_states.T
        loss, upstream = compute_loss_and_gradient(np.abs(overlaps) ** 2, y)
        gradients = []
        for angles, class_upstream in zip(weights, upstream.T, strict=True):
            observable = (sample_states.T * class_upstream) @ sample_states.conj()
            gradients.append(qml.grad(compute_expectation)(qml.numpy.array(angles), observable))
        return loss, np.array(gradients)

    return time_step(workload, run_step)


def train_aer(workload: Workload) -> dict:
    """Run the whole SWAP test for every shift, as the paper does, but exactly, to be checkable."""
    from qiskit.circuit import ParameterVector, QuantumCircuit
    from qiskit_aer import AerSimulator

    num_qubits = workload.num_qubits
    ancilla = 2 * num_qubits
    weights = workload.generate_weights()
    x, y = workload.generate_data(workload.batch)
    gates = workload.build_ansatz()
    gates += [(name, (qubit + num_qubits,)) for name, (qubit,) in workload.build_layer("S")]
    circuit = QuantumCircuit(2 * num_qubits + 1)
    parameters = ParameterVector("p", len(gates))
    for (name, qubits), parameter in zip(gates, parameters, strict=True):
        getattr(circuit, name)(parameter, *qubits)
    circuit.h(ancilla)
    for qubit in range(num_qubits):
        circuit.cswap(ancilla, qubit, qubit + num_qubits)
    circuit.h(ancilla)
    circuit.save_probabilities([ancilla])
    simulator = AerSimulator(method="statevector", precision="single")
    offsets, coefficients = build_shift_table(workload)
    # Shift 0 is the unshifted circuit.
    shifted_weights = weights[:, None] + np.vstack([np.zeros_like(offsets[:1]), offsets])

    def run_step() -> tuple[float, np.ndarray]:
        rows = [
            [*class_angles, *sample_angles]
            for sample_angles in encode_as_angles(x)
            for class_angles in shifted_weights.reshape(-1, weights.shape[1])
        ]
        bindings = dict(zip(parameters, np.transpose(rows).tolist(), strict=True))
        result = simulator.run(circuit, parameter_binds=[bindings], shots=1).result()
        zero_probabilities = [result.data(index)["probabilities"][0] for index in range(len(rows))]
        fidelities = 2 * np.reshape(zero_probabilities, (len(x), *shifted_weights.shape[:2])) - 1
        loss, upstream = compute_loss_and_gradient(fidelities[..., 0], y)
        return loss, np.einsum("bc,bcs,sp->cp", upstream, fidelities[..., 1:], coefficients)

    return time_step(workload, run_step)
