"""From the values that a command gives, in their order, to a curve.

A record with the objective ends a step, and what came before it joins that step. But many scripts
give a step's other values just after its objective. That shows only once the command has ended,
so steps are first given out as they come, and then put right.
"""

import re
from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

Values = dict[str, float]

COUNTER = re.compile(r"(.*/)?(epoch|(global_)?step|iter(ation)?)", re.IGNORECASE)


class Logged(NamedTuple):
    """One line, row or logging call."""

    values: Values
    step: float | None = None
    """As its logger numbers it."""

    def counters(self) -> Values:
        own = {name: value for name, value in self.values.items() if COUNTER.fullmatch(name)}
        return own if self.step is None else own | {"": self.step}


class Steps:
    def __init__(self, objective: str | None, state: Mapping[str, Any] | None = None) -> None:
        """Without an objective, a step ends when one of its names comes again."""
        self._objective = objective
        self._ends: list[Values] = []
        self._counters: list[Values] = []
        self._gaps: list[list[Values]] = [[{}, {}, {}]]
        """Before each end and after the last: what has the same counters as the end before it,
        what has none to compare, and what has others."""
        if state:
            self._ends, self._counters, self._gaps = (state[k] for k in ("ends", "at", "gaps"))
        self._may_repeat = len(self._ends)

    def state(self, without: Collection[str] = ()) -> dict[str, Any]:
        """`without` these names among what has come since the last step."""
        last = [{k: v for k, v in part.items() if k not in without} for part in self._gaps[-1]]
        return {"ends": self._ends, "at": self._counters, "gaps": [*self._gaps[:-1], last]}

    def add(self, record: Logged) -> Values | None:
        """The step that this record ends, if any."""
        values, counters, gap = record.values, record.counters(), self._gaps[-1]
        if self._objective is None:
            if gap[1].keys().isdisjoint(values):
                gap[1] |= values
                return None
            ended, gap[1] = gap[1], {}
            return self._end(ended, {}, dict(values))
        if self._objective not in values:
            before = self._counters[-1] if self._counters else {}
            shared = [before[name] == counters[name] for name in before.keys() & counters.keys()]
            gap[1 if not shared else 0 if all(shared) else 2] |= values
            return None
        if self._is_repeated(values[self._objective], counters):
            return None
        return self._end(values, counters, {})

    def whole(self) -> tuple[list[Values], Values]:
        """The steps that were given out, put right, and what is left after the last of them."""
        if self._objective is None:
            return self._ends, self._gaps[-1][1]
        first, *between = (_merged(gap) for gap in self._gaps)
        last = between.pop() if between else {}
        # What comes only once, at the end, is of no step. With one step that makes no difference.
        regular = set().union(*self._ends, *between) if between else last.keys()
        following = last.keys() - first.keys()
        counts = all(one != other for one, other in pairwise(self._counters))
        steps: list[Values] = []
        for number, (same, unknown, other) in enumerate(self._gaps):
            rest = same | unknown | other
            if steps:
                theirs = {name: v for name, v in (same | unknown).items() if name in following}
                theirs |= same if counts else {}
                for name, value in theirs.items():
                    is_counter = name in same and COUNTER.fullmatch(name)
                    if name in regular and (name not in steps[-1] or is_counter):
                        steps[-1].setdefault(name, value)
                        if name not in other:
                            del rest[name]
            steps.append(rest | (self._ends[number] if number < len(self._ends) else {}))
        return steps[:-1], steps[-1]

    def _end(self, values: Values, counters: Values, carried: Values) -> Values:
        step = _merged(self._gaps[-1]) | values
        self._ends.append(values)
        self._counters.append(counters)
        self._gaps.append([{}, carried, {}])
        return step

    def _is_repeated(self, value: float, counters: Values) -> bool:
        """A resumed command may give again what it gave after its own last checkpoint."""
        earlier = zip(self._ends[: self._may_repeat], self._counters, strict=False)
        if counters and any(
            at == counters and e[str(self._objective)] == value for e, at in earlier
        ):
            return True
        self._may_repeat = 0
        return False


def _merged(gap: list[Values]) -> Values:
    return gap[0] | gap[1] | gap[2]
