"""Reference implementations on Cirq's simulator, random test inputs, and skip markers.

Keras is imported only inside the functions that use it, so that other tests can run without it.
"""

import importlib.util
import itertools

import cirq
import numpy as np
import pytest
import sympy

import qc_keras as qck

#: For each number of qubits, functions that map an angle to a gate. Some gates ignore the angle.
_GATE_FACTORIES = {
    1: [
        cirq.rx,
        cirq.ry,
        cirq.rz,
        lambda angle: cirq.H**angle,
        lambda angle: cirq.T,
        lambda angle: cirq.PhasedXPowGate(phase_exponent=angle, exponent=0.3),
    ],
    2: [
        lambda angle: cirq.CNOT,
        lambda angle: cirq.CZ**angle,
        lambda angle: cirq.XX**angle,
        lambda angle: cirq.ZZ**angle,
        lambda angle: cirq.ISWAP**angle,
        lambda angle: cirq.FSimGate(angle, 0.4),
        lambda angle: cirq.SWAP,
        lambda angle: cirq.ry(angle).controlled(),
        lambda angle: cirq.rx(angle).controlled(1, [0]),
    ],
    3: [lambda angle: cirq.CCX, lambda angle: cirq.CCZ**angle, lambda angle: cirq.CSWAP],
}

# pytest evaluates a string condition when the test starts, so this module need not import Keras.
requires_tensorflow_backend = pytest.mark.skipif(
    "__import__('keras').backend.backend() != 'tensorflow'", reason="requires Keras on TensorFlow"
)


def requires_module(module_name):
    """Return a marker that skips a test unless the module is installed."""
    is_missing = importlib.util.find_spec(module_name) is None
    return pytest.mark.skipif(is_missing, reason=f"requires {module_name}")


def _simulate_operations(operations, qubit_count):
    qubits = cirq.LineQubit.range(qubit_count)
    return cirq.Circuit(operations).final_state_vector(qubit_order=qubits, dtype=np.complex128)


def _simulate_parameterized_circuit(circuit, values):
    """Bind `values` to the symbols in natural order, and return the final state vector."""
    names = sorted(cirq.parameter_names(circuit), key=lambda name: (len(name), name))
    resolved = cirq.resolve_parameters(circuit, dict(zip(names, map(float, values), strict=True)))
    qubits = sorted(circuit.all_qubits())
    return resolved.final_state_vector(qubit_order=qubits, dtype=np.complex128)


def simulate_sample_state(encoding, x):
    """Simulate one sample under `encoding`: "dual", "single", "amplitude" or a Cirq circuit."""
    x = np.asarray(x, dtype=float)
    if not isinstance(encoding, str):
        return _simulate_parameterized_circuit(encoding, x)
    if encoding == "amplitude":
        amplitude_count = max(2, 2 ** int(np.ceil(np.log2(len(x)))))
        return np.pad(x, (0, amplitude_count - len(x))) / np.linalg.norm(x)
    gates_per_qubit = [cirq.ry] if encoding == "single" else [cirq.ry, cirq.rz]
    operations = []
    for index, angle in enumerate(2 * np.arcsin(np.sqrt(x))):
        qubit_index, gate_index = divmod(index, len(gates_per_qubit))
        operations.append(gates_per_qubit[gate_index](angle).on(cirq.LineQubit(qubit_index)))
    return _simulate_operations(operations, qubit_count=qubit_index + 1)


def simulate_class_state(ansatz, angles, qubit_count):
    """Simulate `ansatz`: a string of the layer types S, D and E, or a Cirq circuit."""
    if not isinstance(ansatz, str):
        return _simulate_parameterized_circuit(ansatz, angles)
    remaining_angles = map(float, angles)
    qubits = cirq.LineQubit.range(qubit_count)
    operations = []
    for layer_type in ansatz:
        if layer_type == "S":
            for qubit in qubits:
                operations.append(cirq.ry(next(remaining_angles)).on(qubit))
                operations.append(cirq.rz(next(remaining_angles)).on(qubit))
        elif layer_type == "D":
            for pair in itertools.pairwise(qubits):
                operations.append(cirq.YY(*pair) ** (next(remaining_angles) / np.pi))
                operations.append(cirq.ZZ(*pair) ** (next(remaining_angles) / np.pi))
        elif layer_type == "E":
            for pair in itertools.pairwise(qubits):
                operations.append(cirq.ry(next(remaining_angles)).controlled().on(*pair))
                operations.append(cirq.rz(next(remaining_angles)).controlled().on(*pair))
    return _simulate_operations(operations, qubit_count)


def compute_fidelities(encoding, ansatz, x, angles):
    """Compute the highest fidelity among each class's states, shaped (samples, classes)."""
    samples = np.array([simulate_sample_state(encoding, row) for row in x])
    qubit_count = samples.shape[1].bit_length() - 1
    states = [
        [simulate_class_state(ansatz, state_angles, qubit_count) for state_angles in class_angles]
        for class_angles in angles
    ]
    overlaps = np.einsum("bi,csi->bcs", samples.conj(), np.array(states))
    return (np.abs(overlaps) ** 2).max(axis=2)


def compute_ancilla_fidelity(circuit):
    """Compute 2 P(0) - 1 for the qubit that a SWAP-test circuit measures in its last moment."""
    (ancilla,) = circuit[-1].qubits
    qubit_order = [ancilla, *sorted(circuit.all_qubits() - {ancilla})]
    state = circuit[:-1].final_state_vector(qubit_order=qubit_order, dtype=np.complex128)
    zero_probability = np.sum(np.abs(state[: len(state) // 2]) ** 2)
    return 2 * zero_probability - 1


def compute_finite_differences(function, point, step=1e-5):
    """Estimate the gradient of a scalar `function` at `point` by central differences."""
    point = np.asarray(point, dtype=float)
    offsets = step * np.eye(point.size).reshape(-1, *point.shape)
    differences = [function(point + offset) - function(point - offset) for offset in offsets]
    return np.reshape(differences, point.shape) / (2 * step)


def build_random_layer(rng, feature_count, classes=2, **options):
    """Build a `SwapTestPQC` whose angles are uniform in [-pi, pi)."""
    layer = qck.layers.SwapTestPQC(classes, **options)
    layer.build((None, feature_count))
    layer.ansatz.angles.assign(rng.uniform(-np.pi, np.pi, layer.ansatz.angles.shape))
    return layer


def _compute_autodiff_gradients(function, *arguments):
    """Differentiate a scalar `function` in each argument, with the backend's own autodiff."""
    import keras

    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(arguments)
            output = function(*arguments)
        return tape.gradient(output, arguments)
    if keras.backend.backend() == "torch":
        import torch

        arguments = [argument.requires_grad_() for argument in arguments]
        return torch.autograd.grad(function(*arguments), arguments, create_graph=True)
    import jax

    return jax.jit(jax.grad(function, range(len(arguments))))(*arguments)


def _compute_weighted_sum(layer, upstream, x, angles):
    """Compute sum(upstream * layer(x)), with `angles` in place of the ansatz's weight."""
    import keras

    with keras.StatelessScope([(layer.ansatz.angles, angles)]):
        return keras.ops.sum(keras.ops.convert_to_tensor(upstream, layer.dtype) * layer(x))


def compute_gradients(layer, x, upstream):
    """Differentiate sum(upstream * layer(x)) with respect to `x` and the ansatz's angles."""
    from keras import ops

    results = _compute_autodiff_gradients(
        lambda inputs, angles: _compute_weighted_sum(layer, upstream, inputs, angles),
        ops.convert_to_tensor(np.asarray(x, layer.dtype)),
        ops.convert_to_tensor(layer.ansatz.angles.numpy()),
    )
    return [ops.convert_to_numpy(result) for result in results]


def compute_hessian_row_sums(layer, x):
    """Sum the rows of the Hessian of sum(layer(x)) with respect to the ansatz's angles."""
    from keras import ops

    inputs = ops.convert_to_tensor(np.asarray(x, layer.dtype))

    def sum_outputs(angles):
        return _compute_weighted_sum(layer, 1.0, inputs, angles)

    def sum_gradient(angles):
        return ops.sum(_compute_autodiff_gradients(sum_outputs, angles)[0])

    current_angles = ops.convert_to_tensor(layer.ansatz.angles.numpy())
    (row_sums,) = _compute_autodiff_gradients(sum_gradient, current_angles)
    return ops.convert_to_numpy(row_sums)


def generate_random_circuit(
    rng,
    qubit_count,
    gate_count,
    prefix,
    symbol_count,
    adjacent_qubits_only=False,
    three_qubit=False,
):
    """Generate a circuit of mixed gates, with repeated symbols, sums of symbols and fixed gates."""
    qubits = cirq.LineQubit.range(qubit_count)
    symbols = sympy.symbols(f"{prefix}:{symbol_count}")
    circuit = cirq.Circuit()
    # These initial rotations use every qubit and every symbol at least once.
    for index in range(max(qubit_count, symbol_count)):
        rotation = cirq.ry if index < qubit_count else cirq.rx
        circuit.append(rotation(symbols[index % symbol_count]).on(qubits[index % qubit_count]))
    max_arity = 3 if three_qubit else 2
    for _ in range(gate_count):
        arity = min(qubit_count, rng.integers(1, max_arity + 1))
        candidates = qubits
        if adjacent_qubits_only:
            start = rng.integers(qubit_count - arity + 1)
            candidates = qubits[start : start + arity]
        first, second = (symbols[index] for index in rng.integers(symbol_count, size=2))
        expressions = [first, -0.5 * first, 0.7 * first + second + 0.2]
        angle = expressions[rng.integers(len(expressions))]
        factories = _GATE_FACTORIES[arity]
        gate = factories[rng.integers(len(factories))](angle)
        targets = [candidates[index] for index in rng.permutation(len(candidates))[:arity]]
        circuit.append(gate.on(*targets))
    return circuit
