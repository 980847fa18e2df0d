"""How a budget of steps is spent: a list of waves, which no result changes.

A cycle starts many suggestions, takes the best of them to a middle rung, and trains the best of
those to the end. From `CYCLE_ENDS[0]` up, a smaller budget's waves begin every larger one's.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, count, takewhile
from typing import NamedTuple

CYCLE_ENDS = (3, 4)
"""In full trainings. Each later cycle takes two."""
_FIRST_RUNG = 25
"""A suggestion first trains for this part of its steps, rounded up."""
_WAVE = Fraction(2, 5)
"""The most full trainings that pass before a cycle's draws take in new results."""


class Wave(NamedTuple):
    rung: Fraction
    """How far its suggestions train, as a share of their steps."""
    size: int
    starts: bool
    """Whether they are new, or else the best of those that have not come so far."""
    spent: Fraction
    """The full trainings that all waves have cost by its end."""


def rungs_of(steps: int) -> list[Fraction]:
    first = math.ceil(steps / _FIRST_RUNG)
    stops = {first, round(math.sqrt(first * steps)), steps}
    return [Fraction(stop, steps) for stop in sorted(stops)]


def halving_waves(steps: int, budget: float) -> list[Wave]:
    """They cost at most `budget` trainings of `steps`, if a suggestion goes on where it paused."""
    rungs = rungs_of(steps)
    costs = {
        rung: rung - before for before, rung in zip([Fraction(0), *rungs], rungs, strict=False)
    }
    every = chain(CYCLE_ENDS, count(CYCLE_ENDS[-1] + 2, 2))
    ends = [*map(Fraction, takewhile(lambda end: end <= budget, every))] or [Fraction(str(budget))]
    waves, spent = [], Fraction(0)
    for end in ends:
        for rung, size in _cycle(costs, end - spent):
            if size:
                spent += size * costs[rung]
                waves.append(Wave(rung, size, rung == rungs[0], spent))
    return waves


def whole_waves(trials: int, startup: int, batch: int) -> list[Wave]:
    """For `trials` suggestions that all train to the end."""
    ends = [*range(startup or batch, trials, batch), trials]
    sizes = zip([0, *ends], ends, strict=False)
    return [Wave(Fraction(1), end - start, True, Fraction(end)) for start, end in sizes]


def _cycle(costs: dict[Fraction, Fraction], room: Fraction) -> Iterator[tuple[Fraction, int]]:
    first, *middle, last = list(costs) if len(costs) > 1 else [*costs, *costs]
    if first == last:
        yield first, int(room)
        return
    room -= costs[last]
    promoted = 0
    for rung in middle:
        one_in = min(Fraction(5), max(Fraction(2), rung / first))
        promoted = max(1, round(room / (one_in * first + costs[rung])))
        promoted = min(promoted, room // costs[rung])
        room -= promoted * costs[rung]
    started = room // first
    parts = max(1, min(started // 3, math.ceil(room / _WAVE)))
    for part in range(parts):
        yield first, _share(started, parts, parts - 1 - part)
        yield from ((rung, _share(promoted, parts, part)) for rung in middle)
    yield last, 1


def _share(total: int, parts: int, part: int) -> int:
    """Later parts have the remainder."""
    return (total + part) // parts
