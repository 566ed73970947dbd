"""Save and load an estimator as one `.keras` archive: a Keras model plus a JSON record."""

import json
import os
import warnings
import zipfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from qc_keras.data import ChecksumProvenance
from qc_keras.engines.dry_run import DryRunEngine
from qc_keras.estimator.record import (
    FORMAT_VERSION,
    Estimator,
    JsonObject,
    create_record,
    infer_columns,
    restore_estimator,
    upgrade_format_1,
)
from qc_keras.exceptions import DataWarning
from qc_keras.layers import IdentityPreprocessing, Preprocessing, SwapTestPQC
from qc_keras.models import Sequential
from qc_keras.utils.files import validate_model_path, write_atomically

_RECORD_MEMBER = "qc_keras_estimator.json"
_FORMAT_1_PROVENANCE_MEMBER = "qc_keras_training_rows.json"
_MAX_CAUSE_LENGTH = 300


def save(estimator: Estimator, path: str | os.PathLike) -> None:
    """Write a fitted estimator to `path` atomically. During a dry run, only check the arguments."""
    path = validate_model_path(path)
    record_text = json.dumps(create_record(estimator), default=_convert_numpy_value)
    engine = estimator.pqc_.engine
    if isinstance(engine, DryRunEngine) and engine.is_active:
        return
    with write_atomically(path) as temporary_path:
        estimator.model_.save(temporary_path)
        with zipfile.ZipFile(temporary_path, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(_RECORD_MEMBER, record_text)
    if isinstance(estimator.provenance_, ChecksumProvenance) and estimator.provenance_.checksums:
        warnings.warn(
            f"{path} keeps the checksums that an earlier release stored, which reveal whether a"
            " given row was in the training data. To remove them, train again, or set"
            " `provenance_ = qck.data.Provenance()` before saving.",
            DataWarning,
            stacklevel=3,
        )


def load(estimator_class: type, path: str | os.PathLike) -> Estimator:
    """Read a file that `save` wrote, in this release or an earlier one."""
    path = validate_model_path(path)
    members = _read_json_members(path)
    if _RECORD_MEMBER not in members:
        raise ValueError(
            f"{path} was not saved by QuClassiClassifier.save. If it is a plain Keras model, open"
            " it with keras.models.load_model."
        )
    record = members[_RECORD_MEMBER]
    try:
        version = int(record["format_version"])
    except (LookupError, TypeError, ValueError) as error:
        raise _create_damaged_file_error(path, error) from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, from a newer qc_keras; this one reads up to"
            f" {FORMAT_VERSION}. Upgrade qc_keras."
        )
    model = load_model(path)
    try:
        preprocessing, pqc = model.layers
        is_preprocessing = isinstance(preprocessing, Preprocessing | IdentityPreprocessing)
        if not is_preprocessing or not isinstance(pqc, SwapTestPQC):
            raise ValueError("its layers are not those of a QuClassiClassifier")
        if isinstance(preprocessing, Preprocessing):
            pqc.encoding.expect_scaled_inputs()  # files from before 0.3 do not record it
        if version == 1:
            provenance = members.get(_FORMAT_1_PROVENANCE_MEMBER, {})
            record = upgrade_format_1(record, provenance, preprocessing)
            # Format 1 holds a `keras.Sequential`, which does not validate its input.
            inputs = keras.Input((preprocessing.num_inputs,), dtype="float64")
            model = Sequential([inputs, preprocessing, pqc], name=model.name)
        if "columns" not in record:
            record["columns"] = infer_columns(record, preprocessing)
        return restore_estimator(estimator_class, model, record)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise _create_damaged_file_error(path, error) from error


def load_model(path: Path) -> keras.Model:
    """Load the Keras model in any `.keras` file, without executing code from the file."""
    try:
        return keras.saving.load_model(path.resolve(), compile=False, safe_mode=True)
    except Exception as error:  # a damaged archive can raise almost any exception
        raise _create_damaged_file_error(path, error) from error


def is_estimator_file(path: str | os.PathLike) -> bool:
    """Return whether `QuClassiClassifier.save` wrote this file, as opposed to `Model.save`."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _RECORD_MEMBER in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _read_json_members(path: Path) -> dict[str, JsonObject]:
    """Verify the archive's checksums, and parse the members that this package adds to it."""
    with path.open("rb") as file:  # outside the `try`, so that a missing file raises `OSError`
        try:
            with zipfile.ZipFile(file) as archive:
                corrupt_member = archive.testzip()
                if corrupt_member is not None:
                    raise zipfile.BadZipFile(f"{corrupt_member} fails its checksum")
                names = {_RECORD_MEMBER, _FORMAT_1_PROVENANCE_MEMBER} & set(archive.namelist())
                return {name: json.loads(archive.read(name)) for name in names}
        except Exception as error:  # a damaged archive can raise almost any exception
            raise _create_damaged_file_error(path, error) from error


def _create_damaged_file_error(path: Path, error: Exception) -> ValueError:
    # Keras prints the whole config before the cause.
    cause = str(error).strip().rpartition("Exception encountered: ")[2][:_MAX_CAUSE_LENGTH]
    return ValueError(f"{path} is damaged, truncated or not a readable model file: {cause}")


def _convert_numpy_value(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(
        "A saved parameter must be a string, a number, a boolean or None."
        f" Received: {value!r}, of type {type(value).__name__}."
    )
