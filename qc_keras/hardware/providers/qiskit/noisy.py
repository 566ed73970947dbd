"""A routed circuit under the errors that Aer derives from a device's calibration."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
from qiskit.circuit import Gate, ParameterExpression
from qiskit.transpiler import Target

from qc_keras.circuits.contraction import transfer
from qc_keras.circuits.contraction.transfer import Transfer
from qc_keras.hardware.providers.qiskit.routing import RoutedCircuit, get_error_rate

_Y_GENERATOR = np.array([[0, -0.5j], [0.5j, 0]])
_Z_GENERATOR = np.diag([0.5, -0.5])
#: For each gate with angles: the generator and the parameter index of each rotation, in time order.
_ROTATIONS = {
    "rz": [(_Z_GENERATOR, 0)],
    "u1": [(_Z_GENERATOR, 0)],
    "u3": [(_Z_GENERATOR, 2), (_Y_GENERATOR, 0), (_Z_GENERATOR, 1)],
}


def supports_exact_noise(routed: RoutedCircuit) -> bool:
    """Check that every gate with a symbolic angle is one that `_convert_gate` decomposes."""
    return all(
        gate.name in (*_ROTATIONS, "u2") for gate in routed.circuit.data if gate.is_parameterized()
    )


def compute_gate_error(target: Target, name: str, qubits: tuple[int, ...]) -> np.ndarray:
    """Compose depolarizing noise and relaxation, so that they add up to the calibrated error.

    Aer builds the same channels from circuits, which takes seconds.
    """
    duration = getattr(target[name].get(qubits), "duration", None) or 0
    properties = target.qubit_properties
    lifetimes = [
        (properties[qubit].t1, properties[qubit].t2) if properties else (None, None)
        for qubit in qubits
    ]
    relaxations = [transfer.build_relaxation(duration, t1, t2) for t1, t2 in lifetimes]
    decay = functools.reduce(np.kron, relaxations)
    dimension = 2 ** len(qubits)
    max_error = dimension / (dimension + 1)
    decay_fidelity = (np.trace(decay) / dimension + 1) / (dimension + 1)
    error = min(get_error_rate(target, name, qubits), max_error)
    if error <= 1 - decay_fidelity:
        return decay
    remainder = (error - 1 + decay_fidelity) * (dimension - 1) / (dimension * decay_fidelity - 1)
    return decay @ transfer.build_depolarizing(min(remainder, max_error), len(qubits))


def get_readout_error_rates(target: Target, qubits: Sequence[int]) -> list[list[float]]:
    """Return each qubit's two readout error rates, which are equal in Aer's model."""
    return [[get_error_rate(target, "measure", (qubit,))] * 2 for qubit in qubits]


def build_noisy_transfers(
    routed: RoutedCircuit,
    target: Target,
    symbols: Sequence[str],
    scale: float = 1,
    over_rotation: float = 0,
) -> list[Transfer]:
    """Build each gate and then its error, on physical qubits. `symbols` orders the angles."""
    symbol_indices = {name: index for index, name in enumerate(symbols)}
    errors = {
        (name, qubits): transfer.repeat_channel(compute_gate_error(target, name, qubits), scale)
        for name, qubits in set(routed.physical_gates)
        if name != "measure"
    }
    transfers: list[Transfer] = []
    for instruction, (name, qubits) in zip(routed.circuit.data, routed.physical_gates, strict=True):
        if name != "measure":
            # Qiskit's first qubit is the least significant.
            transfers += _convert_gate(
                instruction.operation, qubits[::-1], symbol_indices, scale * over_rotation
            )
            transfers.append(Transfer(errors[name, qubits], qubits))
    return transfers


def _convert_gate(
    gate: Gate, qubits: tuple[int, ...], symbol_indices: dict[str, int], over_rotation: float
) -> Iterator[Transfer]:
    name = gate.name
    angles = gate.params
    if name == "u2":
        name = "u3"
        angles = [np.pi / 2, *angles]
    if name not in _ROTATIONS:
        yield Transfer(transfer.apply_over_rotation(gate.to_matrix(), over_rotation), qubits)
        return
    for generator, index in _ROTATIONS[name]:
        coefficients, offset = _get_linear_form(angles[index], symbol_indices)
        # A rotation about Z is only a change of frame, so it has no over-rotation.
        factor = 1 if generator is _Z_GENERATOR else 1 + over_rotation
        yield from transfer.build_rotation(factor * generator, qubits, coefficients, offset)


def _get_linear_form(
    angle: float | ParameterExpression, symbol_indices: dict[str, int]
) -> tuple[dict[int, float], float]:
    """Return the coefficient of each symbol, and the constant term."""
    if not isinstance(angle, ParameterExpression):
        return {}, float(angle)
    symbols = sorted(angle.parameters, key=lambda symbol: symbol.name)
    coefficients = {
        symbol_indices[symbol.name]: float(angle.gradient(symbol)) for symbol in symbols
    }
    return coefficients, float(angle.bind(dict.fromkeys(symbols, 0)))
