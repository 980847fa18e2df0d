"""One metric of one cell, or of an average of cells, with its statistics."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev
from typing import Literal, NamedTuple

from engine.store import CellRecord
from engine.tables.frame import Frame, Position, moved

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
    cells: list[CellRecord]
    runs: dict[int, dict[str, float]]
    """By seed, in the sweep's order, and then by split. A seed has all its splits or is absent."""
    gaps: dict[int, str]
    published: float | None
    is_average: bool = False
    is_seedless: bool = False
    is_constant: bool = False
    """Whether no cell of its metric varies between runs, as with a count of parameters."""
    difference: Difference | None = None
    """From the baseline at the same grid point, by the report's test."""
    verdict: Literal["better", "worse", "equivalent", "undecided"] | None = None
    seeds_needed: float | None = None
    standing: Literal["best", "tied", "unranked"] | None = None

    @property
    def is_outdated(self) -> bool:
        """Whether it is from before an edit, and so not to be compared with those from after."""
        return any(cell.outdated for cell in self.cells)

    @cached_property
    def values(self) -> list[float]:
        return [value for splits in self.runs.values() for value in splits.values()]

    @cached_property
    def mean(self) -> float | None:
        return fmean(self.values) if self.values else None

    @cached_property
    def sd(self) -> float | None:
        return stdev(self.values) if len(self.values) > 1 else None


def families_of(frame: Frame, metric: str, scale: float = 1) -> Iterator[list[Entry]]:
    """The whole sweep's cells, and then its averages if it has any."""
    cells = {at: _of_cell(frame, at, metric, scale) for at in frame.cells}
    yield list(cells.values())
    if averages := list(_averages(frame, cells)):
        yield averages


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
        is_seedless=position in frame.seedless,
    )


def _averages(frame: Frame, cells: dict[Position, Entry]) -> Iterator[Entry]:
    """Within each seed first. A seed counts only if every cell of the average has it."""
    for place, axis in enumerate(frame.dimensions):
        for index, point in enumerate(frame.points[axis]):
            positions = (moved(at, place, index) for at in cells) if point.members else ()
            for position in dict.fromkeys(positions):
                wanted = [moved(position, place, member) for member in point.members]
                if any(at not in cells for at in wanted):
                    continue
                parts = [cells[at] for at in wanted]
                printed = [part.published for part in parts if part.published is not None]
                yield Entry(
                    position,
                    parts[0].metric,
                    [cell for part in parts for cell in part.cells],
                    {
                        seed: {s: fmean(part.runs[seed][s] for part in parts) for s in splits}
                        for seed, splits in parts[0].runs.items()
                        if all(part.runs.get(seed, {}).keys() == splits.keys() for part in parts)
                    },
                    {seed: gap for part in parts for seed, gap in part.gaps.items()},
                    fmean(printed) if len(printed) == len(parts) else None,
                    is_average=True,
                    is_seedless=all(part.is_seedless for part in parts),
                )
