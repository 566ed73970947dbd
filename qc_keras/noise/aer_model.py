"""The errors of a Qiskit Aer `NoiseModel`, applied as Aer applies them."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import cirq
import numpy as np

from qc_keras.circuits import FidelityCircuit
from qc_keras.circuits.contraction import transfer
from qc_keras.circuits.contraction.transfer import NoisyCircuit, Transfer
from qc_keras.hardware.readout import compute_expected_scores, scale_readout_error_rates
from qc_keras.noise.base import Noise
from qc_keras.noise.cirq_transfers import OperationConverter
from qc_keras.utils.optional_imports import import_extra

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

    from qc_keras.hardware.providers.qiskit.routing import RoutedCircuit
    from qc_keras.noise.aer.transpilation import ErrorKey


class AerNoise(Noise):
    """Applies an Aer noise model to the literal test, translated to the model's basis gates.

    The test's qubit i is the model's qubit i. For a model from `NoiseModel.from_backend`, the test
    starts on the first connected qubits, and is routed along the pairs that have errors. Readout
    errors are not corrected. The errors are copied, so later changes to `model` have no effect.

    Args:
        model: A `qiskit_aer.noise.NoiseModel`.

    Raises:
        ValueError: `model` has a transpiler pass, a readout error on several qubits, or an error
            on a label or on a gate that is not one of Qiskit's standard gates.
    """

    name = "Aer NoiseModel"

    def __init__(self, model: "NoiseModel | dict[str, Any]") -> None:
        errors = import_extra("qc_keras.noise.aer.errors", "ibm")
        # A dict is from a saved config.
        self._errors = model if isinstance(model, dict) else errors.read_errors(model)
        self._channels: dict[ErrorKey, np.ndarray] = {
            (name, qubits and tuple(qubits)): np.array(matrix)
            for name, qubits, matrix in self._errors["gate_errors"]
        }
        self._readout_rates = dict(self._errors["readout_errors"])

    def transpile_test(self, circuit: FidelityCircuit) -> "RoutedCircuit":
        """Build the symbolic Qiskit circuit that the errors apply to."""
        from qc_keras.noise.aer import transpilation

        return transpilation.transpile_test(circuit, self._errors["basis_gates"], self._channels)

    def build_noisy_circuit(self, circuit: FidelityCircuit, scale: float) -> NoisyCircuit:
        routed = self.transpile_test(circuit)
        self._check_errors_apply(routed)
        transfers = self._build_transfers(routed, circuit, scale)
        default_rates = self._readout_rates.get(None, [0, 0])
        rates = [self._readout_rates.get(qubit, default_rates) for qubit in routed.measured]
        error_rates = scale_readout_error_rates(rates, scale)
        scores = compute_expected_scores(circuit.test, routed.measured, error_rates)
        return NoisyCircuit(transfer.fuse_transfers(transfers), scores)

    def _build_transfers(
        self, routed: "RoutedCircuit", circuit: FidelityCircuit, scale: float
    ) -> list[Transfer]:
        """Build each gate and then its error. A measurement's error precedes the measurement."""
        from qc_keras.circuits.importers.expansion import expand_operation
        from qc_keras.circuits.importers.qiskit_circuits import convert_steps

        symbols = {symbol.name: symbol for symbol in circuit.symbols}
        converter = OperationConverter(list(symbols))
        transfers: list[Transfer] = []
        gates = zip(routed.circuit.data, routed.physical_gates, strict=True)
        for instruction, (name, qubits) in gates:
            if name != "measure":
                steps = expand_operation(instruction.operation)
                line_qubits = [cirq.LineQubit(index) for index in qubits]
                for operation in convert_steps(steps, line_qubits, symbols):
                    transfers += converter.convert(operation, scale=1)
            key = self._find_error(name, qubits)
            if key is not None:
                transfers.append(
                    Transfer(transfer.repeat_channel(self._channels[key], scale), qubits)
                )
        return transfers

    def _find_error(self, name: str, qubits: tuple[int, ...]) -> "ErrorKey | None":
        """Find a gate's error. One for these qubits, in this order, replaces that for all."""
        return next((key for key in ((name, qubits), (name, None)) if key in self._channels), None)

    def _check_errors_apply(self, routed: "RoutedCircuit") -> None:
        """Raise if the model has a kind of error, of which none would apply to the circuit."""
        gates = set(routed.physical_gates)
        applied_keys = {self._find_error(name, qubits) for name, qubits in gates}
        readout_keys = {
            qubit if qubit in self._readout_rates else None for qubit in routed.measured
        }
        applied_keys |= {("readout", None if key is None else (key,)) for key in readout_keys}
        has_multi_qubit_gates = any(len(qubits) > 1 for _, qubits in gates)
        for kind, keys in self._group_errors(has_multi_qubit_gates).items():
            if applied_keys.isdisjoint(keys):
                raise ValueError(
                    f"None of the {kind} of `noise` would apply, such as {_format_error(keys[0])}."
                    f" The test has the gates {sorted({name for name, _ in gates})} on the qubits"
                    f" {routed.qubits}, and measures {routed.measured}."
                )

    def _group_errors(self, has_multi_qubit_gates: bool) -> dict[str, list["ErrorKey"]]:
        """Group the errors by kind. An error for specific qubits is in two groups."""
        kinds: dict[ErrorKey, str] = {}
        for key, channel in self._channels.items():
            width = len(channel).bit_length() // 2
            if key[0] == "measure":
                kinds[key] = "measurement errors"
            elif width == 1 or has_multi_qubit_gates:
                kinds[key] = f"{width}-qubit gate errors"
        for qubit in self._readout_rates:
            kinds["readout", None if qubit is None else (qubit,)] = "readout errors"
        groups: dict[str, list[ErrorKey]] = {}
        for key, kind in kinds.items():
            groups.setdefault(kind, []).append(key)
            if key[1] is not None:
                groups.setdefault("errors for specific qubits", []).append(key)
        return groups

    def get_config(self) -> dict[str, Any]:
        return {"model": self._errors}


def _format_error(key: tuple[str, Collection[int] | None]) -> str:
    name, qubits = key
    return f"that of {name!r}" if qubits is None else f"that of {name!r} on {list(qubits)}"
