"""IonQ's devices and cloud simulator."""

from collections.abc import Sequence
from typing import Any

import cirq

from qc_keras.engines.base import DEFAULT_SHOTS
from qc_keras.engines.device_engine import DeviceEngine
from qc_keras.hardware.jobs.quote import Price, Quote
from qc_keras.hardware.jobs.request import Request
from qc_keras.utils.optional_imports import import_extra
from qc_keras.utils.validation import validate_seed


class IonQ(DeviceEngine):
    """Runs the test circuits as multi-circuit jobs, with the key in `IONQ_API_KEY`.

    Args:
        target: `"simulator"`, or a QPU such as `"qpu.forte-1"`.
        shots: Repetitions of each circuit. The simulator ignores them unless it has `noise`.
        test: `"swap"`, `"bell"` or `"inversion"`.
        seed: Repeats the noisy simulator's shots.
        noise: A noise model for the simulator, such as `"forte-1"`.
        debias: IonQ's error mitigation on a QPU. It needs at least 500 shots.
        address: The API's address. By default `IONQ_API_URL`, or else IonQ's own.
        **options: `budget`, `max_cost`, `fresh`, `journal`, `side_by_side` and `timeout`, as in
            `DeviceEngine`. A QPU gets nothing until a limit is set or a quote is accepted.

    Raises:
        ValueError: The target is unknown, or an option does not apply to it.
        ImportError: The `ionq` extra is not installed.
    """

    def __init__(
        self,
        target: str,
        shots: int = DEFAULT_SHOTS,
        test: str = "swap",
        *,
        seed: int | None = None,
        noise: str | None = None,
        debias: bool = False,
        address: str | None = None,
        **options: Any,
    ) -> None:
        config = {"target": target, "noise": noise, "debias": debias, "address": address}
        targets = import_extra("qc_keras.hardware.providers.ionq.target", "ionq")
        device = targets.IonQDevice(seed=validate_seed(seed), **config)
        super().__init__(device, config, shots, test, seed, **options)

    def run(self, circuits: Sequence[cirq.AbstractCircuit]) -> list[dict[str, float]]:
        """Run any bound circuits, and return the probability of each measured bit string.

        Bits are in the order they are measured. With no measurement, they are all the qubits.

        Args:
            circuits: Bound Cirq circuits.

        Returns:
            One dict for each circuit.

        Raises:
            BudgetError: The work would exceed a limit.
            DeviceError: The service rejected the job or failed.
        """
        return self._executor.run(self._create_circuit_request(circuits))

    def price(self, circuits: Sequence[cirq.AbstractCircuit]) -> Price:
        """Compute what `run` would cost, without sending a job."""
        price, _ = self._executor.preview(self._create_circuit_request(circuits), set())
        return price

    def quote(self, circuits: Sequence[cirq.AbstractCircuit]) -> Quote:
        """Compute what `run` would cost, for `accept`, without sending a job.

        Args:
            circuits: Bound Cirq circuits.

        Returns:
            The quote.

        Raises:
            ValueError: A circuit has an operation that IonQ cannot run.
        """
        return self._create_quote("as given", {"as given": self.price(circuits)})

    def _create_circuit_request(self, circuits: Sequence[cirq.AbstractCircuit]) -> Request:
        requests = import_extra("qc_keras.hardware.providers.ionq.circuit_request", "ionq")
        return requests.CircuitRequest(self._device, circuits, self.shots)
