"""Validates a model's data before any step runs, so that an error can name the row and column."""

from typing import Any

import keras
import numpy as np
import pandas as pd
from scipy import sparse

from qc_keras.circuits.samples import contains_quantum_samples
from qc_keras.encodings import Encoding
from qc_keras.exceptions import InvalidInputError
from qc_keras.layers import Preprocessing, quantum_layers
from qc_keras.losses import FidelityCrossentropy
from qc_keras.models import inspection
from qc_keras.utils import arrays
from qc_keras.utils.labels import convert_to_class_indices


def convert_circuits(model: keras.Layer, x: Any) -> Any:
    """Convert circuits to the state vectors that carry them through Keras. Other data passes."""
    if not contains_quantum_samples(x):
        return x
    encoding = inspection.get_first_encoding(model)
    if encoding is None:
        raise ValueError(
            '`x` holds circuits, so the model\'s first layer must have the encoding "state".'
        )
    return encoding.rows(x)


def validate_arrays(model: keras.Model, x: Any, y: Any = None, sample_weight: Any = None) -> None:
    """Raise `InvalidInputError` for arrays that the model cannot take. Streams are not read."""
    if sparse.issparse(x):
        _check_sparse_finite(x)
    elif arrays.is_dense(x):
        _validate_features(model, x)
    else:
        return
    if arrays.is_dense(sample_weight):
        arrays.check_finite(arrays.as_array(sample_weight), "sample weight")
    output_shape: Any = getattr(model, "output_shape", None)
    has_class_labels = isinstance(model.loss, FidelityCrossentropy) and arrays.is_dense(y)
    if has_class_labels and isinstance(output_shape, tuple) and len(output_shape) == 2:
        convert_to_class_indices(arrays.as_array(y), x.shape[0], output_shape[1])


def get_validated_encoding(model: keras.Model) -> Encoding | None:
    """Get the encoding whose rows the model validates before its first step, if there is one."""
    return inspection.get_first_encoding(model) if quantum_layers(model) else None


def validate_dtypes(model: keras.Model, x: Any) -> None:
    """Reject complex data that Keras would cast to the model's real inputs."""
    specs = keras.tree.flatten(getattr(x, "element_spec", x))
    complex_spec = next(filter(arrays.is_complex, specs), None)
    if complex_spec is None:
        return
    inputs = getattr(model, "inputs", None) or ()
    if any(map(arrays.is_complex, inputs)):
        return
    if getattr(inspection.get_first_encoding(model), "takes_states", False):
        if inputs:
            raise InvalidInputError(
                '`x` holds complex states, so the model needs keras.Input(..., dtype="complex64").'
                f" Its input has dtype {inputs[0].dtype}."
            )
    elif inputs or isinstance(model, keras.Sequential):
        arrays.check_real(complex_spec)


def validate_precision(model: keras.Model, x: Any, *, is_single_batch: bool) -> None:
    """Reject an array whose conversion to tensors would change the output of `Preprocessing`."""
    if not isinstance(x, np.ndarray | pd.DataFrame):
        return
    layer = inspection.get_first_operation(model)
    if isinstance(layer, Preprocessing):
        # Keras rounds an array to float32 when it splits it into batches.
        check = layer.check_call_inputs if is_single_batch else layer.check_features
        check(arrays.as_real_array(x))


def _check_sparse_finite(x: sparse.sparray) -> None:
    entries = x.tocoo()
    if (index := arrays.find_nonfinite_index(entries.data)) is not None:
        raise InvalidInputError(
            f"A feature is NaN or infinite, in row {entries.row[index]}, column"
            f" {entries.col[index]}. Fill or drop such values."
        )


def _validate_features(model: keras.Model, x: Any) -> None:
    encoding = inspection.get_first_encoding(model)
    if encoding is not None:
        encoding.check_features(encoding.rows(x))
        return
    features = arrays.as_array(x)
    index = arrays.find_nonfinite_index(features)
    if index is None:
        return
    if np.isinf(features[index]):
        arrays.check_finite(features)
    if model.built and not inspection.runs_circuits(model):
        # A layer of the user's may fill in NaN. One row shows whether it does.
        try:
            replay_batch(model, (features[index[0]][None],))
        except InvalidInputError:
            arrays.check_finite(features)


def replay_batch(model: keras.Model, batch: Any, with_loss: bool = False) -> None:
    """Run a batch eagerly and without side effects, so that our layers and loss can raise.

    Raises:
        InvalidInputError: A quantum layer or `FidelityCrossentropy` rejects the batch.
    """
    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(batch)
    values = [(variable, variable.value) for variable in model.variables + model.metrics_variables]
    with keras.StatelessScope(values):
        for pqc in quantum_layers(model):
            check_finite_weights(pqc)
        outputs = model(x)
        if with_loss:
            model.compute_loss(x, y, outputs, sample_weight)


def check_finite_weights(layer: keras.Layer) -> None:
    for weight in layer.trainable_weights:
        if arrays.find_nonfinite_index(np.atleast_1d(arrays.as_array(weight.value))) is not None:
            raise ValueError(
                f"The weight {weight.path} is NaN or infinite. Load an earlier checkpoint, or train"
                " again with a lower learning rate."
            )
