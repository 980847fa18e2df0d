"""Reading a table of features and labels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq


@dataclass(frozen=True)
class Table:
    features: np.ndarray
    """[rows, columns], float64."""
    columns: list[str]
    labels: np.ndarray
    """[rows], as positions in `classes`."""
    classes: list[str] | list[int]
    groups: np.ndarray | None = None


def read_table(path: Path) -> Table:
    table = pq.ParquetFile(path).read()
    columns = [name for name in table.column_names if name != "label"]
    classes, labels = np.unique(table["label"].to_pylist(), return_inverse=True)
    features = np.stack([table[name].to_numpy() for name in columns], axis=1, dtype=np.float64)
    return Table(features, columns, labels, classes.tolist())
