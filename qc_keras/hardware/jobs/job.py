"""One submission to a device."""

import itertools
import time
import uuid
from dataclasses import dataclass, field
from typing import Any

#: For each circuit of a job, the request's row in each qubit partition, or -1 for none.
Slots = list[list[int]]

_serial_numbers = itertools.count()


def _generate_name() -> str:
    """Generate a globally unique name that sorts by creation time, even on a coarse clock."""
    milliseconds = time.time_ns() // 10**6
    return f"qck-{milliseconds}-{next(_serial_numbers):08d}-{uuid.uuid4().hex[:16]}"


@dataclass
class Job:
    """All that is needed to read a submission's results. It holds no token and no sample."""

    request_key: str
    device_name: str
    slots: Slots
    shots: int
    #: The arguments that open its device again.
    source: dict[str, Any] | None = None
    #: The test that scores the bits. Without one, a result is the probability of each bit string.
    test: str | None = None
    #: The qubit of each measured bit: per partition for a test, and otherwise per circuit.
    measured_qubits: list[list[int]] | None = None
    #: Format 1 stores these, as of the time of submission, instead of `measured_qubits`.
    readout_error_rates: list[Any] | None = None
    #: When `fresh` shots were last requested. Only the latest generation is reused.
    generation: int = 0
    #: The unit of the three costs.
    unit: str | None = None
    estimated_cost: float | None = None
    cost_limit: float | None = None
    billed_cost: float | None = None
    name: str = field(default_factory=_generate_name)
    #: When the service may last have received it, or `None` if it certainly has not.
    sent_at: float | None = None
    id: str | None = None
    #: One result for each of `rows`. After a failure, `None` marks each missing result.
    results: list[Any] | None = None
    failure: str | None = None
    #: Whether its results have reached the program that requested them.
    is_delivered: bool = False

    @property
    def rows(self) -> list[int]:
        return [row for circuit in self.slots for row in circuit if row >= 0]

    @property
    def results_by_row(self) -> dict[int, Any]:
        pairs = zip(self.rows, self.results or (), strict=False)
        return {row: result for row, result in pairs if result is not None}

    @property
    def is_pending(self) -> bool:
        return self.sent_at is not None and self.results is None and self.failure is None

    @property
    def total_shots(self) -> int:
        return len(self.slots) * self.shots

    @property
    def cost(self) -> float:
        """The billed cost, or the estimate until the bill is known."""
        if self.billed_cost is not None:
            return self.billed_cost
        return self.estimated_cost or 0
