"""Time and peak memory of loading and splitting a table, from 100,000 rows to a million.

    python -m benchmarks.table_loading

Each load runs in a fresh process. It fails if time or memory grows faster than the rows (with a
quarter's allowance for timing noise), or if memory passes 4× the numbers' size plus 500 MB.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from engine.methods.noisy_labels.data import Data

FEATURES = 51
SIZES = (100_000, 1_000_000)


def write(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    columns = {f"f{n}": rng.standard_normal(rows, dtype=np.float32) for n in range(FEATURES)}
    table = pa.table({**columns, "label": rng.integers(12, size=rows)})
    (pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table)(table, path)


def load(path: Path) -> tuple[float, float]:
    """CPU seconds, and the whole process's peak megabytes."""
    import pandas  # noqa: F401 - Arrow imports it on first use, which is no part of loading

    start = time.process_time()
    Data(format="table", path=path).check()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - start, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    within = True
    for suffix in (".csv", ".parquet"):
        measured = []
        for rows in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"table{suffix}")
                in_fresh_process(write, path, rows)
                seconds, peak = in_fresh_process(load, path)
            limit = 4 * rows * FEATURES * 4 / 1e6 + 500  # the numbers are float32
            print(f"{suffix:8} {rows:9,} rows {seconds:5.1f} s {peak:5.0f} MB of {limit:.0f}")
            within &= peak < limit
            measured.append((seconds / rows, peak / rows))
        within &= all(large <= 1.25 * small for small, large in zip(*measured, strict=True))
    if not within:
        raise SystemExit("a limit was passed")


if __name__ == "__main__":
    main()
