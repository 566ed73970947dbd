"""A Cirq channel or noise model, applied to the test circuit as `Circuit.with_noise` applies it."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, Self

import cirq
import numpy as np

from qc_keras.circuits import FidelityCircuit
from qc_keras.circuits.contraction.transfer import NoisyCircuit
from qc_keras.circuits.serialization import read_cirq_json
from qc_keras.circuits.unitaries import (
    SymbolValues,
    is_equal_up_to_phase,
    make_probe_values,
    simulate_unitary,
)
from qc_keras.hardware.readout import compute_expected_scores
from qc_keras.noise.base import Noise
from qc_keras.noise.cirq_transfers import (
    SAMPLER_ADVICE,
    compute_transfer_matrix,
    convert_to_transfers,
)


class CirqNoise(Noise):
    """Wraps a Cirq channel or noise model.

    A model that Cirq cannot serialize is saved as the noisy circuits that it has produced.
    """

    def __init__(self, model: cirq.NOISE_MODEL_LIKE) -> None:
        self.model = cirq.NoiseModel.from_noise_model_like(model)
        self.name = str(model) if isinstance(model, cirq.Gate) else type(model).__name__
        self._model_json = serialize_cirq_model(self.model)
        self._stored_circuits: dict[str, NoisyCircuit] = {}

    def build_noisy_circuit(self, circuit: FidelityCircuit, scale: float) -> NoisyCircuit:
        # Saved models store this key, so its format is fixed.
        key = f"{circuit.fingerprint} {float(scale)}"
        if key in self._stored_circuits:
            return self._stored_circuits[key]

        symbol_names = [symbol.name for symbol in circuit.symbols]
        operations = self._apply_symbolically(circuit, symbol_names)
        transfers = convert_to_transfers(circuit.symbolic, operations, symbol_names, scale)
        (measurement,) = circuit.symbolic[-1].operations
        measured_qubits = [qubit.x for qubit in measurement.qubits]
        # The transfers already include the model's readout errors.
        error_rates = [[0, 0]] * len(measured_qubits)
        scores = compute_expected_scores(circuit.test, measured_qubits, error_rates)

        noisy_circuit = NoisyCircuit(transfers, scores)
        if self._model_json is None:
            self._stored_circuits[key] = noisy_circuit
        return noisy_circuit

    def _apply_symbolically(
        self, circuit: FidelityCircuit, symbol_names: Sequence[str]
    ) -> list[cirq.Operation]:
        """Apply the model to the symbolic circuit, and verify the result on bound circuits."""
        probes = []
        for values in make_probe_values(symbol_names):
            bound_circuit = circuit.bind([values[name] for name in symbol_names])
            probes.append((values, _apply_model(self.model, bound_circuit)))
        # The model is user code, which can raise any exception on a symbolic angle.
        with contextlib.suppress(Exception):
            operations = _apply_model(self.model, circuit.symbolic)
            if all(_matches_operations(operations, bound, values) for values, bound in probes):
                return operations
        raise ValueError(
            f"The noise {self.name} is random, or depends on a gate's angle other than through a"
            f" proportional rotation, so it cannot be simulated exactly. {SAMPLER_ADVICE}"
        )

    def get_config(self) -> dict[str, Any]:
        circuits = {key: circuit.to_json() for key, circuit in self._stored_circuits.items()}
        return {"name": self.name, "cirq_json": self._model_json, "circuits": circuits}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        model_json = config["cirq_json"]
        noise = cls(read_cirq_json(model_json) if model_json else _UnavailableNoiseModel())
        noise.name = config["name"]
        for key, circuit_json in config["circuits"].items():
            noise._stored_circuits[key] = NoisyCircuit.from_json(circuit_json)
        return noise


class _UnavailableNoiseModel(cirq.NoiseModel):
    """The placeholder for a model that was saved only as its noisy circuits."""

    def noisy_moments(
        self, moments: Iterable[cirq.Moment], system_qubits: Sequence[cirq.Qid]
    ) -> NoReturn:
        raise ValueError(
            "This noise model is Python code, so only the noisy circuits that it had produced were"
            " saved. To use another circuit, `test` or `noise_scale`, pass the original model as"
            " Native(noise=...)."
        )


def serialize_cirq_model(model: cirq.NoiseModel) -> str | None:
    """Return the model's Cirq JSON, or `None` if the JSON does not reproduce the model.

    Cirq's JSON drops some options, so the restored model is compared on a probe circuit.
    """
    qubits = cirq.LineQubit.range(3)
    gates = [cirq.ry(0.3), cirq.rz(0.4), cirq.H, cirq.CNOT, cirq.CZ, cirq.CSWAP]
    operations = [gate.on(*qubits[: gate.num_qubits()]) for gate in gates]
    probe_circuit = cirq.Circuit(operations, cirq.measure(*qubits))
    # The model is user code, which can raise any exception.
    with contextlib.suppress(Exception):
        model_json = cirq.to_json(model, indent=None)
        restored_model = read_cirq_json(model_json)
        if type(restored_model) is not type(model):
            return None
        original = _apply_model(model, probe_circuit)
        restored = _apply_model(restored_model, probe_circuit)
        if _matches_operations(original, restored, {}):
            return model_json
    return None


def _apply_model(model: cirq.NoiseModel, circuit: cirq.Circuit) -> list[cirq.Operation]:
    moments = model.noisy_moments(circuit, sorted(circuit.all_qubits()))
    return [operation.untagged for operation in cirq.flatten_to_ops(moments)]


def _matches_operations(
    actual: Sequence[cirq.Operation], expected: Sequence[cirq.Operation], values: SymbolValues
) -> bool:
    """Check that `actual`, with `values` for its symbols, acts as `expected`, one by one."""
    if len(actual) != len(expected):
        return False
    resolver = cirq.ParamResolver(values)
    pairs = zip(actual, expected, strict=True)
    return all(_matches_operation(first, second, resolver) for first, second in pairs)


def _matches_operation(
    actual: cirq.Operation, expected: cirq.Operation, resolver: cirq.ParamResolver
) -> bool:
    if actual.qubits != expected.qubits:
        return False
    if actual == expected:
        return True
    resolved = cirq.resolve_parameters(actual, resolver)
    if cirq.has_unitary(resolved):
        qubits = resolved.qubits
        return is_equal_up_to_phase(
            simulate_unitary(resolved, qubits), simulate_unitary(expected, qubits)
        )
    resolved_matrix = compute_transfer_matrix(resolved)
    expected_matrix = compute_transfer_matrix(expected)
    return np.allclose(resolved_matrix, expected_matrix, rtol=0, atol=1e-9)
