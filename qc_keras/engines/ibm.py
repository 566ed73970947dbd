"""IBM Quantum's devices and fake backends, and other providers' Qiskit backends."""

from typing import TYPE_CHECKING, Any

from qc_keras.engines.base import DEFAULT_SHOTS
from qc_keras.engines.device_engine import DeviceEngine
from qc_keras.hardware.providers.ibm.options import RuntimeOptions
from qc_keras.utils.optional_imports import import_extra
from qc_keras.utils.validation import validate_seed

if TYPE_CHECKING:
    from qiskit.providers import BackendV2


class IBM(DeviceEngine):
    """Runs the test circuits through Qiskit Runtime's Sampler, or a provider's own `run`.

    Args:
        backend: `"fake_rome"` or another shipped fake, which needs no account; a real device's
            name, which uses the account that Qiskit has saved; or any Qiskit `BackendV2`.
        shots: Repetitions of each circuit.
        test: `"swap"`, `"bell"` or `"inversion"`.
        seed: Repeats a simulated backend's shots.
        correct_readout: Correct readout errors, with the calibration from when each job ran.
        instance: The name or CRN of the account's instance that pays.
        twirling: Twirl the gates and the readout. It rounds the shots up.
        dynamical_decoupling: Fill idle time with pulses that cancel.
        batch: Send the jobs of a `fit` as one batch, so that they queue once.
        **device_options: `budget`, `max_cost`, `fresh`, `journal`, `side_by_side` and `timeout`,
            as in `DeviceEngine`. A real device gets nothing until a limit is set or a quote is
            accepted, except for 100,000 shots on the free Open Plan.

    Raises:
        ValueError: The backend is unknown, or an option does not apply to it.
        ImportError: The `ibm` extra is not installed.
    """

    def __init__(
        self,
        backend: "BackendV2 | str",
        shots: int = DEFAULT_SHOTS,
        test: str = "swap",
        *,
        seed: int | None = None,
        correct_readout: bool = True,
        instance: str | None = RuntimeOptions.instance,
        twirling: bool = RuntimeOptions.twirling,
        dynamical_decoupling: bool = RuntimeOptions.dynamical_decoupling,
        batch: bool = RuntimeOptions.batch,
        **device_options: Any,
    ) -> None:
        options = RuntimeOptions(instance, bool(twirling), bool(dynamical_decoupling), bool(batch))
        backends = import_extra("qc_keras.hardware.providers.ibm.backends", "ibm")
        device = backends.open_backend(backend, correct_readout, validate_seed(seed), options)
        config = {
            "backend": device.backend_name,
            "correct_readout": correct_readout,
            **options.get_overrides(),
        }
        super().__init__(device, config, shots, test, seed, **device_options)
