"""What a circuit may contain if it prepares a state: an encoding, an ansatz or a sample."""

import cirq


def drop_final_measurements(circuit: cirq.AbstractCircuit) -> cirq.AbstractCircuit:
    """Remove each measurement that no gate follows on its qubits. Those qubits remain."""
    if not any(map(_is_basis_measurement, circuit.all_operations())):
        return circuit
    later_qubits: set[cirq.Qid] = set()
    moments = []
    for moment in reversed(circuit.moments):
        operations = [
            operation
            for operation in moment
            if not (_is_basis_measurement(operation) and later_qubits.isdisjoint(operation.qubits))
        ]
        later_qubits.update(qubit for operation in operations for qubit in operation.qubits)
        if operations:
            moments.append(cirq.Moment(operations))
    result = cirq.Circuit(reversed(moments))
    for qubit in sorted(circuit.all_qubits() - later_qubits):
        result.append(cirq.identity_each(qubit))
    return result


def describe_non_unitary(operation: cirq.Operation) -> str:
    """Say why `operation` cannot be part of a state preparation, to follow its name."""
    if cirq.control_keys(operation):
        return "is not a unitary gate: classical control is not supported."
    if cirq.is_measurement(operation):
        return (
            "is a measurement, not a unitary gate. A circuit that prepares a state may only end in"
            " measurements in the computational basis; a mid-circuit measurement is not supported."
        )
    if isinstance(operation.gate, cirq.ResetChannel):
        return "is not a unitary gate: a reset is not supported. Use a new qubit instead."
    return "is not a unitary gate. To add noise, pass a noise model to the engine."


def _is_basis_measurement(operation: cirq.Operation) -> bool:
    return isinstance(operation.gate, cirq.MeasurementGate)
