"""Convert class labels to and from JSON values, without pickling.

A string, number or boolean is stored as it is. Any other label is a `[type_name, value]` pair.
"""

import datetime
import decimal
import fractions
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class _LabelCodec(NamedTuple):
    label_type: type
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


def _encode_interval(label: pd.Interval) -> list:
    return [serialize_label(label.left), serialize_label(label.right), label.closed]


def _decode_interval(value: list) -> pd.Interval:
    left, right, closed = value
    return pd.Interval(deserialize_label(left), deserialize_label(right), closed)


#: Keyed by the stored type name. A subclass precedes its base class, since the first match is used.
_CODECS = {
    "bytes": _LabelCodec(bytes, bytes.hex, bytes.fromhex),
    "timestamp": _LabelCodec(pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "datetime": _LabelCodec(datetime.datetime, str, datetime.datetime.fromisoformat),
    "date": _LabelCodec(datetime.date, str, datetime.date.fromisoformat),
    "time": _LabelCodec(datetime.time, str, datetime.time.fromisoformat),
    "datetime64": _LabelCodec(np.datetime64, str, np.datetime64),
    "pandas_timedelta": _LabelCodec(pd.Timedelta, str, pd.Timedelta),
    "timedelta": _LabelCodec(
        datetime.timedelta,
        lambda label: [label.days, label.seconds, label.microseconds],
        lambda value: datetime.timedelta(*value),
    ),
    "period": _LabelCodec(
        pd.Period,
        lambda label: [label.ordinal, label.freqstr],
        lambda value: pd.Period(ordinal=value[0], freq=value[1]),
    ),
    "interval": _LabelCodec(pd.Interval, _encode_interval, _decode_interval),
    "decimal": _LabelCodec(decimal.Decimal, str, decimal.Decimal),
    "fraction": _LabelCodec(
        fractions.Fraction,
        fractions.Fraction.as_integer_ratio,
        lambda value: fractions.Fraction(value[0], value[1]),
    ),
    "longdouble": _LabelCodec(np.longdouble, str, np.longdouble),
    "uuid": _LabelCodec(uuid.UUID, str, uuid.UUID),
    "tuple": _LabelCodec(
        tuple,
        lambda label: [serialize_label(element) for element in label],
        lambda value: tuple(deserialize_label(element) for element in value),
    ),
}


def serialize_label(label: object) -> Any:
    """Return the JSON value of `label`, or raise `TypeError` if its type has none."""
    if isinstance(label, str | int | float):
        return label
    for type_name, codec in _CODECS.items():
        if isinstance(label, codec.label_type):
            return [type_name, codec.encode(label)]
    if isinstance(label, np.generic):
        return serialize_label(label.item())
    raise TypeError(
        "A saved label must be a string, bytes, a number, a date, a time, a duration, an interval,"
        f" a UUID or a tuple of these. Received: {label!r}, of type {type(label).__name__}."
        " Convert the labels, and fit again."
    )


def deserialize_label(value: Any) -> Any:
    """Invert `serialize_label`."""
    if not isinstance(value, list):
        return value
    type_name, encoded = value
    return _CODECS[type_name].decode(encoded)


def serialize_dtype(dtype: np.dtype) -> str:
    """Return the stored name of the labels' dtype."""
    return "T" if dtype.kind == "T" else dtype.str


def deserialize_classes(values: list, dtype_name: str) -> np.ndarray:
    """Return the array of labels from their JSON values and the stored name of their dtype."""
    # Release 0.2.0 stored `StringDType().str`, which NumPy does not parse.
    is_string_dtype = dtype_name.startswith(("StringDType", "|T"))
    classes = np.empty(len(values), "T" if is_string_dtype else dtype_name)
    for index, value in enumerate(values):  # `np.array` would unpack tuples into a second axis
        classes[index] = deserialize_label(value)
    return classes
