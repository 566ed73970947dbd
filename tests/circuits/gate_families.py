"""Cirq's gate families, and seeded circuits that wrap them in controls and subcircuits."""

import cirq
import numpy as np
import pytest
import sympy


class TiltedRotation(cirq.EigenGate):
    """A user-defined rotation. Cirq's equality ignores `tilt`."""

    def __init__(self, tilt, exponent=1.0):
        super().__init__(exponent=exponent)
        self.tilt = tilt

    def _num_qubits_(self):
        return 1

    def _with_exponent(self, exponent):
        return TiltedRotation(self.tilt, exponent)

    def _eigen_components(self):
        eigenvector = np.array([np.cos(self.tilt), np.sin(self.tilt)])
        projector = np.outer(eigenvector, eigenvector)
        return [(0, projector), (1, np.eye(2) - projector)]


def _make_shifted_factory(gate_class):
    return lambda t, rng: gate_class(exponent=t, global_shift=rng.choice([0, -0.5, 0.3]))


def _make_pauli_interaction(t, rng):
    first, second = ([cirq.X, cirq.Y, cirq.Z][index] for index in rng.integers(3, size=2))
    is_inverted = rng.integers(2, size=2).astype(bool).tolist()
    return cirq.PauliInteractionGate(first, is_inverted[0], second, is_inverted[1], exponent=t)


_POWER_GATES = (
    *(cirq.XPowGate, cirq.YPowGate, cirq.ZPowGate, cirq.HPowGate, cirq.CZPowGate, cirq.CXPowGate),
    *(cirq.XXPowGate, cirq.YYPowGate, cirq.ZZPowGate, cirq.SwapPowGate, cirq.ISwapPowGate),
    *(cirq.CCXPowGate, cirq.CCZPowGate),
)

#: Each factory takes the gate's parameter `t`, a number or an expression, and a random generator.
FAMILIES = {
    **{gate_class.__name__: _make_shifted_factory(gate_class) for gate_class in _POWER_GATES},
    "rx": lambda t, rng: cirq.rx(t),
    "ry": lambda t, rng: cirq.ry(t),
    "rz": lambda t, rng: cirq.rz(t),
    "ms": lambda t, rng: cirq.ms(t),
    "givens": lambda t, rng: cirq.givens(t),
    "PauliInteraction": _make_pauli_interaction,
    "PhasedX": lambda t, rng: cirq.PhasedXPowGate(phase_exponent=t, exponent=0.3, global_shift=0.2),
    "PhasedX power": lambda t, rng: cirq.PhasedXPowGate(phase_exponent=0.2, exponent=t),
    "PhasedXZ": lambda t, rng: cirq.PhasedXZGate(
        x_exponent=t, z_exponent=0.4 * t, axis_phase_exponent=t + 0.1
    ),
    "PhasedISwap": lambda t, rng: cirq.PhasedISwapPowGate(phase_exponent=t, exponent=0.7 * t),
    "FSim": lambda t, rng: cirq.FSimGate(t, 0.5 * t),
    "PhasedFSim": lambda t, rng: cirq.PhasedFSimGate(t, 0.1, 0.4 * t, 0.2, t),
    "Diagonal": lambda t, rng: cirq.DiagonalGate([0.2, t, -t, 0.7]),
    "TwoQubitDiagonal": lambda t, rng: cirq.TwoQubitDiagonalGate([t, 0.3, 0.1, -t]),
    "ThreeQubitDiagonal": lambda t, rng: cirq.ThreeQubitDiagonalGate([t, *rng.normal(size=7)]),
    "PauliStringPhasor": lambda t, rng: cirq.PauliStringPhasorGate(
        cirq.DensePauliString("XY"), exponent_neg=t, exponent_pos=0.3 * t
    ),
    "PhaseGradient": lambda t, rng: cirq.PhaseGradientGate(num_qubits=2, exponent=t),
    "Parallel": lambda t, rng: cirq.ParallelGate(cirq.Y**t, 2),
    "BooleanHamiltonian": lambda t, rng: cirq.BooleanHamiltonianGate(["a", "b"], ["a ^ b"], 0.4),
    "sympy constant": lambda t, rng: cirq.rx(sympy.pi / 3),
    "Matrix": lambda t, rng: cirq.MatrixGate(cirq.testing.random_unitary(4, random_state=1)),
    "Clifford": lambda t, rng: cirq.SingleQubitCliffordGate.Y_sqrt,
    "DensePauliString": lambda t, rng: 1j * cirq.DensePauliString("ZX"),
    "QFT": lambda t, rng: cirq.QuantumFourierTransformGate(2),
    "Permutation": lambda t, rng: cirq.QubitPermutationGate([1, 2, 0]),
    "CSWAP": lambda t, rng: cirq.CSWAP,
    "user-defined": lambda t, rng: TiltedRotation(rng.uniform(0, 3), t),
}

QUBITS = cirq.LineQubit.range(4)
SYMBOLS = sympy.symbols("w:2")


def _add_random_controls(operation, idle_qubits, rng):
    controls = idle_qubits[: rng.integers(1, 3)]
    bits = rng.integers(2, size=len(controls))
    candidates = [bits.tolist(), bits.astype(bool).tolist(), cirq.SumOfProducts([bits.tolist()])]
    if len(controls) == 2:
        candidates += [cirq.SumOfProducts([[0, 1], [1, 0]]), [(0, 1), True]]
    control_values = candidates[rng.integers(len(candidates))]
    return cirq.ControlledOperation(controls, operation, control_values)


def _make_operation(family, angle, rng, is_controlled, is_subcircuit):
    """Apply one gate of `family` to random qubits."""
    gate = FAMILIES[family](angle, rng)
    qubits = [QUBITS[index] for index in rng.permutation(len(QUBITS))]
    operation = gate.on(*qubits[: gate.num_qubits()])
    if is_subcircuit:
        operation = cirq.CircuitOperation(cirq.FrozenCircuit(operation), repetitions=2)
    if is_controlled:
        operation = _add_random_controls(operation, qubits[gate.num_qubits() :], rng)
    return operation


def make_family_circuit(family, rng):
    """Apply `family` to a generic state, with and without symbols, controls and subcircuits."""
    first, second = SYMBOLS
    circuit = cirq.Circuit(
        [cirq.ry(first + qubit.x)(qubit), cirq.rz(second - qubit.x)(qubit)] for qubit in QUBITS
    )
    for angle in (0.7 * first - second + 0.2, float(rng.uniform(-3, 3))):
        for is_controlled in (False, True):
            is_subcircuit = rng.random() < 0.3
            circuit.append(_make_operation(family, angle, rng, is_controlled, is_subcircuit))
    return circuit


def simulate_state(circuit, values):
    """Simulate `circuit`, resolving gate by gate: Cirq misses some symbols in a whole circuit."""
    resolver = dict(zip(SYMBOLS, map(float, values), strict=True))
    unrolled = cirq.unroll_circuit_op(circuit, deep=True, tags_to_check=None)
    bound = cirq.Circuit(
        cirq.resolve_parameters(operation, resolver) for operation in unrolled.all_operations()
    )
    return bound.final_state_vector(qubit_order=QUBITS, dtype=np.complex128)


def assert_same_state(actual, expected):
    """Assert that two normalised state vectors are equal up to global phase."""
    assert abs(np.vdot(actual, expected)) == pytest.approx(1, abs=1e-9)
