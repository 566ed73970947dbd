"""Runs the test circuit on any `cirq.Sampler`."""

from collections.abc import Iterator
from typing import Any

import cirq
import numpy as np

from qc_keras.circuits import FidelityCircuit
from qc_keras.circuits.fidelity_tests import MEASUREMENT_KEY
from qc_keras.engines.base import DEFAULT_SHOTS
from qc_keras.engines.circuit_engine import CircuitEngine
from qc_keras.engines.host_engine import Runner
from qc_keras.engines.memory import DEFAULT_MEMORY_LIMIT, check_memory_limit
from qc_keras.hardware.export.device_circuit import build_device_circuit
from qc_keras.hardware.export.instructions import decompose_rzz
from qc_keras.utils.progress import Progress
from qc_keras.utils.validation import validate_int

_MAX_BITS_PER_SWEEP = 2**27
_BYTES_PER_AMPLITUDE = 24
_FIXED_GATES = {"h": cirq.H, "cx": cirq.CNOT}
_ROTATION_GATES = {"rx": cirq.rx, "ry": cirq.ry, "rz": cirq.rz}


class Sampler(CircuitEngine):
    """Runs each batch as a parameter sweep on a Cirq simulator or device.

    Only Cirq's own simulator classes are free. Any other sampler, including a subclass or a
    wrapper of one, counts as paid: it runs nothing until the engine has a `budget` or has accepted
    a quote, and it is left out of pickles. Set `engine.is_paid = False` if it is local and free.

    Args:
        cirq_sampler: Any `cirq.Sampler`. Seed it to repeat a run. Unless it is a
            `cirq.SimulatesSamples`, it gets the circuit lowered to RX, RY, RZ, H and CNOT.
        shots: Repetitions of each circuit.
        test: `"swap"`, `"bell"` or `"inversion"`.
        budget: The maximum number of shots in the engine's life.

    Raises:
        TypeError: `cirq_sampler` is not a `cirq.Sampler`.
    """

    _declared_is_paid: bool | None = None

    def __init__(
        self,
        cirq_sampler: cirq.Sampler,
        shots: int = DEFAULT_SHOTS,
        test: str = "swap",
        budget: int | None = None,
    ) -> None:
        if not isinstance(cirq_sampler, cirq.Sampler):
            raise TypeError(
                "`cirq_sampler` must be a cirq.Sampler. Received an object of type"
                f" {type(cirq_sampler).__name__}."  # a client's repr may hold its key
            )
        super().__init__(validate_int("shots", shots), test, budget=budget)
        self.cirq_sampler = cirq_sampler

    @property
    def name(self) -> str:
        return f"Sampler({type(self.cirq_sampler).__name__})"

    @property
    def is_paid(self) -> bool:
        if self._declared_is_paid is not None:
            return self._declared_is_paid
        return not _is_cirq_simulator(self.cirq_sampler)

    @is_paid.setter
    def is_paid(self, is_paid: bool) -> None:
        self._declared_is_paid = bool(is_paid)

    def get_config(self) -> dict[str, Any]:
        """Name only the sampler's class, because a sampler may hold a key."""
        return {
            "cirq_sampler": type(self.cirq_sampler).__name__,
            "shots": self.shots,
            "test": self.test,
            "budget": self.budget,
        }

    def prepare(self, circuit: FidelityCircuit) -> Runner:
        self._check_memory(circuit)
        symbolic = self._get_symbolic_circuit(circuit)

        def run(angles: np.ndarray) -> np.ndarray:
            scores = []
            description = f"Running {len(angles):,} circuits on {self.name}"
            with Progress(description, len(angles)) as progress:
                for result in self._run_sweeps(circuit, symbolic, angles):
                    bits = result.measurements[MEASUREMENT_KEY].astype(bool)
                    scores.append(circuit.test.scores(bits).mean())
                    progress.advance()
            return np.array(scores)

        return self._meter_runner(run)

    def _create_runner(self, circuit: FidelityCircuit) -> Runner:
        return self.prepare(circuit)  # which is already metered

    def _count_shots(self, angles: np.ndarray) -> int:
        return len(angles) * (self.shots or DEFAULT_SHOTS)

    def _get_symbolic_circuit(self, circuit: FidelityCircuit) -> cirq.Circuit:
        # A simulator's noise model must apply to the literal gates.
        if isinstance(self.cirq_sampler, cirq.SimulatesSamples):
            return circuit.symbolic
        return _lower_circuit(circuit)

    def _check_memory(self, circuit: FidelityCircuit) -> None:
        if isinstance(self.cirq_sampler, cirq.Simulator):
            amplitude_count = 2**circuit.num_qubits
        elif isinstance(self.cirq_sampler, cirq.DensityMatrixSimulator):
            amplitude_count = 4**circuit.num_qubits
        else:
            return
        description = f"Simulating {circuit.num_qubits} qubits on {self.name}"
        check_memory_limit(
            DEFAULT_MEMORY_LIMIT, _BYTES_PER_AMPLITUDE * amplitude_count, description
        )

    def _run_sweeps(
        self, circuit: FidelityCircuit, symbolic: cirq.Circuit, angles: np.ndarray
    ) -> Iterator[cirq.Result]:
        shots = self.shots or DEFAULT_SHOTS
        rows_per_sweep = max(1, _MAX_BITS_PER_SWEEP // (shots * circuit.num_qubits))
        run_sweep = self.cirq_sampler.run_sweep
        if getattr(run_sweep, "__func__", None) is cirq.SimulatesSamples.run_sweep:
            run_sweep = self.cirq_sampler.run_sweep_iter  # the same results, one at a time
        for rows in np.split(angles, range(rows_per_sweep, len(angles), rows_per_sweep)):
            sweep = cirq.Zip(*map(cirq.Points, circuit.symbols, rows.T.tolist()))
            yield from run_sweep(symbolic, sweep, shots)


def _is_cirq_simulator(sampler: cirq.Sampler) -> bool:
    """Check that Cirq defines the simulator's class, and that no method of it is replaced."""
    sampler_class = type(sampler)
    if not issubclass(sampler_class, cirq.SimulatesSamples):
        return False
    if not sampler_class.__module__.startswith("cirq."):
        return False
    return not any(callable(getattr(sampler_class, name, None)) for name in vars(sampler))


def _lower_circuit(circuit: FidelityCircuit) -> cirq.Circuit:
    operations = []
    for name, qubits, angle in decompose_rzz(build_device_circuit(circuit).instructions):
        if name != "measure":
            gate = _FIXED_GATES[name] if angle is None else _ROTATION_GATES[name](angle)
            operations.append(gate.on(*map(cirq.LineQubit, qubits)))
    measurement = circuit.symbolic[-1]
    return cirq.Circuit(operations) + measurement
