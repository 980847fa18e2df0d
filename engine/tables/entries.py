"""One metric of one cell, or of an average of cells, with its statistics."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, stdev
from typing import Literal, NamedTuple

import numpy as np

from engine.spec.averages import Average
from engine.spec.quoted import Figure
from engine.statistics.aggregates import interquartile_mean, percentile_interval, resampled_iqms
from engine.store import CellRecord
from engine.tables.frame import Frame, Position

GAPS = ("failed", "blocked", "not finite", "missing")
"""Why a seed has no value, gravest first. A blocked trial needs one that failed."""


class Difference(NamedTuple):
    """A mean difference over `pairs` seeds, with its 95% interval and corrected p-value."""

    mean: float
    pairs: int
    low: float | None = None
    high: float | None = None
    p: float | None = None


@dataclass
class Entry:
    position: Position
    metric: str
    cells: list[CellRecord] = field(default_factory=list)
    """A quoted row has none."""
    runs: dict[int, dict[str, float]] = field(default_factory=dict)
    """By seed, in the sweep's order, and then by split, or by task for an interquartile mean. A
    seed has all of those or is absent."""
    gaps: dict[int, str] = field(default_factory=dict)
    published: float | None = None
    average: Average | None = None
    figure: Figure | None = None
    """What a quoted row has in place of runs."""
    sources: list[str] = field(default_factory=list)
    weights: dict[str, float] = field(default_factory=dict)
    """Its mean as a sum of cells' unscaled means, by their ids."""
    is_seedless: bool = False
    is_constant: bool = False
    """Whether no cell of its metric varies between runs, as with a count of parameters."""
    difference: Difference | None = None
    """From the baseline at the same grid point, by the report's test."""
    verdict: Literal["better", "worse", "equivalent", "undecided"] | None = None
    seeds_needed: float | None = None
    standing: Literal["best", "tied", "unranked"] | None = None

    @property
    def is_quoted(self) -> bool:
        return not self.cells

    @property
    def is_average(self) -> bool:
        return self.average is not None

    @property
    def is_iqm(self) -> bool:
        return self.average is not None and self.average.statistic == "iqm"

    @property
    def is_normalised(self) -> bool:
        return self.average is not None and bool(self.average.bounds)

    @property
    def is_apart(self) -> bool:
        """Whether it is an average that shares no variance or correction with the others."""
        return self.is_iqm or self.is_normalised

    @property
    def is_outdated(self) -> bool:
        """Whether it is from before an edit, and so not to be compared with those from after."""
        return any(cell.outdated for cell in self.cells)

    @cached_property
    def values(self) -> list[float]:
        return [value for splits in self.runs.values() for value in splits.values()]

    @cached_property
    def mean(self) -> float | None:
        if not self.values:
            return self.figure.mean if self.figure else None
        return float(interquartile_mean(self.scores)) if self.is_iqm else fmean(self.values)

    @cached_property
    def sd(self) -> float | None:
        if self.figure:
            return self.figure.sd
        return stdev(self.values) if len(self.values) > 1 and not self.is_iqm else None

    @property
    def scores(self) -> np.ndarray:
        return np.array(self.values).reshape(len(self.runs), -1)

    @cached_property
    def resampled(self) -> np.ndarray:
        return resampled_iqms(self.scores)

    @property
    def interval(self) -> tuple[float, float] | None:
        """Of an interquartile mean."""
        return percentile_interval(self.resampled) if self.is_iqm and self.runs else None


def cells_of(frame: Frame, metric: str, scale: float = 1) -> dict[Position, Entry]:
    return {at: _of_cell(frame, at, metric, scale) for at in frame.cells}


def gaps_of(frame: Frame, cell: CellRecord) -> dict[int, str]:
    """The seeds of `cell` that have no result."""
    snapshot, seeds = frame.snapshot, frame.sweep.seeds
    if cell.keys is None:
        first = seeds[: frame.adaptive.min] if frame.adaptive else seeds
        return dict.fromkeys(first, "failed" if search_failed(cell) else "missing")
    gaps = {}
    for seed, key in zip(seeds, cell.keys, strict=False):
        if key not in snapshot.results:
            blocker = snapshot.blocker(key)
            gaps[seed] = "missing" if blocker is None else "failed" if blocker == key else "blocked"
    return gaps


def search_failed(cell: CellRecord) -> bool:
    return cell.search is not None and cell.search.finished and cell.search.winner is None


def _of_cell(frame: Frame, position: Position, metric: str, scale: float) -> Entry:
    snapshot, cells = frame.snapshot, frame.repeats[position]
    runs: dict[int, dict[str, float]] = {}
    gaps = {seed: gap for cell in cells.values() for seed, gap in gaps_of(frame, cell).items()}
    for split, cell in cells.items():
        for seed, key in zip(snapshot.sweep.seeds, cell.keys or (), strict=False):
            if (
                seed not in gaps
                and (value := snapshot.results[key].metrics.get(metric)) is not None
            ):
                if math.isfinite(value):
                    runs.setdefault(seed, {})[split] = scale * value
                else:
                    gaps[seed] = "not finite"
    printed = frame.cells[position].published if len(cells) == 1 else None
    published = printed.values.get(metric) if printed else None
    return Entry(
        position,
        metric,
        list(cells.values()),
        {seed: splits for seed, splits in runs.items() if len(splits) == len(cells)},
        gaps,
        None if published is None else scale * published,
        weights={cell.id: scale / len(cells) for cell in cells.values()},
        is_seedless=position in frame.seedless,
    )
