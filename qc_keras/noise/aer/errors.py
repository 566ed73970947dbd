"""Converts the errors of an Aer `NoiseModel` to JSON values. Saved models store their keys."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from qiskit.circuit import Delay, Instruction
from qiskit.quantum_info import Pauli
from qiskit_aer.noise import NoiseModel

from qc_keras.circuits.contraction import transfer
from qc_keras.circuits.importers.expansion import STANDARD_INSTRUCTIONS
from qc_keras.utils import private_api

_RESET_OPERATORS = np.array([[[1, 0], [0, 0]], [[0, 1], [0, 0]]])


def read_errors(model: NoiseModel) -> dict[str, Any]:
    """Read the model's basis gates and errors.

    Returns:
        `basis_gates`; `gate_errors`, each a name, qubits and a Pauli transfer matrix; and
        `readout_errors`, each a qubit and its two error rates. `None` stands for all qubits.

    Raises:
        ValueError: A part of the model could not take effect.
    """
    _check_noise_passes(model)
    gate_errors = []
    readout_errors = []
    for error in model.to_dict()["errors"]:
        qubits = (
            [int(qubit) for qubit in error["gate_qubits"][0]] if "gate_qubits" in error else None
        )
        if error["type"] == "roerror":
            readout_errors.append([qubits and qubits[0], _read_readout_rates(error, qubits)])
        else:
            (name,) = error["operations"]
            gate_errors.append([name, qubits, _compute_transfer_matrix(error, name).tolist()])
    return {
        "basis_gates": model.basis_gates,
        "gate_errors": gate_errors,
        "readout_errors": readout_errors,
    }


def _check_noise_passes(model: NoiseModel) -> None:
    """Allow only the pass that `NoiseModel.from_backend` adds: a test circuit has no delays."""
    for noise_pass, operation_types in private_api.get_aer_noise_passes(model):
        if operation_types != (Delay,):
            raise ValueError(
                "`noise` must have only quantum errors and readout errors. Received a model with"
                f" the transpiler pass {type(noise_pass).__name__}."
            )


def _read_readout_rates(error: Mapping[str, Any], qubits: list[int] | None) -> list[float]:
    probabilities = np.array(error["probabilities"])
    if len(probabilities) != 2:
        raise ValueError(
            "Each readout error of `noise` must be on one qubit, because Qiskit measures qubits"
            f" separately and Aer would ignore it. Received an error on the qubits {qubits}."
        )
    return [probabilities[0, 1].item(), probabilities[1, 0].item()]


def _compute_transfer_matrix(error: Mapping[str, Any], gate_name: str) -> np.ndarray:
    """Compute the channel of an error. Its first qubit is the most significant."""
    gate = STANDARD_INSTRUCTIONS.get(gate_name)
    if gate is None or not gate.num_qubits:
        raise ValueError(
            "Each error of `noise` must be on one of Qiskit's standard gates, because a test"
            f" circuit has no other gates and no labels. Received an error on {gate_name!r}."
        )
    channels = [_convert_circuit(circuit, gate) for circuit in error["instructions"]]
    if error["type"] == "qerror":
        return np.tensordot(error["probabilities"], channels, axes=1)
    # In a Pauli-Lindblad error, each Pauli operator occurs independently.
    matrix = np.eye(4**gate.num_qubits)
    for rate, channel in zip(error["rates"], channels, strict=True):
        probability = (1 - np.exp(-2 * rate)) / 2
        matrix = (1 - probability) * matrix + probability * channel @ matrix
    return matrix


def _convert_circuit(instructions: Sequence[Mapping[str, Any]], gate: Instruction) -> np.ndarray:
    """Convert one circuit of the error of `gate` to a transfer matrix."""
    matrix = np.eye(4**gate.num_qubits)
    for instruction in instructions:
        qubits = tuple(instruction["qubits"])
        if max(qubits) >= gate.num_qubits:
            raise ValueError(f"An error of `noise` has more qubits than its gate {gate.name!r}.")
        operators = _get_kraus_operators(instruction).astype(complex)
        matrix = _embed_channel(operators.tobytes(), qubits, gate.num_qubits) @ matrix
    return matrix


def _get_kraus_operators(instruction: Mapping[str, Any]) -> np.ndarray:
    name = instruction["name"]
    parameters = tuple(instruction.get("params", ()))
    if name in ("kraus", "unitary"):
        return np.array(parameters)
    return _get_named_operators(name, parameters)


@functools.lru_cache(maxsize=1024)
def _get_named_operators(name: str, parameters: tuple) -> np.ndarray:
    if name == "reset":
        return _RESET_OPERATORS
    if name == "pauli":
        return Pauli(*parameters).to_matrix()[None]
    if not hasattr(STANDARD_INSTRUCTIONS.get(name), "__array__"):
        raise ValueError(
            "An error of `noise` must consist of standard gates, resets and Kraus operators."
            f" Received the instruction {name!r}."
        )
    return STANDARD_INSTRUCTIONS[name].base_class(*parameters).to_matrix()[None]


@functools.lru_cache(maxsize=1024)
def _embed_channel(operator_bytes: bytes, qubits: Sequence[int], width: int) -> np.ndarray:
    """Convert Kraus operators on `qubits`, in Qiskit's order, to a channel on `width` qubits."""
    dimension = 2 ** len(qubits)
    operators = np.frombuffer(operator_bytes, complex).reshape(-1, dimension, dimension)
    other_qubits = [qubit for qubit in range(width) if qubit not in qubits]
    identity = np.eye(4 ** len(other_qubits))
    matrix = np.kron(transfer.convert_kraus_operators(list(operators)), identity)
    axes = np.argsort([*reversed(qubits), *other_qubits])
    tensor = matrix.reshape((4, 4) * width).transpose(*axes, *(axes + width))
    return tensor.reshape(matrix.shape)
