import cirq
import keras
import numpy as np
import pytest
import sympy

import qc_keras as qck
from qc_keras.encodings.amplitude import AmplitudeEncoding
from qc_keras.encodings.circuit import CircuitEncoding, ZZEncoding
from qc_keras.encodings.reuploading import ReuploadingEncoding
from qc_keras.encodings.state import StateEncoding
from qc_keras.encodings.unit_range import DualEncoding, SingleEncoding
from qc_keras.layers import Ansatz, Encoding, SwapTestPQC

to_numpy = keras.ops.convert_to_numpy
X = np.array([[0.5, 1 / 3], [0.1, 0.9]], "float32")
CIRCUIT = cirq.Circuit(cirq.rx(sympy.Symbol("a"))(cirq.q(0)), cirq.ry(sympy.Symbol("b"))(cirq.q(0)))
CASES = [
    (DualEncoding, "dual", {"trainable_scale": True}),
    (SingleEncoding, "single", {}),
    (AmplitudeEncoding, "amplitude", {}),
    (ReuploadingEncoding, "reuploading", {"qubits": 2, "depth": 2, "seed": 0}),
    (ZZEncoding, "zz", {"depth": 1}),
    (StateEncoding, "state", {}),
    (CircuitEncoding, CIRCUIT, {"trainable_scale": True}),
]


@keras.saving.register_keras_serializable("tests")
class HalfTurnEncoding(Encoding):
    def create_circuit(self, num_features):
        symbols = sympy.symbols(f"x:{num_features}")
        return cirq.Circuit(cirq.rx(symbol)(cirq.q(index)) for index, symbol in enumerate(symbols))

    def compute_symbol_values(self, inputs):
        return np.pi * inputs


@keras.saving.register_keras_serializable("tests")
class NegatedEncoding(ReuploadingEncoding):
    def compute_symbol_values(self, inputs):
        return super().compute_symbol_values(-inputs)


def save_and_load(layers, directory):
    qck.Sequential([keras.Input((2,)), *layers]).save(directory / "model.keras")
    return keras.models.load_model(directory / "model.keras")


@pytest.mark.parametrize(("encoding_class", "kind", "options"), CASES)
def test_class_constructor_matches_lookup_by_kind(encoding_class, kind, options):
    by_kind = Encoding(kind, **options)
    by_class = encoding_class(*([] if isinstance(kind, str) else [kind]), **options)
    assert type(by_kind) is type(by_class) is encoding_class
    assert by_class.kind == by_kind.kind
    np.testing.assert_array_equal(to_numpy(by_class(X)), to_numpy(by_kind(X)))


@pytest.mark.parametrize(("encoding_class", "kind", "options"), CASES)
def test_saved_encoding_loads_as_its_class(encoding_class, kind, options, tmp_path):
    encoding = Encoding(kind, **options)
    encoding.adapt(X)
    (loaded,) = save_and_load([encoding], tmp_path).layers
    assert type(loaded) is encoding_class
    np.testing.assert_array_equal(to_numpy(loaded(X)), to_numpy(encoding(X)))


def test_default_kind_is_dual():
    assert type(Encoding()) is DualEncoding
    assert Encoding(trainable_scale=True).kind == "dual"


@pytest.mark.parametrize(
    ("encoding_class", "kind"),
    [(DualEncoding, "single"), (ZZEncoding, CIRCUIT), (CircuitEncoding, "circuit")],
)
def test_class_rejects_kind_of_another_class(encoding_class, kind):
    with pytest.raises(ValueError, match=f"`kind` must be .* for {encoding_class.__name__}"):
        encoding_class(kind)


def test_subclass_of_base_class_predicts_after_loading(tmp_path):
    layer = SwapTestPQC(1, HalfTurnEncoding(), Ansatz(initializer="zeros"))
    model = save_and_load([layer], tmp_path)
    assert type(model.layers[0].encoding) is HalfTurnEncoding
    np.testing.assert_allclose(model.predict(X[:1], verbose=0), 0.375, atol=1e-6)


def test_subclass_of_built_in_class_keeps_its_override_after_loading(tmp_path):
    options = {"qubits": 2, "depth": 2, "seed": 0}
    (loaded,) = save_and_load([NegatedEncoding(**options)], tmp_path).layers
    expected = ReuploadingEncoding(**options)(-X)
    np.testing.assert_array_equal(to_numpy(loaded(X)), to_numpy(expected))
