"""Which points of a long curve go to MLflow. The store has them all."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from engine.store.executions import Event

WHOLE = 1000
"""So many points are all kept. Up to ten times as many every tenth is, and so on."""


@dataclass
class _Series:
    count: int = 0
    due: int = 0
    """The place of the next point to keep."""
    end: Event | None = None
    """The latest point, if it was left out."""


class Thinning:
    """A point's fate does not depend on those after it, so a curve can be written as it grows.

    Calls that give the same names are counted together, so that a metric which is reported seldom
    loses nothing to one which is reported often.
    """

    def __init__(self) -> None:
        self._series: dict[tuple[str, ...], _Series] = defaultdict(_Series)

    def kept(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if event.kind in ("step", "log"):
                series = self._series[event.kind, *event.values]
                series.count += 1
                if series.count <= series.due:
                    series.end = event
                    continue
                series.due, series.end = _after(series.due), None
            elif event.kind == "config":  # a new execution, so the last one has ended
                yield from self.ends()
            yield event

    def ends(self) -> list[Event]:
        """The last point of each curve, where that has been left out."""
        ends = [series.end for series in self._series.values() if series.end]
        for series in self._series.values():
            series.end = None
        return ends


def kept_steps(columns: Collection[Sequence[float | None]]) -> Iterator[int]:
    """Those of a stored curve that `Thinning` would keep of its events, ends included."""
    series = defaultdict(list)
    for step, gaps in enumerate(zip(*([v is None for v in c] for c in columns), strict=True)):
        series[gaps].append(step)
    for steps in series.values():
        place = 0
        while place < len(steps) - 1:
            yield steps[place]
            place = _after(place)
        yield steps[-1]


def _after(place: int) -> int:
    return place + (1 if place < WHOLE else 10 ** len(str(place // WHOLE)))
