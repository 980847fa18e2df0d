"""Where a budgeted search looks next: near its own best, near others' best, or anywhere."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from random import Random
from statistics import StatisticsError, correlation

from engine.plan.search.points import Point, Range, near

_OWN, _OTHERS, _DEFAULTS = 0.35, 0.55, 0.55
"""The shares of draws near the cell's own best, and at most near other cells' and the defaults."""
_ANYWHERE = 0.1
"""The least share."""
_LEADER = 0.7
"""The chance that a draw is near the very best, or else near the next, and so on."""
_WIDTH = 0.18
"""Of a step from there, as a share of each range, after ten suggestions."""
_TRUSTED = 10
"""Another cell counts as alike until this many of the cell's own results weigh against that."""
_CLEARLY_ALIKE = 0.3
"""A correlation between a suggestion's rank and its distance from the other's best."""


class Nearby:
    def __init__(
        self,
        space: Mapping[str, Range],
        own: Sequence[Point],
        others: Sequence[Sequence[Point]],
        defaults: Point,
    ) -> None:
        """Each cell's suggestions are in order, from the best."""
        self._space, self._own, self._defaults = space, own, defaults
        self._others = [leaders for leaders in others if leaders]

    def draw(self, number: int, random: Random) -> tuple[str, Point | None]:
        """Whose best it is near, and the point unless it may be anywhere."""
        width = _WIDTH * random.lognormvariate(0, 0.4) * (max(number, 5) / 10) ** -0.15
        choice, (others, defaults) = random.random(), self._shares
        if choice < others:
            source, leaders = "others", random.choices(self._others, self._likeness)[0]
        elif choice < others + defaults:
            source, leaders = "defaults", [self._defaults]
        elif self._own and choice > 1 - _OWN:
            source, leaders = "own", self._own
        else:
            return "own", None
        centre = next((point for point in leaders if random.random() < _LEADER), leaders[0])
        return source, near(centre, self._space, width, random)

    @cached_property
    def _likeness(self) -> list[float]:
        return [likeness(self._own, leaders[0]) for leaders in self._others]

    @cached_property
    def _shares(self) -> tuple[float, float]:
        others = _OTHERS * max(self._likeness, default=0)
        waning = _TRUSTED / (_TRUSTED + len(self._own))
        defaults = _DEFAULTS * waning * likeness(self._own, self._defaults) if self._defaults else 0
        return others, min(defaults, 1 - _OWN - _ANYWHERE - others)


def likeness(ranking: Sequence[Point], best: Point) -> float:
    """From near 0 to 1: whether the better of a cell's suggestions lie nearer to `best`."""
    distances = [
        math.hypot(*(place - best[key] for key, place in point.items() if key in best))
        for point in ranking
    ]
    try:
        proved = correlation(range(len(ranking)), distances) / _CLEARLY_ALIKE
    except StatisticsError:
        proved = 0
    return (_TRUSTED + len(ranking) * min(1, max(0, proved))) / (_TRUSTED + len(ranking))
