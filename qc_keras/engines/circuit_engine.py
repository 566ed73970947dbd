"""The public base of engines that run circuits: their limits, quotes, copies and pickles."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, Self

import cirq
import numpy as np

from qc_keras.circuits import TESTS, FidelityCircuit
from qc_keras.engines.base import Engine
from qc_keras.engines.dry_run import DryRunEngine
from qc_keras.engines.host_engine import HostEngine, Runner
from qc_keras.exceptions import BudgetError, DeviceError
from qc_keras.hardware.credentials import (
    contains_credentials,
    find_credentials,
    remove_credentials,
)
from qc_keras.hardware.jobs.budget import BillingTerms, BudgetTracker, create_detached_tracker
from qc_keras.hardware.jobs.quote import Price, Quote

#: Maps rows of angles to their price, and to their fidelities if the journal has them all.
Previewer = Callable[[np.ndarray], tuple[Price, list[float] | None]]


class CircuitEngine(HostEngine):
    """Implement `prepare`. Batching, skipping, shift rules and limits come with the class.

    Unless it sets `is_paid = False`, a subclass runs nothing until it has a `budget` or has
    accepted a quote. Its copies are then the engine itself, and its pickle holds none of its
    attributes, which may include a key, unless it defines `__getstate__`.

    Args:
        shots: Repetitions of each circuit. With `None`, a circuit counts as one shot.
        test: `"swap"`, `"bell"` or `"inversion"`.
        seed: Repeats the shots that qc_keras draws itself.
        budget: The maximum number of shots in the engine's life.
    """

    _tracker: BudgetTracker

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        # A subclass may set `budget` before it calls `__init__`.
        engine = super().__new__(cls)
        engine._tracker = BudgetTracker()
        return engine

    def __init__(
        self, shots: int | None, test: str, seed: int | None = None, budget: int | None = None
    ) -> None:
        super().__init__(shots, test, seed)
        if budget is not None:
            self.budget = budget

    @property
    def budget(self) -> int | None:
        """The maximum number of shots in the engine's life, or `None` if it is not set."""
        return self._tracker.get_limits(self._billing_terms).budget

    @budget.setter
    def budget(self, budget: int | None) -> None:
        self._tracker.set_budget(budget)

    @property
    def shots_spent(self) -> int:
        """The shots so far, including those of the engine's copies and of reused jobs."""
        return self._tracker.shots_spent

    def dry_run(self, work: Callable[[Engine], object]) -> Quote:
        """Price some work without running any circuit.

        Args:
            work: A function of an engine. It receives a stand-in, which returns the journal's
                fidelities where it has them, and placeholders otherwise.

        Returns:
            What the work would cost with each of the three tests.
        """
        return self._quote_work(work, TESTS)

    def accept(self, quote: Quote) -> None:
        """Set the limits to what has been spent plus what the quote needs.

        Args:
            quote: From this engine's `dry_run`.

        Raises:
            ValueError: The quote is another engine's, or the service gave no price.
        """
        terms = self._billing_terms
        if quote.device != self.name:
            raise ValueError(f"`quote` must be for {self.name}. Received one for {quote.device}.")
        if terms.unit:
            if quote.most_cost is None:
                raise ValueError(f"{self.name} gave no price. Check its key and the connection.")
            self._tracker.set_max_cost(terms, self._committed_cost + quote.most_cost)
        self.budget = self.shots_spent + quote.price.shots

    def check_affordable(self, work: Callable[[Engine], object]) -> None:
        if self.is_paid or self._tracker.get_limits(self._billing_terms).is_set:
            price = self._quote_work(work, [self.test]).price
            if price.jobs:
                terms = self._billing_terms
                self._tracker.check(terms, price.shots, price.cost, self._committed_cost)

    @property
    def _billing_terms(self) -> BillingTerms:
        return BillingTerms(self.name, self.is_paid)

    @property
    def _committed_cost(self) -> float:
        return 0

    def _create_runner(self, circuit: FidelityCircuit) -> Runner:
        return self._meter_runner(self.prepare(circuit))

    def _meter_runner(self, run: Runner) -> Runner:
        """Charge each call to the budget before it runs, and keep credentials out of its errors."""

        def run_within_budget(angles: np.ndarray) -> np.ndarray:
            self._tracker.reserve_shots(self._billing_terms, self._count_shots(angles))
            try:
                return run(angles)
            except Exception as error:
                credentials = find_credentials(self)
                if not contains_credentials(error, credentials):
                    raise
                message = remove_credentials(f"{type(error).__name__}: {error}", credentials)
            # Raised outside the handler, so that it has no reference to the original.
            raise DeviceError(f"{self.name}: {message}")

        return run_within_budget

    def _count_shots(self, angles: np.ndarray) -> int:
        return len(angles) * (self.shots or 1)

    def _get_symbolic_circuit(self, circuit: FidelityCircuit) -> cirq.Circuit:
        """Return the gates that the engine is given for a test."""
        return circuit.symbolic

    def _create_previewer(self, circuit: FidelityCircuit, quoted_names: set[str]) -> Previewer:
        """Create the counterpart of a runner for a dry run, or raise `ValueError`."""
        gates = self._get_symbolic_circuit(circuit)[:-1].all_operations()
        entangling_gate_count = sum(len(gate.qubits) > 1 for gate in gates)

        def preview(angles: np.ndarray) -> tuple[Price, None]:
            price = Price(
                jobs=1,
                circuits=len(angles),
                shots=self._count_shots(angles),
                two_qubit_gates=len(angles) * entangling_gate_count,
                fidelities=len(angles),
                qubits=circuit.num_qubits,
                cost=None,
            )
            return price, None

        return preview

    def _quote_work(self, work: Callable[[Engine], object], tests: Iterable[str]) -> Quote:
        prices: dict[str, Price | str] = dict.fromkeys(tests, Price())
        quoted_names: set[str] = set()

        @functools.cache
        def get_previewer(circuit: FidelityCircuit, test: str) -> Previewer:
            variant = dataclasses.replace(circuit, test=TESTS[test])
            return self._create_previewer(variant, quoted_names)

        def handle_request(circuit: FidelityCircuit, angles: np.ndarray) -> np.ndarray | None:
            fidelities = None
            for test, total in prices.items():
                if isinstance(total, str):
                    continue
                try:
                    price, stored_fidelities = get_previewer(circuit, test)(angles)
                except ValueError as error:
                    prices[test] = str(error)
                    continue
                prices[test] = total + price
                if test == self.test and stored_fidelities is not None:
                    fidelities = np.array(stored_fidelities)
            return fidelities

        with DryRunEngine(handle_request, self.shots, self.test) as stand_in:
            # Callers divide their requests by `is_paid`, and draw a random seed if there is none.
            stand_in.is_paid = self.is_paid
            stand_in.seed = self.seed
            work(stand_in)
        return self._create_quote(self.test, prices)

    def _create_quote(self, test: str, prices: dict[str, Price | str]) -> Quote:
        terms = self._billing_terms
        return Quote(terms.name, test, prices, terms.unit, terms.margin)

    def __copy__(self) -> Self:
        return self if self.is_paid else self._create_copy(self.__getstate__())

    def __deepcopy__(self, memo: dict) -> Self:
        return self if self.is_paid else self._create_copy(copy.deepcopy(self.__getstate__(), memo))

    def _create_copy(self, state: Any) -> Self:
        """Create a free engine with its own state, such as a seeded simulator, and this budget."""
        engine = _create_uninitialized_engine(type(self))
        set_state = getattr(engine, "__setstate__", vars(engine).update)
        set_state(state)
        engine._tracker = self._tracker
        return engine

    def _can_pickle_state(self) -> bool:
        defines_state = type(self).__getstate__ is not object.__getstate__
        return defines_state or not (self.is_paid or find_credentials(self))

    def __reduce__(self) -> tuple:
        if not self._can_pickle_state():
            return DisconnectedEngine, (self.name, self.shots, self.test, self._tracker.id)
        return _create_uninitialized_engine, (type(self),), self.__getstate__()


class DisconnectedEngine(CircuitEngine):
    """The pickled form of an engine that may hold a key: it has no client and no budget.

    Args:
        source_id: Makes the pickles of different engines differ, because caches hash them.
    """

    def __init__(self, name: str, shots: int | None, test: str, source_id: str) -> None:
        super().__init__(shots, test)
        self._name = name
        self._tracker = create_detached_tracker(had_limit=True)
        self._tracker.id = source_id

    @property
    def name(self) -> str:
        return self._name

    def prepare(self, circuit: FidelityCircuit) -> Runner:
        def run(angles: np.ndarray) -> np.ndarray:
            shots = self._count_shots(angles)
            raise BudgetError(
                f"This request needs {shots:,} shots on {self.name}, but an unpickled engine has a"
                " budget of 0, and no client, which may hold a key. None of it was sent. Create"
                " the engine again with a `budget`, and call qc_keras.with_engine(model, engine).",
                shots,
            )

        return run

    def _create_runner(self, circuit: FidelityCircuit) -> Runner:
        return self.prepare(circuit)


def _create_uninitialized_engine[E: CircuitEngine](engine_class: type[E]) -> E:
    engine = object.__new__(engine_class)
    engine._tracker = create_detached_tracker(had_limit=False)
    return engine
