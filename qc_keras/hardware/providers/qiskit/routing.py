"""Places copies of a circuit on the best qubits of a device, in its native gates."""

import functools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import networkx as nx
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import Gate, Parameter
from qiskit.transpiler import (
    InstructionProperties,
    Target,
    TranspilerError,
    generate_preset_pass_manager,
)

from qc_keras.hardware.export.flat import CircuitSize, FlatCircuit, evaluate_angle
from qc_keras.hardware.export.instructions import decompose_rzz
from qc_keras.hardware.export.qasm import assign_identifiers

ONE_QUBIT_GATES = ("rz", "sx", "x", "u1", "u2", "u3", "measure", "reset")
TWO_QUBIT_GATES = ("cz", "ecr", "cx")
#: A further copy may have this multiple of the best copy's error, or this error per qubit.
_MAX_ERROR_RATIO = 2.0
_MAX_ERROR_PER_QUBIT = 0.02
#: Assumed for a gate with no calibration while others of its type have one, so it is used last.
_UNCALIBRATED_ERROR = 0.5


@dataclass(frozen=True, eq=False)
class RoutedCircuit:
    """A circuit on physical qubits, as wide as the device."""

    circuit: QuantumCircuit

    @property
    def physical_gates(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        """The name and the physical qubits of each gate."""
        indices = {qubit: index for index, qubit in enumerate(self.circuit.qubits)}
        for gate in self.circuit.data:
            yield gate.name, tuple(indices[qubit] for qubit in gate.qubits)

    @property
    def qubits(self) -> list[int]:
        return sorted({qubit for _, qubits in self.physical_gates for qubit in qubits})

    @functools.cached_property
    def measured(self) -> list[int]:
        """The physical qubit of each measured bit."""
        find_bit = self.circuit.find_bit
        measurements = [gate for gate in self.circuit.data if gate.name == "measure"]
        measurements.sort(key=lambda gate: find_bit(gate.clbits[0]).index)
        return [find_bit(gate.qubits[0]).index for gate in measurements]

    @functools.cached_property
    def size(self) -> CircuitSize:
        return CircuitSize.from_operands(
            len(self.qubits), (qubits for _, qubits in self.physical_gates)
        )

    def estimate_error(self, target: Target) -> float:
        """Estimate the probability of at least one error from the device's calibration."""
        return 1 - math.prod(1 - get_error_rate(target, *gate) for gate in self.physical_gates)


def get_error_rate(target: Target, name: str, qubits: tuple[int, ...]) -> float:
    """Return a gate's calibrated error rate, or 0 if it has none."""
    return getattr(target[name].get(qubits), "error", None) or 0.0


def to_qiskit(flat: FlatCircuit) -> QuantumCircuit:
    input_names, register_names = assign_identifiers(flat)
    parameters = {symbol: Parameter(name) for symbol, name in input_names.items()}
    registers = [
        ClassicalRegister(len(qubits), name)
        for (_, qubits), name in zip(flat.measurements, register_names, strict=True)
    ]
    circuit = QuantumCircuit(QuantumRegister(len(flat.qubits), "q"), *registers)
    clbits = iter(circuit.clbits)
    for name, qubits, angle in decompose_rzz(flat.instructions):
        if name == "measure":
            circuit.measure(*qubits, next(clbits))
        elif angle is None:
            getattr(circuit, name)(*qubits)
        else:
            getattr(circuit, name)(evaluate_angle(angle, parameters), *qubits)
    return circuit


def route(
    circuit: QuantumCircuit, target: Target, device_name: str, max_copies: int = 1
) -> list[RoutedCircuit]:
    """Route copies of a circuit, best first. An idle qubit separates copies that entangle."""
    width = circuit.num_qubits
    device_width = target.num_qubits or width
    if width > device_width:
        raise ValueError(f"The circuit needs {width} qubits, and {device_name} has {device_width}.")
    if target.build_coupling_map() is None:
        return [_transpile(circuit, target, range(device_width), target)]
    target = _build_routing_target(target)
    is_entangling = bool(circuit.num_nonlocal_gates())

    def find_region(graph: nx.Graph) -> list[int]:
        if not is_entangling:
            return sorted(graph)
        return sorted(max(nx.connected_components(graph), key=len, default=()))

    available = _build_working_graph(target, _UNCALIBRATED_ERROR)
    if len(find_region(available)) < width:
        available = _build_working_graph(target, 1)
        max_copies = 1
    copies: list[RoutedCircuit] = []
    while len(copies) < max_copies:
        region = find_region(available)
        if len(region) < max(width, 1):
            break
        subtarget = restrict_target(target, region, target.operation_names)
        routed = _transpile(circuit, subtarget, region, target)
        if copies:
            best_error = copies[0].estimate_error(target)
            max_error = max(_MAX_ERROR_RATIO * best_error, _MAX_ERROR_PER_QUBIT * width)
            if routed.estimate_error(target) > max_error:
                break
        copies.append(routed)
        neighbors = nx.node_boundary(available, routed.qubits) if is_entangling else ()
        available.remove_nodes_from([*routed.qubits, *neighbors])
    if not copies:
        raise ValueError(
            f"The circuit needs {width} qubits, and {device_name} has only"
            f" {len(find_region(available))} that work and are connected."
        )
    return copies


def restrict_target(target: Target, qubits: Sequence[int], gate_names: Collection[str]) -> Target:
    """Keep the named gates where they work on `qubits`, and renumber those qubits from 0."""
    indices = {qubit: index for index, qubit in enumerate(qubits)}
    qubit_properties = target.qubit_properties and [
        target.qubit_properties[qubit] for qubit in qubits
    ]
    subtarget = Target(num_qubits=len(qubits), dt=target.dt, qubit_properties=qubit_properties)
    for name in sorted(set(gate_names) & set(target.operation_names)):
        properties = {
            tuple(indices[qubit] for qubit in operands): calibration
            for operands, calibration in target[name].items()
            if indices.keys() >= set(operands) and get_error_rate(target, name, operands) < 1
        }
        if properties:
            subtarget.add_instruction(target.operation_from_name(name), properties, name=name)
    return subtarget


def check_supported(routed: RoutedCircuit, target: Target) -> None:
    """Raise for a gate that the device lacks. The Sampler would run it, with too little noise."""
    for name, qubits in set(routed.physical_gates):
        if not target.instruction_supported(name, qubits):
            raise ValueError(f"The device has no {name} gate on the qubits {qubits}.")


def _select_gate_names(target: Target) -> set[str]:
    """Select the gates that routing may use."""
    supported_names = set(target.operation_names)
    # Some IBM devices mix two types of two-qubit gate, whose directions the transpiler cannot fix.
    two_qubit_name = max(TWO_QUBIT_GATES, key=lambda name: len(target.get(name, ())))
    if two_qubit_name in supported_names and supported_names & {"sx", "u3"}:
        return supported_names & {*ONE_QUBIT_GATES, two_qubit_name}
    names = supported_names & {"measure", "reset"}
    for name in supported_names:
        operation = target.operation_from_name(name)
        if isinstance(operation, Gate) and operation.num_qubits < 3:
            names.add(name)
    return names


def _build_routing_target(target: Target) -> Target:
    """List each selected gate with explicit qubits, and fill in missing error rates."""
    routing_target = Target(
        num_qubits=target.num_qubits, dt=target.dt, qubit_properties=target.qubit_properties
    )
    all_operands = {
        1: [(qubit,) for qubit in range(target.num_qubits)],
        2: target.build_coupling_map(),
    }
    for name in sorted(_select_gate_names(target)):
        operation = target.operation_from_name(name)
        properties = dict(target[name])
        if None in properties:
            properties = dict.fromkeys(all_operands[operation.num_qubits])
        if any(get_error_rate(target, name, operands) for operands in properties):
            for operands, calibration in properties.items():
                if getattr(calibration, "error", None) is None:
                    properties[operands] = InstructionProperties(error=_UNCALIBRATED_ERROR)
        routing_target.add_instruction(operation, properties, name=name)
    return routing_target


def _transpile(
    circuit: QuantumCircuit, subtarget: Target, qubits: Sequence[int], target: Target
) -> RoutedCircuit:
    """Transpile for `subtarget`, whose qubits are `qubits` of `target`."""
    pass_manager = generate_preset_pass_manager(2, target=subtarget, seed_transpiler=0)
    try:
        transpiled = pass_manager.run(circuit)
    except TranspilerError as error:
        raise ValueError(f"Qiskit could not fit the circuit to the device: {error}") from error
    register = QuantumRegister(target.num_qubits or len(qubits), "q")
    physical = QuantumCircuit(register, *transpiled.cregs)
    physical.compose(transpiled, list(qubits)[: transpiled.num_qubits], inplace=True)
    physical.global_phase = 0
    routed = RoutedCircuit(physical)
    check_supported(routed, target)
    return routed


def _build_working_graph(target: Target, max_error: float) -> nx.Graph:
    """Build the graph of the qubits and links whose every error is below `max_error`."""
    graph = nx.Graph()
    qubits = set(range(target.num_qubits))
    for name in set(target.operation_names) - {"reset"}:
        working_operands = [
            operands
            for operands in target[name]
            if get_error_rate(target, name, operands) < max_error
        ]
        if target.operation_from_name(name).num_qubits == 2:
            graph.add_edges_from(working_operands)
        else:
            qubits &= {qubit for (qubit,) in working_operands}
    graph.add_nodes_from(qubits)
    return graph.subgraph(qubits).copy()
