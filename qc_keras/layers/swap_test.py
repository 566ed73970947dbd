"""The classifier layer."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import cirq
import keras
import numpy as np
from keras import ops

from qc_keras.backend import Tensor, backend, constant, drop_nonfinite_gradients, keras_internals
from qc_keras.backend.tracing import trace_symbolically
from qc_keras.circuits import TESTS, FidelityCircuit, Program
from qc_keras.circuits.importing import is_circuit
from qc_keras.circuits.samples import TemplateCache, contains_quantum_samples, find_sample
from qc_keras.differentiators import Differentiator, ParameterShift
from qc_keras.differentiators.backward import ShiftedGradient
from qc_keras.encodings import Encoding
from qc_keras.encodings.circuit_layer import FullPrecisionLayer
from qc_keras.encodings.validated_inputs import is_validated
from qc_keras.engines import Engine, Native
from qc_keras.engines.base import validate_engine
from qc_keras.engines.dry_run import DryRunEngine
from qc_keras.engines.evaluator import Evaluator, reduce_class_maxima
from qc_keras.engines.saving import deserialize_engine, serialize_engine
from qc_keras.layers.ansatz import Ansatz
from qc_keras.layers.sample_circuits import SampleCircuitCompiler
from qc_keras.layers.state_initialization import compute_initial_angles
from qc_keras.utils import arrays, streams
from qc_keras.utils.labels import convert_to_class_indices
from qc_keras.utils.layer_traversal import list_layers
from qc_keras.utils.validation import validate_choice, validate_int

FORMAT_VERSION = 2
MAX_STATES = 100_000

#: Maps the symbol values of the samples and of the states to the class scores.
ScoreFunction = Callable[[Tensor, Tensor], Tensor]

_traced_layers: ContextVar[list["SwapTestPQC"]] = ContextVar("traced_layers")


@keras.saving.register_keras_serializable("qc_keras")
class SwapTestPQC(FullPrecisionLayer):
    """Maps (batch, features) to each sample's fidelity with each class: (batch, classes).

    Args:
        num_classes: How many classes there are.
        encoding: An `Encoding`, or its `kind`.
        ansatz: An `Ansatz`, or its `kind`.
        states_per_class: A class scores the highest fidelity among this many states.
        engine: What computes the fidelities. By default `engines.Native()`.
        differentiator: A shift rule. By default the engine's best exact method.

    Raises:
        ValueError: An argument is out of range, or a circuit cannot work.
        TypeError: The engine or the differentiator is not one.

    Examples:
        >>> pqc = SwapTestPQC(num_classes=2)
        >>> x = np.array([[0.1, 0.2], [0.9, 0.7]])
        >>> pqc.adapt(x, [0, 1])
        >>> ops.convert_to_numpy(pqc(x)).argmax(axis=1).tolist()
        [0, 1]
    """

    _seed_generator: keras.random.SeedGenerator | None = None

    def __init__(
        self,
        num_classes: int,
        encoding: Any = "dual",
        ansatz: Any = "S",
        states_per_class: int = 1,
        engine: Engine | None = None,
        differentiator: Differentiator | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_classes = validate_int("num_classes", num_classes, maximum=MAX_STATES)
        self.states_per_class = validate_int(
            "states_per_class", states_per_class, maximum=MAX_STATES // self.num_classes
        )
        if not isinstance(differentiator, Differentiator | None):
            raise TypeError(
                "`differentiator` must be a rule such as ParameterShift()."
                f" Received: {differentiator!r}"
            )
        self.encoding = encoding if isinstance(encoding, Encoding) else Encoding(encoding)
        self.ansatz = ansatz if isinstance(ansatz, Ansatz) else Ansatz(ansatz)
        for sublayer in (self.encoding, self.ansatz):
            if sublayer.dtype != self.dtype and not sublayer.built:
                sublayer.dtype_policy = self.dtype_policy
            if not self.trainable:
                sublayer.trainable = False
        self.differentiator = differentiator
        self._is_epoch_set = False
        #: A loaded model compiles on first use, so that it opens even if only a device can run it.
        self._is_deserialized = False
        self.rebind(Native() if engine is None else engine)

    def rebind(self, engine: Engine) -> None:
        """Change the engine of a layer that no model has traced yet. `with_engine` calls this."""
        self._engine = validate_engine(engine)
        #: Samples given as circuits run by their own gates, which a graph could not look up.
        self.uses_sample_circuits = self.encoding.takes_states and engine.runs_gates
        self.supports_jit = engine.is_compilable and not self.uses_sample_circuits
        self._sample_compiler: SampleCircuitCompiler | None = None
        # Keras would not let a built layer track a new generator, so `variables` lists its state.
        object.__setattr__(self, "_seed_generator", self._create_seed_generator())
        self._score_function: ScoreFunction | None = None
        if self.built and not self.uses_sample_circuits:
            self._compile()

    def _create_seed_generator(self) -> keras.random.SeedGenerator | None:
        if not self.is_stochastic:
            return None
        seeds = [self.engine.seed, getattr(self.differentiator, "seed", None)]
        explicit_seeds = [seed for seed in seeds if seed is not None]
        return keras.random.SeedGenerator(sum(explicit_seeds) % 2**31 if explicit_seeds else None)

    @property
    def variables(self) -> list[keras.Variable]:
        seed_states = [] if self._seed_generator is None else [self._seed_generator.state]
        return [*super().variables, *seed_states]

    @property
    def is_stochastic(self) -> bool:
        """Whether its outputs or its gradients use random numbers."""
        return bool(self.engine.shots or (self.differentiator and self.differentiator.is_random))

    @property
    def engine(self) -> Engine:
        """Read-only, since a traced `predict` would ignore a change. See `with_engine`."""
        return self._engine

    @property
    def programs(self) -> tuple[Program, Program]:
        return self.encoding.program, self.ansatz.program

    @property
    def circuits_per_prediction(self) -> int:
        return self.num_classes * self.states_per_class

    @property
    def num_qubits(self) -> int:
        """The width of the engine's test circuit: 2n + 1 for the SWAP test."""
        return TESTS[self.engine.test].num_qubits(self.encoding.program.num_qubits)

    def build(self, input_shape: tuple) -> None:
        if not self.encoding.built:
            self.encoding.build(input_shape)
        self.input_spec = self.encoding.input_spec
        self.ansatz.prepare_circuit(self.encoding.program)
        if not self._is_deserialized and not self.uses_sample_circuits:
            self._compile()
        shape = self.num_classes, self.states_per_class
        if not self.ansatz.built:
            self.ansatz.add_states(*shape, self.encoding.program)
        elif tuple(self.ansatz.angles.shape[:2]) != shape:
            raise ValueError(
                f"This Ansatz already holds (classes, states) = {self.ansatz.angles.shape[:2]},"
                f" and cannot be shared with a layer of {shape}."
            )
        self._epoch = None
        if self.differentiator and self.differentiator.uses_epoch:
            self._epoch = self.add_weight(
                name="epoch", shape=(), initializer="ones", trainable=False
            )

    def _compile(self) -> ScoreFunction:
        self._evaluator = self.engine.compile(*self.programs, self.circuits_per_prediction)
        self._score_function = self._compute_masked_scores
        self._validated_score_function: ScoreFunction = self._compute_masked_scores
        if self.engine.is_exact_simulator and not self.differentiator:
            self._score_function = backend.fuse_function(self._compute_masked_scores)
            # Exact arithmetic passes a NaN on to the loop that validated the rows.
            self._validated_score_function = backend.fuse_function(self._compute_scores)
        return self._score_function

    def estimate_bytes_per_row(self) -> int:
        """Estimate the working memory that each row of a batch takes in a built layer."""
        if self._score_function is None:
            self._compile()
        # Re-uploading computes a few numbers for each row of its weight matrices.
        value_count = sum(math.prod(weight.shape[:-1]) for weight in self.encoding.weights)
        return self._evaluator.bytes_per_sample + 16 * (value_count + self.encoding.num_features)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if contains_quantum_samples(inputs):
            inputs = self.encoding.rows(inputs)
        is_real_input = keras_internals.is_model_input(inputs) and not arrays.is_complex(inputs)
        if self.encoding.takes_states and is_real_input and not self._is_deserialized:
            raise ValueError(
                'The encoding "state" needs keras.Input(..., dtype="complex64"), or Keras would'
                f" drop the imaginary parts. Received an input of dtype {inputs.dtype}."
            )
        return super().__call__(inputs, *args, **kwargs)

    def call(self, inputs: Tensor) -> Tensor:
        if isinstance(self.engine, DryRunEngine):
            self.engine.isolate_running_loops()
        if keras_internals.is_inferring_shapes():  # PyTorch may do it by running placeholder rows
            _traced_layers.get([]).append(self)
            return ops.zeros(self.compute_output_shape(ops.shape(inputs)), self.compute_dtype)
        circuit_evaluator = self._get_circuit_evaluator(inputs)
        if circuit_evaluator is not None:
            return self._compute_masked_scores(
                *self._compute_symbol_values(inputs), circuit_evaluator
            )
        score_function = self._score_function or self._compile()
        if is_validated(self.encoding, inputs):
            score_function = self._validated_score_function
        return score_function(*self._compute_symbol_values(inputs))

    def _get_circuit_evaluator(self, inputs: Tensor) -> Evaluator | None:
        if not self.uses_sample_circuits or backend.is_traced(inputs):
            return None
        if self._sample_compiler is None:
            self._sample_compiler = SampleCircuitCompiler(
                self.engine, self.ansatz.program, self.circuits_per_prediction
            )
        return self._sample_compiler.create_batch_evaluator(ops.convert_to_numpy(inputs))

    def state_fidelities(self, inputs: Tensor) -> Tensor:
        """Compute the fidelity with every state of every class: (batch, classes, states).

        Args:
            inputs: A batch, as for a call of a built layer.

        Returns:
            A tensor of fidelities.

        Raises:
            ValueError: A feature is invalid.
        """
        circuit_evaluator = self._get_circuit_evaluator(inputs)
        if circuit_evaluator is None and self._score_function is None:
            self._compile()
        fidelities = self._compute_fidelities(
            *self._compute_symbol_values(inputs), circuit_evaluator
        )
        fidelities = ops.clip(fidelities, 0.0, 1.0)
        return ops.reshape(fidelities, (-1, self.num_classes, self.states_per_class))

    def _compute_symbol_values(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        states = ops.reshape(self.ansatz.angles.value, (-1, self.ansatz.angles.shape[-1]))
        return self.encoding(inputs), self.ansatz.map_symbol_values(states)

    def _compute_masked_scores(
        self, samples: Tensor, states: Tensor, circuit_evaluator: Evaluator | None = None
    ) -> Tensor:
        """Score each class. Under XLA a rejected sample is NaN, and must give no gradient."""
        is_valid = ops.all(ops.isfinite(samples), axis=1, keepdims=True)
        is_valid = ops.logical_and(is_valid, ops.all(ops.isfinite(states)))
        if not self.engine.runs_circuits:  # which raises on NaN before it pays for a circuit
            samples = ops.where(is_valid, samples, constant(0, samples))
        scores = drop_nonfinite_gradients(self._compute_scores(samples, states, circuit_evaluator))
        return ops.where(is_valid, scores, constant(np.nan, scores))

    def _compute_scores(
        self, samples: Tensor, states: Tensor, circuit_evaluator: Evaluator | None = None
    ) -> Tensor:
        scores = self._compute_fidelities(samples, states, circuit_evaluator, self.states_per_class)
        # Shots and rounding stray outside [0, 1]. A sampled zero must not make -log F infinite.
        min_score = keras.config.epsilon() if self.engine.shots else 0.0
        return ops.clip(scores, min_score, 1.0)

    def _compute_fidelities(
        self,
        samples: Tensor,
        states: Tensor,
        circuit_evaluator: Evaluator | None,
        group_size: int = 1,
    ) -> Tensor:
        """Compute the highest fidelity in each group of `group_size` consecutive states."""
        evaluator = circuit_evaluator or self._evaluator
        generator = self._seed_generator
        seed = ops.zeros(2, "int32") if generator is None else generator.next()
        if self.differentiator is None and evaluator.differentiable:
            sample_angles = backend.compute_gate_angles(self.encoding.program, samples)
            state_angles = backend.compute_gate_angles(self.ansatz.program, states)
            return evaluator.compute_class_maxima(sample_angles, state_angles, seed, group_size)
        rule = self.differentiator or ParameterShift()
        epoch = 1.0 if self._epoch is None else self._epoch.value
        epoch = ops.convert_to_tensor(epoch, self.compute_dtype)
        evaluate = ShiftedGradient(evaluator, rule, self.programs, self._check_epoch_is_set)
        return reduce_class_maxima(evaluate(samples, states, seed, epoch), group_size)

    def set_epoch(self, epoch: int | None) -> None:
        """Set `EpochShift`'s epoch, counted from 1, in a custom loop. `None` unsets it.

        Args:
            epoch: The epoch that is about to run.

        Raises:
            ValueError: The epoch is not a positive integer.
        """
        self._is_epoch_set = epoch is not None
        if epoch is not None and self.built and self._epoch is not None:
            self._epoch.assign(validate_int("epoch", epoch))

    def _check_epoch_is_set(self) -> None:
        if self._epoch is not None and not self._is_epoch_set:
            raise ValueError(
                "EpochShift needs the epoch. Train with the fit of a qc_keras.Sequential, pass"
                " callbacks=[qc_keras.callbacks.EpochClock()], or call the layer's set_epoch."
            )

    def adapt(self, x: Any, y: Any = None, *, learn_scale: bool = True) -> None:
        """Learn the features' range and, given labels, start each class's states on its data.

        Args:
            x: This layer's inputs: an array, or a batched `tf.data.Dataset` with or without labels.
            y: Integer or one-hot labels.
            learn_scale: If false, the encoding stays as it is, and only the states move.

        Raises:
            ValueError: A feature is complex, NaN or infinite, or a label is out of range.
        """
        if streams.is_stream(x):
            x, stream_labels, _ = streams.gather_batches(x)
            y = stream_labels if y is None else y
        x = self.encoding.rows(x)
        labels = None
        if y is not None:
            labels = convert_to_class_indices(arrays.as_array(y), len(x), self.num_classes)
        if not self.built:
            self.build((None, *x.shape[1:]))
        if learn_scale:
            self.encoding.adapt(x)
        else:
            self.encoding.check_features(x)
        if labels is not None:
            self._initialize_states(x, labels)

    def _initialize_states(self, x: np.ndarray, labels: np.ndarray) -> None:
        ansatz = self.ansatz
        present_labels = np.unique(labels)
        rows_by_class = [x[labels == label] for label in present_labels]
        seed = 0 if ansatz.seed is None else ansatz.seed
        angles = ansatz.angles.numpy().copy()
        angles[present_labels] = compute_initial_angles(
            self.encoding, ansatz, rows_by_class, self.states_per_class, seed
        )
        ansatz.angles.assign(ansatz.constraint(angles) if ansatz.constraint else angles)

    def circuit(self, sample: Any, label: int, state: int = 0, test: str = "swap") -> cirq.Circuit:
        """Create the circuit that tests one sample against one state of one class.

        Args:
            sample: One row of the layer's inputs.
            label: The class's index.
            state: Which of its states.
            test: `"swap"`, `"bell"` or `"inversion"`.

        Returns:
            A bound circuit on line qubits, whose last moment is its only measurement.

        Raises:
            ValueError: The sample is invalid, or there is no such class, state or test.
        """
        rows = self.encoding.rows([sample] if is_circuit(sample) else sample)
        sample = rows.reshape(1, -1)
        if not self.built:
            self.build((None, sample.shape[1]))
        validate_int("label", label, minimum=0, maximum=self.num_classes - 1)
        validate_int("state", state, minimum=0, maximum=self.states_per_class - 1)
        fidelity_test = TESTS[validate_choice("test", test, TESTS)]
        encoding, ansatz = self.programs
        sample_circuit = find_sample(sample[0]) if self.encoding.takes_states else None
        if sample_circuit is not None:
            encoding, angles = TemplateCache().split(sample_circuit)
        else:
            angles = encoding.compute_gate_angles(
                ops.convert_to_numpy(self.encoding(sample))[0]
            ).tolist()
        weights = ops.convert_to_numpy(self.ansatz.angles)[label, state]
        angles += ansatz.compute_gate_angles(self.ansatz.compute_program_values(weights)).tolist()
        return FidelityCircuit(encoding, ansatz, fidelity_test).bind(angles)

    def _get_summary_fields(self) -> dict[str, Any]:
        kind = self.ansatz.kind
        is_built = self.built and self.encoding.built
        return {
            "classes": self.num_classes,
            "encoding": self.encoding.kind_name,
            "ansatz": kind if isinstance(kind, str) else "circuit",
            "qubits per state": self.encoding.program.num_qubits if is_built else "not built",
            f"qubits in the {self.engine.test} test": self.num_qubits if is_built else "not built",
            "circuits per prediction": self.circuits_per_prediction,
            "shots per circuit": self.engine.shots or "exact",
            "engine": self.engine.name,
        }

    def __repr__(self) -> str:
        if not hasattr(self, "_score_function"):  # Keras asks while the constructor runs
            return super().__repr__()
        fields = ", ".join(f"{name}: {value}" for name, value in self._get_summary_fields().items())
        return f"<SwapTestPQC name={self.name}, {fields}>"

    def summary(self, print_fn: Callable[[str], Any] | None = None) -> None:
        """Print the layer's qubits, encoding, ansatz, and cost per prediction.

        Args:
            print_fn: Takes the text, in place of `print`.
        """
        lines = [f"  {name:<30}{value}" for name, value in self._get_summary_fields().items()]
        (print_fn or print)("\n".join([f"Quantum layer: {self.name}", *lines]))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], self.num_classes

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "format_version": FORMAT_VERSION,
            "num_classes": self.num_classes,
            "states_per_class": self.states_per_class,
            "engine": serialize_engine(self.engine),
            "encoding": _serialize_shared_layer(self.encoding),
            "ansatz": _serialize_shared_layer(self.ansatz),
            "differentiator": keras.saving.serialize_keras_object(self.differentiator),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "SwapTestPQC":
        config = dict(config)
        version = config.pop("format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This model has format {version}, from a newer qc_keras; this one reads up to"
                f" {FORMAT_VERSION}. Upgrade qc_keras."
            )
        # `with_engine` passes live objects, and a file holds their configs.
        if isinstance(config["engine"], dict):
            config["engine"] = deserialize_engine(config["engine"])
        for name in ("encoding", "ansatz", "differentiator"):
            if isinstance(config[name], dict):
                config[name] = keras.saving.deserialize_keras_object(config[name])
        layer = cls(**config)
        layer._is_deserialized = True
        return layer


def _serialize_shared_layer(layer: keras.Layer) -> dict[str, Any]:
    """Serialize a layer so that all configs that hold it load it as one object.

    Keras marks a layer as shared when it is serialized again, which is too late for a config that
    is already nested in another. Serializing it twice marks every occurrence.
    """
    keras.saving.serialize_keras_object(layer)
    return keras.saving.serialize_keras_object(layer)


def quantum_layers(model: keras.Layer) -> list[SwapTestPQC]:
    """List every `SwapTestPQC` in a model, however deeply it is nested.

    Args:
        model: A Keras model or layer.

    Returns:
        The layers, in the model's order.
    """
    return [layer for layer in list_layers(model) if isinstance(layer, SwapTestPQC)]


def trace_quantum_layers(function: Callable, *args: Any, **kwargs: Any) -> list[SwapTestPQC]:
    """Trace `function` symbolically, and list the quantum layers that it really calls."""
    layers: list[SwapTestPQC] = []
    token = _traced_layers.set(layers)
    try:
        trace_symbolically(function, *args, **kwargs)
    finally:
        _traced_layers.reset(token)
    return layers
