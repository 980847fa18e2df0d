"""Python values as Arrow columns.

`pa.array` imports pandas, which takes longer than a small report. Arrow's JSON reader does not.
"""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyarrow.json import ParseOptions, ReadOptions, read_json

_PLAIN = {
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
    frozenset([str]): pa.string(),
}


def column(values: Sequence[Any], kind: pa.DataType | None = None) -> pa.Array:
    """As `pa.array(values, kind)`."""
    if kind is None:
        kind = _PLAIN.get(frozenset(type(value) for value in values if value is not None))
    if kind is None:
        return pa.array(values)
    row = json.dumps({"values": values}).encode()
    table = read_json(
        pa.BufferReader(row),
        ReadOptions(use_threads=False, block_size=len(row) + 1),
        ParseOptions(explicit_schema=pa.schema({"values": pa.list_(kind)})),
    )
    return table["values"].chunk(0).values
