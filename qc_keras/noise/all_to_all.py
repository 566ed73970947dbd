"""The noise of a device with all-to-all connectivity, described by three error rates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cirq
import numpy as np
import sympy

from qc_keras.circuits import FidelityCircuit
from qc_keras.circuits.contraction import transfer
from qc_keras.circuits.contraction.transfer import NoisyCircuit, Transfer
from qc_keras.circuits.rotations import split_linear_expression
from qc_keras.hardware.export.device_circuit import build_device_circuit
from qc_keras.hardware.export.instructions import Instruction
from qc_keras.hardware.readout import compute_expected_scores, scale_readout_error_rates
from qc_keras.noise.base import Noise
from qc_keras.utils.validation import validate_range

#: The `one_qubit`, `two_qubit` and `readout` error rates of published devices.
PRESETS = {
    # Wright et al., "Benchmarking an 11-qubit quantum computer", Nature Communications, 2019.
    "ionq-2019": (0.005, 0.025, 0.007),
    # IonQ Aria's average fidelities on Azure Quantum's page "IonQ provider", as of 2024.
    "ionq-aria": (0.0005, 0.004, 0.0039),
}

_ROTATION_GENERATORS = {
    "rx": cirq.unitary(cirq.X) / 2,
    "ry": cirq.unitary(cirq.Y) / 2,
    "rz": cirq.unitary(cirq.Z) / 2,
    "rzz": np.kron(cirq.unitary(cirq.Z), cirq.unitary(cirq.Z)) / 2,
}
_FIXED_UNITARIES = {"h": cirq.unitary(cirq.H), "cx": cirq.unitary(cirq.CNOT)}


@dataclass(repr=False)
class AllToAll(Noise):
    """Applies depolarising noise after each gate that the IonQ engine would send.

    RZ is only a change of frame, and has no error. Readout errors are not corrected.

    Args:
        one_qubit: One minus the average fidelity of a one-qubit gate.
        two_qubit: One minus the average fidelity of a two-qubit gate.
        readout: The probability that a measured bit is flipped.
        over_rotation: Every gate except RZ rotates further by this fraction of its angle.

    Raises:
        ValueError: An error rate is out of range.
    """

    one_qubit: float = 0
    two_qubit: float = 0
    readout: float = 0
    over_rotation: float = 0

    def __post_init__(self) -> None:
        self.one_qubit = validate_range("one_qubit", self.one_qubit, 0, 0.5)
        self.two_qubit = validate_range("two_qubit", self.two_qubit, 0, 0.75)
        self.readout = validate_range("readout", self.readout, 0, 0.5)
        self.over_rotation = validate_range("over_rotation", self.over_rotation, -1, 1)
        rates = (self.one_qubit, self.two_qubit, self.readout, self.over_rotation)
        self.name = "all-to-all:" + ",".join(f"{rate:g}" for rate in rates)

    def build_noisy_circuit(self, circuit: FidelityCircuit, scale: float) -> NoisyCircuit:
        device_circuit = build_device_circuit(circuit)
        symbol_indices = {symbol.name: index for index, symbol in enumerate(circuit.symbols)}
        channels_by_width = {
            1: transfer.repeat_channel(transfer.build_depolarizing(self.one_qubit, 1), scale),
            2: transfer.repeat_channel(transfer.build_depolarizing(self.two_qubit, 2), scale),
        }
        transfers: list[Transfer] = []
        for step in device_circuit.instructions:
            if step.name == "rz":
                transfers += _build_gate_transfers(step, symbol_indices, over_rotation=0)
            elif step.name != "measure":
                transfers += _build_gate_transfers(step, symbol_indices, scale * self.over_rotation)
                transfers.append(Transfer(channels_by_width[len(step.qubits)], step.qubits))

        _, measured_qubits = device_circuit.measurements[0]
        error_rates = scale_readout_error_rates([[self.readout, self.readout]], scale)
        error_rates *= len(measured_qubits)
        scores = compute_expected_scores(circuit.test, measured_qubits, error_rates)
        return NoisyCircuit(transfers, scores)

    def get_config(self) -> dict[str, Any]:
        return {
            "one_qubit": self.one_qubit,
            "two_qubit": self.two_qubit,
            "readout": self.readout,
            "over_rotation": self.over_rotation,
        }


def _build_gate_transfers(
    step: Instruction, symbol_indices: Mapping[str, int], over_rotation: float
) -> list[Transfer]:
    """Build the transfers of one gate, with its angle multiplied by `1 + over_rotation`."""
    if step.angle is None:
        matrix = transfer.apply_over_rotation(_FIXED_UNITARIES[step.name], over_rotation)
        return [Transfer(matrix, step.qubits)]
    coefficients_by_name, offset = split_linear_expression(sympy.S(step.angle))
    coefficients = {symbol_indices[name]: value for name, value in coefficients_by_name.items()}
    generator = (1 + over_rotation) * _ROTATION_GENERATORS[step.name]
    return transfer.build_rotation(generator, step.qubits, coefficients, offset)
