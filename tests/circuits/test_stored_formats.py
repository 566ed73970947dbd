"""Journal keys, saved circuits and exported text match the values that release 0.2.0 computed."""

import json
from pathlib import Path

import cirq
import numpy as np
import pytest
import sympy

from qc_keras.circuits import TESTS, FidelityCircuit, Program, ansatz_circuit
from qc_keras.circuits.formulas import Formulas, restore_expressions
from qc_keras.circuits.serialization import read_cirq_json, write_cirq_json
from qc_keras.hardware import to_qasm

A, B = cirq.LineQubit.range(2)
X0, X1 = sympy.symbols("x0 x1")

CIRCUITS = {
    "SDEC": ansatz_circuit("SDEC", 2),
    "linear": cirq.Circuit(
        cirq.H(A),
        cirq.rx(0.5 * X0 - X1 + 0.25)(B),
        cirq.CNOT(B, A),
        cirq.T(B),
        cirq.ry(X1)(A).controlled_by(B, control_values=[0]),
    ),
    "nonlinear": cirq.Circuit(
        cirq.ry(X0 * X1)(A),
        cirq.rz(2 / (X0 + 0.5) ** 2)(A),
        cirq.rx(X1)(B),
        cirq.CZ(A, B),
    ),
}


@pytest.fixture(scope="module", params=CIRCUITS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def expected(name):
    path = Path(__file__).with_name("stored_formats_0_2_0.json")
    return json.loads(path.read_text(encoding="utf-8"))[name]


@pytest.fixture(scope="module")
def formulas(name):
    return Formulas(CIRCUITS[name])


@pytest.mark.parametrize("test_name", TESTS)
def test_fingerprint_is_unchanged(formulas, expected, test_name):
    ansatz = Program(ansatz_circuit("SE", 2))
    circuit = FidelityCircuit(formulas.program, ansatz, TESTS[test_name])
    assert circuit.fingerprint == expected["fingerprints"][test_name]


def test_circuit_json_is_unchanged(formulas, expected):
    assert write_cirq_json(formulas.linear, formulas.program) == expected["cirq_json"]


def test_expression_trees_are_unchanged(formulas, expected):
    assert json.dumps(formulas.trees) == expected["expressions"]


def test_saved_circuit_loads_with_same_unitary(name, expected):
    linear_circuit = read_cirq_json(expected["cirq_json"])
    loaded = restore_expressions(linear_circuit, json.loads(expected["expressions"]))
    symbols = sorted(cirq.parameter_names(CIRCUITS[name]))
    values = {symbol: 0.3 + 0.4 * index for index, symbol in enumerate(symbols)}
    np.testing.assert_allclose(
        cirq.resolve_parameters(loaded, values).unitary(),
        cirq.resolve_parameters(CIRCUITS[name], values).unitary(),
        atol=1e-12,
    )


def test_symbolic_qasm3_text_is_unchanged(name, expected):
    assert to_qasm(CIRCUITS[name], 3) == expected["qasm3"]


def test_bound_swap_test_qasm2_text_is_unchanged(formulas, expected):
    circuit = FidelityCircuit(formulas.program, Program(ansatz_circuit("S", 2)), TESTS["swap"])
    angles = [0.25 * (index + 1) for index in range(len(circuit.symbols))]
    assert to_qasm(circuit.bind(angles), 2) == expected["swap_test_qasm2"]
