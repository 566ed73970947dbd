"""Read circuits from a file: OpenQASM, Cirq JSON, or a saved model's fidelity tests."""

import itertools
import math
from pathlib import Path
from typing import Any, NamedTuple

import cirq
import keras
import numpy as np

from qc_keras.circuits import TESTS, FidelityCircuit, from_qasm
from qc_keras.circuits.importing import is_qasm, read_circuit_text
from qc_keras.circuits.serialization import read_cirq_json
from qc_keras.data import read_samples
from qc_keras.engines.dry_run import DryRunEngine
from qc_keras.estimator import storage
from qc_keras.estimator.classifier import QuClassiClassifier
from qc_keras.layers import quantum_layers
from qc_keras.models import with_engine
from qc_keras.utils.files import check_file_size
from qc_keras.utils.validation import validate_int

MAX_CIRCUITS = 10_000


class AnnotatedCircuit(NamedTuple):
    """A circuit and its JSON metadata, whose `name` is safe to use as a file name."""

    metadata: dict[str, Any]
    circuit: cirq.AbstractCircuit


class _KerasModelAdapter:
    """The part of the estimator's interface that reading samples needs, for a Keras model."""

    def __init__(self, sample_shape: tuple[int, ...]) -> None:
        self._sample_shape = sample_shape
        self.n_features_in_ = math.prod(sample_shape)
        # The model does not record its labels, so the source `mnist` selects all ten digits.
        self.classes_ = np.arange(10)

    def layer_inputs(self, x: np.ndarray) -> np.ndarray:
        return np.reshape(x, (len(x), *self._sample_shape))


def read_circuit_file(path: str) -> AnnotatedCircuit:
    """Read a circuit in Cirq JSON, which starts with a bracket, or else in OpenQASM."""
    text = read_circuit_text(path)
    if text.lstrip().startswith(("{", "[")):
        circuit = _parse_json_circuit(text, path)
    elif is_qasm(text):
        circuit = from_qasm(text)
    else:
        raise ValueError(f"{path} is not OpenQASM, and not Cirq JSON.")
    return AnnotatedCircuit({"name": Path(path).stem}, circuit)


def _parse_json_circuit(text: str, path: str) -> cirq.AbstractCircuit:
    try:
        circuit = read_cirq_json(text)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} is not Cirq JSON: {error}") from error
    if not isinstance(circuit, cirq.AbstractCircuit):
        raise ValueError(f"{path} contains a {type(circuit).__name__}, not a Cirq circuit.")
    return circuit


def read_model_circuits(
    path: str,
    data_source: str | None,
    test: str,
    *,
    row: int | None = None,
    max_rows: int | None = None,
    label: str | None = None,
    state: int | None = None,
) -> list[AnnotatedCircuit]:
    """Return a saved model's test circuit for each selected row, class and state.

    Args:
        path: A `.keras` file with one `SwapTestPQC`.
        data_source: The samples. Without them, the result is one circuit with symbolic angles.
        test: The name of the fidelity test.
        row: Select only the row with this index.
        max_rows: Select at most this many rows, from the first.
        label: Select only the class with this label, as text.
        state: Select only the state with this index in each class.
    """
    check_file_size(path, Path(path).stat().st_size)
    model, estimator = _load_model_and_estimator(path)
    layers = quantum_layers(model)
    if len(layers) != 1:
        raise ValueError(f"The model must contain one SwapTestPQC, but it has {len(layers)}.")
    pqc = layers[0]
    circuit = FidelityCircuit(pqc.encoding.program, pqc.ansatz.program, TESTS[test])
    if not data_source:
        return [AnnotatedCircuit({"name": "symbolic"}, circuit.symbolic)]

    x = estimator.layer_inputs(read_samples(data_source, estimator))
    labels = estimator.classes_.tolist()[: pqc.num_classes]
    labels.extend(range(len(labels), pqc.num_classes))
    row_indices = _select_indices("row", row, len(x))[:max_rows]
    class_indices = [index for index, name in enumerate(labels) if label in (None, str(name))]
    if not class_indices:
        raise ValueError(f"The model has no class {label!r}. Its classes are {labels}.")
    state_indices = _select_indices("state", state, pqc.states_per_class)
    circuit_count = len(row_indices) * len(class_indices) * len(state_indices)
    if not 0 < circuit_count <= MAX_CIRCUITS:
        raise ValueError(
            f"The selection has {circuit_count:,} circuits, and must have 1 to {MAX_CIRCUITS:,}."
            " Select a row, a maximum number of rows, a label or a state."
        )

    angles = _record_gate_angles(model, x[row_indices], test)
    if len(angles) != len(row_indices) * pqc.circuits_per_prediction:
        raise ValueError("The model does not give its quantum layer one input for each sample.")
    angles = angles.reshape(len(row_indices), len(labels), pqc.states_per_class, -1)
    circuits = []
    selection = itertools.product(enumerate(row_indices), class_indices, state_indices)
    for (batch_index, row_index), class_index, state_index in selection:
        metadata = {
            "name": f"row{row_index}-class{class_index}-state{state_index}",
            "row": row_index,
            "label": labels[class_index],
            "state": state_index,
        }
        bound_circuit = circuit.bind(angles[batch_index, class_index, state_index].tolist())
        circuits.append(AnnotatedCircuit(metadata, bound_circuit))
    return circuits


def _record_gate_angles(model: keras.Layer, x: np.ndarray, test: str) -> np.ndarray:
    """Return the (circuits, gate angles) that the model sends to its engine for `x`."""
    requests: list[np.ndarray] = []
    with DryRunEngine(lambda _, angles: requests.append(angles), None, test) as engine:
        with_engine(model, engine)(x)
    return requests[-1]


def _load_model_and_estimator(
    path: str,
) -> tuple[keras.Layer, QuClassiClassifier | _KerasModelAdapter]:
    """Return the model or layer that computes fidelities, and the object that makes its inputs."""
    if storage.is_estimator_file(path):
        estimator = QuClassiClassifier.load(path)
        return estimator.pqc_, estimator
    model = storage.load_model(Path(path))
    input_shape = getattr(model, "input_shape", None)
    if not isinstance(input_shape, tuple) or None in input_shape[1:]:
        raise ValueError(
            f"The model in {path} must have one input, of a fixed shape."
            f" Received: input_shape={input_shape}"
        )
    return model, _KerasModelAdapter(input_shape[1:])


def _select_indices(name: str, index: int | None, count: int) -> list[int]:
    if index is None:
        return list(range(count))
    return [validate_int(name, index, minimum=0, maximum=count - 1)]
