"""Builds the Qiskit circuit of a fidelity test, in the gates and couplings of a noise model."""

import math
from collections.abc import Collection, Iterator, Mapping

import cirq
import networkx as nx
import sympy
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Gate, Measure, Parameter
from qiskit.transpiler import Target, TranspilerError

from qc_keras.circuits import FidelityCircuit
from qc_keras.circuits.generators import RotationGenerator, extract_generator
from qc_keras.circuits.importers.basic_gates import FIXED_GATES, ROTATION_FACTORIES
from qc_keras.circuits.importers.expansion import STANDARD_INSTRUCTIONS
from qc_keras.circuits.unitaries import is_equal_up_to_phase
from qc_keras.hardware.export.flat import evaluate_angle
from qc_keras.hardware.export.lowering import lower_operation
from qc_keras.hardware.providers.qiskit.routing import TWO_QUBIT_GATES, RoutedCircuit

#: The name and the qubits of a gate that has an error. `None` stands for all qubits.
type ErrorKey = tuple[str, tuple[int, ...] | None]


def _list_rotation_names() -> dict[RotationGenerator, str]:
    names: dict[RotationGenerator, str] = {}
    for name, make_gate in ROTATION_FACTORIES.items():
        extracted = extract_generator(make_gate(1.0))
        assert extracted is not None
        names.setdefault(extracted[0], name)  # RZ precedes P, whose generator is the same.
    return names


_ROTATION_NAMES = _list_rotation_names()
_FIXED_UNITARIES = {name: cirq.unitary(gate) for name, gate in FIXED_GATES.items()}


def transpile_test(
    circuit: FidelityCircuit, basis_gates: Collection[str], error_keys: Collection[ErrorKey]
) -> RoutedCircuit:
    """Translate the test to `basis_gates` with no optimisation, and route it on a device."""
    gates = {name: STANDARD_INSTRUCTIONS.get(name) for name in basis_gates}
    gates = {name: gate for name, gate in gates.items() if isinstance(gate, Gate)}
    noisy_names = {name for name, _ in error_keys}
    # Every model's basis has CX by default, which would bypass the errors of CZ or ECR.
    if noisy_names.intersection(TWO_QUBIT_GATES):
        for name in set(TWO_QUBIT_GATES) - noisy_names:
            gates.pop(name, None)
    pair_keys = [key for key in error_keys if STANDARD_INSTRUCTIONS[key[0]].num_qubits == 2]
    # `NoiseModel.from_backend` copies all the backend's instructions, and has errors by pair.
    is_device = "delay" in basis_gates and pair_keys and all(qubits for _, qubits in pair_keys)
    options: dict[str, object] = {"basis_gates": list(gates)}
    if is_device:
        graph = nx.Graph([qubits for _, qubits in pair_keys])
        options = {
            "target": _build_target(gates, pair_keys, max(graph) + 1),
            "initial_layout": _select_qubits(graph, circuit.num_qubits),
        }
    try:
        transpiled = transpile(
            _convert_test(circuit), optimization_level=0, seed_transpiler=0, **options
        )
    except TranspilerError as error:
        raise ValueError(
            f"Qiskit cannot transpile the test to the gates of `noise`, {list(gates)}. If the model"
            f" is from a backend, pass that backend instead. {error}"
        ) from error
    return RoutedCircuit(transpiled)


def _select_qubits(graph: nx.Graph, count: int) -> list[int]:
    """Select the first `count` qubits of the largest connected component."""
    component = max(nx.connected_components(graph), key=len)
    if len(component) < count:
        raise ValueError(
            f"The test needs {count} qubits, and the two-qubit errors of `noise` connect only"
            f" {len(component)} of its backend's."
        )
    return sorted(component)[:count]


def _build_target(
    gates: Mapping[str, Gate], pair_keys: Collection[ErrorKey], num_qubits: int
) -> Target:
    """Describe a device that has each two-qubit gate exactly where it has an error."""
    target = Target(num_qubits=num_qubits)
    single_qubits = dict.fromkeys((qubit,) for qubit in range(target.num_qubits))
    target.add_instruction(Measure(), single_qubits)
    for name, gate in gates.items():
        pairs = dict.fromkeys(qubits for key_name, qubits in pair_keys if key_name == name)
        if gate.num_qubits == 1 or pairs:
            target.add_instruction(gate, pairs or single_qubits)
    return target


def _convert_test(circuit: FidelityCircuit) -> QuantumCircuit:
    """Convert the literal test. Each gate keeps its name, because the errors are by name."""
    parameters = {symbol.name: Parameter(symbol.name) for symbol in circuit.symbols}
    (measurement,) = circuit.symbolic[-1].operations
    result = QuantumCircuit(circuit.num_qubits, len(measurement.qubits))
    for operation in circuit.symbolic[:-1].all_operations():
        for gate, qubits in _convert_operation(operation, parameters):
            result.append(gate, [qubit.x for qubit in qubits])
    result.measure([qubit.x for qubit in measurement.qubits], result.clbits)
    return result


def _convert_operation(
    operation: cirq.Operation, parameters: Mapping[str, Parameter]
) -> Iterator[tuple[Gate, tuple[cirq.Qid, ...]]]:
    gate = _find_fixed_gate(operation) or _find_rotation(operation, parameters)
    if gate is not None:
        yield gate, operation.qubits
        return
    for lowered in lower_operation(operation):
        yield from _convert_operation(lowered, parameters)


def _find_fixed_gate(operation: cirq.Operation) -> Gate | None:
    if cirq.is_parameterized(operation) or isinstance(operation.gate, cirq.Rx | cirq.Ry | cirq.Rz):
        return None
    matrix = cirq.unitary(operation)
    for name, unitary in _FIXED_UNITARIES.items():
        if unitary.shape == matrix.shape and is_equal_up_to_phase(unitary, matrix):
            return STANDARD_INSTRUCTIONS[name]
    return None


def _find_rotation(operation: cirq.Operation, parameters: Mapping[str, Parameter]) -> Gate | None:
    extracted = extract_generator(operation.gate)
    if extracted is None or extracted[0] not in _ROTATION_NAMES:
        return None
    generator, exponent = extracted
    name = _ROTATION_NAMES[generator]
    if name == "rz" and not generator.gate.global_shift:
        name = "p"
    pi = sympy.pi if isinstance(exponent, sympy.Expr) else math.pi
    return STANDARD_INSTRUCTIONS[name].base_class(evaluate_angle(exponent * pi, parameters))
