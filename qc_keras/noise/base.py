"""The base class of noise models."""

import functools
from abc import ABC, abstractmethod
from typing import Any, Self

from qc_keras.circuits import FidelityCircuit
from qc_keras.circuits.contraction.plan import ContractionPlan
from qc_keras.circuits.contraction.transfer import NoisyCircuit
from qc_keras.utils.progress import Progress

_MAX_CACHED_PLANS = 16


class Noise(ABC):
    """Converts a test circuit to the noisy circuit that an imperfect device would execute."""

    #: The name to show in reports. It never contains a secret.
    name: str

    @abstractmethod
    def build_noisy_circuit(self, circuit: FidelityCircuit, scale: float) -> NoisyCircuit:
        """Build the noisy form of `circuit`, with each error applied `scale` times."""

    @abstractmethod
    def get_config(self) -> dict[str, Any]:
        """Return JSON values for `from_config`. Saved models store them, so the keys are fixed."""

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Recreate the noise model from the output of `get_config`."""
        return cls(**config)

    def get_contraction_plan(
        self, circuit: FidelityCircuit, scale: float, num_states: int
    ) -> ContractionPlan:
        """Return the plan that contracts the noisy circuit, computing it on first use.

        Copies of a model share their engine's noise model, and therefore this cache.
        """
        key = (circuit.fingerprint, scale, num_states)
        if key not in self._plan_cache:
            if len(self._plan_cache) >= _MAX_CACHED_PLANS:
                oldest_key = next(iter(self._plan_cache))
                del self._plan_cache[oldest_key]
            with Progress(f"Planning exact noise on {circuit.num_qubits} qubits"):
                noisy_circuit = self.build_noisy_circuit(circuit, scale)
                self._plan_cache[key] = ContractionPlan(
                    noisy_circuit, circuit.encoding.num_angles, num_states
                )
        return self._plan_cache[key]

    @functools.cached_property
    def _plan_cache(self) -> dict[tuple[str, float, int], ContractionPlan]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_plan_cache": {}}

    def __repr__(self) -> str:
        return f"<noise {self.name}>"
