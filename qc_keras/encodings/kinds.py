"""The built-in encodings."""

from qc_keras.encodings.amplitude import AmplitudeEncoding
from qc_keras.encodings.base import Encoding
from qc_keras.encodings.circuit import CircuitEncoding, ZZEncoding
from qc_keras.encodings.reuploading import ReuploadingEncoding
from qc_keras.encodings.state import StateEncoding
from qc_keras.encodings.unit_range import DualEncoding, SingleEncoding

CLASSES_BY_KIND: dict[str, type[Encoding]] = {
    "amplitude": AmplitudeEncoding,
    "circuit": CircuitEncoding,
    "dual": DualEncoding,
    "reuploading": ReuploadingEncoding,
    "single": SingleEncoding,
    "state": StateEncoding,
    "zz": ZZEncoding,
}
