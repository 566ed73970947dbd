import json
import runpy
import sys
from pathlib import Path

import cirq
import keras
import numpy as np
import pytest
import sympy
from sklearn.datasets import load_iris

import qc_keras as qck
from tests.cli.test_commands import run_command, run_successfully
from tests.hardware.services import ionq, journal  # noqa: F401
from tests.hardware.test_qasm import load_qasm, requires_qiskit
from tests.reference import build_random_layer, requires_module

# ruff: noqa: F811

FIRST_QUBIT, SECOND_QUBIT = cirq.LineQubit.range(2)


@pytest.fixture(scope="module")
def iris(tmp_path_factory):
    """The path of an estimator that was fitted on Iris, and its fidelities for all the rows."""
    data = load_iris()
    estimator = qck.QuClassiClassifier(
        encoding="dual", states_per_class=1, epochs=1, random_state=0
    )
    estimator.fit(data.data, data.target_names[data.target])
    path = tmp_path_factory.mktemp("model") / "iris.keras"
    estimator.save(path)
    return path, estimator.fidelities(data.data)


@pytest.fixture
def bell_path(tmp_path):
    qubits = FIRST_QUBIT, SECOND_QUBIT
    circuit = cirq.Circuit(cirq.H(FIRST_QUBIT), cirq.CNOT(*qubits), cirq.measure(*qubits))
    path = tmp_path / "bell.json"
    cirq.to_json(circuit, path)
    return path


@pytest.fixture(scope="module")
def source_directory(iris, tmp_path_factory):
    """A directory with valid and invalid inputs for the command."""
    directory = tmp_path_factory.mktemp("sources")
    model_bytes = iris[0].read_bytes()
    circuit_text = cirq.to_json(cirq.Circuit(cirq.H(FIRST_QUBIT)))
    symbolic_circuit = cirq.Circuit(cirq.rx(sympy.Symbol("a"))(FIRST_QUBIT))
    (directory / "iris.keras").write_bytes(model_bytes)
    (directory / "truncated.keras").write_bytes(model_bytes[:500])
    (directory / "circuit.json").write_text(circuit_text)
    (directory / "truncated.json").write_text(circuit_text[:50])
    (directory / "notes.txt").write_text("no circuit")
    cirq.to_json(cirq.X, directory / "gate.json")
    cirq.to_json(symbolic_circuit, directory / "symbolic.json")
    keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)]).save(directory / "dense.keras")
    return directory


def simulate_swap_test(qasm_text):
    """Return the fidelity that a SWAP test circuit measures, according to Qiskit."""
    from qiskit.quantum_info import Statevector

    state = Statevector(load_qasm(qasm_text).remove_final_measurements(inplace=False))
    return 2 * state.probabilities([0])[0] - 1


@requires_qiskit
def test_written_circuits_measure_the_model_fidelities(iris, tmp_path):
    path, fidelities = iris
    result = run_successfully(
        "transpile", path, "iris", "--max-rows", 2, "-o", tmp_path / "out", "--json"
    )
    records = json.loads(result.out)["circuits"]
    actual = [simulate_swap_test(Path(record["file"]).read_text()) for record in records]
    np.testing.assert_allclose(actual, fidelities[:2].ravel(), atol=1e-5)
    assert [record["label"] for record in records[:3]] == ["setosa", "versicolor", "virginica"]


@requires_qiskit
@pytest.mark.parametrize(
    "text",
    [
        'OPENQASM 2.0; include "qelib1.inc"; qreg r[2]; creg c[2]; h r[0]; cx r[0], r[1];'
        " measure r -> c;",
        "bit[2] b; qubit[2] r; h r[0]; cnot r[0], r[1]; b = measure r;",
    ],
)
def test_qasm_source_gives_the_output_of_its_cirq_circuit(bell_path, tmp_path, text):
    path = tmp_path / "bell.qasm"
    path.write_text(text)
    actual = run_successfully("transpile", path, "--to", "qasm3").out
    expected = run_successfully("transpile", bell_path, "--to", "qasm3").out
    assert load_qasm(actual).count_ops() == load_qasm(expected).count_ops()
    assert "h q[0];\ncx q[0], q[1];" in actual


def test_sizes_are_reported_on_stderr_and_in_json(iris):
    result = run_successfully("transpile", iris[0], "iris", "--row", 0, "--json")
    record = json.loads(result.out)["circuits"][0]
    assert list(record) == [
        *("name", "row", "label", "state", "qubits", "depth", "two_qubit_gates", "text")
    ]
    assert (record["qubits"], record["two_qubit_gates"]) == (5, 14)
    assert f"5 qubits, depth {record['depth']}, 14 two-qubit gates" in result.err


@requires_qiskit
def test_row_and_label_select_one_circuit(iris):
    path, fidelities = iris
    options = "--row", 77, "--label", "virginica", "--to", "qasm3"
    qasm_text = run_successfully("transpile", path, "iris", *options).out
    assert simulate_swap_test(qasm_text) == pytest.approx(fidelities[77, 2], abs=1e-5)


@requires_qiskit
def test_keras_model_applies_its_classical_layers_before_the_circuit(rng, tmp_path):
    layers = [keras.layers.Flatten(), keras.layers.Dense(3, "sigmoid"), keras.layers.Dropout(0.5)]
    pqc = build_random_layer(rng, 3, ansatz="SE", states_per_class=2)
    model = keras.Sequential([keras.Input((2, 2)), *layers, keras.Sequential([pqc])])
    model.save(tmp_path / "plain.keras")
    x = rng.normal(size=(2, 4))
    np.savez(tmp_path / "x.npz", x=x)
    result = run_successfully("transpile", tmp_path / "plain.keras", tmp_path / "x.npz", "--json")
    actual = [simulate_swap_test(record["text"]) for record in json.loads(result.out)["circuits"]]
    expected = model.predict(x.reshape(2, 2, 2), verbose=0)
    np.testing.assert_allclose(np.reshape(actual, (2, 2, 2)).max(axis=2), expected, atol=1e-5)


def test_angles_are_qasm_inputs_without_samples(iris):
    qasm_text = run_successfully("transpile", iris[0], "--test", "inversion").out
    assert qasm_text.count("input float[64]") == 8
    assert "qubit[2] q;" in qasm_text


@requires_module("qiskit_ibm_runtime")
def test_ibm_format_uses_native_gates_on_physical_qubits(bell_path):
    result = run_successfully("transpile", bell_path, "--to", "ibm:fake_rome")
    assert "cx $" in result.out
    assert "h $" not in result.out
    assert "1 two-qubit" in result.err


@requires_module("cirq_ionq")
def test_ionq_format_writes_json(bell_path, tmp_path):
    run_successfully("transpile", bell_path, "--to", "ionq", "-o", tmp_path / "ionq.json")
    assert json.loads((tmp_path / "ionq.json").read_text())["circuit"] == [
        {"gate": "h", "targets": [0]},
        {"gate": "cnot", "control": 0, "target": 1},
    ]


def test_send_prints_probabilities(ionq, bell_path):
    lines = run_successfully("transpile", bell_path, "--send", "ionq:simulator").out.splitlines()
    assert lines == ["bell on IonQ(simulator)", "  00  0.5000", "  11  0.5000"]


def test_send_reports_the_model_fidelities_from_one_job(ionq, iris):
    path, fidelities = iris
    options = "--row", 60, "--test", "bell", "--send", "ionq:simulator", "--json"
    records = json.loads(run_successfully("transpile", path, "iris", *options).out)["circuits"]
    actual = [record["fidelity"] for record in records]
    np.testing.assert_allclose(actual, fidelities[60], atol=1e-5)
    assert len(ionq.accepted) == 1


@pytest.fixture
def qpu_command(bell_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    return "transpile", bell_path, "--send", "ionq:qpu.forte-1", "--shots", 10_000


def test_send_dry_run_prints_the_price(ionq, qpu_command):
    assert "25.79" in run_successfully(*qpu_command, "--dry-run").out
    assert not ionq.accepted


def test_send_to_a_qpu_fails_without_confirmation(ionq, qpu_command):
    assert run_command(*qpu_command).status == 1
    assert not ionq.accepted


def test_send_to_a_qpu_submits_with_confirmation(ionq, qpu_command):
    run_successfully(*qpu_command, "--yes")
    assert [body["shots"] for body in ionq.accepted] == [10_000]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.json", "No such file"),
        ("truncated.json", "not Cirq JSON"),
        ("notes.txt", "not OpenQASM, and not Cirq JSON"),
        ("truncated.keras", "damaged"),
        ("gate.json", "not a Cirq circuit"),
        ("symbolic.json --to qasm2", "OpenQASM 3"),
        ("dense.keras", "one SwapTestPQC"),
        ("circuit.json -o circuit.json", "also an input"),
        ("circuit.json iris", "DATA is for a .keras model"),
        ("iris.keras --row 0", "need a .keras model and DATA"),
        ("iris.keras iris", "450 circuits"),
        ("iris.keras iris --row 150", "from 0 to 149"),
        ("iris.keras iris --label rose", "no class 'rose'"),
    ],
)
def test_invalid_arguments_fail_without_output(source_directory, arguments, message, monkeypatch):
    monkeypatch.chdir(source_directory)
    expected_files = {path: path.read_bytes() for path in Path().iterdir()}
    result = run_command("transpile", *arguments.split())
    assert (result.status, result.out) == (1, "")
    assert message in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == expected_files


def test_transpile_script_runs_the_command(bell_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["transpile.py", str(bell_path)])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(Path(__file__).parents[2] / "tools" / "transpile.py", run_name="__main__")
    assert "cx q[0], q[1];" in capsys.readouterr().out
