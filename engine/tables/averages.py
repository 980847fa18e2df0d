"""Entries that sum up several values of an axis."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import sub
from statistics import fmean

from engine.spec.averages import Average
from engine.spec.quoted import Figure
from engine.statistics.aggregates import normalised
from engine.tables.entries import Entry, cells_of
from engine.tables.frame import Frame, Position, moved


def families_of(frame: Frame, metric: str, scale: float = 1) -> Iterator[list[Entry]]:
    """The whole sweep's cells, then its plain averages, and then each other average by itself."""
    cells = cells_of(frame, metric, scale)
    yield list(cells.values())
    families = defaultdict(list)
    for entry in averages_of(frame, cells, scale):
        families[id(entry.average) if entry.is_apart else None].append(entry)
    yield from families.values()


def averages_of(frame: Frame, cells: Mapping[Position, Entry], scale: float) -> Iterator[Entry]:
    """`cells` are of one metric. An average needs every cell that it covers."""
    for place, axis in enumerate(frame.dimensions):
        points = frame.points[axis]
        for index, point in enumerate(points):
            if point.average is None:
                continue
            names = [points[member].text for member in point.members]
            for position in dict.fromkeys(moved(at, place, index) for at in cells):
                wanted = [moved(position, place, member) for member in point.members]
                if all(at in cells for at in wanted):
                    parts = dict(zip(names, (cells[at] for at in wanted), strict=True))
                    yield from _averaged(position, parts, point.average, scale)


def _averaged(
    position: Position, parts: Mapping[str, Entry], average: Average, scale: float
) -> Iterator[Entry]:
    """Within each seed first. A seed counts only if every part has it."""
    first, is_mean = next(iter(parts.values())), average.statistic == "mean"
    if average.bounds and first.metric not in average.bounds:
        return

    def scores(values: Sequence[float]) -> list[float]:
        if not average.bounds:
            return list(values)
        bounds = (average.bounds[first.metric][name] for name in parts)
        return [normalised(v / scale, *own) for v, own in zip(values, bounds, strict=True)]

    def of_printed(values: Sequence[float | None]) -> float | None:
        """Printed means give a mean, but no interquartile mean, which needs the runs."""
        known = [value for value in values if value is not None]
        return fmean(scores(known)) if is_mean and len(known) == len(parts) else None

    entries, runs = list(parts.values()), {}
    for seed, splits in first.runs.items():
        if all(part.runs.get(seed, {}).keys() == splits.keys() for part in entries):
            found = {s: scores([part.runs[seed][s] for part in entries]) for s in splits}
            runs[seed] = (
                {split: fmean(values) for split, values in found.items()}
                if is_mean
                else dict(zip(parts, map(fmean, zip(*found.values(), strict=True)), strict=True))
            )
    quoted = of_printed([part.figure.mean if part.figure else None for part in entries])
    slopes = map(sub, scores([1] * len(parts)), scores([0] * len(parts)))
    weights = {
        cell: weight * slope / len(parts)
        for part, slope in zip(entries, slopes, strict=True)
        for cell, weight in part.weights.items()
    }
    yield Entry(
        position,
        first.metric,
        [cell for part in entries for cell in part.cells],
        runs,
        {seed: gap for part in entries for seed, gap in part.gaps.items()},
        of_printed([part.published for part in entries]),
        average=average,
        weights=weights,
        is_seedless=all(part.is_seedless for part in entries),
        figure=None if quoted is None else Figure(quoted),
        sources=list(dict.fromkeys(source for part in entries for source in part.sources)),
    )
