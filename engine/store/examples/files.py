"""One trial's scores for each example, in any of the forms that it may have left them."""

import hashlib
import io
import json
import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from engine.store.values import load_table

CLUSTER = "cluster"
_ID = re.compile(r"(.*[_ ])?(id|idx|index)|example|", re.IGNORECASE)


class Unreadable(Exception):
    """Its text follows the file's name."""


class Scores(NamedTuple):
    columns: dict[str, np.ndarray]
    """In the order of their ids, if they have any."""
    rows: int
    ids: str
    """A digest of them and of the clusters, or empty."""
    clusters: np.ndarray | None
    """Each row's, numbered from 0."""


def parse(name: str, content: bytes) -> Scores:
    suffix = PurePosixPath(name).suffix.lower()
    try:
        if suffix == ".npy":
            return scores_of(np.load(io.BytesIO(content), allow_pickle=False))
        if suffix == ".parquet":
            return scores_of(load_table(content))
        if suffix == ".json":
            return scores_of(json.loads(content))
        if suffix == ".jsonl":
            return scores_of([json.loads(line) for line in content.splitlines() if line.strip()])
        return scores_of(_text_table(content))
    except (ValueError, OSError, EOFError, pa.ArrowException) as error:
        cause = "".join(c for c in str(error).partition("\n")[0][:80] if c.isprintable())
        raise Unreadable(f"cannot be read ({cause})") from None


def scores_of(value: Any) -> Scores:
    try:
        columns = _columns(value)
    except (ValueError, TypeError, KeyError, RuntimeError):
        raise Unreadable("is not a list or a table of numbers") from None
    shapes = {column.shape for column in columns.values()}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 1 or shape[0] < 2:
        raise Unreadable("does not have a row for each of several examples")
    clusters = columns.pop(CLUSTER, None)
    order, digest = np.arange(shape[0]), hashlib.sha256()
    if (name := _id_column(columns)) is not None:
        ids, order = np.unique(_comparable(columns.pop(name)), return_index=True)
        if len(ids) < shape[0]:
            raise Unreadable("has an id twice")
        digest.update(ids.tobytes())
    if clusters is not None:
        clusters = np.unique(_comparable(clusters)[order], return_inverse=True)[1]
        if not clusters.any():
            raise Unreadable("has all its examples in one cluster")
        digest.update(clusters.tobytes())
    numbers = {k: v[order].astype(float) for k, v in columns.items() if v.dtype.kind in "biuf"}
    if not (numbers := {k: v for k, v in numbers.items() if np.isfinite(v).all()}):
        raise Unreadable("has no column with a finite number in every row")
    is_named = name is not None or clusters is not None
    return Scores(numbers, shape[0], digest.hexdigest() if is_named else "", clusters)


def _text_table(content: bytes) -> pa.Table:
    from pyarrow import csv

    first = content.lstrip().partition(b"\n")[0].decode("utf-8-sig").strip()
    delimiter = "\t" if "\t" in first else ","
    has_header = not all(map(_is_value, first.split(delimiter)))
    return csv.read_csv(
        pa.BufferReader(content),
        csv.ReadOptions(autogenerate_column_names=not has_header, use_threads=False),
        csv.ParseOptions(delimiter=delimiter),
    )


def _is_value(text: str) -> bool:
    pattern = r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)|true|false"
    return bool(re.fullmatch(pattern, text.strip(), re.IGNORECASE))


def _columns(value: Any) -> dict[str, np.ndarray]:
    if isinstance(value, pa.Table):
        pairs = zip(value.column_names, value.columns, strict=True)
        return {name.strip(): _array(column) for name, column in pairs}
    if isinstance(value, list) and value and isinstance(value[0], Mapping):
        value = {name: [row[name] for row in value] for name in value[0]}
    if isinstance(value, Mapping):
        if all(map(np.isscalar, value.values())):
            value = {"id": list(value), "score": list(value.values())}
        return {str(name): _array(column) for name, column in value.items()}
    array = _array(value)
    if array.ndim == 2 and array.shape[1] < len(array):
        return {f"f{number}": column for number, column in enumerate(array.T)}
    return {"score": array}


def _array(value: Any) -> np.ndarray:
    if hasattr(value, "detach"):
        value = value.detach().double() if value.is_floating_point() else value
    elif isinstance(value, pa.ChunkedArray):
        # `to_numpy` would import pandas.
        is_plain = pa.types.is_integer(value.type) or pa.types.is_floating(value.type)
        if is_plain and len(value) and not value.null_count:
            return np.concatenate([*map(np.from_dlpack, value.chunks)])
        value = value.to_pylist()
    return np.asarray(value)


def _id_column(columns: Mapping[str, np.ndarray]) -> str | None:
    """Row numbers under a name such as `index` would hide a column of file names."""
    if named := [name for name in columns if name.lower() == "id"]:
        return named[0]
    texts = [name for name, column in columns.items() if column.dtype.kind == "U"]
    named = [name for name in columns if _ID.fullmatch(name) and columns[name].dtype.kind in "iuU"]
    names = sorted({*named, *texts}, key=lambda n: (n not in texts, n not in named, not n, n))
    return next((n for n in names if len(np.unique(columns[n])) == len(columns[n])), None)


def _comparable(ids: np.ndarray) -> np.ndarray:
    if ids.dtype.kind in "iu" or (ids.dtype.kind == "f" and (ids % 1 == 0).all()):
        return ids.astype(np.int64)
    return np.array(ids.astype(str).tolist())
