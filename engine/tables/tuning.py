"""How far each cell's search got: its best score by the compute spent, and whether it levelled."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import stdev
from typing import NamedTuple

from engine.project.changes import listed
from engine.store import CellRecord, SearchRecord
from engine.tables.frame import Frame, Position

_LATE = 0.75
"""After this share of its compute, a gain shows that a search had not levelled off."""


class Progress(NamedTuple):
    cell: CellRecord
    search: SearchRecord
    sign: int
    """A score times this is higher where it is better."""
    bests: list[tuple[float, float]]
    """The full trainings spent and the score, for each suggestion that beat all before it."""
    scores: list[float]
    """Of each suggestion that has ended. One that did not complete has the worst possible."""
    total: float
    """The full trainings spent."""

    def best_by(self, spent: float) -> float:
        """Or its first score, if that came later."""
        return next((s for at, s in reversed(self.bests) if at <= spent), self.bests[0][1])


def progress_of(cell: CellRecord) -> Progress | None:
    """None unless a suggestion of the cell's own search has completed."""
    search = cell.search
    if not (search and cell.objective and cell.spent):
        return None
    sign = 1 if cell.objective.direction == "maximize" else -1
    ended = [
        (spent, s.value if s.value is not None and math.isfinite(s.value) else -sign * math.inf)
        for spent, s in zip(cell.spent, search.suggestions, strict=True)
        if s.state != "waiting" and not s.refusal
    ]
    bests: list[tuple[float, float]] = []
    for spent, score in sorted(ended, key=lambda one: one[0]):
        if sign * score > (sign * bests[-1][1] if bests else -math.inf):
            bests.append((spent, score))
    if not bests:
        return None
    scores = [score for _, score in ended]
    return Progress(cell, search, sign, bests, scores, max(spent for spent, _ in ended))


def late_gain(frame: Frame, progress: Progress) -> float | None:
    """What a finished search gained in its last quarter, if that is more than a seed changes."""
    cell = progress.cell
    gain = abs(progress.bests[-1][1] - progress.best_by(_LATE * progress.total))
    results = (frame.snapshot.results.get(key) for key in cell.keys or ())
    metric = cell.objective.metric if cell.objective else ""
    seeds = list(filter(math.isfinite, (r.metrics.get(metric, math.nan) for r in results if r)))
    noise = stdev(seeds) if seeds[1:] else 0.0
    return gain if progress.search.finished and gain > noise else None


def spending_note(frame: Frame, searches: Iterable[tuple[Position, Progress]]) -> Iterator[str]:
    totals: dict[str, list[float]] = defaultdict(list)
    for _, progress in searches:
        totals[frame.label(progress.cell.variant)].append(round(progress.total, 1))
    parts = [
        f"{name} {min(some):g}" + f" to {max(some):g}" * (max(some) > min(some))
        for name, some in totals.items()
    ]
    if parts:
        yield f"Full trainings that a cell's search asked for: {'; '.join(parts)}."


def improving_note(frame: Frame, searches: Iterable[tuple[Position, Progress]]) -> Iterator[str]:
    parts = [
        f"{frame.describe(at) or frame.label(progress.cell.variant)} (by {gain:.3g})"
        for at, progress in searches
        if (gain := late_gain(frame, progress))
    ]
    if parts:
        yield (
            "Warning: still improving in the last quarter of its search: "
            f"{listed(parts, 6, '; ')}. A larger budget may change the comparison."
        )
