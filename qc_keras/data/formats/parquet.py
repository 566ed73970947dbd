"""Reads a Parquet file with its dtypes and its named index."""

import json

import pandas as pd
import pyarrow as pa

from qc_keras.data.table import Table
from qc_keras.utils import files


def read_parquet(path: str) -> Table:
    """Read the columns, followed by each index level that has a name."""
    from pyarrow import parquet

    metadata = parquet.read_metadata(path)
    row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    encoded_size = sum(row_group.total_byte_size for row_group in row_groups)
    cell_count = metadata.num_rows * metadata.num_columns
    files.check_file_size(path, max(encoded_size, files.BYTES_PER_CELL * cell_count))

    string_dtypes = dict.fromkeys([pa.string(), pa.large_string()], pd.StringDtype("pyarrow"))
    frame = parquet.read_table(path).to_pandas(types_mapper=string_dtypes.get)
    frame.columns = [str(label).strip() for label in frame.columns]
    # Arrow restores only those categoricals whose categories are strings.
    pandas_metadata = json.loads((metadata.metadata or {}).get(b"pandas", "{}"))
    for column in pandas_metadata.get("columns", ()):
        if column["pandas_type"] == "categorical" and column["field_name"] in frame:
            frame[column["field_name"]] = frame[column["field_name"]].astype("category")

    column_count = frame.shape[1]
    for level, name in enumerate(frame.index.names):
        if name is not None and str(name) not in frame:
            frame[str(name)] = frame.index.get_level_values(level)
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    return Table(path, frame, index_column_count=frame.shape[1] - column_count)
