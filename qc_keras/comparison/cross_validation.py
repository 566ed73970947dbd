"""Scores every model on every fold through joblib, and caches each result as it completes."""

import contextlib
import importlib.util
import json
import os
import time
import warnings
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.utils.validation import has_fit_parameter

from qc_keras import baselines
from qc_keras.circuits.samples import contains_quantum_samples
from qc_keras.comparison.results import Comparison, FoldScores
from qc_keras.data.column_types import ColumnTypes, describe_excluded_columns, infer_column_types
from qc_keras.encodings import Encoding
from qc_keras.engines import DEFAULT_SHOTS, Native
from qc_keras.estimator import QuClassiClassifier
from qc_keras.estimator.scoring import compute_accuracies, compute_costs
from qc_keras.exceptions import DataWarning, EvaluationWarning, QCKerasWarning
from qc_keras.utils.files import write_atomically
from qc_keras.utils.formatting import format_list
from qc_keras.utils.progress import Progress
from qc_keras.utils.validation import validate_int

type Features = np.ndarray | pd.DataFrame
#: The indices of a fold's training rows, and those of its test rows.
Split = tuple[np.ndarray, np.ndarray]


class _Task(NamedTuple):
    model_name: str
    fold_index: int


def usual_models(
    n_components: int | None = None, random_state: int = 0
) -> dict[str, BaseEstimator]:
    """Create QuClassi with the default recipe and with the paper's, and four baselines.

    Without TensorFlow Quantum, it warns and omits that baseline.

    Args:
        n_components: QuClassi and TFQ receive this many features, by PCA.
        random_state: Seeds each model.

    Returns:
        Unfitted estimators by name, for `compare`.
    """
    models = {
        "QuClassi": QuClassiClassifier(n_components=n_components, random_state=random_state),
        "QuClassi, the paper's recipe": QuClassiClassifier(
            recipe="paper", n_components=n_components, random_state=random_state
        ),
        "TensorFlow Quantum": baselines.TFQClassifier(
            n_components=min(n_components or 16, 32), random_state=random_state
        ),
        "SVM, fidelity kernel": baselines.FidelitySVC(random_state=random_state),
        "SVM, RBF kernel": baselines.RBFBaseline(random_state=random_state),
        "Logistic regression": baselines.LogisticBaseline(random_state=random_state),
    }
    if not importlib.util.find_spec("tensorflow_quantum"):
        del models["TensorFlow Quantum"]
        warnings.warn(
            "TensorFlow Quantum is left out. It needs the extra qc-keras[tfq].",
            EvaluationWarning,
            stacklevel=2,
        )
    return models


def compare(
    X: ArrayLike,
    y: ArrayLike,
    models: Mapping[str, BaseEstimator] | None = None,
    *,
    folds: int = 5,
    repeats: int = 1,
    shots: int = DEFAULT_SHOTS,
    random_state: int = 0,
    n_jobs: int | None = None,
    cache: str | os.PathLike | None = None,
    title: str = "",
    column_types: ColumnTypes | None = None,
) -> Comparison:
    """Cross-validate models on the same repeated stratified folds.

    Args:
        X: An array, or a DataFrame, which may have categorical columns and missing values.
        y: The labels.
        models: scikit-learn classifiers by name. The others are tested against the first. By
            default `usual_models()`.
        folds: The number of folds.
        repeats: The number of times that the rows are split into folds.
        shots: The shots for each circuit of a quantum model, on an ideal device.
        random_state: Seeds the splits and the default models.
        n_jobs: As in joblib, so `joblib.parallel_config(backend="dask")` works too.
        cache: A directory for the result of each fold, from which an interrupted run resumes.
        title: The name of the data, for captions and figures.
        column_types: As in `QuClassiClassifier.fit`. The other types are inferred once, from all
            the rows, for every model whose `fit` has this parameter.

    Returns:
        Every fold's scores, with their summary.

    Raises:
        ValueError: A class has fewer rows than there are folds, or a model rejects the data.
    """
    features = _convert_features(X)
    labels = np.asarray(y)
    folds = validate_int("folds", folds, minimum=2, maximum=1000)
    repeats = validate_int("repeats", repeats, maximum=1000)
    shots = validate_int("shots", shots)
    class_sizes = pd.Series(labels).value_counts()
    rare_classes = class_sizes.index[class_sizes < folds]
    if len(rare_classes):
        raise ValueError(
            f"With folds={folds}, each class needs at least {folds} rows, but"
            f" {format_list(rare_classes)} has fewer."
        )
    if models is None:
        models = usual_models(random_state=random_state)
    if not models:
        raise ValueError(f"`models` must hold at least one classifier. Received: models={models!r}")

    if isinstance(features, pd.DataFrame) and any(map(_takes_column_types, models.values())):
        inferred_types = infer_column_types(features, column_types)
        column_types = inferred_types
        note = describe_excluded_columns(inferred_types.items())
        if note:
            warnings.warn(note, DataWarning, stacklevel=2)

    splitter = RepeatedStratifiedKFold(n_splits=folds, n_repeats=repeats, random_state=random_state)
    class_indices, _ = pd.factorize(labels, sort=True)
    splits = list(splitter.split(labels, class_indices))
    fold_indices = range(len(splits))
    tasks = [_Task(name, index) for index in fold_indices for name in models]

    cache_paths: dict[_Task, Path] = {}
    scores: dict[_Task, FoldScores] = {}
    if cache is not None:
        cache_directory = Path(cache).expanduser()
        cache_directory.mkdir(parents=True, exist_ok=True)
        data_hash = _hash_data(features, labels, shots, column_types)
        for task in tasks:
            key = joblib.hash([data_hash, clone(models[task.model_name]), splits[task.fold_index]])
            cache_paths[task] = cache_directory / f"{key}.json"
        scores = _read_cached_scores(cache_paths)
        if scores:
            warnings.warn(
                f"Resuming: {len(scores)} of {len(tasks)} fits are in {cache_directory}.",
                QCKerasWarning,
                stacklevel=2,
            )

    pending_tasks = [task for task in tasks if task not in scores]
    calls = (
        joblib.delayed(_run_task)(
            task,
            models[task.model_name],
            features,
            labels,
            splits[task.fold_index],
            shots,
            column_types,
        )
        for task in pending_tasks
    )
    with Progress(f"Fitting {len(pending_tasks):,} models", len(pending_tasks)) as progress:
        parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
        for task, fold_scores in parallel(calls):
            scores[task] = fold_scores
            progress.advance()
            if cache_paths:
                with write_atomically(cache_paths[task]) as temporary_path:
                    temporary_path.write_text(json.dumps(fold_scores))

    scores_by_model = {
        name: [scores[_Task(name, index)] for index in fold_indices] for name in models
    }
    majority_baseline = float(class_sizes.max() / len(labels))
    return Comparison(title, len(labels), folds, repeats, shots, majority_baseline, scores_by_model)


def _takes_column_types(model: BaseEstimator) -> bool:
    return has_fit_parameter(model, "column_types")


def _convert_features(X: ArrayLike) -> Features:
    if contains_quantum_samples(X):  # `np.asarray` would lose a Qiskit state's qubit order
        return Encoding("state").rows(X)
    return X if isinstance(X, pd.DataFrame) else np.asarray(X)


def _hash_data(
    features: Features, labels: np.ndarray, shots: int, column_types: ColumnTypes | None
) -> str:
    """Hash the part of the cache key that all models and folds share."""
    row_hashes = pd.util.hash_pandas_object(pd.DataFrame(features)).to_numpy()
    version = metadata.version("qc-keras")
    return joblib.hash([version, row_hashes, labels.astype(str), shots, str(column_types)])


def _read_cached_scores(cache_paths: dict[_Task, Path]) -> dict[_Task, FoldScores]:
    """Read the cached results, skipping each file that is missing or corrupt."""
    scores = {}
    for task, path in cache_paths.items():
        with contextlib.suppress(OSError, ValueError):
            scores[task] = json.loads(path.read_text())
    return scores


def _run_task(
    task: _Task,
    model: BaseEstimator,
    features: Features,
    labels: np.ndarray,
    split: Split,
    shots: int,
    column_types: ColumnTypes | None,
) -> tuple[_Task, FoldScores]:
    """Fit and score a clone of `model`. The task is returned, since results arrive unordered."""
    training_rows, test_rows = split
    row_indexer = features.iloc if isinstance(features, pd.DataFrame) else features
    x_test = row_indexer[test_rows]
    y_test = labels[test_rows]
    predictions_at_shots = None
    fit_params = {"column_types": column_types} if _takes_column_types(model) else {}
    # Every fold would repeat the same warnings about the columns.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        start_time = time.perf_counter()
        model = clone(model).fit(row_indexer[training_rows], labels[training_rows], **fit_params)
        scores: FoldScores = {"seconds": time.perf_counter() - start_time}
        is_correct = model.predict(x_test) == y_test
        if isinstance(model, QuClassiClassifier):
            scores |= compute_costs(model.pqc_)
            engine = Native(shots, seed=task.fold_index, test=model.pqc_.engine.test)
            predictions_at_shots = model.with_engine(engine).predict(x_test)
        elif isinstance(model, baselines.Baseline):
            scores |= model.costs_
            if "qubits" in scores:
                predictions_at_shots = model.predict(x_test, shots)
    if predictions_at_shots is not None:
        scores["accuracy_at_shots"] = np.mean(predictions_at_shots == y_test)
    scores |= compute_accuracies(y_test, is_correct)
    return task, {name: float(value) for name, value in scores.items()}
