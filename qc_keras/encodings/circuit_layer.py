"""Base classes for layers that need full precision, and that store a circuit in their config."""

import functools
import json
from typing import Any

import cirq
import keras

from qc_keras.backend import Tensor, backend, constant
from qc_keras.circuits import Program
from qc_keras.circuits.formulas import Formulas, restore_expressions
from qc_keras.circuits.importing import as_cirq
from qc_keras.circuits.serialization import read_cirq_json, write_cirq_json
from qc_keras.circuits.state_preparation import drop_final_measurements


class FullPrecisionLayer(keras.layers.Layer):
    """Stays in float32 under a mixed-precision policy: half precision would lose the fidelities."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.compute_dtype in ("float16", "bfloat16"):
            self.dtype_policy = "float32"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with backend.preserve_variables():
            return super().__call__(*args, **kwargs)


class CircuitLayer(FullPrecisionLayer):
    """A layer defined by `kind`: the name of a built-in circuit, or a symbolic circuit."""

    formulas: Formulas

    def __init__(self, kind: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        kind = as_cirq(kind, needs_symbols=True)
        if isinstance(kind, cirq.AbstractCircuit):
            kind = drop_final_measurements(kind).freeze()
            self.formulas = Formulas(kind)
        elif not isinstance(kind, str):
            raise TypeError(
                "`kind` must be a name, a cirq.Circuit, a Qiskit circuit or OpenQASM text."
                f" Received: kind={kind!r}"
            )
        self.kind = kind

    @property
    def program(self) -> Program:
        return self.formulas.program

    def map_symbol_values(self, values: Tensor) -> Tensor:
        """Map the values of the circuit's own symbols to those of its program's symbols."""
        return self.formulas(values, backend.numpy, constant)

    def get_config(self) -> dict[str, Any]:
        kind = self.kind
        if not isinstance(kind, str):
            kind = {"cirq_json": self._circuit_json}
            if self.formulas.trees:
                kind["expressions"] = json.dumps(self.formulas.trees)
        return {**super().get_config(), "kind": kind}

    @functools.cached_property
    def _circuit_json(self) -> str:
        return write_cirq_json(self.formulas.linear, self.program)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "CircuitLayer":
        kind = config["kind"]
        if not isinstance(kind, str):
            trees = json.loads(kind.get("expressions", "[]"))
            kind = restore_expressions(read_cirq_json(kind["cirq_json"]), trees)
        return cls(**{**config, "kind": kind})
