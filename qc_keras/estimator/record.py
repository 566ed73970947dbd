"""The schema of the JSON record, which holds the fitted state that the Keras model does not.

Every stored key is a string literal here, so renaming an attribute never changes the file format.
"""

import numbers
from typing import Any

import keras
import numpy as np

from qc_keras.circuits.importing import is_qasm
from qc_keras.data import ChecksumProvenance, ColumnType, Provenance, Schema
from qc_keras.data.schema import CategoricalColumn, Column, ExcludedColumn, NumericColumn
from qc_keras.engines import Engine, Native
from qc_keras.estimator.label_serialization import (
    deserialize_classes,
    deserialize_label,
    serialize_dtype,
    serialize_label,
)
from qc_keras.estimator.training_range import TrainingRange
from qc_keras.layers import Encoding, Preprocessing, SwapTestPQC
from qc_keras.utils.validation import validate_positive

FORMAT_VERSION = 3

JsonObject = dict[str, Any]
#: A `QuClassiClassifier`. Its module imports this one, so the class cannot be named here.
Estimator = Any


def create_record(estimator: Estimator) -> JsonObject:
    """Return the record of a fitted estimator. It may contain NumPy arrays and scalars.

    An estimator from a file of format 1 or 2 is written in format 2, because format 3 cannot hold
    the row checksums with which it recognizes its training rows.
    """
    if isinstance(estimator.provenance_, ChecksumProvenance):
        version = 2
        columns: object = _serialize_format_2_columns(estimator.columns_)
        provenance = _serialize_format_2_provenance(estimator.provenance_)
    else:
        version = FORMAT_VERSION
        columns = _serialize_columns(estimator.columns_)
        provenance = _serialize_provenance(estimator.provenance_)
    return {
        "format_version": version,
        "params": _serialize_params(estimator),
        "classes": [serialize_label(label) for label in estimator.classes_.tolist()],
        "classes_dtype": serialize_dtype(estimator.classes_.dtype),
        "feature_names": getattr(estimator, "feature_names_in_", None),
        "training_range": _serialize_training_range(estimator.training_range_),
        "columns": columns,
        "provenance": provenance,
        "temperature": estimator.temperature_,
        "history": estimator.history_,
        "sharpness": estimator.sharpness_,
        "trials": estimator.trials_,
        "raised_classes": [serialize_label(label) for label in estimator.raised_classes_],
    }


def restore_estimator(estimator_class: type, model: keras.Model, record: JsonObject) -> Estimator:
    """Return the fitted estimator that `model` and a record of format 2 or 3 describe."""
    preprocessing, pqc = model.layers
    estimator = estimator_class(**_deserialize_params(record["params"], pqc))
    estimator.model_ = model
    estimator.classes_ = deserialize_classes(record["classes"], record["classes_dtype"])
    if len(estimator.classes_) != pqc.num_classes:
        raise ValueError(f"it has {pqc.num_classes} classes and {len(estimator.classes_)} labels")
    estimator.training_range_ = _deserialize_training_range(record["training_range"])
    if int(record["format_version"]) < 3:
        estimator.columns_ = _deserialize_format_2_columns(record["columns"])
        estimator.provenance_ = _deserialize_format_2_provenance(record["provenance"])
    else:
        estimator.columns_ = _deserialize_columns(record["columns"])
        estimator.provenance_ = _deserialize_provenance(record["provenance"])
    estimator.temperature_ = validate_positive("temperature", record["temperature"])
    estimator.history_ = record["history"]
    estimator.sharpness_ = record["sharpness"]
    estimator.trials_ = record["trials"]
    estimator.raised_classes_ = [deserialize_label(value) for value in record["raised_classes"]]
    if estimator.columns_ is None:
        estimator.n_features_in_ = preprocessing.num_inputs
    else:
        estimator.n_features_in_ = len(estimator.columns_.columns)
    if record["feature_names"] is not None:
        feature_names = np.array(record["feature_names"], object)
        estimator.feature_names_in_ = feature_names.reshape(estimator.n_features_in_)
    return estimator


def upgrade_format_1(
    record: JsonObject, provenance: JsonObject, preprocessing: Preprocessing
) -> JsonObject:
    """Return a record of format 1 with the keys that format 2 added.

    Args:
        record: The stored record.
        provenance: What `qc-keras train` stored in a separate archive member, or an empty dict.
        preprocessing: The model's first layer. Format 1 has no other statistics of the features.
    """
    low, high = preprocessing.limits
    return record | {
        "params": record["params"] | {"encoding": {"is_layer": False}},
        "training_range": {"low": low, "high": high, "is_sparse": np.zeros(len(low), bool)},
        "provenance": {"target": None, "chose_classes": False, "checksums": ""} | provenance,
        "sharpness": record["params"]["sharpness"],
        "trials": [],
        "raised_classes": [],
    }


def infer_columns(record: JsonObject, preprocessing: Preprocessing) -> JsonObject:
    """Return `columns` for a record that predates the key. Centres substitute for the medians."""
    default_names = [str(index) for index in range(preprocessing.num_inputs)]
    return {
        "names": record["feature_names"] or default_names,
        "rules": preprocessing.centre.astype(float).tolist(),
    }


def _serialize_params(estimator: Estimator) -> JsonObject:
    """Return the constructor arguments, except those that the model holds."""
    is_seed = isinstance(estimator.random_state, numbers.Integral)
    return {
        "batch_size": estimator.batch_size,
        "class_weight": _serialize_class_weight(estimator.class_weight),
        "encoding": _serialize_encoding(estimator.encoding),
        "epochs": estimator.epochs,
        "learning_rate": estimator.learning_rate,
        "n_components": estimator.n_components,
        "n_qubits": estimator.n_qubits,
        "preprocess": estimator.preprocess,
        "random_state": estimator.random_state if is_seed else None,
        "recipe": estimator.recipe,
        "sharpness": estimator.sharpness,
        "states_per_class": estimator.states_per_class,
        "trainable_scale": estimator.trainable_scale,
        "verbose": estimator.verbose,
    }


def _deserialize_params(params: JsonObject, pqc: SwapTestPQC) -> dict[str, Any]:
    """Return the constructor arguments. Stored keys are the constructor's public names."""
    return params | {
        "ansatz": pqc.ansatz.kind,
        "class_weight": _deserialize_class_weight(params["class_weight"]),
        "differentiator": pqc.differentiator,
        "encoding": _deserialize_encoding(params["encoding"], pqc.encoding),
        "engine": None if _is_default_engine(pqc.engine) else pqc.engine,
    }


def _is_default_engine(engine: Engine) -> bool:
    return type(engine) is Native and engine.get_config() == Native().get_config()


def _serialize_class_weight(class_weight: dict | str | None) -> list | str | None:
    """Store a dict as a list of pairs, since JSON would convert its keys to strings."""
    if not isinstance(class_weight, dict):
        return class_weight
    return [[serialize_label(label), weight] for label, weight in class_weight.items()]


def _deserialize_class_weight(value: list | str | None) -> dict | str | None:
    if not isinstance(value, list):
        return value
    return {deserialize_label(label): weight for label, weight in value}


def _serialize_encoding(encoding: object) -> str | JsonObject:
    """Store a name as it is. A circuit, or a layer's config, is restored from the model."""
    if isinstance(encoding, str) and not is_qasm(encoding):
        return encoding
    if not isinstance(encoding, Encoding) or not encoding.weights:
        return {"is_layer": isinstance(encoding, Encoding)}
    # A later `fit` starts from these weights, which differ from the model's trained copy.
    weights = [
        {"value": weight.numpy(), "trainable": weight.trainable} for weight in encoding.weights
    ]
    return {"is_layer": True, "weights": weights}


def _deserialize_encoding(value: str | JsonObject, fitted_encoding: Encoding) -> object:
    if isinstance(value, str):
        return value
    if not value["is_layer"]:
        return fitted_encoding.kind
    encoding = type(fitted_encoding).from_config(fitted_encoding.get_config())
    if "weights" in value:
        encoding.build((None, fitted_encoding.num_features))
        for weight, stored in zip(encoding.weights, value["weights"], strict=True):
            weight.assign(np.array(stored["value"], weight.dtype))
            weight.trainable = stored["trainable"]
    return encoding


def _serialize_training_range(training_range: TrainingRange | None) -> JsonObject | None:
    if training_range is None:
        return None
    return {
        "low": training_range.low,
        "high": training_range.high,
        "is_sparse": training_range.is_sparse,
    }


def _deserialize_training_range(value: JsonObject | None) -> TrainingRange | None:
    if value is None:
        return None
    return TrainingRange(
        low=np.array(value["low"]),
        high=np.array(value["high"]),
        is_sparse=np.array(value["is_sparse"]),
    )


def _serialize_columns(schema: Schema | None) -> list[JsonObject] | None:
    return None if schema is None else [_serialize_column(column) for column in schema.columns]


def _serialize_column(column: Column) -> JsonObject:
    if isinstance(column, NumericColumn):
        return {"name": column.name, "type": "number", "fill_value": column.fill_value}
    if isinstance(column, ExcludedColumn):
        return {"name": column.name, "type": column.reason.value}
    return {
        "name": column.name,
        "type": "category",
        "categories": column.categories,
        "rare_variants": column.rare_variants,
        "is_case_folded": column.is_case_folded,
    }


def _deserialize_columns(value: list[JsonObject] | None) -> Schema | None:
    return None if value is None else Schema(tuple(map(_deserialize_column, value)))


def _deserialize_column(value: JsonObject) -> Column:
    if value["type"] == "number":
        return NumericColumn(value["name"], float(value["fill_value"]))
    if value["type"] != "category":
        return ExcludedColumn(value["name"], ColumnType(value["type"]))
    return CategoricalColumn(
        name=value["name"],
        categories=tuple(value["categories"]),
        rare_variants=tuple(value["rare_variants"]),
        is_case_folded=value["is_case_folded"],
    )


def _serialize_provenance(provenance: Provenance) -> JsonObject:
    return {
        "target": provenance.target,
        "chose_classes": provenance.chose_classes,
        "source_column_count": provenance.source_column_count,
        "row_count": provenance.row_count,
        "table_digest": provenance.table_digest,
        "split": provenance.split,
    }


def _deserialize_provenance(value: JsonObject) -> Provenance:
    return Provenance(
        target=value["target"],
        chose_classes=value["chose_classes"],
        source_column_count=value["source_column_count"],
        row_count=value["row_count"],
        table_digest=value["table_digest"],
        split=value["split"],
    )


def _serialize_format_2_columns(schema: Schema | None) -> JsonObject | None:
    """Store each column as its fill value, its case-folded categories, or `None` if excluded."""
    if schema is None:
        return None
    rules: list[object] = []
    for column in schema.columns:
        if isinstance(column, NumericColumn):
            rules.append(column.fill_value)
        else:
            rules.append(column.categories if isinstance(column, CategoricalColumn) else None)
    return {"names": schema.names, "rules": rules}


def _deserialize_format_2_columns(value: JsonObject | None) -> Schema | None:
    if value is None:
        return None
    columns: list[Column] = []
    for name, rule in zip(value["names"], value["rules"], strict=True):
        if rule is None:  # the reason was not stored
            columns.append(ExcludedColumn(name, ColumnType.TEXT))
        elif isinstance(rule, list):
            columns.append(CategoricalColumn(name, tuple(rule), is_case_folded=True))
        else:
            columns.append(NumericColumn(name, float(rule)))
    return Schema(tuple(columns))


def _serialize_format_2_provenance(provenance: ChecksumProvenance) -> JsonObject:
    return {
        "target": provenance.target,
        "chose_classes": provenance.chose_classes,
        "checksums": provenance.checksums,
    }


def _deserialize_format_2_provenance(value: JsonObject) -> ChecksumProvenance:
    return ChecksumProvenance(
        target=value["target"],
        chose_classes=value["chose_classes"],
        checksums=value["checksums"],
    )
