"""Converts a backend's gates, errors and lifetimes to and from JSON values, without its account."""

from typing import Any

from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.providers import BackendV2
from qiskit.transpiler import InstructionProperties, QubitProperties, Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from qc_keras.hardware.providers.qiskit.routing import ONE_QUBIT_GATES, TWO_QUBIT_GATES


def read_calibration(backend: BackendV2) -> dict[str, Any]:
    """Extract a backend's calibration. Saved models store these keys."""
    target = backend.target
    is_aer = isinstance(backend, AerSimulator)
    if is_aer and backend.options.noise_model not in (None, NoiseModel()):
        raise ValueError(
            "An AerSimulator's noise model need not be its calibration. Pass its"
            " `options.noise_model` or the backend that it was made from, or run it with"
            " engines.IBM(simulator)."
        )
    gates = {
        name: [_serialize_gate(qubits, properties) for qubits, properties in target[name].items()]
        for name in target.operation_names
        if name in ONE_QUBIT_GATES + TWO_QUBIT_GATES
    }
    if not gates.keys() & TWO_QUBIT_GATES and target.num_qubits > 1:
        raise ValueError(
            f"{backend.name} has none of the gates {', '.join(TWO_QUBIT_GATES)}. Describe it with"
            " noise.AllToAll."
        )
    qubits = target.qubit_properties
    return {
        "name": backend.name,
        "num_qubits": target.num_qubits,
        "qubits": qubits and [[qubit.t1, qubit.t2, qubit.frequency] for qubit in qubits],
        "dt": target.dt,
        "gates": dict(sorted(gates.items())),
    }


def as_target(calibration: dict[str, Any]) -> Target:
    qubit_properties = calibration["qubits"] and [
        QubitProperties(*qubit) for qubit in calibration["qubits"]
    ]
    target = Target(
        num_qubits=calibration["num_qubits"],
        dt=calibration["dt"],
        qubit_properties=qubit_properties,
    )
    for name, entries in calibration["gates"].items():
        # `qubits` is `None` for a gate that is available everywhere, which has no properties.
        properties = {
            qubits and tuple(qubits): qubits and InstructionProperties(duration, error)
            for qubits, error, duration in entries
        }
        target.add_instruction(get_standard_gate_name_mapping()[name], properties)
    return target


def _serialize_gate(
    qubits: tuple[int, ...] | None, properties: InstructionProperties | None
) -> list[object]:
    error = getattr(properties, "error", None)
    duration = getattr(properties, "duration", None)
    return [qubits and list(qubits), error, duration]
