"""Which points of a long curve go to MLflow. The store has them all."""

from collections import Counter
from collections.abc import Iterable, Iterator

from engine.store.stints import Event

WHOLE = 1000
"""So many points are all kept. Up to ten times as many every tenth is, and so on."""


class Thinning:
    """A point's fate does not depend on those after it, so a curve can be written as it grows.

    Calls that give the same names are counted together, so that a metric which is reported seldom
    loses nothing to one which is reported often.
    """

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, ...]] = Counter()
        self._ends: dict[tuple[str, ...], Event] = {}

    def kept(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if event.kind == "config":  # a new stint, so the last one has ended
                yield from self.ends()
            elif event.kind in ("step", "log"):
                count = self._counts[series := (event.kind, *event.values)]
                self._counts[series] = count + 1
                if count >= WHOLE and count % 10 ** len(str(count // WHOLE)):
                    self._ends[series] = event
                    continue
                self._ends.pop(series, None)
            yield event

    def ends(self) -> list[Event]:
        """The last point of each curve, where that has been left out."""
        ends, self._ends = self._ends, {}
        return list(ends.values())
