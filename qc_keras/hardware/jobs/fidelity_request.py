"""A request for one fidelity per row of angles."""

import contextlib
import hashlib
import itertools
import math
from collections.abc import Sequence

import numpy as np

from qc_keras.circuits import TESTS, FidelityCircuit
from qc_keras.exceptions import DeviceError
from qc_keras.hardware.jobs.device import Device
from qc_keras.hardware.jobs.job import Job, Slots
from qc_keras.hardware.jobs.packing import pack_rows
from qc_keras.hardware.jobs.request import Request, compute_digest

#: Prices are rounded to cents, and that rounding must not count as a saving.
_MAX_COST_RATIO_OF_A_SAVING = 0.995


class FidelityRequest(Request):
    def __init__(
        self,
        device: Device,
        circuit: FidelityCircuit,
        partitions: list,
        shots: int,
        angles: np.ndarray,
    ) -> None:
        super().__init__(device, shots)
        self._circuit = circuit
        self._partitions = partitions
        self._angles = np.ascontiguousarray(angles, dtype="<f8")
        test_key = compute_digest(device.identity, shots, circuit.fingerprint)
        self.key = compute_digest(test_key, hashlib.sha256(self._angles.tobytes()).hexdigest())
        self.row_count = len(angles)
        self.test = next(name for name, test in TESTS.items() if test is circuit.test)

    def assign_slots(self, rows: Sequence[int]) -> list[Slots]:
        """Choose the narrowest of the cheapest packings: later partitions have worse qubits."""
        samples = self._angles[:, : self._circuit.encoding.num_angles]
        is_new_sample = np.any(samples[1:] != samples[:-1], axis=1)
        sample_indices = np.r_[0, np.cumsum(is_new_sample)]

        def pack_jobs(partition_count: int) -> list[np.ndarray]:
            slots = pack_rows(rows, sample_indices, partition_count)
            partitions = self._partitions[: slots.shape[1]]
            max_circuits = self.device.get_max_circuits(partitions, self.shots)
            return np.split(slots, range(max_circuits, len(slots), max_circuits))

        def sum_costs(packing: list[np.ndarray]) -> float:
            return math.fsum(self.estimate_cost(slots) or 0 for slots in packing)

        if not self.device.unit:
            return [slots.tolist() for slots in pack_jobs(len(self._partitions))]
        best = pack_jobs(1)
        with contextlib.suppress(DeviceError):  # without prices, nothing is sent anyway
            for partition_count in range(2, len(self._partitions) + 1):
                candidate = pack_jobs(partition_count)
                if sum_costs(candidate) < _MAX_COST_RATIO_OF_A_SAVING * sum_costs(best):
                    best = candidate
        return [slots.tolist() for slots in best]

    def group_circuits(self, slots: Slots | np.ndarray) -> list[tuple[list, int]]:
        # A partition stays empty once it has no rows left, so the number of filled ones
        # identifies the set.
        is_filled = np.array(slots) >= 0
        _, indices, counts = np.unique(is_filled.sum(axis=1), return_index=True, return_counts=True)
        return [
            (list(itertools.compress(self._partitions, is_filled[index])), int(count))
            for index, count in zip(indices, counts, strict=True)
        ]

    def get_measured_qubits(self, slots: Slots) -> list[list[int]]:
        return self.device.get_measured_qubits(self._partitions, len(slots[0]))

    def send_job(self, job: Job) -> str:
        names = [symbol.name for symbol in self._circuit.symbols]
        values = dict(zip(names, self._angles.T, strict=True))
        return self.device.send_job(job, self._partitions, values)
