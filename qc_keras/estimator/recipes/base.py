"""What a recipe decides: which models to try, and how to train one."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np

from qc_keras.circuits.importing import as_cirq
from qc_keras.differentiators import SPSA, Differentiator
from qc_keras.encodings import Encoding
from qc_keras.engines import Native
from qc_keras.engines.base import validate_engine
from qc_keras.engines.native import create_matching_simulator
from qc_keras.estimator.candidates import Candidate, Trial
from qc_keras.estimator.encoding_template import EncodingTemplate
from qc_keras.estimator.rows import Rows
from qc_keras.layers import Ansatz, SwapTestPQC
from qc_keras.losses import FidelityCrossentropy
from qc_keras.utils.validation import validate_int

#: Given the best trial so far, the candidates to try next, in order.
Stage = Callable[[Trial | None], list[Candidate]]

#: A validation log loss under which little is left to gain.
NEARLY_SOLVED = 0.2


@dataclass(frozen=True)
class Plan:
    """How one candidate is trained."""

    epochs: int
    steps_per_epoch: int
    optimizer: type[keras.Optimizer]
    rate: float
    loss: FidelityCrossentropy
    decays_rate: bool = False
    stops_early: bool = False
    #: How strongly re-uploading's weights are drawn to zero.
    penalty: float = 0

    def rate_in(self, epoch: int, _: float = 0) -> float:
        """A schedule inside the optimizer would tie the compiled step to one length of run."""
        decay = (1 + math.cos(math.pi * (epoch + 0.5) / self.epochs)) / 2
        return self.rate * (decay if self.decays_rate else 1)


class Recipe(ABC):
    """The estimator's parameters, checked, for one table."""

    #: Whether preprocessing clips outliers and evens out the columns' ranges before PCA.
    is_robust: bool
    #: The shots of a whole prediction under which candidates are judged; `None` for exact values.
    judging_shots: int | None = None
    #: A difference in log loss that counts for nothing.
    slack = 0.0
    holds_out = False

    def __init__(self, params: dict[str, Any], table: Rows, seed: int, is_reduced: bool) -> None:
        if isinstance(params["ansatz"], Ansatz):
            raise ValueError(
                "`ansatz` must be a word or a symbolic circuit, because the estimator creates and"
                " initializes the class states itself. Pass the layer's `kind`, or train the layer"
                f" in a SwapTestPQC. Received: ansatz={params['ansatz']!r}"
            )
        self.is_reduced = is_reduced
        #: Set if the `encoding` parameter was a layer.
        self.template: EncodingTemplate | None = None
        if isinstance(params["encoding"], EncodingTemplate):
            self.template = params["encoding"].fill_seeds(seed)
        self.has_pretrained_encoding = self.template is not None and self.template.is_pretrained
        self.params = params | {"ansatz": as_cirq(params["ansatz"], needs_symbols=True)}
        self.seed, self.class_sizes = seed, np.bincount(table.labels)
        self._table, (self.rows, self.width) = table, table.x.shape
        self.preprocesses = params["preprocess"]
        self.engine = Native() if params["engine"] is None else validate_engine(params["engine"])
        if self.engine.shots and self.engine.seed is None and not self.engine.runs_circuits:
            self.engine = create_matching_simulator(self.engine, self.engine.shots, seed)
        self.differentiator: Differentiator | None = params["differentiator"]
        if isinstance(self.differentiator, SPSA) and self.differentiator.seed is None:
            self.differentiator = replace(self.differentiator, seed=seed)
        self.most_qubits = self.given("n_qubits", validate_int)
        self.batch_size = min(
            self.rows, self.given("batch_size", validate_int, self._usual_batch())
        )
        states = params["states_per_class"]
        if isinstance(states, str) and states != "auto":
            raise ValueError(
                f"`states_per_class` must be 'auto' or a whole number. Received: {states!r}"
            )
        self.states = None if states == "auto" else validate_int("states_per_class", states)

    def given(self, name: str, check: Callable[[str, Any], Any], default: Any = None) -> Any:
        return default if self.params[name] is None else check(name, self.params[name])

    def encoding_arguments(self, trainable_scale: bool) -> dict[str, Any] | EncodingTemplate:
        """What the user asked for, with `"dual"` for `"auto"`."""
        if self.template is not None:
            return self.template
        encoding = self.params["encoding"]
        scale = self.given("trainable_scale", _flag, trainable_scale and self.preprocesses)
        kind = (
            "dual" if isinstance(encoding, str) and encoding == "auto" else as_cirq(encoding, True)
        )
        is_random = (
            "seed" in inspect.signature(Encoding.get_class_for_kind(kind).__init__).parameters
        )
        return {"kind": kind, "trainable_scale": scale} | ({"seed": self.seed} if is_random else {})

    @abstractmethod
    def _usual_batch(self) -> int: ...

    @classmethod
    def first_components(cls, params: dict[str, Any], shape: tuple[int, ...]) -> int | None:
        """How many principal components to try before all of a wide table's columns."""
        return None

    def only_candidate(self) -> Candidate | None:
        """What to train at once, where there is nothing to choose or to calibrate by trials."""
        return None

    def stages(self) -> list[Stage]:
        """The search. The first stage has at least one candidate."""
        return []

    @abstractmethod
    def plan(self, candidate: Candidate, pqc: SwapTestPQC) -> Plan: ...

    def initializer(self) -> Any:
        return None

    def start(self, pqc: SwapTestPQC, rows: Rows) -> Rows:
        """Put the layer at its starting point, and give the rows to train on."""
        return rows


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"`{name}` must be True, False or None. Received: {name}={value!r}")
    return bool(value)
