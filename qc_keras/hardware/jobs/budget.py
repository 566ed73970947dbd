"""The spending rule of every engine: a paid one sends nothing until it has a limit."""

import dataclasses
import math
import os
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from qc_keras.exceptions import BudgetError
from qc_keras.hardware.jobs.quote import format_cost
from qc_keras.utils.validation import validate_int, validate_range

_MAX_COST = 1e12
_COST_TOLERANCE = 1e-6


@dataclass(frozen=True)
class BillingTerms:
    """How an engine's circuits are charged."""

    name: str
    is_paid: bool
    #: The unit of costs, or `None` if there are no prices.
    unit: str | None = None
    #: The factor by which a job may exceed its estimate once a quote is accepted.
    margin: float = 1
    #: Returns the shots that a free plan may use while no limit is set, or else `None`.
    get_default_budget: Callable[[], int | None] = lambda: None


@dataclass(frozen=True)
class Limits:
    """The maximum shots and the maximum cost. `None` means that the limit is not set."""

    budget: int | None = None
    max_cost: float | None = None

    @property
    def is_set(self) -> bool:
        return self.budget is not None or self.max_cost is not None


class BudgetTracker:
    """Holds an engine's limits and counts its shots. It is thread-safe.

    Copies within a process are the same object. A pickle or a fork can be repeated any number of
    times, so it is *detached*: a paid or limited engine has limits of 0 there, until one is set.
    """

    _limits: Limits
    _is_detached: bool
    _lock: threading.Lock

    def __init__(self) -> None:
        #: Distinguishes engines whose settings are left out of their pickles.
        self.id = uuid.uuid4().hex
        self._reset(Limits(), is_detached=False)

    @property
    def shots_spent(self) -> int:
        self._detach_if_forked()
        return self._shots_spent

    def get_limits(self, terms: BillingTerms) -> Limits:
        self._detach_if_forked()
        if self._is_detached and (terms.is_paid or self._limits.is_set):
            return Limits(budget=0, max_cost=0 if terms.unit else None)
        return self._limits

    def set_budget(self, budget: int | None) -> None:
        if budget is not None:
            budget = validate_int("budget", budget, minimum=0)
        self._update_limits(budget=budget)

    def set_max_cost(self, terms: BillingTerms, max_cost: float | None) -> None:
        if max_cost is not None:
            if terms.is_paid and terms.unit is None:
                raise ValueError(
                    f"{terms.name} gives no prices, so `max_cost` cannot limit it. Use `budget`."
                    f" Received: max_cost={max_cost!r}"
                )
            max_cost = validate_range("max_cost", max_cost, 0, _MAX_COST)
        self._update_limits(max_cost=max_cost)

    def add_shots(self, shots: int) -> None:
        """Count shots that have been checked. A negative number refunds them."""
        self._detach_if_forked()
        with self._lock:
            self._shots_spent += shots

    def reserve_shots(self, terms: BillingTerms, shots: int) -> None:
        """Check and count shots in one atomic step."""
        self._detach_if_forked()
        with self._lock:
            self.check(terms, shots)
            self._shots_spent += shots

    def check(
        self, terms: BillingTerms, shots: int, cost: float | None = None, committed_cost: float = 0
    ) -> None:
        """Raise `BudgetError` unless the limits allow a request.

        Args:
            terms: The engine's terms.
            shots: The shots of the request.
            cost: Its estimated cost, if that is known.
            committed_cost: The most that earlier requests can cost.
        """
        limits = self.get_limits(terms)
        required_budget = self._shots_spent + shots
        required_cost = committed_cost + (cost or 0) * terms.margin
        required_cents = max(1, math.ceil(100 * required_cost - _COST_TOLERANCE))
        budget_remedy = f"budget={required_budget}"
        cost_remedy = f"max_cost={required_cents / 100}"
        has_price = bool(terms.unit) and cost is not None
        either_remedy = f"{budget_remedy} or {cost_remedy}" if has_price else budget_remedy

        def create_error(reason: str, remedy: str) -> BudgetError:
            estimate = f"{shots:,} shots"
            if has_price:
                estimate += f" and about {format_cost(cost or 0, terms.unit)}"
            return BudgetError(
                f"This request needs {estimate} on {terms.name}, but {reason}. None of it was sent."
                f" Set {remedy} to allow it, or call engine.accept(engine.dry_run(work)) to allow"
                " all of the work.",
                required_budget,
            )

        if self._is_detached and limits.is_set:
            raise create_error("an unpickled or forked engine has limits of 0", either_remedy)
        if terms.is_paid and not limits.is_set:
            default_budget = terms.get_default_budget()
            if default_budget is None:
                raise create_error("it is a paid engine and has no limit yet", either_remedy)
            if required_budget > default_budget:
                spent = f"{self._shots_spent:,} of the default budget of {default_budget:,}"
                raise create_error(f"{spent} shots are spent", either_remedy)

        reasons = []
        remedies = []
        if limits.budget is not None and required_budget > limits.budget:
            reasons.append(f"{self._shots_spent:,} of a budget of {limits.budget:,} are spent")
            remedies.append(budget_remedy)
        if limits.max_cost is not None:
            remaining_cost = limits.max_cost - committed_cost
            if limits.max_cost == 0 or (cost or 0) > remaining_cost + _COST_TOLERANCE:
                spent = f"{committed_cost:,.2f} of a max_cost of {limits.max_cost:,.2f}"
                reasons.append(f"{spent} is spent")
                remedies.append(cost_remedy)
        if reasons:
            raise create_error(" and ".join(reasons), " and ".join(remedies))

    def _update_limits(self, **changes: float | None) -> None:
        self._detach_if_forked()
        with self._lock:
            current = Limits() if self._is_detached else self._limits
            self._limits = dataclasses.replace(current, **changes)  # type: ignore[arg-type]
            # Removing a limit does not restore a plan's default to a detached engine.
            self._is_detached = self._is_detached and not self._limits.is_set

    def _reset(self, limits: Limits, is_detached: bool) -> None:
        self._limits = limits
        self._is_detached = is_detached
        self._shots_spent = 0
        self._lock = threading.Lock()
        self._process_id = os.getpid()

    def _detach_if_forked(self) -> None:
        if self._process_id != os.getpid():
            self._reset(self._limits, is_detached=True)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    def __reduce__(self) -> tuple:
        return create_detached_tracker, (self._limits.is_set,)


def create_detached_tracker(had_limit: bool) -> BudgetTracker:
    tracker = BudgetTracker()
    tracker._reset(Limits(budget=0) if had_limit else Limits(), is_detached=True)
    return tracker
