"""The noise of a Qiskit backend, derived from its calibration."""

from typing import TYPE_CHECKING, Any

from qc_keras.circuits import FidelityCircuit
from qc_keras.circuits.contraction.transfer import NoisyCircuit
from qc_keras.hardware.export.device_circuit import build_device_circuit
from qc_keras.hardware.readout import compute_expected_scores, scale_readout_error_rates
from qc_keras.noise.base import Noise
from qc_keras.utils.optional_imports import import_extra
from qc_keras.utils.validation import validate_range

if TYPE_CHECKING:
    from qiskit.providers import BackendV2


class Calibrated(Noise):
    """Applies a backend's errors to the circuit that the IBM engine would run on its best qubits.

    Gate errors are those that Aer derives from the calibration. Readout errors are corrected as
    the engine corrects them. Only the calibration is stored, so this object holds no credentials
    and cannot submit a job.

    Args:
        backend: A Qiskit backend, or the name of a fake backend, such as `"fake_fez"`.
        over_rotation: Every gate except RZ rotates further by this fraction of its angle.
        correct_readout: Whether to correct readout errors, as in the IBM engine.

    Raises:
        ValueError: No fake backend has that name, or the calibration does not describe the
            backend's noise.
    """

    def __init__(
        self,
        backend: "BackendV2 | str | dict[str, Any]",
        over_rotation: float = 0,
        correct_readout: bool = True,
    ) -> None:
        self.over_rotation = validate_range("over_rotation", over_rotation, -1, 1)
        self.correct_readout = bool(correct_readout)
        self.calibration = _load_calibration(backend)
        self.name = self.calibration["name"]
        if over_rotation:
            self.name += f", over-rotation {over_rotation:g}"

    def build_noisy_circuit(self, circuit: FidelityCircuit, scale: float) -> NoisyCircuit:
        from qc_keras.hardware.providers.qiskit import calibration, noisy, routing

        target = calibration.as_target(self.calibration)
        qiskit_circuit = routing.to_qiskit(build_device_circuit(circuit))
        (routed,) = routing.route(qiskit_circuit, target, self.name)
        symbol_names = [symbol.name for symbol in circuit.symbols]
        transfers = noisy.build_noisy_transfers(
            routed, target, symbol_names, scale, self.over_rotation
        )

        calibrated_rates = noisy.get_readout_error_rates(target, routed.measured)
        error_rates = scale_readout_error_rates(calibrated_rates, scale)
        corrected_rates = error_rates if self.correct_readout else None
        scores = compute_expected_scores(
            circuit.test, routed.measured, error_rates, corrected_rates
        )
        return NoisyCircuit(transfers, scores)

    def get_config(self) -> dict[str, Any]:
        return {
            "backend": self.calibration,
            "over_rotation": self.over_rotation,
            "correct_readout": self.correct_readout,
        }


def _load_calibration(backend: "BackendV2 | str | dict[str, Any]") -> dict[str, Any]:
    """Return the calibration as JSON values. A dict is a calibration from a saved config."""
    calibration = import_extra("qc_keras.hardware.providers.qiskit.calibration", "ibm")
    if isinstance(backend, dict):
        return backend
    if isinstance(backend, str):
        fakes = import_extra("qc_keras.hardware.providers.ibm.fakes", "ibm")
        backend = fakes.create_fake_backend(backend)
    return calibration.read_calibration(backend)
