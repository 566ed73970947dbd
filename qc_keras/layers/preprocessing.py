"""The fixed, classical first layer of a `QuClassiClassifier`'s model."""

from types import ModuleType
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from qc_keras.backend import Tensor, backend, get_dtype, keras_internals
from qc_keras.utils import arrays

#: The largest change that rounding may cause in a clipped feature, as a fraction of its spread.
_MAX_ROUNDING_ERROR = 2e-3
_VALUES_PER_CHUNK = 2**20
_ERASED_FEATURE_MESSAGE = (
    "A feature is too fine for float32, to which Keras has converted this batch. Predict with"
    " QuClassiClassifier's own methods, which use float64."
)


@keras.saving.register_keras_serializable("qc_keras")
class Preprocessing(keras.layers.Layer):
    """Map raw features to an encoding's inputs: clip, standardise, project and rescale.

    The output is correct for every tensor that the layer receives, in float32 too. But Keras's
    `predict`, and JAX, round an array to float32 first. `check_features` compares the array with
    its rounded copy, and rejects it only if the two differ by over 0.2% of a feature's spread.

    Args:
        limits: Two rows, the lowest and highest value to which each feature is clipped.
        centre: Subtracted from each feature.
        spread: Divides each feature.
        compress: Whether to apply asinh, which shrinks outliers and preserves their order.
        components: The number of directions to project on, held in the weight `projection`.
        append_one: Whether to append a constant feature.

    Attributes:
        affine: A weight whose two rows multiply the result and are added to it.
    """

    _derived_feature_count = 0
    #: The dtypes of the inputs and of the outputs.
    dtypes = "float64", "float32"

    def __init__(
        self,
        limits: ArrayLike,
        centre: ArrayLike,
        spread: ArrayLike,
        compress: bool = False,
        components: int | None = None,
        append_one: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32", "autocast": False})
        # These are stored in the config, which keeps all their digits; JAX would round a weight.
        self.limits = np.asarray(limits)
        self.centre = np.asarray(centre)
        self.spread = np.asarray(spread)
        self.compress = compress
        self.components = components
        self.append_one = append_one
        self.num_inputs = len(self.centre)
        rescaled_count = (components or self.num_inputs) + self._derived_feature_count
        self.num_outputs = rescaled_count + int(append_one)
        if components:
            self.projection = self._add_constant("projection", (self.num_inputs, rescaled_count))
        self.affine = self._add_constant("affine", (2, rescaled_count))
        self.built = True

    def _add_constant(self, name: str, shape: tuple) -> keras.Variable:
        return self.add_weight(name=name, shape=shape, initializer="ones", trainable=False)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(inputs, np.ndarray):
            self.check_call_inputs(inputs)
        return super().__call__(inputs, *args, **kwargs)

    def call(self, inputs: Tensor) -> Tensor:
        arrays.check_real(inputs)
        inputs = ops.cast(inputs, _get_widest_float_dtype())
        inputs = backend.require(ops.isfinite(inputs), inputs, "A feature is NaN or infinite.")
        if keras_internals.find_running_loops():
            inputs = self._require_unrounded(inputs)
        standardized = self.standardize(inputs, ops)
        outputs = self.rescale(self.project(standardized, ops), ops)
        # XLA's clipping may drop the NaN that marks an invalid row.
        return ops.cast(outputs + ops.sum(0 * inputs, axis=1, keepdims=True), "float32")

    def _require_unrounded(self, inputs: Tensor) -> Tensor:
        """Reject a float32 batch if rounding to float32 erases a feature.

        Keras's own loop rounds the data before any layer sees it, so no exact check is possible.
        """
        is_erased = self._find_erased_features()
        if not is_erased.any():
            return inputs
        rounded = ops.cast(ops.cast(inputs, "float32"), inputs.dtype)
        is_unrounded = ops.any(ops.logical_and(is_erased, inputs != rounded))
        return backend.require(is_unrounded, inputs, _ERASED_FEATURE_MESSAGE)

    def _find_erased_features(self) -> np.ndarray:
        resolution = np.abs(self.centre) * np.finfo("float32").eps
        return (resolution > self.spread) | (np.abs(np.log10(self.spread)) > 30)

    @property
    def input_rule(self) -> str:
        return _ERASED_FEATURE_MESSAGE if self._find_erased_features().any() else ""

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Compute the output of `call` with NumPy, which has float64 on every backend."""
        return self.rescale(self.project(self.standardize(x))).astype("float32")

    def standardize(self, x: Tensor, library: ModuleType = np) -> Tensor:
        """Clip the features, and express them in spreads from the centre."""
        scores = self._compute_scores(x) if library is np else self._compute_tensor_scores(x)
        return library.arcsinh(scores) if self.compress else scores

    def project(self, values: Tensor, library: ModuleType = np) -> Tensor:
        if not self.components:
            return values
        matmul = np.matmul if library is np else backend.matmul
        return matmul(values, _convert_like(values, self.projection.value))

    def rescale(self, values: Tensor, library: ModuleType = np) -> Tensor:
        affine = _convert_like(values, self.affine.value)
        values = values * affine[0] + affine[1]
        if self.append_one:
            values = library.concatenate([values, library.ones_like(values[:, :1])], axis=1)
        return values

    def _compute_scores(self, x: np.ndarray) -> np.ndarray:
        low, high = self.limits
        return (np.minimum(np.maximum(x, low), high) - self.centre) / self.spread

    def _compute_tensor_scores(self, x: Tensor) -> Tensor:
        """Compute `_compute_scores` from constants that lose nothing to the dtype of `x`."""
        dtype = get_dtype(x)
        max_value = np.finfo(dtype).max
        # Subtracting a nearby number of the same dtype is exact. The rest of the centre is
        # subtracted after scaling, when the values are small.
        rounded_centre = self.centre.clip(-max_value, max_value).astype(dtype)
        remainder = (self.centre - rounded_centre) / self.spread
        with np.errstate(over="ignore"):
            inverse_spread = (1 / self.spread).clip(max=max_value)
        low, high = (self.limits - self.centre) / self.spread
        scores = (x - _convert_like(x, rounded_centre)) * _convert_like(x, inverse_spread)
        scores = scores - _convert_like(x, remainder)
        return ops.minimum(ops.maximum(scores, _convert_like(x, low)), _convert_like(x, high))

    def check_features(self, x: np.ndarray) -> None:
        """Raise `ValueError` unless `predict`, `evaluate` and `fit` compute correctly on `x`."""
        arrays.check_finite(x)
        if x.dtype.kind == "f":
            self._check_conversion(x, keras.config.floatx())
        else:
            self.check_call_inputs(x)

    def check_call_inputs(self, x: np.ndarray) -> None:
        """Raise `ValueError` if converting `x` to a tensor changes it, as on JAX without x64."""
        if _get_widest_float_dtype() == "float64" or x.dtype.kind not in "fiu":
            return
        if x.dtype.kind != "f":
            self._check_conversion(x, "int32" if x.dtype.kind == "i" else "uint32")
        self._check_conversion(x, "float32")

    def _check_conversion(self, x: np.ndarray, dtype: str) -> None:
        if np.can_cast(x.dtype, dtype) or x.shape[1:] != (self.num_inputs,):
            return  # Keras reports a wrong shape
        rows_per_chunk = max(1, _VALUES_PER_CHUNK // self.num_inputs)
        for start in range(0, len(x), rows_per_chunk):
            chunk = x[start : start + rows_per_chunk]
            with np.errstate(over="ignore"):
                converted = chunk.astype(dtype)
            errors = self._compute_scores(converted.astype(float)) - self._compute_scores(chunk)
            is_changed = np.abs(errors) > _MAX_ROUNDING_ERROR
            if is_changed.any():
                row, column = np.argwhere(is_changed)[0]
                raise ValueError(
                    f"Feature {column} is too fine for {dtype}, to which Keras converts it: in row"
                    f" {start + row}, {chunk[row, column]} becomes {converted[row, column].item()},"
                    f" and the feature's spread is {self.spread[column]:.3g}. Predict with"
                    " QuClassiClassifier's own methods, which use float64."
                )

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], self.num_outputs

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "limits": self.limits.tolist(),
            "centre": self.centre.tolist(),
            "spread": self.spread.tolist(),
            "compress": bool(self.compress),
            "components": None if self.components is None else int(self.components),
            "append_one": bool(self.append_one),
        }


@keras.saving.register_keras_serializable("qc_keras")
class FeatureMap(Preprocessing):
    """The first layer in files of format 1. It may append each row's distance from the centre."""

    def __init__(self, append_radius: bool = False, **kwargs: Any) -> None:
        # Keras's own `__setattr__` does not work before its constructor has run.
        object.__setattr__(self, "_derived_feature_count", int(append_radius))
        super().__init__(**kwargs)

    def standardize(self, x: Tensor, library: ModuleType = np) -> Tensor:
        values = super().standardize(x, library)
        if not self._derived_feature_count:
            return values
        radius = library.sqrt(library.mean(library.square(values), axis=1, keepdims=True))
        return library.concatenate([values, radius], axis=1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "append_radius": bool(self._derived_feature_count)}


@keras.saving.register_keras_serializable("qc_keras", name="Untouched")
class IdentityPreprocessing(keras.layers.Layer):
    """Replace `Preprocessing` where the encoding receives the features unchanged."""

    def __init__(self, num_outputs: int, is_complex: bool = False, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.num_inputs = num_outputs
        self.num_outputs = num_outputs
        self.is_complex = is_complex
        dtype = "complex64" if is_complex else "float32"
        self.dtypes = dtype, dtype
        self.built = True

    def call(self, inputs: Tensor) -> Tensor:
        return inputs

    def transform(self, x: np.ndarray) -> np.ndarray:
        return x.astype(self.dtypes[1], copy=False)

    def rescale(self, values: np.ndarray) -> np.ndarray:
        return self.transform(values)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_outputs": self.num_outputs,
            "is_complex": self.is_complex,
        }


def _get_widest_float_dtype() -> str:
    """Return float64, or float32 on JAX without x64."""
    return keras.backend.result_type("float64")


def _convert_like(reference: Tensor, constant: Tensor) -> Tensor:
    """Convert `constant` to an array if `reference` is one, else to a tensor of its dtype."""
    if isinstance(reference, np.ndarray):
        return arrays.as_array(constant)
    return ops.convert_to_tensor(constant, get_dtype(reference))
