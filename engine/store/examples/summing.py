"""A sweep's sums by metric, from its trials' scores."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from engine.store.examples.files import Scores
from engine.store.examples.matching import Agreeing, Column, agreeing, columns_of
from engine.store.examples.reading import read_scores
from engine.store.examples.sums import covariances, deviations
from engine.store.files import Store
from engine.store.records import MetricSums, Result, SetSums

Cells = Mapping[str, list[Result]]
"""The finished table trials, by their cell's id."""


def sums_of(store: Store, cells: Cells, name: str) -> tuple[dict[str, MetricSums], dict[str, str]]:
    """By metric and, if no metric has a column, each cell's fault."""
    results = {result.key: result for own in cells.values() for result in own}
    read = read_scores(store, list(results.values()), name)
    scores = {key: own for key, own in read.items() if isinstance(own, Scores)}
    found: dict[str, Agreeing] = {}
    for own in cells.values():
        keys = [result.key for result in own if result.key in scores]
        agreed = agreeing([scores[k] for k in keys], [results[k].metrics for k in keys])
        found |= zip(keys, agreed, strict=True)
    sums = {}
    for metric in dict.fromkeys(m for result in results.values() for m in result.metrics):
        reporting = {k: own for k, own in found.items() if metric in results[k].metrics}
        columns = columns_of(metric, reporting, scores)
        is_named = any(metric in own.columns for own in scores.values())
        if is_named or 2 * sum(map(bool, columns.values())) > len(columns):
            sums[metric] = _of_metric(metric, cells, read, columns)
    faults = {cell: _unmatched(own, read) for cell, own in cells.items() if not sums}
    return sums, faults


def _of_metric(
    metric: str, cells: Cells, read: Mapping[str, Scores | str], columns: Mapping[str, list[Column]]
) -> MetricSums:
    faults = {}
    sets: dict[tuple[int, str], dict[str, dict[int, np.ndarray]]] = defaultdict(dict)
    for cell, results in cells.items():
        runs, examples = {}, set()
        for result in (r for r in results if np.isfinite(r.metrics.get(metric, np.nan))):
            if isinstance(own := read[result.key], str):
                faults[cell] = own
            elif len(found := columns[result.key]) != 1:
                faults[cell] = _ambiguous(metric, found) if found else _disagrees(metric)
            else:
                values = found[0].factor * own.columns[found[0].name]
                runs[result.seed] = deviations(values, own.clusters)
                examples.add((own.rows, own.ids))
        if len(examples) > 1:
            is_longer = len({rows for rows, _ in examples}) > 1
            faults[cell] = f"differs between seeds in its {'length' if is_longer else 'ids'}"
        if runs and cell not in faults:
            sets[examples.pop()][cell] = runs
    return MetricSums(sets=[_of_set(*key, own) for key, own in sets.items()], faults=faults)


def _of_set(rows: int, ids: str, cells: Mapping[str, Mapping[int, np.ndarray]]) -> SetSums:
    across, within = covariances(list(cells.values()))
    return SetSums(
        cells=list(cells),
        rows=rows,
        clusters=next(len(run) for runs in cells.values() for run in runs.values()),
        has_ids=bool(ids),
        across=_steady(across),
        within=_steady(within),
    )


def _steady(matrix: np.ndarray) -> list[list[float]]:
    """Without the last bits, which depend on the number of threads. A tag must repeat."""
    return [[float(f"{value:.9e}") for value in row] for row in matrix.tolist()]


def _unmatched(results: list[Result], read: Mapping[str, Scores | str]) -> str:
    faults = (own for result in results if isinstance(own := read[result.key], str))
    return next(faults, _disagrees("a metric"))


def _disagrees(metric: str) -> str:
    return f"has no column whose mean is what each trial reports for {metric}, at its chosen step"


def _ambiguous(metric: str, columns: list[Column]) -> str:
    names = " and ".join(column.name for column in columns)
    return f"has {names}, which agree with {metric} alike. Name one column {metric}"
