"""Decides whether a backend is a real IBM device, a simulated one, or another provider's."""

from qiskit.providers import BackendV2
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import IBMBackend
from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

from qc_keras.hardware.providers.ibm.cloud import CloudDevice
from qc_keras.hardware.providers.ibm.fakes import create_fake_backend
from qc_keras.hardware.providers.ibm.options import RuntimeOptions
from qc_keras.hardware.providers.qiskit.provider import ProviderDevice
from qc_keras.hardware.providers.qiskit.routed import RoutedDevice
from qc_keras.hardware.providers.qiskit.simulated import SimulatedDevice

_SIMULATOR_PACKAGES = ("qiskit.providers.", "qiskit_aer.", "qiskit_ibm_runtime.fake_provider.")


def open_backend(
    backend: BackendV2 | str,
    correct_readout: bool = False,
    seed: int | None = None,
    options: RuntimeOptions | None = None,
) -> RoutedDevice:
    """Create the device for a backend or its name. It connects only when it is used."""
    options = options or RuntimeOptions()
    if isinstance(backend, str) and backend.lower().startswith("fake"):
        backend = create_fake_backend(backend)
    if isinstance(backend, IBMBackend) or (isinstance(backend, str) and backend):
        return CloudDevice(backend, correct_readout, options)
    if not isinstance(backend, BackendV2):
        raise ValueError(
            "`backend` must be a name such as 'fake_rome' or 'ibm_fez', or a Qiskit BackendV2."
            f" Received: {backend if backend == '' else type(backend).__name__!r}"
        )
    overrides = options.get_overrides()
    if overrides:
        raise ValueError(
            f"`{min(overrides)}` is for a real IBM device, and {backend.name} is not one."
        )
    # A provider may subclass a simulator, so the origin of `run` decides.
    run_module = getattr(backend.run, "__module__", None) or ""
    is_simulator = run_module.startswith(_SIMULATOR_PACKAGES)
    if is_simulator and isinstance(backend, FakeBackendV2 | GenericBackendV2 | AerSimulator):
        return SimulatedDevice(backend, correct_readout, seed)
    # Qiskit Runtime's Sampler would silently simulate this backend instead of calling it.
    return ProviderDevice(backend, correct_readout, is_paid=not is_simulator, seed=seed)
