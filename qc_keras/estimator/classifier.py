"""`QuClassiClassifier`, the scikit-learn estimator."""

import os
import warnings
from collections.abc import Sequence
from typing import Any, Self

import cirq
import keras
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from qc_keras.circuits.samples import contains_quantum_samples
from qc_keras.data import ChecksumProvenance, ColumnTypes, Provenance, Schema, fit_and_transform
from qc_keras.differentiators import Differentiator
from qc_keras.engines import Engine, Native
from qc_keras.engines.dry_run import DryRunEngine
from qc_keras.estimator import fitting, inference, preprocessing, scoring, storage, targets
from qc_keras.estimator.encoding_template import EncodingTemplate, seed_custom_code
from qc_keras.estimator.search import Outcome
from qc_keras.estimator.training_range import TrainingRange
from qc_keras.exceptions import DataWarning
from qc_keras.layers import Encoding, SwapTestPQC
from qc_keras.models import Sequential, confidence, with_engine
from qc_keras.utils import arrays
from qc_keras.utils.chunking import RowTransform
from qc_keras.utils.validation import MAX_SEED


class QuClassiClassifier(ClassifierMixin, BaseEstimator):
    """QuClassi for raw features and any labels.

    A DataFrame may have categorical columns and missing values. The recipe chooses each parameter
    that is left at `None`.

    Args:
        ansatz: An `Ansatz`'s `kind`: a word such as `"SDE"`, `"ring"`, or a symbolic circuit.
        encoding: `"auto"` to choose on validation data; otherwise an `Encoding`, or its `kind`.
            Training starts from a copy of a built layer's weights, which needs `preprocess=False`.
        states_per_class: An integer, or `"auto"` to choose on validation data.
        n_components: Reduce the features to this many by PCA; 0 disables PCA. By default a wide
            table is first tried with 64 components.
        random_state: Makes `fit` reproducible, without changing global seeds.
        engine: The engine that trains and predicts. By default `engines.Native()`.
        differentiator: A shift rule. By default the engine's best exact method.
        recipe: `"default"`, or `"paper"` for the paper's Algorithm 1.
        epochs: Run exactly this many passes over the rows.
        batch_size: The number of rows per step.
        learning_rate: Adam's initial learning rate, or the paper's constant one.
        sharpness: The factor inside the training loss's softmax. Lower is smoother.
        trainable_scale: Learn one scale factor per feature.
        class_weight: `"balanced"`, or a dict from label to weight.
        verbose: As in Keras's `fit`.
        n_qubits: The maximum number of qubits per state.
        preprocess: If false, the encoding receives the raw features, as `"state"` always does.

    Attributes:
        model_: A Keras model from raw numeric features to fidelities.
        columns_: The schema, whose rules convert a DataFrame's columns to those features.
        history_: The loss and the accuracy in each epoch of the final run.
        temperature_: `predict_proba` is the softmax of the fidelities divided by this.
        trials_: Each candidate that the search tried, with its cost and its validation scores.
        sharpness_: The sharpness of the loss in the final run.
        raised_classes_: Rare, well-separated classes whose weight was increased.
        provenance_: What `qc-keras train` recorded of its data, so that `evaluate` can exclude the
            training rows.

    Examples:
        >>> x = [[1.0, 50], [1.2, 55], [3.0, 10], [3.1, 12]]
        >>> classifier = QuClassiClassifier(random_state=0).fit(x, ["a", "a", "b", "b"])
        >>> classifier.predict([[2.9, 14]]).tolist()
        ['b']
    """

    model_: keras.Model
    classes_: np.ndarray
    history_: dict[str, list[float]]
    temperature_: float
    sharpness_: float
    trials_: list[dict[str, Any]]
    raised_classes_: list
    provenance_: Provenance | ChecksumProvenance
    columns_: Schema | None
    training_range_: TrainingRange | None

    def __init__(
        self,
        ansatz: str | cirq.AbstractCircuit = "S",
        encoding: str | cirq.AbstractCircuit | Encoding = "auto",
        states_per_class: int | str = "auto",
        n_components: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        engine: Engine | None = None,
        differentiator: Differentiator | None = None,
        recipe: str = "default",
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        sharpness: float | None = None,
        trainable_scale: bool | None = None,
        class_weight: dict | str | None = None,
        verbose: int = 0,
        n_qubits: int | None = None,
        preprocess: bool = True,
    ) -> None:
        self.ansatz = ansatz
        self.encoding = encoding
        self.states_per_class = states_per_class
        self.n_components = n_components
        self.random_state = random_state
        self.engine = engine
        self.differentiator = differentiator
        self.recipe = recipe
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.sharpness = sharpness
        self.trainable_scale = trainable_scale
        self.class_weight = class_weight
        self.verbose = verbose
        self.n_qubits = n_qubits
        self.preprocess = preprocess

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        column_types: ColumnTypes | None = None,
    ) -> Self:
        """Train a new model. If this fails or is interrupted, an earlier fit is unchanged.

        Args:
            X: An array, a DataFrame, or with the encoding `"state"`, vectors or circuits.
            y: Labels of any one type.
            sample_weight: A non-negative weight for each row.
            callbacks: Keras callbacks. They see one run, that of the fitted model, whose inputs
                are `layer_inputs`.
            column_types: For some of a DataFrame's columns, the type to use in place of the
                inferred one: `"number"`, `"category"`, or `"identifier"` to leave it out.

        Returns:
            This estimator.

        Raises:
            ValueError: A parameter, a feature or a label is not valid, or there is only one class.
        """
        self._restore_after_dry_run(self.engine)
        params = self.get_params(deep=False)
        # All results go to a separate instance, so that a failure leaves this one unchanged.
        fitted = type(self)(**params)
        if hasattr(y, "to_numpy"):
            # scikit-learn would convert pandas's nullable integers and booleans to floats.
            y = y.to_numpy()
        fitted.columns_ = None
        state_encoding = _create_state_encoding(self.encoding)
        has_schema = isinstance(X, pd.DataFrame) and X.size and self.preprocess
        if column_types and not has_schema and set(column_types.values()) != {"number"}:
            raise ValueError(
                "A column that is not a number needs a DataFrame and preprocess=True."
                f" Received: {type(X).__name__}, and preprocess={self.preprocess}"
            )
        if state_encoding is None:
            _check_classical(X)
            features = X
            if has_schema:
                fitted.columns_, features = fit_and_transform(X, column_types)
            features, labels = validate_data(fitted, features, y)
            if has_schema:
                validate_data(fitted, X, skip_check_array=True)  # records the column names
        else:
            # The samples' circuits can be looked up only while this array is referenced.
            features = state_encoding.rows(X)
            state_encoding.check_features(features)
            _, labels = validate_data(fitted, abs(features), y)
            params |= {"encoding": state_encoding, "preprocess": False}
        dataset, fitted.classes_ = targets.create_dataset(
            features, labels, sample_weight, self.class_weight
        )
        template = None
        if isinstance(params["encoding"], Encoding):
            template = EncodingTemplate.from_layer(params["encoding"])
            template.check_inputs(dataset.x.shape[1], params["preprocess"])
            params["encoding"] = template
        seed = int(check_random_state(self.random_state).randint(MAX_SEED))

        with seed_custom_code(template, seed):
            outcome = fitting.fit(params, dataset, seed, callbacks or ())

        fitted._store_outcome(outcome, dataset.x, params["preprocess"])
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(fitted))
        return self

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as in scikit-learn. A dry run's engine is removed when that run ends.

        Args:
            **params: Any of the constructor's arguments.

        Returns:
            This estimator.
        """
        self._restore_after_dry_run(params.get("engine", self.engine))
        return super().set_params(**params)

    @property
    def pqc_(self) -> SwapTestPQC:
        """The trained quantum layer."""
        check_is_fitted(self)
        return self.model_.layers[-1]

    @property
    def encoding_(self) -> str | cirq.AbstractCircuit:
        """The kind of encoding that was chosen."""
        return self.pqc_.encoding.kind

    @property
    def n_qubits_(self) -> int:
        """The number of qubits per state."""
        return self.pqc_.encoding.program.num_qubits

    @property
    def n_components_(self) -> int | None:
        """The number of principal components, or `None` without PCA."""
        check_is_fitted(self)
        return getattr(self.model_.layers[0], "components", None)

    @property
    def states_per_class_(self) -> int:
        """The number of states per class."""
        return self.pqc_.states_per_class

    def layer_inputs(self, X: ArrayLike) -> np.ndarray:
        """Compute the scaled and reduced features that `pqc_` receives.

        Args:
            X: Rows as in `fit`.

        Returns:
            (rows, the layer's features).

        Raises:
            ValueError: The columns differ from the training data's, or an array is not finite.
        """
        features = self._validate_features(X)
        if arrays.is_complex(features):
            return features
        return preprocessing.transform(self.model_.layers[0], features)

    def fidelities(self, X: ArrayLike) -> np.ndarray:
        """Compute each row's fidelity with each class, in the order of `classes_`.

        Args:
            X: Rows as in `fit`.

        Returns:
            (rows, classes), as the engine measures them.

        Raises:
            ValueError: The columns differ from the training data's, or an array is not finite.
        """
        return self._map_fidelities(self._validate_features(X), np.asarray)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Compute `fidelities / temperature`, or with two classes the log odds of the second.

        Args:
            X: Rows as in `fit`.

        Returns:
            (rows, classes), or (rows,) with two classes.

        Raises:
            ValueError: The columns differ from the training data's, or an array is not finite.
        """
        if self.pqc_.num_classes == 2:
            return self._map_logits(X, lambda logits: np.diff(logits)[:, 0])
        return self._map_logits(X, np.asarray)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Compute calibrated probabilities, which allow for the engine's shot noise.

        Args:
            X: Rows as in `fit`.

        Returns:
            (rows, classes), in the order of `classes_`.

        Raises:
            ValueError: The columns differ from the training data's, or an array is not finite.
        """
        return self._map_logits(X, lambda logits: softmax(logits, axis=1))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the class with the highest fidelity.

        Args:
            X: Rows as in `fit`.

        Returns:
            One label for each row, of the same type as the training labels.

        Raises:
            ValueError: The columns differ from the training data's, or an array is not finite.
        """
        features = self._validate_features(X)
        return self._map_fidelities(features, lambda scores: self.classes_[scores.argmax(axis=1)])

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the accuracy. Unlike scikit-learn's, it accepts all the labels that `fit` does.

        Args:
            X: Rows as in `fit`.
            y: Their labels.
            sample_weight: A weight for each row.

        Returns:
            The weighted fraction of rows that are predicted correctly.

        Raises:
            ValueError: `X` is invalid as in `predict`, or `y` and `classes_` differ in type.
        """
        check_is_fitted(self)
        check_consistent_length(X, y, sample_weight)
        labels = column_or_1d(y)
        if isinstance(labels[0], str) != isinstance(self.classes_[0], str):
            raise ValueError(
                "`y` must have the same type as the classes, such as"
                f" {self.classes_.tolist()[0]!r}. Received the label {labels.tolist()[0]!r}."
            )
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return float(np.average(self.predict(X) == labels, weights=weights))

    def report(self, X: ArrayLike, y: ArrayLike, engine: Engine) -> dict[str, Any]:
        """Score labelled rows exactly and on `engine`.

        Args:
            X: Rows as in `fit`.
            y: Their labels, which must be among `classes_`.
            engine: The engine for the metrics whose names end in `_at_shots`.

        Returns:
            What `qc-keras evaluate --json` prints: accuracies, confusion matrices and costs.

        Raises:
            ValueError: `X` is invalid as in `predict`, or a label is not among `classes_`.
        """
        return scoring.create_report(self, X, np.asarray(y), engine)

    def with_engine(self, engine: Engine) -> Self:
        """Create a fitted copy that predicts on another engine.

        Args:
            engine: The copy's engine.

        Returns:
            The copy. This estimator is unchanged.

        Raises:
            ValueError: The engine cannot run the model's circuits.
        """
        check_is_fitted(self)
        copy = type(self)()
        copy.__dict__.update(vars(self))
        copy.engine = engine
        copy.model_ = with_engine(self.model_, engine)
        return copy

    def save(self, path: str | os.PathLike) -> None:
        """Write one `.keras` file. An existing file is replaced atomically.

        Args:
            path: The file to write.

        Raises:
            OSError: The file cannot be written.
            ValueError: The name does not end in `.keras`.
        """
        check_is_fitted(self)
        storage.save(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike) -> Self:
        """Read a file from `save`. No code in it runs, and it never restores a paid engine.

        Args:
            path: A `.keras` file from this release or an earlier one.

        Returns:
            The fitted estimator.

        Raises:
            ValueError: The file is damaged, from a newer release, or not an estimator's.
        """
        return storage.load(cls, path)

    def _store_outcome(self, outcome: Outcome, x: np.ndarray, is_preprocessed: bool) -> None:
        """Set the fitted attributes from the search's result and the training features `x`."""
        trainer = outcome.trainer
        inputs = keras.Input(x.shape[1:], dtype=trainer.preprocessing.dtypes[0])
        self.model_ = Sequential([inputs, trainer.preprocessing, trainer.pqc])
        if self.columns_ is None and is_preprocessed:
            # A model that was fitted on an array can then fill a DataFrame's missing values.
            self.columns_ = Schema.from_array(x)
        self.training_range_ = TrainingRange.from_data(x) if is_preprocessed else None
        self.temperature_ = outcome.judged.temperature
        self.history_ = outcome.history
        self.sharpness_ = trainer.candidate.sharpness
        self.trials_ = [trial.summary() for trial in outcome.trials]
        self.raised_classes_ = self.classes_[trainer.raised_labels].tolist()
        self.provenance_ = Provenance()

    def _validate_features(self, X: ArrayLike) -> np.ndarray:
        """Convert rows to the array that `model_` takes, and warn about suspect values."""
        check_is_fitted(self)
        encoding = self.pqc_.encoding
        if encoding.takes_states:
            states = encoding.rows(X)
            encoding.check_features(states)
            return validate_data(self, states, reset=False, skip_check_array=True)
        _check_classical(X)
        columns = self.columns_
        feature_names = getattr(self, "feature_names_in_", None)
        if columns and (isinstance(X, pd.DataFrame) or not columns.is_numeric):
            table = validate_data(self, X, reset=False, skip_check_array=True)
            features, notes = columns.transform_with_notes(table)
            features = check_array(features, input_name="X")
            feature_names = columns.feature_names
            for message in notes:
                warnings.warn(message, DataWarning, stacklevel=3)
        else:
            features = validate_data(self, X, reset=False)
        if self.training_range_ is None:
            encoding.check_features(features)
        else:
            self.training_range_.warn_if_out_of_range(features, feature_names)
        return features

    def _map_fidelities(self, features: np.ndarray, postprocess: RowTransform) -> np.ndarray:
        """Apply `postprocess` to the fidelities of each chunk of validated rows."""
        return inference.compute_class_fidelities(
            self.pqc_, features, self.model_.layers[0].transform, postprocess
        )

    def _map_logits(self, X: ArrayLike, postprocess: RowTransform) -> np.ndarray:
        """Apply `postprocess` to the logits, whose temperature allows for shot noise."""
        features = self._validate_features(X)
        sample = features[confidence.select_simulated_rows(len(features))]
        sample_inputs = self.model_.layers[0].transform(sample)
        temperature = confidence.fit_shot_temperature(self.pqc_, sample_inputs, self.temperature_)
        return self._map_fidelities(
            features, lambda fidelities: postprocess(fidelities.astype(float) / temperature)
        )

    def _restore_after_dry_run(self, engine: object) -> None:
        """Register the attributes and `random_state` for cleanup, if `engine` is a dry run's."""
        if not (isinstance(engine, DryRunEngine) and engine.is_active):
            return
        engine.cleanup.callback(setattr, self, "__dict__", dict(vars(self)))
        if isinstance(self.random_state, np.random.RandomState):
            generator_state = self.random_state.get_state(legacy=False)
            engine.cleanup.callback(self.random_state.set_state, generator_state)

    def __sklearn_clone__(self) -> Self:
        if not isinstance(self.encoding, Encoding):
            return super().__sklearn_clone__()
        # A deep copy of a layer goes through a Keras file, which rejects an unregistered subclass
        # and unfreezes single weights.
        without_encoding = object.__new__(type(self))
        without_encoding.__dict__.update(vars(self), encoding=None)
        cloned = without_encoding.__sklearn_clone__()
        cloned.encoding = EncodingTemplate.from_layer(self.encoding).create_layer()
        return cloned

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if isinstance(self.encoding, Encoding):
            state["encoding"] = EncodingTemplate.from_layer(self.encoding)
        # Keras pickles a model by saving it, which omits most engines.
        if "model_" in state and self.pqc_.engine.runs_gates:
            state["model_"] = with_engine(self.model_, Native())
            state["model_engine"] = self.pqc_.engine
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state["encoding"], EncodingTemplate):
            state["encoding"] = state["encoding"].create_layer()
        engine = state.pop("model_engine", None)
        if engine is not None:
            state["model_"] = with_engine(state["model_"], engine)
        super().__setstate__(state)


def _create_state_encoding(encoding: object) -> Encoding | None:
    """Create a new layer if the samples are quantum states. It will record their qubit order."""
    if isinstance(encoding, Encoding) and encoding.takes_states:
        return EncodingTemplate.from_layer(encoding).create_layer()
    if isinstance(encoding, str) and encoding == "state":
        return Encoding("state")
    return None


def _check_classical(X: object) -> None:
    if contains_quantum_samples(X) or arrays.is_complex(X):
        # scikit-learn's estimator checks match the first four words.
        raise ValueError(
            "Complex data not supported: `X` may hold complex vectors or circuits only with"
            ' encoding="state".'
        )
