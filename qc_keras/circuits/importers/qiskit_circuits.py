"""Converts a Qiskit circuit to Cirq, with its parameters, layout and final measurements."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import cirq
import sympy
from qiskit import QuantumCircuit

from qc_keras.circuits.importers.basic_gates import convert_gate
from qc_keras.circuits.importers.expansion import Step, expand_circuit
from qc_keras.circuits.importers.layout import undo_layout
from qc_keras.circuits.program import get_natural_sort_key


def convert_circuit(
    circuit: QuantumCircuit,
    parameter_order: Sequence[str] | None = None,
    qubit_indices: Sequence[int] | None = None,
) -> cirq.Circuit:
    """Convert `circuit` up to global phase.

    Args:
        circuit: Any Qiskit circuit.
        parameter_order: The names of the parameters, in the order that the symbols must sort in.
            By default, the order of `circuit.parameters`.
        qubit_indices: The index of the line qubit for each of `circuit.qubits`. By default, its
            position.
    """
    symbols = _make_symbols(parameter_order or [parameter.name for parameter in circuit.parameters])
    qubits = [cirq.LineQubit(index) for index in qubit_indices or range(circuit.num_qubits)]
    steps, measured_indices = _split_measurements(expand_circuit(circuit))
    _check_parameters_used(steps, symbols)
    operations = convert_steps(steps, qubits, symbols)
    output_qubits = dict(enumerate(qubits))
    if circuit.layout is not None:
        operations, output_qubits = undo_layout(operations, circuit)

    result = cirq.Circuit(operations)
    idle_qubits = set(output_qubits.values()) - result.all_qubits()
    result.append(cirq.I.on_each(sorted(idle_qubits)))
    measured_qubits = [output_qubits[index] for index in measured_indices if index in output_qubits]
    result.append(_build_measurements(measured_qubits))
    return result


def convert_steps(
    steps: Iterable[Step], qubits: Sequence[cirq.Qid], symbols: Mapping[str, sympy.Symbol]
) -> list[cirq.Operation]:
    """Convert gates and resets. A reset of a qubit that is still in |0> is omitted."""
    operations = []
    used_indices: set[int] = set()
    for step in steps:
        targets = [qubits[index] for index in step.qubits]
        if step.name == "reset":
            if used_indices.issuperset(step.qubits):
                operations.append(cirq.reset(*targets))
        elif step.name != "global_phase":
            used_indices.update(step.qubits)
            gates = convert_gate(step.name, step.parameters, symbols)
            operations += [gate.on(*targets) for gate in gates]
    return operations


def collect_parameter_names(steps: Iterable[Step]) -> set[str]:
    """Collect the names of the parameters that affect more than the global phase."""
    return {
        parameter.name
        for step in steps
        if step.qubits
        for angle in step.parameters
        for parameter in getattr(angle, "parameters", ())
    }


def _make_symbols(names: Sequence[str]) -> dict[str, sympy.Symbol]:
    """Make a symbol for each name, such that the symbols' natural order is that of `names`."""
    if list(names) == sorted(names, key=get_natural_sort_key):
        return {name: sympy.Symbol(name) for name in names}
    return {name: sympy.Symbol(f"{index}_{name}") for index, name in enumerate(names)}


def _check_parameters_used(steps: list[Step], symbols: Mapping[str, sympy.Symbol]) -> None:
    unused_names = symbols.keys() - collect_parameter_names(steps)
    if unused_names:
        raise ValueError(
            f"The parameter {min(unused_names)} is not used by any gate. Remove it, or bind it."
        )


def _split_measurements(steps: list[Step]) -> tuple[list[Step], list[int]]:
    """Return the other steps, and the qubit that each classical bit holds at the end."""
    other_steps = []
    qubits_by_bit = {}
    measured_indices: set[int] = set()
    for step in steps:
        if step.name == "measure":
            qubits_by_bit[step.bits[0]] = step.qubits[0]
            measured_indices.update(step.qubits)
        elif measured_indices.isdisjoint(step.qubits):
            other_steps.append(step)
        else:
            raise ValueError(
                f"The instruction {step.name!r} follows a measurement of qubit"
                f" {min(measured_indices.intersection(step.qubits))}. A mid-circuit measurement is"
                " not supported; only final measurements are."
            )
    return other_steps, [qubits_by_bit[bit] for bit in sorted(qubits_by_bit)]


def _build_measurements(qubits: Sequence[cirq.Qid]) -> list[cirq.Moment]:
    """Measure `qubits` with the key "m". Repeated qubits get the keys "m1", "m2" and so on."""
    counts = Counter(qubits)
    moments = []
    for repetition in range(max(counts.values(), default=0)):
        targets = [qubit for qubit, count in counts.items() if count > repetition]
        moments.append(cirq.Moment(cirq.measure(*targets, key=f"m{repetition or ''}")))
    return moments
