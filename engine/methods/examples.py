"""The output that `report: {examples: test_scores}` reads."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from engine.method.run import TEST_SCORES, Run


def keep_scores(run: Run, metrics: Mapping[str, float], columns: Mapping[str, np.ndarray]) -> None:
    """Call it before reporting `metrics`, so that the step's checkpoint holds the scores."""
    if run.would_choose(metrics):
        run.output(TEST_SCORES, pa.table({name: _column(own) for name, own in columns.items()}))


def _column(values: np.ndarray) -> pa.Array:
    """`pa.array` would import pandas."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])
