"""How a budget of steps is spent. Each wave is chosen from the standings after the last.

A round starts a few suggestions, and takes the best at each stop on to the next. A cycle is some
rounds, and then the leader's training to the end. From `CYCLE_ENDS[0]` up, a smaller budget's
cycles begin every larger one's.
"""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import chain, count, pairwise, takewhile
from typing import NamedTuple

from engine.plan.search.standings import WHOLE, Standings

RULES = 2
"""Raise it when the same results would lead to other waves or draws."""
CYCLE_ENDS = (3, 4)
"""In full trainings. Each later cycle takes two."""
_PASSES_ALL = 0.7
"""A stop that would pass this share saves too little, and is left out."""
_ROUND, _FEWEST = Fraction(1, 5), 3
"""What a round's new suggestions cost until their first stop, and how many there are at least."""
_CONTENDERS = 2
"""As a cycle ends, one of this many best at each stop goes on."""
_MOST_RETRIES = 4

Keeps = Mapping[Fraction, float]
"""The share that each stop passes."""


class Wave(NamedTuple):
    until: Fraction
    """How far its suggestions train, as a share of their steps."""
    numbers: list[int]


def cycle_ends(budget: float) -> list[Fraction]:
    every = chain(CYCLE_ENDS, count(CYCLE_ENDS[-1] + 2, 2))
    return [*map(Fraction, takewhile(lambda end: end <= budget, every))] or [Fraction(str(budget))]


def starts(standings: Standings, keeps: Keeps, end: Fraction) -> tuple[Fraction, int]:
    """Where a round's new suggestions stop, and how many there is room for."""
    first = _kept(keeps)[0]
    furthest = max(map(standings.reached, standings.paused()), default=first)
    last_but_one = [first, first, *standings.stops][-2]
    to_finish_one = WHOLE - max(first, min(furthest, last_but_one))
    room = end - standings.spent - to_finish_one
    return first, min(max(_FEWEST, _ROUND // first), room // first)


def defaults(standings: Standings, end: Fraction) -> Iterator[Wave]:
    """They are the first suggestion. Only their whole training shows that a winner beats them."""
    if end >= CYCLE_ENDS[0] and 0 in standings.paused():
        yield Wave(WHOLE, [0])


def promotions(standings: Standings, keeps: Keeps, end: Fraction) -> Iterator[Wave]:
    """Those at the last stop wait for the cycle's end, unless it is left out."""
    kept = _kept(keeps)
    for stop in standings.stops:
        until = next(later for later in kept if later > stop)
        if until == WHOLE and stop == max(standings.stops) and stop in kept:
            return
        order = standings.order_at(stop)
        entered = len(order) + len(standings.failed) * (stop == kept[0])
        best = order[: int(keeps[stop] * entered + 0.5)]
        room = end - standings.spent - (WHOLE - until)
        waiting = [number for number in best if standings.reached(number) == stop]
        yield Wave(until, waiting[: max(0, room // (until - stop))])


def finals(standings: Standings, end: Fraction) -> Iterator[Wave]:
    for stop, until in pairwise([*standings.stops, WHOLE]):
        best = standings.order_at(stop)[:_CONTENDERS]
        if standings.spent + WHOLE - stop <= end:
            yield Wave(until, [number for number in best if standings.reached(number) == stop][:1])


def retries(standings: Standings) -> Iterator[Wave]:
    """Beyond the budget, while none has come to the end."""
    for attempt in range(1, _MOST_RETRIES + 1):
        paused = sorted(standings.paused(), key=standings.reached, reverse=True)
        if paused and not standings.order_at(WHOLE):
            # The runners-up of one that failed are its neighbours, and may well fail too.
            yield Wave(WHOLE, [paused[min(2**attempt, len(paused)) - 1]])


def leftovers(standings: Standings, end: Fraction) -> Iterator[Wave]:
    """Where the space holds nothing new, the budget goes to the best of the rest."""
    numbers, room = [], end - standings.spent
    for number in standings.paused():
        if (room := room - (WHOLE - standings.reached(number))) >= 0:
            numbers.append(number)
    yield Wave(WHOLE, numbers)


def _kept(keeps: Keeps) -> list[Fraction]:
    return [*(stop for stop, keep in keeps.items() if keep < _PASSES_ALL), WHOLE]
