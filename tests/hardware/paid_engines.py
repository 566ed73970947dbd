"""Every kind of paid engine, each on a local stand-in for its service."""

from collections.abc import Callable
from dataclasses import dataclass

import cirq
import numpy as np
import pytest

from qc_keras import engines
from tests.hardware.loopback import LoopbackServer
from tests.hardware.services import SHOTS


class RemoteSampler(cirq.Sampler):
    """Wraps a simulator, as a provider's sampler wraps its service."""

    def __init__(self):
        self.headers = {"Authorization": f"Bearer {LoopbackServer.key}"}
        self.sweep_count = 0
        self._simulator = cirq.Simulator(seed=0)

    def run_sweep(self, program, params, repetitions=1):
        self.sweep_count += 1
        return self._simulator.run_sweep(program, params, repetitions)


class RemoteEngine(engines.CircuitEngine):
    """A user's own engine, which does not say that it is free."""

    def __init__(self, client, shots, budget=None):
        super().__init__(shots, "inversion", budget=budget)
        self.client = client

    def prepare(self, circuit):
        def measure(angles):
            result = self.client.run(circuit.bind(angles), repetitions=self.shots)
            return circuit.test.scores(result.measurements["test"]).mean()

        return lambda rows: np.array([measure(row) for row in rows])


@dataclass
class Provider:
    create_engine: Callable[..., engines.CircuitEngine]
    count_submissions: Callable[[], int]
    #: The object that the engine sends its circuits to.
    service: object


@pytest.fixture(params=["ibm", "ionq", "qiskit", "sampler", "subclass"])
def provider(request):
    """Each engine runs one inversion test per circuit, and holds `LoopbackServer.key`."""
    if request.param in ("ibm", "ionq"):
        return _create_cloud_provider(request.param, request.getfixturevalue(request.param))
    if request.param == "qiskit":
        pytest.importorskip("qiskit_ibm_runtime")
        from tests.hardware.qiskit_backend import ThirdPartyBackend

        backend = ThirdPartyBackend("line")
        return Provider(
            lambda **options: engines.IBM(backend, SHOTS, "inversion", **options),
            lambda: len(backend.results),
            backend,
        )
    sampler = RemoteSampler()

    def create_engine(**options):
        if request.param == "sampler":
            return engines.Sampler(sampler, SHOTS, "inversion", **options)
        return RemoteEngine(sampler, SHOTS, **options)

    return Provider(create_engine, lambda: sampler.sweep_count, sampler)


def _create_cloud_provider(name, server):
    if name == "ibm":
        server.plans["instance"] = "premium"

    def create_engine(**options):
        if name == "ibm":
            return engines.IBM("ibm_loopback", SHOTS, "inversion", side_by_side=1, **options)
        return engines.IonQ("qpu.forte-1", SHOTS, "inversion", side_by_side=1, **options)

    return Provider(create_engine, lambda: len(server.accepted), server)
