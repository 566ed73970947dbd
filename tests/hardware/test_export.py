import json
import sys

import cirq
import pytest
import sympy

from qc_keras import engines, hardware
from tests.hardware.services import create_fidelity_circuit
from tests.hardware.test_qasm import BOUND_OPERATIONS, assert_same_unitary
from tests.processes import run_in_subprocess
from tests.reference import compute_ancilla_fidelity, requires_module

A, B = cirq.LineQubit.range(2)


@requires_module("cirq_ionq")
class TestIonQ:
    @requires_module("qiskit")
    def test_json_preserves_unitary(self):
        from tests.hardware.ionq_server import to_qiskit

        circuit = cirq.Circuit(BOUND_OPERATIONS)
        body = json.loads(hardware.for_ionq(circuit).text)
        assert_same_unitary(to_qiskit(body["circuit"], range(body["qubits"])), circuit)

    def test_five_qubit_swap_test_has_fourteen_two_qubit_gates(self):
        export = hardware.for_ionq(create_fidelity_circuit("swap", 2).bind([0.3] * 6))
        names = [gate["gate"] for gate in json.loads(export.text)["circuit"]]
        assert names.count("cnot") + names.count("zz") == export.size.two_qubit_gates == 14

    def test_two_qubit_rotation_uses_one_two_qubit_gate(self):
        circuit = cirq.Circuit(cirq.YY(A, B) ** 0.3, cirq.ry(0.2).controlled()(A, B))
        assert hardware.for_ionq(circuit).size.two_qubit_gates == 2

    @pytest.mark.parametrize(
        ("operations", "message"),
        [
            (cirq.rx(sympy.Symbol("t"))(A), "no symbols"),
            ([cirq.measure(A), cirq.H(A)], "after it is measured"),
            (cirq.measure(A), "at least one gate"),
        ],
    )
    def test_unsupported_circuit_raises(self, operations, message):
        with pytest.raises(ValueError, match=message):
            hardware.for_ionq(cirq.Circuit(operations))


@requires_module("qiskit_qasm3_import")
@pytest.mark.parametrize("backend_class_name", ["FakeRomeV2", "FakeCairoV2"])
def test_routed_circuit_is_native_and_preserves_fidelity(rng, backend_class_name):
    from qiskit import qasm3
    from qiskit_aer import AerSimulator
    from qiskit_ibm_runtime import fake_provider

    backend = getattr(fake_provider, backend_class_name)()
    circuit = create_fidelity_circuit("swap", 2, "SD")
    angles = rng.uniform(0, 1, len(circuit.symbols)).tolist()
    export = hardware.for_ibm(circuit.symbolic, backend.name)
    loaded = qasm3.loads(export.text)
    loaded.assign_parameters(
        dict(zip(map(str, circuit.symbols), angles, strict=True)), inplace=True
    )
    assert "$" in export.text  # The prefix of a physical qubit.
    for gate in loaded:
        qubits = tuple(loaded.find_bit(qubit).index for qubit in gate.qubits)
        assert backend.target.instruction_supported(gate.name, qubits)
    assert export.size.two_qubit_gates == sum(len(gate.qubits) == 2 for gate in loaded)
    counts = AerSimulator(seed_simulator=0).run(loaded, shots=20_000).result().get_counts()
    fidelity = 2 * counts["0"] / 20_000 - 1
    assert fidelity == pytest.approx(compute_ancilla_fidelity(circuit.bind(angles)), abs=0.03)


@pytest.mark.parametrize(
    ("module", "extra", "use_extra"),
    [
        ("qiskit", "ibm", lambda: engines.IBM("fake_rome")),
        ("qiskit", "ibm", lambda: hardware.for_ibm(cirq.Circuit(), "fake_rome")),
        ("cirq_ionq", "ionq", lambda: engines.IonQ("simulator")),
        ("cirq_ionq", "ionq", lambda: hardware.for_ionq(cirq.Circuit())),
    ],
)
def test_missing_extra_error_has_install_command(monkeypatch, module, extra, use_extra):
    for name in list(sys.modules):
        if name.startswith(f"qc_keras.hardware.providers.{extra}."):
            # Otherwise the package attribute would keep the copy that this test imports.
            monkeypatch.delattr(name)
            monkeypatch.delitem(sys.modules, name)
        elif name.startswith(f"{module}."):
            monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"pip install .*\[{extra}\]"):
        use_extra()


@pytest.mark.slow
def test_export_imports_no_vendor_sdk_or_keras():
    script = (
        "import sys, cirq, qc_keras.circuits, qc_keras.data, qc_keras.cli;"
        "qc_keras.hardware.to_qasm(cirq.Circuit(cirq.H(cirq.q(0))));"
        "print(*{'qiskit', 'cirq_ionq', 'ionq_core', 'keras'} & set(sys.modules), end='')"
    )
    assert run_in_subprocess(script) == ""
