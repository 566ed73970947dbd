"""Reads Weka's and OpenML's ARFF, dense or sparse, with the types that its header declares."""

import io
import re

import numpy as np
import pandas as pd

from qc_keras.data.table import Table
from qc_keras.exceptions import DataError
from qc_keras.utils import files, private_api

_DATA_LINE = re.compile(r"^[ \t]*@data\b", re.IGNORECASE | re.MULTILINE)
_RELATION_LINE = re.compile(r"^[ \t]*@relation\b.*", re.IGNORECASE | re.MULTILINE)
_ATTRIBUTE_LINE = re.compile(
    r"""^[ \t]*@attribute[ \t]+(?P<name>'(?:\\.|[^'\\\n])*'|"[^"\n]*"|[^\s{]+)[ \t]*(?P<type>.*)""",
    re.IGNORECASE | re.MULTILINE,
)


def is_arff(content: bytes) -> bool:
    """Return whether the first line that is not a comment declares a relation."""
    lines = (line.strip() for line in io.BytesIO(content))
    first_line = next((line for line in lines if line and not line.startswith(b"%")), b"")
    return first_line[:9].lower() == b"@relation"


def read_arff(path: str, content: bytes) -> Table:
    """Read UTF-8 `content`. Rows are numbered from the first instance."""
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8").read()
    data_line = _DATA_LINE.search(text)
    if data_line is None:
        raise DataError(f"{path} is not valid ARFF: it has no @data line.")
    declarations = text[: data_line.start()]
    declared_types = [match["type"].lower() for match in _ATTRIBUTE_LINE.finditer(declarations)]
    # A sparse file can be much smaller than its table.
    row_count = text.count("\n", data_line.end())
    files.check_file_size(path, files.BYTES_PER_CELL * row_count * len(declared_types))
    declarations = _RELATION_LINE.sub("@relation table", declarations)
    declarations = _ATTRIBUTE_LINE.sub(_normalize_attribute, declarations)
    try:
        attributes, rows = private_api.parse_arff(declarations + text[data_line.start() :])
    except ValueError as error:
        raise DataError(f"{path} is not valid ARFF, or is relational: {error}") from error

    cells = np.array(rows, object).reshape(len(rows), len(attributes))
    columns = {}
    for index, (name, attribute_type) in enumerate(attributes):
        column = pd.Series(cells[:, index], dtype=object)
        if declared_types[index].startswith("date"):
            columns[name] = pd.to_datetime(column, errors="coerce", format="mixed", utc=True)
        elif isinstance(attribute_type, list):
            columns[name] = column.astype("category")
        elif attribute_type == "STRING":
            columns[name] = column.astype("string")
        else:  # integers stay integers, so that the label 1 does not become 1.0
            columns[name] = column.astype(float).convert_dtypes()
    return Table(path, pd.DataFrame(columns).set_axis(pd.RangeIndex(1, len(rows) + 1)))


def _normalize_attribute(match: re.Match[str]) -> str:
    """Rewrite a declaration for the parser, which rejects dates and truncates `integer` values."""
    attribute_type = match["type"].strip()
    if attribute_type.lower().startswith("date"):
        attribute_type = "string"
    elif attribute_type.lower().startswith(("integer", "real", "numeric")):
        attribute_type = "numeric"  # this also drops a range, such as [0, 10]
    return f"@attribute {match['name']} {attribute_type}"
