"""One class per encoding. `kinds.py` has the table that `Encoding(kind)` looks a class up in."""

from qc_keras.encodings import kinds, legacy
from qc_keras.encodings.base import Encoding

Encoding.classes_by_kind = kinds.CLASSES_BY_KIND
legacy.register_legacy_classes()

__all__ = ["Encoding"]
