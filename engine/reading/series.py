"""Each name's values, sorted by the kind of line that gave them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise

from engine.reading.logged import (
    EPOCH,
    PART,
    RUN,
    SCORE,
    Counters,
    Logged,
    Missed,
    Name,
    Where,
    counter_of,
)

_DIGIT = re.compile(r"\d")
_MOST_SERIES = 5000
_MOST_STEPS = 200_000


@dataclass(slots=True)
class Value:
    number: float
    order: int
    """Its line's, among all lines."""
    logged: Logged
    header: Counters
    """The latest counters before its line."""
    stands_for: int = 1
    """How many values, of which it was the last."""
    title: str = ""
    """The line before its own, if that has no digit."""

    @property
    def where(self) -> Where:
        return self.logged.where

    @property
    def counters(self) -> Counters:
        return self.logged.counters

    @property
    def stretch(self) -> tuple[object, ...]:
        """The same for values of which only the last may matter."""
        own = self.logged.counters
        return own.get(EPOCH), own.get(RUN, self.header.get(RUN)), self.title, self.logged.where[0]


@dataclass(eq=False)
class Series:
    name: Name
    is_redrawn: bool = False
    values: list[Value] = field(default_factory=list)
    eras: tuple[int, int] = (-1, -1)
    """How many values the objective had had, before each of its last two."""
    passes: int = 1
    """How often a bare fraction on its lines has begun at a low value."""

    @property
    def is_progress(self) -> bool:
        """Whether its lines say that they are part of the way through a pass over the data."""
        first = self.values[0].logged.part
        if first is None:
            return False
        return self.passes > 1 and (len(self.values) > self.passes or first[0] < first[1] - 1)

    def of_whole_passes(self) -> list[Value]:
        """The last value of each."""
        pairs = pairwise([*self.values, None])
        return [one for one, next_ in pairs if one and not (next_ and goes_on(one, next_.logged))]


def goes_on(value: Value, later: Logged) -> bool:
    one, other = value.logged.part, later.part
    return bool(one and other and other[0] > one[0])


class Collected:
    """Between two values of the objective, only the first and last of each series are held."""

    def __init__(self, objective: str | None) -> None:
        self.objective = objective
        self.series: dict[tuple[Name, bool], Series] = {}
        self.steps: list[list[tuple[Name, Value]]] = [[]]
        """Without an objective, one ends when one of its names comes again."""
        self.era = 0
        self._order = 0
        self._header: Counters = {}
        self.missed: dict[Missed, Value] = {}
        """The last of each kind."""
        self._before = ""
        self._in_step: set[str] = set()
        self._stride = self._ended = 1

    def add(self, logged: Logged) -> None:
        self._order += 1
        header, objective = self._header, self.objective
        if logged.counters and not logged.is_redrawn:
            self._header = header | logged.counters
        if objective is None and logged.values and not logged.is_redrawn:
            self._add_to_steps(logged, header)
        for missed in (
            logged.missed if len(self.missed) < _MOST_SERIES and not logged.is_redrawn else ()
        ):
            self.missed[missed] = Value(math.nan, self._order, logged, header)
        ends, title = False, "" if _DIGIT.search(self._before) else self._before
        self._before = logged.where.text.strip() or self._before
        for name, number in logged.values:
            is_objective = objective in name[:3]
            if logged.is_redrawn and not is_objective:
                continue
            if (series := self.series.get((name, logged.is_redrawn))) is None:
                if len(self.series) >= _MOST_SERIES and not is_objective:
                    continue
                series = self.series[name, logged.is_redrawn] = Series(name, logged.is_redrawn)
            is_titled = title and (is_objective or SCORE.search(name.base))
            value = Value(number, self._order, logged, header, title=title if is_titled else "")
            ends |= self._append(series, value, is_objective)
        self.era += ends

    def names(self) -> dict[str, list[Series]]:
        """Each under the shortest name that tells it from the others."""
        wholes, shorts = defaultdict(set), defaultdict(set)
        for name, _ in self.series:
            wholes[name.base].add(name.whole)
            shorts[name.short].add(name.whole)
        found = defaultdict(list)
        for (name, _), series in self.series.items():
            if len(wholes[name.base]) == 1:
                found[name.short if "/" in name.short else name.base].append(series)
            elif len(shorts[name.short]) == 1 and name.short != name.base:
                found[name.short].append(series)
            else:
                found[name.whole].append(series)
        return dict(found)

    def _append(self, series: Series, value: Value, is_objective: bool) -> bool:
        """Returns whether the objective has one more value."""
        values, logged = series.values, value.logged
        if values and logged.part and not goes_on(values[-1], logged):
            series.passes += 1
        if not values[1:]:
            replaces = False
        elif is_objective:
            is_batch = series.passes > 1 and goes_on(values[-2], values[-1].logged)
            replaces = is_batch and goes_on(values[-1], logged)
            if series.is_redrawn and values[-1].number == value.number:
                return False
        else:
            epochs = {one.stretch for one in (values[-2], values[-1], value)}
            replaces = series.eras[0] == self.era and len(epochs) == 1 and not logged.where.is_event
            replaces = replaces and (not logged.part or goes_on(values[-2], values[-1].logged))
            replaces = replaces and (not logged.part or goes_on(values[-1], logged))
        if replaces:
            value.stands_for += values[-1].stands_for
            values[-1] = value
        else:
            values.append(value)
            series.eras = series.eras[1], self.era
        return is_objective and not replaces

    def _add_to_steps(self, logged: Logged, header: Counters) -> None:
        names = {name.whole for name, _ in logged.values}
        if not self._in_step.isdisjoint(names):
            self._ended += 1
            if (self._ended - 2) % self._stride:
                self.steps.pop()
            if len(self.steps) >= _MOST_STEPS:
                self.steps, self._stride = self.steps[::2], 2 * self._stride
            self.steps.append([])
            self._in_step = set()
        self._in_step |= names
        own = ((n, Value(v, self._order, logged, header)) for n, v in logged.values)
        self.steps[-1] += ((name, value) for name, value in own if not name.is_average)


def numbered(values: Iterable[Value], inherited: bool = False) -> list[Counters]:
    """Their counters, less those that some lack or that never change."""
    each = [
        (value.header if inherited else {})
        | value.counters
        | ({PART: value.logged.part[0]} if value.logged.part else {})
        for value in values
    ]
    seen = Counter(item for counters in each for item in counters.items())
    kinds = Counter(kind for counters in each for kind in counters)
    kept = [k for k in ("epoch", "step", PART) if kinds[k] == len(each)]
    kept = [k for k in kept if each and (seen[k, each[0][k]] < len(each) or len(each) == 1)]
    return [{kind: counters[kind] for kind in kept} for counters in each]


def is_counter(name: str) -> bool:
    return counter_of(name) is not None
