"""What `engine data check` says of a table, and what a table of results must."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from engine.method import Description, Run
from engine.methods.noisy_labels.data_keys import DataKeys
from engine.methods.noisy_labels.leaks import leaks
from engine.methods.noisy_labels.split import Dataset, Split
from engine.methods.noisy_labels.table import Table

_PROBES = 256
_CLOSE = 0.1
_NOTABLE_SHARE = 0.2
_RARE = 0.25


def describe(data: DataKeys, dataset: Dataset) -> Description:
    balance, can_group = data.balance, data.format == "table"
    table, split = dataset.table, dataset.split(Run(0).rng("split"))
    parts = {"train": split.train, "validation": split.val, "test": split.test}
    counts = np.bincount(table.labels[np.concatenate(list(parts.values()))])
    facts: dict[str, Any] = {
        "rows": len(table.labels),
        "split (seed 0)": {name: len(rows) for name, rows in parts.items()},
        "classes": dict(zip(map(str, table.classes), counts.tolist(), strict=True)),
        "features": table.columns,
    }
    if table.groups is not None:
        facts["groups"] = {name: len(np.unique(table.groups[rows])) for name, rows in parts.items()}
    if table.skipped:
        facts["skipped columns"] = table.skipped
    if table.incomplete:
        facts[f"rows with a blank cell, {_fate(data)}"] = table.incomplete
    if balance is not None:
        facts["rows left out by data.balance"] = len(table.labels) - int(counts.sum())

    warnings = [*(_leaks(data, dataset) if can_group else ()), *_doubts(table, parts)]
    if rare := [table.classes[c] for c in np.flatnonzero(counts < _RARE * counts.mean())]:
        warnings.append(
            f"These classes are rare, so accuracy says little of them: {rare}. Report "
            "test_balanced_accuracy, and set per_class: true in a method that rejects rows."
        )
    if balance is not None and (short := [table.classes[c] for c in np.where(counts < balance)[0]]):
        warnings.append(f"These classes have fewer than data.balance's {balance} rows: {short}.")
    if table.groups is None and (share := near_duplicate_share(table, split)) > _NOTABLE_SHARE:
        advice = "Set data.group to the column that names each row's recording or subject."
        warnings.append(
            f"About {share:.0%} of the test rows have a near-duplicate, such as the next frame, "
            "among the training rows, so accuracy will be too high. "
            + (advice if can_group else "This data has no column that data.group could name.")
        )
    return Description(facts, warnings)


def table_caveats(data: DataKeys, dataset: Dataset) -> list[str]:
    caveats = [f"Warning: {leak}" for leak in _leaks(data, dataset)]
    if count := dataset.table.incomplete:
        caveats.append(f"Rows with a blank cell were {_fate(data)}: {count:,}.")
    return caveats


def _fate(data: DataKeys) -> str:
    fates: dict[str | float, str] = {"skip": "skipped", "mean": "filled with the mean"}
    return fates.get(data.missing) or f"filled with {data.missing:g}"


def _leaks(data: DataKeys, dataset: Dataset) -> Iterator[str]:
    table, test = dataset.table, dataset.split(0).test
    yield from leaks(table, dataset.rest, data.trust)
    groups = table.groups
    if groups is not None and (both := len(np.intersect1d(groups[dataset.rest], groups[test]))):
        yield (
            f"data.path and data.test_path share {both} of the values of {data.group!r}, so "
            "accuracy may be too high."
        )


def _doubts(table: Table, parts: dict[str, np.ndarray]) -> Iterator[str]:
    for part in ("validation", "test"):
        absent = np.setdiff1d(np.arange(len(table.classes)), table.labels[parts[part]])
        if len(absent) and len(parts[part]):
            yield f"The {part} rows lack these classes: {[table.classes[c] for c in absent]}."
    if lone := [table.classes[c] for c in np.flatnonzero(np.bincount(table.labels) == 1)]:
        yield f"These classes have a single row, and may be misspelt: {lone}."


def near_duplicate_share(table: Table, split: Split) -> float:
    """The share of some test rows whose nearest training row is suspiciously near.

    That is, either next to it in the file more often than chance allows, or ten times nearer than
    is usual for a row made by shuffling each column.
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(split.test)[:_PROBES]
    real = (table.features[rows] - split.mean) / split.scale
    probes = np.concatenate([real, rng.permuted(real, axis=0)])
    least, nearest = np.full(len(probes), np.inf), np.zeros(len(probes), dtype=int)
    for block in np.array_split(split.train, len(split.train) // 2**12 + 1):
        train = (table.features[block] - split.mean) / split.scale
        squares = (probes**2).sum(1)[:, None] - 2 * probes @ train.T + (train**2).sum(1)
        nearest = np.where(squares.min(1) < least, block[squares.argmin(1)], nearest)
        least = np.minimum(least, squares.min(1))
    own, shuffled = np.split(np.sqrt(least.clip(min=0)), 2)
    close = np.mean(own < _CLOSE * np.median(shuffled))
    by_chance = 2 * len(table.classes) / len(table.labels)
    return float(max(close, np.mean(abs(nearest[: len(rows)] - rows) == 1) - by_chance))
