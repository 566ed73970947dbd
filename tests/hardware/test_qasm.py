import re

import cirq
import numpy as np
import pytest
import sympy

from qc_keras import hardware
from qc_keras.hardware.export.lowering import lower_operation
from tests.reference import generate_random_circuit, requires_module

A, B, C, D = cirq.LineQubit.range(4)
T, U = sympy.symbols("a u")
requires_qiskit = requires_module("qiskit_qasm3_import")

BOUND_OPERATIONS = [
    cirq.CSWAP(C, A, B),
    cirq.CCX(B, C, A),
    cirq.CCZ(A, B, C),
    cirq.CCX(A, B, C) ** 0.3,
    cirq.SWAP(A, B) ** 0.3,
    cirq.YY(A, B) ** 0.3,
    cirq.ISWAP(A, B),
    cirq.CZ(A, B) ** -1,
    cirq.H(A) ** 0.4,
    cirq.H(A).controlled_by(B),
    cirq.Y(A).controlled_by(B, C, D, control_values=[0, 1, 1]),
    cirq.ry(7.0)(A).controlled_by(B),
    cirq.XPowGate(global_shift=0.3)(A).controlled_by(B),
    cirq.FSimGate(0.3, 0.4)(A, B).controlled_by(C),
    cirq.PhasedXZGate(x_exponent=0.1, z_exponent=0.2, axis_phase_exponent=0.3)(A),
    cirq.PhasedISwapPowGate(phase_exponent=0.2, exponent=0.7)(A, B),
    cirq.MatrixGate(cirq.testing.random_unitary(4, random_state=1))(B, A),
    cirq.MatrixGate(cirq.testing.random_unitary(8, random_state=1))(B, C, A),
    cirq.qft(A, B, C, D),
    cirq.X(A) * cirq.Y(B) * cirq.Z(C),
    cirq.PauliStringPhasor(cirq.X(A) * cirq.Y(B) * cirq.Z(C), exponent_neg=0.3),
    cirq.CircuitOperation(cirq.FrozenCircuit(cirq.H(A), cirq.CNOT(A, B)), repetitions=3),
    cirq.rx(1e-7)(A).with_tags("small angle"),
    cirq.IdentityGate(2)(A, B),
]


def load_qasm(text):
    """Parse OpenQASM 2 or 3 with Qiskit."""
    from qiskit import qasm2, qasm3

    return qasm2.loads(text, strict=True) if text.startswith("OPENQASM 2") else qasm3.loads(text)


def assert_same_unitary(qiskit_circuit, circuit):
    from qiskit.quantum_info import Operator

    actual = Operator(qiskit_circuit.reverse_bits()).data
    cirq.testing.assert_allclose_up_to_global_phase(actual, circuit.unitary(), atol=1e-6)


@pytest.mark.parametrize("operation", BOUND_OPERATIONS, ids=range(len(BOUND_OPERATIONS)))
def test_lowering_gives_equivalent_basic_gates(operation):
    parts = list(lower_operation(operation))
    for part in parts:
        assert isinstance(part.gate, cirq.Rx | cirq.Ry | cirq.Rz) or part.gate in (cirq.H, cirq.CX)
    actual = cirq.Circuit(parts).unitary(operation.qubits, operation.qubits)
    cirq.testing.assert_allclose_up_to_global_phase(actual, cirq.unitary(operation), atol=1e-6)


@pytest.mark.parametrize(
    ("operation", "max_cnot_count"),
    [(cirq.CSWAP(A, B, C), 7), (cirq.CCX(A, B, C), 6), (cirq.SWAP(A, B) ** 0.3, 3)],
)
def test_cnot_count_is_within_bound(operation, max_cnot_count):
    assert hardware.for_qasm(cirq.Circuit(operation)).size.two_qubit_gates <= max_cnot_count


@pytest.fixture(scope="module", params=[2, 3], ids=["qasm2", "qasm3"])
def export(request):
    return hardware.for_qasm(cirq.Circuit(BOUND_OPERATIONS), request.param)


@pytest.fixture(scope="module")
def loaded_export(export):
    return load_qasm(export.text)


@requires_qiskit
def test_export_preserves_unitary(loaded_export):
    assert_same_unitary(loaded_export, cirq.Circuit(BOUND_OPERATIONS))


@requires_qiskit
def test_export_size_matches_qiskit(export, loaded_export):
    assert export.size.qubits == loaded_export.num_qubits
    assert export.size.depth == loaded_export.depth()
    assert export.size.two_qubit_gates == loaded_export.count_ops()["cx"]


@requires_qiskit
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("is_bound", [True, False], ids=["bound", "symbolic"])
def test_random_circuit_preserves_unitary(seed, is_bound):
    rng = np.random.default_rng(seed)
    num_qubits = 1 + seed % 4
    symbolic = generate_random_circuit(rng, num_qubits, 6, "w_", 11, three_qubit=True)
    values = {name: rng.uniform(-7, 7) for name in sorted(cirq.parameter_names(symbolic))}
    bound = cirq.resolve_parameters(symbolic, values)
    if is_bound:
        loaded = load_qasm(hardware.to_qasm(bound))
    else:
        loaded = load_qasm(hardware.to_qasm(symbolic, 3)).assign_parameters(values)
    assert_same_unitary(loaded, bound)


@requires_qiskit
def test_supports_products_and_quotients_of_symbols():
    circuit = cirq.Circuit(
        cirq.rx(T * U - 1)(A), cirq.ry(2 / (T + U) ** 2)(A), cirq.Z(A) ** (T / U)
    )
    values = {"a": 0.7, "u": -1.9}
    loaded = load_qasm(hardware.to_qasm(circuit, 3)).assign_parameters(values)
    assert_same_unitary(loaded, cirq.resolve_parameters(circuit, values))


@requires_qiskit
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("version", [2, 3])
def test_measured_bits_match_cirq(seed, version):
    from qiskit.primitives import BackendSamplerV2
    from qiskit.providers.basic_provider import BasicSimulator

    rng = np.random.default_rng(seed)
    qubits = [cirq.GridQubit(3, 1), cirq.LineQubit(7), cirq.NamedQubit("a"), cirq.LineQubit(2)]
    circuit = cirq.Circuit()
    for key in ("first", "second", "third"):
        for gate in rng.choice([cirq.X, cirq.X, cirq.CNOT, cirq.CSWAP, cirq.ResetChannel()], 4):
            circuit.append(gate(*rng.permutation(qubits)[: cirq.num_qubits(gate)]))
        mask = tuple(rng.integers(2, size=2).astype(bool).tolist())
        circuit.append(cirq.measure(*rng.permutation(qubits)[:3], key=key, invert_mask=mask))
    sampler = BackendSamplerV2(backend=BasicSimulator())
    data = sampler.run([load_qasm(hardware.to_qasm(circuit, version))], shots=1).result()[0].data
    for key, bits in cirq.Simulator(seed=0).run(circuit).measurements.items():
        np.testing.assert_array_equal(data[f"m_{key}"].to_bool_array("little"), bits)


@requires_qiskit
def test_invalid_identifiers_are_replaced_and_inject_no_code():
    names = [
        "q",
        "t",
        "pi",
        "rx",
        "a b",
        "a_b_0",
        "θ",
        "1",
        "m_k",
        "x;\nreset q[0];\n//",
        "*/ h q;\r",
    ]
    circuit = cirq.Circuit(cirq.rx(sympy.Symbol(name))(cirq.NamedQubit("a\nb")) for name in names)
    circuit.append(cirq.measure(cirq.NamedQubit("a\nb"), key=key) for key in ["k", "k", *names])
    loaded = load_qasm(hardware.to_qasm(circuit, 3))
    assert loaded.count_ops() == {"measure": len(names) + 2, "rx": len(names)}
    assert loaded.num_parameters == len(names)
    assert len(loaded.cregs) == len(names) + 2
    bound = cirq.resolve_parameters(circuit, dict.fromkeys(names, 0.5))
    assert load_qasm(hardware.to_qasm(bound)).count_ops() == loaded.count_ops()


def test_qasm3_text_declares_inputs_and_registers():
    text = hardware.to_qasm(cirq.Circuit(cirq.ry(T)(B), cirq.I(A), cirq.measure(B, key="k")), 3)
    assert re.sub(r" *//.*", "", text).splitlines()[2:] == [
        "input float[64] a;",
        "qubit[2] q;",
        "bit[1] m_k;",
        "ry(a) q[1];",
        "m_k[0] = measure q[1];",
    ]


@pytest.mark.parametrize(
    ("operations", "version", "message"),
    [
        (cirq.rx(T)(A), 2, "use OpenQASM 3"),
        (cirq.H(A), 4, "2 or 3"),
        (cirq.rx(np.nan)(A), 2, "NaN"),
        (cirq.FSimGate(np.nan, 0)(A, B), 2, "NaN|cannot be written"),
        (cirq.rx(sympy.sin(T))(A), 3, "sums, products"),
        (cirq.depolarize(0.1)(A), 2, "noise"),
        (cirq.XPowGate(dimension=3)(cirq.LineQid(0, 3)), 2, "qudit"),
        ([cirq.measure(A, key="k"), cirq.X(B).with_classical_controls("k")], 3, "depends on"),
        (cirq.measure(A, confusion_map={(0,): np.ones((2, 2)) / 2}), 2, "confusion"),
        (cirq.MatrixGate(np.eye(128))(*cirq.LineQubit.range(7)), 2, "more than 6"),
    ],
)
def test_unsupported_circuit_or_version_raises(operations, version, message):
    with pytest.raises(ValueError, match=message):
        hardware.to_qasm(cirq.Circuit(operations), version)
