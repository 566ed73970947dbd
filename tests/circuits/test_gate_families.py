"""Every gate family gives Cirq's state in programs, saved configs, exports and engines."""

from typing import NamedTuple

import cirq
import keras
import numpy as np
import pytest

import qc_keras as qck
from qc_keras.circuits import TESTS, FidelityCircuit, Program
from qc_keras.engines.native.engine import PATHS
from tests import reference
from tests.circuits.gate_families import (
    FAMILIES,
    QUBITS,
    SYMBOLS,
    assert_same_state,
    make_family_circuit,
    simulate_state,
)


class Case(NamedTuple):
    circuit: cirq.Circuit
    symbol_values: np.ndarray
    expected_state: np.ndarray


def make_case(circuit, rng):
    symbol_values = rng.uniform(-4, 4, len(SYMBOLS))
    return Case(circuit, symbol_values, simulate_state(circuit, symbol_values))


@pytest.fixture(scope="module", params=FAMILIES)
def case(request):
    rng = np.random.default_rng(list(FAMILIES).index(request.param))
    return make_case(make_family_circuit(request.param, rng), rng)


@pytest.fixture(scope="module")
def program(case):
    return Program(case.circuit)


@pytest.fixture(scope="module")
def encoding_program():
    layer = reference.build_random_layer(np.random.default_rng(0), len(QUBITS), encoding="single")
    return layer.encoding.program


def assert_program_matches_cirq(program, case):
    state = program.bind(case.symbol_values).final_state_vector(dtype=complex)
    assert_same_state(state, case.expected_state)


def assert_qiskit_circuit_matches_cirq(qiskit_circuit, case):
    from qiskit.quantum_info import Statevector

    assert_same_state(Statevector(qiskit_circuit.reverse_bits()).data, case.expected_state)


def assert_engine_matches_cirq(engine, case):
    initializer = keras.initializers.Constant(case.symbol_values.tolist())
    ansatz = qck.layers.Ansatz(case.circuit, initializer)
    x = np.array([[0.3, 0.8, 0.5, 0.1]])
    expected = (
        abs(np.vdot(reference.simulate_sample_state("single", x[0]), case.expected_state)) ** 2
    )
    actual = qck.layers.SwapTestPQC(1, "single", ansatz, engine=engine)(x)
    assert float(actual[0, 0]) == pytest.approx(expected, abs=1e-5)


def test_program_matches_cirq(case, program):
    assert_program_matches_cirq(program, case)


def test_inverse_restores_zero_state(case, program):
    angles = program.compute_gate_angles(case.symbol_values).tolist()
    circuit = FidelityCircuit(program, program, TESTS["inversion"]).bind(angles + angles)
    state = circuit[:-1].final_state_vector(dtype=complex)
    assert abs(state[0]) == pytest.approx(1, abs=1e-8)


def test_config_round_trip_matches_cirq(case):
    config = qck.layers.Ansatz(case.circuit).get_config()
    assert_program_matches_cirq(qck.layers.Ansatz.from_config(config).program, case)


@pytest.mark.slow
@reference.requires_module("qiskit")
def test_bound_qasm2_matches_cirq(case, program):
    from qiskit import qasm2

    text = qck.hardware.to_qasm(program.bind(case.symbol_values), 2)
    assert_qiskit_circuit_matches_cirq(qasm2.loads(text, strict=True), case)


@pytest.mark.slow
@reference.requires_module("qiskit_qasm3_import")
def test_symbolic_qasm3_matches_cirq(case):
    from qiskit import qasm3

    loaded = qasm3.loads(qck.hardware.to_qasm(case.circuit, 3))
    values = dict(zip(map(str, SYMBOLS), case.symbol_values, strict=True))
    assert_qiskit_circuit_matches_cirq(loaded.assign_parameters(values), case)


@pytest.mark.parametrize("path", ["matmul", "dense"])
def test_state_vector_path_matches_cirq(case, path):
    assert_engine_matches_cirq(qck.engines.Native(path=path), case)


@pytest.mark.tfq
def test_tfq_matches_cirq(case):
    assert_engine_matches_cirq(qck.engines.TFQ(test="inversion"), case)


@pytest.mark.parametrize("family", FAMILIES)
def test_product_or_mps_path_matches_cirq(family, encoding_program, rng):
    gate = FAMILIES[family](0.6 * SYMBOLS[0] + 0.1, rng)
    circuit = cirq.Circuit(cirq.ry(SYMBOLS[1] + qubit.x)(qubit) for qubit in QUBITS)
    circuit += cirq.Circuit(cirq.rx(SYMBOLS[0])(QUBITS[3]), gate.on(*QUBITS[: gate.num_qubits()]))
    ansatz_program = Program(circuit)
    path = next(
        name
        for name in ("product", "mps", "dense")
        if PATHS[name].supports_programs(encoding_program, ansatz_program)
    )
    assert_engine_matches_cirq(qck.engines.Native(path=path), make_case(circuit, rng))
