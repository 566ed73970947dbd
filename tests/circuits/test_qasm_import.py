"""`from_qasm` against Qiskit's `Operator`, and against the matrices of Braket's gates."""

from unittest.mock import Mock

import cirq
import numpy as np
import pytest
from scipy.linalg import block_diag, expm

from qc_keras.circuits import from_qasm
from qc_keras.circuits.importing import read_circuit_text
from qc_keras.circuits.program import get_natural_sort_key

pytest.importorskip("qiskit")

from qiskit import QuantumCircuit, qasm2, qasm3
from qiskit.circuit import library
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Operator

from tests.circuits.qiskit_oracles import assert_same_unitary

HEADERS = {
    2: 'OPENQASM 2.0;\ninclude "qelib1.inc";\nqreg q[2];\ncreg c[2];\n',
    3: 'OPENQASM 3.0;\ninclude "stdgates.inc";\nqubit[2] q;\nbit[2] c;\n',
}
DUMPERS = {2: qasm2.dumps, 3: qasm3.dumps}
IDENTITY, X, Y, Z = (cirq.PAULI_BASIS[name] for name in "IXYZ")
SWAP = cirq.unitary(cirq.SWAP)
SQRT_X = np.array([[1 + 1j, 1 - 1j], [1 - 1j, 1 + 1j]]) / 2
PHASE = np.exp(0.3j)

both_versions = pytest.mark.parametrize("version", [2, 3])


def build_axis(phase):
    return np.cos(phase) * X + np.sin(phase) * Y


#: The first qubit is the most significant.
BRAKET_MATRICES = {
    "i": IDENTITY,
    "si": np.diag([1, -1j]),
    "ti": np.diag([1, np.exp(-0.25j * np.pi)]),
    "v": SQRT_X,
    "vi": SQRT_X.conj(),
    "phaseshift(0.3)": np.diag([1, PHASE]),
    "gpi(0.3)": build_axis(0.3),
    "gpi2(0.3)": expm(-0.25j * np.pi * build_axis(0.3)),
    "prx(0.5, 0.3)": expm(-0.25j * build_axis(0.3)),
    "cnot": block_diag(IDENTITY, X),
    "cv": block_diag(IDENTITY, SQRT_X),
    "cphaseshift00(0.3)": np.diag([PHASE, 1, 1, 1]),
    "cphaseshift01(0.3)": np.diag([1, PHASE, 1, 1]),
    "cphaseshift10(0.3)": np.diag([1, 1, PHASE, 1]),
    "cphaseshift(0.3)": np.diag([1, 1, 1, PHASE]),
    "iswap": SWAP @ np.diag([1, 1j, 1j, 1]),
    "pswap(0.3)": SWAP @ np.diag([1, PHASE, PHASE, 1]),
    "ecr": (np.kron(X, IDENTITY) - np.kron(Y, X)) / np.sqrt(2),
    "xy(0.3)": expm(0.075j * (np.kron(X, X) + np.kron(Y, Y))),
    "xx(0.3)": expm(-0.15j * np.kron(X, X)),
    "yy(0.3)": expm(-0.15j * np.kron(Y, Y)),
    "zz(0.3)": expm(-0.15j * np.kron(Z, Z)),
    "ms(0.2, 0.7, 0.3)": expm(-0.15j * np.kron(build_axis(0.2), build_axis(0.7))),
    "ccnot": block_diag(np.eye(6), X),
}


def assert_same_program(text, expected_text):
    """Compare with Qiskit's reading of `expected_text`, which are statements on two qubits."""
    assert_same_unitary(from_qasm(text), qasm2.loads(HEADERS[2] + expected_text))


def bind_in_order(circuit, values):
    names = sorted(cirq.parameter_names(circuit), key=get_natural_sort_key)
    return cirq.resolve_parameters(circuit, dict(zip(names, values, strict=True)))


@both_versions
@pytest.mark.parametrize("seed", range(5))
def test_random_circuit_with_defined_gates_matches_qiskit(version, seed):
    circuit = random_circuit(4, 3, seed=seed)
    circuit.append(random_circuit(2, 2, seed=seed).to_gate(), [3, 1])
    assert_same_unitary(from_qasm(DUMPERS[version](circuit)), Operator.from_circuit(circuit))


@pytest.mark.parametrize("seed", range(3))
def test_whitespace_does_not_change_a_program(seed):
    circuit = random_circuit(3, 3, seed=seed)
    circuit.append(library.real_amplitudes(2, reps=1).to_gate(), [2, 0])
    text = qasm3.dumps(circuit)
    # With a space before its semicolon, each call goes to the reference parser.
    assert from_qasm(text) == from_qasm(text.replace(";", " ;"))


def test_plain_gate_calls_bypass_the_reference_parser(monkeypatch):
    openqasm3 = pytest.importorskip("openqasm3")
    parse = Mock(wraps=openqasm3.parse)
    monkeypatch.setattr(openqasm3, "parse", parse)
    circuit = from_qasm(HEADERS[3] + "rz(-0.25) q[0]; rx(pi/2) q[1]; cx q[0], q[1];" * 200)
    assert len(list(circuit.all_operations())) == 600
    assert sum(len(call.args[0]) for call in parse.call_args_list) < 200


@both_versions
@pytest.mark.parametrize("name", ["ecr", "iswap", "rzz", "swap", "cu", "cx", "cnot"])
@pytest.mark.parametrize("angles_as_symbols", [False, True])
def test_definition_replaces_a_known_gate(version, name, angles_as_symbols):
    text = f"{HEADERS[version]}gate {name} a, b {{ h b; s a; }}\n{name} q[0], q[1];"
    expected = qasm2.loads(HEADERS[2] + "h q[1]; s q[0];")
    assert_same_unitary(from_qasm(text, angles_as_symbols), expected)


def test_definition_replaces_a_known_gate_under_a_control():
    text = "gate x a { h a; } ctrl @ x q[0], q[1];"
    assert_same_program(HEADERS[3] + text, "ch q[0], q[1];")


@both_versions
def test_arguments_bind_by_position(version):
    text = "gate turn(theta, phi) a { ry(theta) a; rz(phi) a; } turn(0.3, 1.1) q[0];"
    assert_same_program(HEADERS[version] + text, "ry(0.3) q[0]; rz(1.1) q[0];")


@pytest.mark.parametrize("text", ["qreg p[2]; h p[1];", "OPENQASM 2.0; qreg r[2]; h r[1];"])
def test_register_may_have_the_name_of_a_gate(text):
    assert_same_program(text, "h q[1];")


@pytest.mark.parametrize(
    "text",
    [
        'include "stdgates.inc"; qubit[2] q; rx(0.5) q[1];',
        "qubit[2] q; rx(0.5) q[1];",
        'include "qelib1.inc"; qreg q[2]; rx(1/2) q[1];',
        "\ufeff// OPENQASM 2.0;\r\n/* gate rx a { }\r\n*/ OPENQASM 3;\rqubit[2] q; rx(0.5) q[1];",
        "// gate rx a { x a; }\nOPENQASM 2.0; qreg q[2]; rx(0.5) q[1]; // é",
    ],
)
def test_header_variants_are_read(text):
    assert_same_program(text, "rx(0.5) q[1];")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_file_encodings_are_read(tmp_path, encoding):
    path = tmp_path / "circuit.qasm"
    path.write_text(f"// Schrödinger\n{HEADERS[2]}h q[0];", encoding, newline="\r\n")
    assert_same_program(read_circuit_text(path), "h q[0];")


@pytest.mark.parametrize(
    "text",
    [
        "h q; ry(0.3) q[-1];",
        "h q[0:1]; ry(0.3) q[{1}];",
        "let last = q[1:]; let both = q[0:0] ++ last; h both; ry(0.3) last;",
        "const int n = 2; for int i in [0:n - 1] { h q[i]; ry(0.3 * i) q[i]; }",
        "const float a = 0.09; gate g r { ry(sqrt(a)) r; } h q; g q[1];",
        "stretch s; box { h q; barrier q; delay[s] q; } inv @ pow(3) @ ry(-0.1) q[1]; gphase(1);",
        "reset q; h q; ctrl @ ry(0.3) q[0], q[1]; negctrl @ ry(0.3) q[0], q[1];",
        "for int i in {0, 1} h q[i]; ry(0.1) q[1]; ry(0.2) q[1];",
    ],
)
def test_qasm3_statements_are_executed(text):
    assert_same_program(HEADERS[3] + text, "h q; ry(0.3) q[1];")


@pytest.mark.parametrize("call", BRAKET_MATRICES)
def test_controlled_braket_gate_has_its_matrix(call):
    matrix = BRAKET_MATRICES[call]
    width = len(matrix).bit_length()
    operands = ", ".join(f"q[{index}]" for index in range(width))
    circuit = from_qasm(f"OPENQASM 3.0;\nqubit[{width}] q;\nctrl @ {call} {operands};")
    expected = block_diag(np.eye(len(matrix)), matrix)
    cirq.testing.assert_allclose_up_to_global_phase(circuit.unitary(), expected, atol=1e-8)


def test_braket_unitary_pragma_is_applied():
    matrix = "[[1.0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, -1.0im], [0, 0, 0 + 1im, 0]]"
    text = f"""OPENQASM 3.0;
    qubit[2] q;
    h q[0];
    #pragma braket unitary({matrix}) q[1], q[0]
    #pragma braket result expectation z(q[0]) @ x(q[1])
    """
    assert_same_program(text, "h q[0]; cy q[1], q[0];")


def test_physical_qubits_keep_their_indices():
    text = "bit[1] b;\n#pragma braket verbatim\nbox{\ncnot $90, $4;\n}\nb[0] = measure $4;"
    control, target = cirq.q(90), cirq.q(4)
    expected = cirq.Circuit(cirq.CNOT(control, target), cirq.measure(target, key="m"))
    assert from_qasm(text) == expected


@pytest.mark.parametrize(
    "text", ["c = measure q;", "measure q -> c;", "measure q;", "bit[2] d = measure q;"]
)
def test_qasm3_measurements_are_preserved(text):
    assert from_qasm(HEADERS[3] + text)[-1] == cirq.Moment(
        cirq.measure(cirq.q(0), cirq.q(1), key="m")
    )


@both_versions
@pytest.mark.parametrize("seed", range(4))
def test_each_angle_of_a_random_circuit_becomes_a_symbol(version, seed):
    circuit = random_circuit(4, 4, seed=seed)
    circuit.mcx([0, 1, 2], 3)
    text = DUMPERS[version](circuit)
    rng = np.random.default_rng(seed)
    expected = circuit.copy_empty_like()
    values = []
    for instruction in circuit.data:
        gate = instruction.operation
        if gate.params:
            gate = gate.base_class(*rng.uniform(0, 3, len(gate.params)))
            values += gate.params
        expected.append(gate, instruction.qubits)
    imported = from_qasm(text, angles_as_symbols=True)
    assert_same_unitary(bind_in_order(imported, values), expected)


def test_symbols_pass_through_nested_qasm2_expressions():
    template = """gate ctrl(angle, lambda) in {{
        rx(sin(angle) ^ 2 / 2) in; u1(ln(lambda) + 1/2) in;
    }}
    gate outer(unused, t) a, b {{ ctrl(t, 2 * t) b; barrier a, b; CX a, b; }}
    outer(9, {}) q[1], q[0];"""
    imported = from_qasm(HEADERS[2] + template.format(0.2), angles_as_symbols=True)
    expected = qasm2.loads(HEADERS[2] + template.format(1.3))
    assert_same_unitary(bind_in_order(imported, [1.3]), expected)


@both_versions
@pytest.mark.parametrize("binds_before_wrapping", [False, True])
def test_angles_of_a_bound_subcircuit_become_symbols(version, binds_before_wrapping):
    ansatz = library.real_amplitudes(2, reps=1)
    circuit = QuantumCircuit(2)
    if binds_before_wrapping:
        circuit.append(ansatz.assign_parameters([0.1, 0.2, 0.3, 0.4]).to_gate(), [0, 1])
    else:
        circuit.append(ansatz.to_gate(), [0, 1])
        circuit.assign_parameters([0, 0, 0, 0], inplace=True)
    imported = from_qasm(DUMPERS[version](circuit), angles_as_symbols=True)
    values = [1.0, 0.4, 2.0, 0.7]
    assert_same_unitary(bind_in_order(imported, values), ansatz.assign_parameters(values))


def test_angles_under_modifiers_and_broadcasts_become_symbols():
    template = HEADERS[3] + "ry({}) q[0]; ry({}) q[1]; negctrl @ inv @ rx({}) q[0], q[1];"
    text = HEADERS[3] + "ry(0.1) q; negctrl @ inv @ rx(0.2) q[0], q[1];"
    imported = bind_in_order(from_qasm(text, angles_as_symbols=True), [1.0, 2.0, 0.5])
    assert_same_unitary(imported, qasm3.loads(template.format(1.0, 2.0, 0.5)))


@both_versions
def test_exponentially_nested_definitions_raise_before_expansion(version):
    levels = "".join(f"gate g{n + 1} a {{ g{n} a; g{n} a; }}" for n in range(40))
    with pytest.raises(ValueError, match="limit of 1,000,000 gates"):
        from_qasm(f"{HEADERS[version]}gate g0 a {{ }}{levels}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("circuit.qasm", "a string of OpenQASM statements"),
        ("OPENQASM 4; qubit q;", "must be 2 or 3"),
        ("OPENQASM 2.0; qreg q[1]; foo q;", "'foo' is not defined"),
        ('OPENQASM 2.0; include "README.md";', "cannot be read"),
        ("OPENQASM 2.0; qreg q[1000000000];", "the limit is 100,000"),
        ("OPENQASM 2.0; opaque foo a; qreg q[1]; foo q;", "'foo' is not supported"),
        (HEADERS[2] + "measure q -> c; h q;", "mid-circuit measurement"),
        (HEADERS[2] + "measure q[0] -> c[0]; if (c == 1) x q[1];", "Classical control"),
        (HEADERS[3] + "c = measure q; h q;", "mid-circuit measurement"),
        (HEADERS[3] + "if (c[0]) x q[1];", "line 5: Classical control"),
        (HEADERS[3] + "h q[0];\n\nfoo q[0];", "line 7: the gate 'foo' is not defined"),
        (HEADERS[3] + "h q[0];\nh q[1];\nh q[0] q[1];", "line 7"),
        (HEADERS[3] + "h q[0];\nh q[2];", "line 6: an index is outside"),
        (HEADERS[3] + "cx q[0], q[0];", "line 5"),
        (HEADERS[3] + "h q[0];\nrx(1 +) q[0];", "line 6: invalid angles"),
        (HEADERS[3] + "cx q[0];", "acts on 2 qubits, but received 1"),
        (HEADERS[3] + "rx q[0];", "takes 1 angles"),
        (HEADERS[3] + "rx(1/2) q[0];", "1/2 is ambiguous"),
        (HEADERS[3] + "rx(1e999) q[0];", "NaN or infinite"),
        (HEADERS[3] + "gate g a { g a; }\ng q[0];", "line 5: the gate 'g' is not defined"),
        (HEADERS[3] + "gate g a { } gate g a { }", "already defined"),
        (HEADERS[3] + "h $0;", "mixes declared qubits"),
        (HEADERS[3] + "input float t;", "t is not used by any gate"),
        (HEADERS[3] + 'include "mine.inc";', "Paste the definitions"),
        (HEADERS[3] + "for int i in [0:10000000000] { }", "limit of 1,000,000"),
        (HEADERS[3] + "#pragma braket noise bit_flip(0.1) q[0]", "must not contain noise"),
        (HEADERS[3] + "h q[0]; /* h q[1];", "cannot be read"),
    ],
)
def test_invalid_program_raises(text, message):
    with pytest.raises(ValueError, match=message):
        from_qasm(text)
