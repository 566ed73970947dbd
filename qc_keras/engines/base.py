"""The interface of every engine."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

from qc_keras.backend import backend
from qc_keras.circuits import TESTS, Program
from qc_keras.engines.evaluator import Evaluator
from qc_keras.utils.validation import validate_choice, validate_int, validate_seed

DEFAULT_SHOTS = 8000
MAX_SHOTS = 10_000_000  # float32 represents every count up to this exactly


class Engine(ABC):
    """Turns an encoding and an ansatz into a function from angles to fidelities.

    Args:
        shots: Repetitions of each circuit, or `None` for exact values.
        test: `"swap"`, `"bell"` or `"inversion"`.
        seed: Repeats the shots that qc_keras draws itself.
    """

    #: Whether it runs the test circuits one by one, outside the Keras graph. Then a batch is sent
    #: in one call, and optional work, such as a search, runs on a simulator.
    runs_circuits = True
    #: Whether its circuits may cost money. A free engine must override this.
    is_paid = True
    #: The gate noise that it simulates, if any.
    noise: Any = None

    def __init__(self, shots: int | None, test: str, seed: int | None = None) -> None:
        self.shots = None if shots is None else validate_int("shots", shots, maximum=MAX_SHOTS)
        self.test = validate_choice("test", test, TESTS)
        self.seed = validate_seed(seed)

    @abstractmethod
    def compile(self, encoding: Program, ansatz: Program, num_states: int) -> Evaluator:
        """Do all the work that does not depend on the angles, or raise `ValueError`."""

    @property
    def name(self) -> str:
        """What runs the circuits, for reports. It never holds a secret."""
        return type(self).__name__

    @property
    def is_compilable(self) -> bool:
        """Whether XLA can compile it."""
        return not self.runs_circuits and (backend.can_compile_shots or not self.shots)

    @property
    def runs_gates(self) -> bool:
        """Whether it matters which gates prepare a state, and not only which state they make."""
        return self.runs_circuits or self.noise is not None

    @property
    def is_exact_simulator(self) -> bool:
        """Whether it gives the true fidelities, at no cost per circuit."""
        return not self.runs_circuits and not self.shots and self.noise is None

    def check_affordable(self, work: Callable[["Engine"], object]) -> None:
        """Raise `BudgetError` if work of several requests would exceed a limit in total."""
        return None

    def open_session(self) -> contextlib.AbstractContextManager:
        """Return the context in which a `fit` runs."""
        return contextlib.nullcontext()

    def get_config(self) -> dict[str, Any]:
        """Return the constructor's arguments as JSON values, without any secret."""
        return {"shots": self.shots, "test": self.test, "seed": self.seed}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)

    def __repr__(self) -> str:
        return f"<{self.name} engine, shots={self.shots}, test={self.test!r}>"


def validate_engine(engine: object) -> Engine:
    if not isinstance(engine, Engine):
        # The repr of a provider's client may hold its key.
        received = repr(engine) if isinstance(engine, str | type) else type(engine).__name__
        raise TypeError(f"`engine` must be an engine such as Native(). Received: {received}")
    return engine
