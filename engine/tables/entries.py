"""One metric of one cell, or of an average of cells, with its statistics."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev
from typing import Literal

from engine.store import CellRecord, Snapshot
from engine.tables.frame import Frame, Position, moved
from engine.tables.statistics import LEVEL, Difference, holm, paired

GAPS = ("failed", "blocked", "not finite", "missing")
"""Why a seed has no value, gravest first. A blocked trial needs one that failed."""


@dataclass
class Entry:
    position: Position
    metric: str
    cells: list[CellRecord]
    values: dict[int, float]
    """By seed, in the sweep's order."""
    gaps: dict[int, str]
    published: float | None
    is_average: bool = False
    is_seedless: bool = False
    is_outdated: bool = False
    difference: Difference | None = None
    """From the baseline at the same grid point."""
    p_holm: float | None = None
    standing: Literal["best", "tied"] | None = None

    @cached_property
    def mean(self) -> float | None:
        return fmean(self.values.values()) if self.values else None

    @cached_property
    def sd(self) -> float | None:
        return stdev(self.values.values()) if len(self.values) > 1 else None


def entries_of(frame: Frame, metrics: Sequence[str]) -> list[Entry]:
    """For the whole sweep, so that no number depends on which cells are then shown.

    Holm's family is one metric's cells. Its averages are a family of their own, so that asking for
    them changes no cell's p-value.
    """
    entries: list[Entry] = []
    for metric in metrics:
        cells = {at: _of_cell(frame.snapshot, at, cell, metric) for at, cell in frame.cells.items()}
        for position, entry in cells.items():
            entry.is_seedless = position in frame.seedless
            entry.is_outdated = frame.cells[position].outdated
        for family in (cells, {entry.position: entry for entry in _averages(frame, cells)}):
            _compare_with_baseline(frame, family)
            _rank(frame, list(family.values()), metric)
            entries += family.values()
    return entries


def gaps_of(snapshot: Snapshot, cell: CellRecord) -> dict[int, str]:
    """The seeds of `cell` that have no result."""
    seeds = snapshot.sweep.seeds
    if cell.keys is None:
        return dict.fromkeys(seeds, "failed" if search_failed(cell) else "missing")
    gaps = {}
    for seed, key in zip(seeds, cell.keys, strict=True):
        if key not in snapshot.results:
            blocker = snapshot.blocker(key)
            gaps[seed] = "missing" if blocker is None else "failed" if blocker == key else "blocked"
    return gaps


def search_failed(cell: CellRecord) -> bool:
    return cell.search is not None and cell.search.finished and cell.search.winner is None


def _of_cell(snapshot: Snapshot, position: Position, cell: CellRecord, metric: str) -> Entry:
    values, gaps = {}, gaps_of(snapshot, cell)
    for seed, key in zip(snapshot.sweep.seeds, cell.keys or (), strict=False):
        if seed not in gaps and (value := snapshot.results[key].metrics.get(metric)) is not None:
            if math.isfinite(value):
                values[seed] = value
            else:
                gaps[seed] = "not finite"
    published = cell.published.values.get(metric) if cell.published else None
    return Entry(position, metric, [cell], values, gaps, published)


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
                    [part.cells[0] for part in parts],
                    {
                        seed: fmean(part.values[seed] for part in parts)
                        for seed in frame.sweep.seeds
                        if all(seed in part.values for part in parts)
                    },
                    {seed: gap for part in parts for seed, gap in part.gaps.items()},
                    fmean(printed) if len(printed) == len(parts) else None,
                    is_average=True,
                    is_outdated=any(part.is_outdated for part in parts),
                    is_seedless=all(part.is_seedless for part in parts),
                )


def _compare_with_baseline(frame: Frame, family: dict[Position, Entry]) -> None:
    tested = []
    for position, entry in family.items() if frame.baseline is not None else ():
        baseline = family.get(moved(position, 0, frame.baseline or 0))
        if baseline and baseline is not entry and baseline.is_outdated == entry.is_outdated:
            entry.difference = paired(entry.values, baseline.values)
            if entry.difference and entry.is_seedless and baseline.is_seedless:
                entry.difference = Difference(*entry.difference[:2])
            if entry.difference and entry.difference.p is not None:
                tested.append((entry, entry.difference.p))
    for (entry, _), p in zip(tested, holm([p for _, p in tested]), strict=True):
        entry.p_holm = p


def _rank(frame: Frame, family: list[Entry], metric: str) -> None:
    """Finds the best of each group of rivals, and those that a paired test cannot tell from it."""
    direction, compared = frame.direction(metric), frame.compared
    if direction is None or compared is None:
        return
    place = frame.dimensions.index(compared)
    groups = defaultdict(list)
    for entry in family:
        if entry.values and not frame.points[compared][entry.position[place]].members:
            groups[moved(entry.position, place, 0)].append(entry)
    tested = []
    for rivals in (group for group in groups.values() if len(group) > 1):
        best = (max if direction == "maximize" else min)(rivals, key=lambda e: e.mean or 0.0)
        if len({entry.is_outdated for entry in rivals}) > 1:
            continue
        if best.is_seedless and sum(entry.is_seedless for entry in rivals) > 1:
            continue
        for entry in rivals:
            difference = paired(entry.values, best.values)
            if entry.mean == best.mean:
                entry.standing = "best"
            elif len(frame.sweep.seeds) > 1:
                entry.standing = "tied"
            if entry is not best and difference and difference.p is not None:
                tested.append((entry, difference.p))
    for (entry, _), p in zip(tested, holm([p for _, p in tested]), strict=True):
        if p < LEVEL and entry.standing == "tied":
            entry.standing = None
