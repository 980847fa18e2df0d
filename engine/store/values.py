"""Weights, outputs and checkpoints as bytes, in forms whose loading runs no code."""

import argparse
import io
import pathlib
import pickle
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa


def dump_value(value: Any) -> bytes:
    import torch

    buffer = io.BytesIO()
    torch.save(value, buffer, pickle_module=_Pickle)
    buffer.seek(0)
    with torch.serialization.safe_globals(_allowed()):
        refused = torch.serialization.get_unsafe_globals_in_checkpoint(buffer)
    if refused:
        raise TypeError(
            f"cannot store {', '.join(sorted(refused))}. States and outputs hold tensors, arrays, "
            "Arrow tables and plain Python values: for a model, give its state_dict()."
        )
    return buffer.getvalue()


def load_value(content: bytes) -> Any:
    import torch

    with torch.serialization.safe_globals(_allowed()):
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)


def float_column(values: Sequence[float | None]) -> pa.Array:
    """`pa.array` would import pandas, which doubles the time that a worker takes to start."""
    present = np.packbits(np.array([v is not None for v in values], bool), bitorder="little")
    buffers = [pa.py_buffer(present), pa.py_buffer(np.array(values, np.float64))]
    return pa.Array.from_buffers(pa.float64(), len(values), buffers)


def dump_table(table: pa.Table) -> bytes:
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    return bytes(sink.getvalue())


def load_table(content: bytes) -> pa.Table:
    import pyarrow.parquet as pq

    return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, pa.Table):
            return load_table, (dump_table(value),)
        if isinstance(value, pathlib.PurePath):
            return pathlib.PosixPath, (str(value),)
        if isinstance(value, defaultdict):
            return dict, (dict(value),)
        return NotImplemented


class _Pickle:
    """What `torch.save` takes for the pickle module."""

    Pickler = _Pickler


def _allowed() -> list[Any]:
    dtypes = [getattr(np.dtypes, name) for name in np.dtypes.__all__]
    rebuilders = [np.empty(0).__reduce__()[0], np.float64().__reduce__()[0]]
    plain = [bytes, dict, frozenset, range, pathlib.PosixPath, argparse.Namespace]
    return [load_table, np.ndarray, np.dtype, *plain, *rebuilders, *dtypes]
