"""IBM's fake backends and Aer simulators.

Each routed circuit always takes the same route. Its shots are drawn from its exact noise if that
can be computed, and are otherwise simulated by Aer.
"""

from typing import Any

import numpy as np
from qiskit.primitives import BitArray
from qiskit.providers import BackendV2
from qiskit.quantum_info import Kraus
from qiskit.transpiler import Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, QuantumError
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors
from qiskit_ibm_runtime import Sampler

from qc_keras.hardware.jobs.job import Job
from qc_keras.hardware.jobs.scoring import Scorer
from qc_keras.hardware.providers.qiskit.exact_sampler import ExactSampler, create_exact_sampler
from qc_keras.hardware.providers.qiskit.routed import BoundPartition, RoutedDevice, to_outcomes
from qc_keras.hardware.providers.qiskit.routing import RoutedCircuit, restrict_target
from qc_keras.utils.progress import track_progress

#: Aer holds each shot as a string, so this bounds the memory.
_MAX_SHOTS_PER_RUN = 500_000
#: Up to this width one density matrix serves all shots. Above it, each shot is simulated.
_MAX_DENSITY_MATRIX_QUBITS = 10
#: Above this width a circuit is slow, so each one is a separate run that reports its progress.
_MAX_BATCHED_QUBITS = 7


class SimulatedDevice(RoutedDevice):
    is_remote = False
    is_paid = False

    def __init__(self, backend: BackendV2, correct_readout: bool, seed: int | None) -> None:
        super().__init__(backend.name, correct_readout)
        self.identity.append("simulated")
        self._backend = backend
        self._rng = np.random.default_rng(seed)
        self._simulators: dict[frozenset, AerSimulator] = {}
        self._queued_partitions: dict[str, list[BoundPartition]] = {}
        self._exact_samplers: dict[RoutedCircuit, ExactSampler | None] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_exact_samplers": {}}

    @property
    def backend(self) -> BackendV2:
        return self._backend

    def has_ended(self, job: Job) -> bool:
        return True  # a job runs when its results are fetched

    def cancel_job(self, job: Job) -> None:
        self._queued_partitions.pop(job.name, None)

    def submit_partitions(self, job: Job, partitions: list[BoundPartition]) -> str:
        self._queued_partitions[job.name] = partitions
        return job.name

    def fetch_results(self, job: Job) -> list[float]:
        if isinstance(self.backend, AerSimulator):  # its noise model need not be its calibration
            return super().fetch_results(job)
        # The noise models have no crosstalk, so partitions can be simulated one by one.
        partitions = self._queued_partitions.pop(job.name)
        scores = [
            self._measure_partition(partition, scorer, job.shots)
            for partition, scorer in zip(partitions, self.create_scorers(job), strict=True)
        ]
        return np.transpose(scores)[np.array(job.slots) >= 0].tolist()

    def fetch_bit_arrays(self, job: Job) -> list[BitArray]:
        partitions = self._queued_partitions.pop(job.name)
        return [self._run_aer(partition, job.shots) for partition in partitions]

    def _measure_partition(
        self, partition: BoundPartition, scorer: Scorer, shots: int
    ) -> np.ndarray:
        """Return the partition's mean score in each circuit of the job."""
        sampler = self._get_exact_sampler(partition.routed, scorer)
        if sampler is not None:
            return sampler.draw_scores(partition.values, shots, self._rng)
        bit_array = self._run_aer(partition, shots)
        return np.array([scorer(to_outcomes(bit_array[index])) for index in range(bit_array.size)])

    def _get_exact_sampler(self, routed: RoutedCircuit, scorer: Scorer) -> ExactSampler | None:
        if routed not in self._exact_samplers:  # a routed circuit always has the same scorer
            self._exact_samplers[routed] = create_exact_sampler(routed, self.target, scorer)
        return self._exact_samplers[routed]

    def _run_aer(self, partition: BoundPartition, shots: int) -> BitArray:
        routed, values = partition
        is_narrow = routed.size.qubits <= _MAX_BATCHED_QUBITS
        chunk_size = max(1, _MAX_SHOTS_PER_RUN // shots) if is_narrow else 1
        starts = range(0, len(values), chunk_size)
        chunks = []
        for start in track_progress(starts, f"Simulating one partition of {self.name}"):
            # A constant seed would repeat the same shots.
            options = {"simulator": {"seed_simulator": int(self._rng.integers(2**31))}}
            sampler = Sampler(self._get_simulator(routed), options)
            job = sampler.run([(routed.circuit, values[start : start + chunk_size])], shots=shots)
            chunks.append(job.result()[0].join_data())
        return BitArray.concatenate(chunks)

    def _get_simulator(self, routed: RoutedCircuit) -> AerSimulator:
        if isinstance(self.backend, AerSimulator):
            return self.backend
        key = frozenset(routed.physical_gates)
        if key not in self._simulators:
            is_small = len(routed.qubits) <= _MAX_DENSITY_MATRIX_QUBITS
            self._simulators[key] = AerSimulator(
                method="density_matrix" if is_small else "matrix_product_state",
                noise_model=build_aer_noise_model(routed, self.target),
                max_parallel_threads=1 if is_small else 0,  # threads slow a small state down
            )
        return self._simulators[key]


def build_aer_noise_model(routed: RoutedCircuit, target: Target) -> NoiseModel:
    """Build the part of Aer's noise model of a device that applies to one circuit.

    Given a fake backend, the Sampler would build the whole model on every run, for many seconds.
    """
    qubits = routed.qubits
    used_gates = set(routed.physical_gates)
    subtarget = restrict_target(target, qubits, {name for name, _ in used_gates})
    model = NoiseModel(basis_gates=list(subtarget.operation_names))
    for indices, error in basic_device_readout_errors(target=subtarget):
        model.add_readout_error(error, [qubits[index] for index in indices])
    for name, indices, error in basic_device_gate_errors(target=subtarget):
        physical_qubits = tuple(qubits[index] for index in indices)
        if (name, physical_qubits) in used_gates:
            # One channel is far cheaper to copy for each run than the same error's many circuits.
            model.add_quantum_error(QuantumError(Kraus(error)), name, physical_qubits)
    return model
