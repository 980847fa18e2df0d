"""How a search's suggestions stand at each stop, and how far each stop's order can be trusted."""

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from statistics import fmean

from engine.store.draws import Trust

WHOLE = Fraction(1)
_STOPS = (Fraction(1, 25), Fraction(3, 25), Fraction(3, 10))
PRIOR = [Trust(keep, 5) for keep in (0.35, 0.3, 0.3)]
"""Under a warm-up, the best run is typically in the top quarter at the first stop."""
_FEWEST, _MARGIN = 0.15, 2
"""A stop should pass this share, and this many times the place at which later leaders stood."""
_LEADERS, _MOST_WEIGHT = 3, 12


def stops_of(steps: int) -> dict[Fraction, int]:
    """As shares of a training, each with its number in `PRIOR`. A short training has fewer."""
    stops = {Fraction(math.ceil(stop * steps), steps): n for n, stop in enumerate(_STOPS)}
    return {stop: number for stop, number in stops.items() if stop < WHOLE}


def pooled(sources: Iterable[Sequence[Trust]], weight: float = 1) -> list[Trust]:
    """One for each stop. The sources' weights count `weight` times."""
    found, known = [], [source for source in sources if source]
    for number in range(len(PRIOR)):
        total = sum(source[number].weight for source in known)
        keep = sum(source[number].keep * source[number].weight for source in known)
        found.append(Trust(keep / total if total else 0, total * weight))
    return found


class Standings:
    """Suggestions go by their numbers, and a lower value is better."""

    def __init__(self, stops: Mapping[Fraction, int]) -> None:
        self.stops = stops
        self.spent = Fraction(0)
        """The full trainings that were asked for, which a failure does not give back."""
        self.values: dict[int, dict[Fraction, float]] = {}
        """Of those that have not failed, at every stop that each has come to."""
        self.failed: list[int] = []

    def reached(self, number: int) -> Fraction:
        return max(self.values.get(number, ()), default=Fraction(0))

    def order_at(self, stop: Fraction) -> list[int]:
        there = (number for number, values in self.values.items() if stop in values)
        return sorted(there, key=lambda number: (self.values[number][stop], number))

    def ranking(self) -> list[int]:
        """Each later stop deals out again the places of those that came so far."""
        first, *later = (*self.stops, WHOLE)
        ranking = self.order_at(first)
        for stop in later:
            order = iter(self.order_at(stop))
            ranking = [next(order) if stop in self.values[n] else n for n in ranking]
        return ranking

    def paused(self) -> list[int]:
        return [number for number in self.ranking() if WHOLE not in self.values[number]]

    def trust(self) -> list[Trust]:
        """By where those that now lead stood at each stop.

        Where a stop's order says nothing, they come from anywhere among those that it passed. So
        it passes more, until it passes all.
        """
        found, ranking = [Trust(0, 0)] * len(PRIOR), self.ranking()
        for stop, index in self.stops.items():
            there = [self.values[number][stop] for number in self.order_at(stop)]
            went_on = [number for number in ranking if self.reached(number) > stop]
            if went_on[1:]:
                leaders = went_on[: min(_LEADERS, math.ceil(len(went_on) / 3))]
                values = (self.values[number][stop] for number in leaders)
                places = (there.index(value) + (there.count(value) - 1) / 2 for value in values)
                behind = max(0, fmean(places) - (len(leaders) - 1) / 2) / len(there)
                weight = min(len(went_on) - 1, _MOST_WEIGHT)
                found[index] = Trust(_FEWEST + _MARGIN * behind, weight)
        return found
