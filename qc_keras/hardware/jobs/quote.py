"""The price of some work on an engine."""

from dataclasses import dataclass
from typing import Any

from qc_keras.utils.formatting import format_table

QPU_SECONDS = "QPU seconds"

_COLUMN_TITLES = ("jobs", "circuits", "shots", "two-qubit gates", "fidelities", "qubits")


def format_cost(cost: float, unit: str | None) -> str:
    return f"{_format_number(cost, unit)} {unit}"


def _format_number(cost: float, unit: str | None) -> str:
    decimals = 0 if unit == QPU_SECONDS else 2
    return f"{cost:,.{decimals}f}"


@dataclass(frozen=True)
class Price:
    """Totals, except for `qubits`, which is the widest circuit's. Gates count once per circuit.

    The `reused_jobs` from the journal add only to `shots`, because they count against a budget.
    """

    jobs: int = 0
    circuits: int = 0
    shots: int = 0
    two_qubit_gates: int = 0
    fidelities: int = 0
    qubits: int = 0
    reused_jobs: int = 0
    #: In the quote's unit, or `None` if the service gave no price.
    cost: float | None = 0

    def __add__(self, other: "Price") -> "Price":
        return Price(
            jobs=self.jobs + other.jobs,
            circuits=self.circuits + other.circuits,
            shots=self.shots + other.shots,
            two_qubit_gates=self.two_qubit_gates + other.two_qubit_gates,
            fidelities=self.fidelities + other.fidelities,
            qubits=max(self.qubits, other.qubits),
            reused_jobs=self.reused_jobs + other.reused_jobs,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
        )

    def to_dict(self) -> dict[str, Any]:
        """Convert to JSON values. Scripts read these keys, so they never change."""
        return {
            "jobs": self.jobs,
            "circuits": self.circuits,
            "shots": self.shots,
            "two_qubit_gates": self.two_qubit_gates,
            "fidelities": self.fidelities,
            "qubits": self.qubits,
            "reused_jobs": self.reused_jobs,
            "cost": self.cost,
        }


@dataclass(frozen=True)
class Quote:
    """A price for each test, or the reason why it cannot run. Print it for a table."""

    device: str
    test: str
    prices: dict[str, Price | str]
    #: The unit of costs: a currency, or QPU seconds.
    unit: str | None = None
    #: The factor by which the work may exceed its cost, once the quote is accepted.
    margin: float = 1

    @property
    def price(self) -> Price:
        """The price with the engine's own test."""
        price = self.prices[self.test]
        if isinstance(price, str):
            raise ValueError(price)
        return price

    @property
    def most_cost(self) -> float | None:
        """The amount that accepting the quote allows."""
        return None if self.price.cost is None else self.price.cost * self.margin

    def to_dict(self) -> dict[str, Any]:
        """Convert to JSON values. Scripts read these keys, so they never change."""
        prices = {
            test: price if isinstance(price, str) else price.to_dict()
            for test, price in self.prices.items()
        }
        return {
            "device": self.device,
            "test": self.test,
            "prices": prices,
            "unit": self.unit,
            "margin": self.margin,
        }

    def __str__(self) -> str:
        rows = [["  test", *_COLUMN_TITLES, self.unit or ""]]
        errors = []
        for test, price in self.prices.items():
            label = f"* {test}" if test == self.test else f"  {test}"
            if isinstance(price, str):
                errors.append(f"{label}: {price}")
            else:
                rows.append([label, *self._format_cells(price)])
        lines = [f"On {self.device} (* marks the chosen test):", *format_table(rows), *errors]
        chosen = self.prices[self.test]
        if isinstance(chosen, Price) and chosen.reused_jobs:
            lines.append(
                f"{chosen.reused_jobs:,} more job(s) are in the journal, and cost nothing more."
            )
        return "\n".join(lines)

    def _format_cells(self, price: Price) -> list[str]:
        counts = (
            price.jobs,
            price.circuits,
            price.shots,
            price.two_qubit_gates,
            price.fidelities,
            price.qubits,
        )
        cost = "unknown" if price.cost is None else _format_number(price.cost, self.unit)
        return [*(f"{count:,}" for count in counts), cost if self.unit else ""]
