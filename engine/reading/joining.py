"""Which step each value of another metric belongs to."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from engine.method import Objective
from engine.method.selection import LAST as LAST_STEP
from engine.method.selection import Selection
from engine.reading.doubts import Doubt, Option, choosing, differ
from engine.reading.logged import EPOCH, SCORE, STEP
from engine.reading.series import Series, Value, is_counter, numbered
from engine.reading.steps import (
    FIRST,
    LAST,
    Steps,
    is_unfinished,
    values_of,
    with_lead,
    without_batches,
)

BEFORE, AFTER, LATEST = "before", "after", "latest"

_OF_TRAINING = re.compile(r"(?i)train|^(lr|learning_rate)$")
_OF_EVALUATION = re.compile(r"(?i)val|test|dev")
_MEANINGS = {
    BEFORE: "it is printed before its step's objective",
    AFTER: "it is printed after it",
    LATEST: "the latest value up to that step, or else the first",
    FIRST: "the first of them",
    LAST: "the last",
}

Placed = dict[int, list[Value]]
"""By the place of the objective's value."""


class Joined(NamedTuple):
    """One metric."""

    steps: dict[int, Value]
    result: float | None = None
    source: Value | None = None
    is_late: bool = False
    """Whether it came after the last step, and so joins whichever is the result."""


class Joiner:
    """Of one run."""

    def __init__(self, steps: Steps, objective: Objective, selection: Selection, asks: bool):
        self._steps, self._selection, self._asks = steps, selection, asks
        self._objective, self._count = objective, len(steps.values)
        self._orders = [value.order for value in steps.values]
        self._counters = numbered(steps.values, inherited=True)
        numbers = [steps.values[places[0]].number for places in steps.kept]
        self.chosen = selection.places(numbers, objective)
        """The steps that the result is of."""

    def joined(self, name: str, found: list[Series], chosen: Sequence[str]) -> Joined:
        """Raises `Doubt` if its result has two readings."""
        found = [series for series in with_lead(found, chosen) if not self._is_partial(series)]
        if not found:
            return Joined({})
        ends = ((series, series.values[-1]) for series in found)
        during = [one for one, end in ends if end.order >= self._orders[0] or end.where.is_event]
        if self._count == 1:
            during += [series for series in found if series.values[-1].counters and not during]
        if not during and (self._count > 1 or not SCORE.search(name)):
            return self._constant(name, found, chosen)
        if is_counter(name):
            return self._counter(during or found)
        readings = {
            series.name.lead: self._of_series(name, series, chosen)
            for series in without_batches(during or found)
        }
        having = {lead: one for lead, one in readings.items() if one.result is not None}
        self._ask(name, chosen, f"{name} comes in lines of several kinds", having)
        first = next(iter(having.values() or readings.values()))
        steps = {step: value for one in readings.values() for step, value in one.steps.items()}
        during_run = (one for one in having.values() if not one.is_late)
        first = max(during_run, key=lambda one: len(repr(one.result)), default=first)
        one = first._replace(steps=steps | first.steps)
        return one if having or not one.steps else self._latest(name, chosen, one)

    def _is_partial(self, series: Series) -> bool:
        """Whether it scores only some batches of an evaluation, and the objective does not."""
        is_beside = self._orders[-1] in (value.order for value in series.values[-2:])
        is_evaluation = _OF_EVALUATION.search(series.name.whole)
        return bool(is_evaluation) and not is_beside and is_unfinished(series)

    def _constant(self, name: str, found: list[Series], chosen: Sequence[str]) -> Joined:
        """It comes only before the first step, as a setting does."""
        values = [value for series in found for value in series.values]
        one = Joined({0: values[-1]}, values[-1].number, values[-1])
        if SCORE.search(name) and (
            values[-1].counters or _OF_EVALUATION.search(found[0].name.whole)
        ):
            if LATEST not in chosen and (self.chosen != [0] or values[1:]):
                self._refuse(name, chosen, f"{name} comes only before the first step", one)
            return one
        return Joined({}) if differ([value.number for value in values]) else one

    def _counter(self, found: list[Series]) -> Joined:
        values = sorted((v for series in found for v in series.values), key=lambda v: v.order)
        placed = {place: some[-1:] for place, some in self._by_side(values, BEFORE).items()}
        return self._outcome(placed, LAST)

    def _of_series(self, name: str, series: Series, chosen: Sequence[str]) -> Joined:
        values = values_of(series)
        if values[0].order > self._orders[-1] and not self._is_numbered_as_a_step(values):
            ends = {word: values[at] for word, at in ((LAST, -1), (FIRST, 0))}
            late = {word: Joined({}, one.number, one, is_late=True) for word, one in ends.items()}
            is_counted = len({*map(repr, numbered(values))}) == len(values)
            return (
                late[LAST]
                if is_counted
                else self._one_of(name, chosen, late, "comes twice after training")
            )
        beside = [value for value in values if value.order <= self._orders[-1]]
        if beside != values and [value.order for value in beside] == self._orders:
            both = {FIRST: self._of_placed(name, self._by_side(beside, BEFORE), chosen)}
            if self._selection.rule == LAST_STEP or LAST in chosen:
                both[LAST] = both[FIRST]._replace(result=values[-1].number, source=values[-1])
            return self._one_of(name, chosen, both, "comes in each step, and again after training")
        sides = self._sides(series, values, chosen)
        outcomes = {side: self._of_placed(name, placed, chosen) for side, placed in sides.items()}
        if (
            self._selection.rule == LAST_STEP
            and len(sides) > 1
            and values[-1].order > self._orders[-1]
        ):
            return outcomes[AFTER]
        return self._one_of(name, chosen, outcomes, "could belong to either of two steps")

    def _latest(self, name: str, chosen: Sequence[str], one: Joined) -> Joined:
        """Of a metric that the result's step lacks."""
        earlier = [step for step in one.steps if step <= self.chosen[-1]]
        value = one.steps[max(earlier, default=min(one.steps))]
        latest = one._replace(result=value.number, source=value)
        if LATEST not in chosen:
            text = f"{name} comes only now and then, and not at the step that is the result"
            self._refuse(name, chosen, text, latest)
        return latest if LATEST in chosen else one

    def _of_placed(self, name: str, placed: Placed, chosen: Sequence[str]) -> Joined:
        """Many values in a step are of its batches. A few may be of different things."""
        sizes = [sum(value.stands_for for value in some) for some in placed.values()]
        is_counted = all(len({*map(repr, numbered(some))}) == len(some) for some in placed.values())
        if (is_counted or max(sizes) > 4 or _OF_TRAINING.search(name)) and FIRST not in chosen:
            return self._outcome(placed, LAST)
        ends = {word: self._outcome(placed, word) for word in (LAST, FIRST)}
        return self._one_of(name, chosen, ends, "comes more than once in a step")

    def _sides(
        self, series: Series, values: list[Value], chosen: Sequence[str]
    ) -> dict[str, Placed]:
        """The ways in which its values can be placed. One is settled."""
        sides = {side: self._by_side(values, side) for side in (BEFORE, AFTER)}
        if side := next((side for side in sides if side in chosen), None):
            return {side: sides[side]}
        if sides[BEFORE] == sides[AFTER]:  # they are on the objective's own lines
            return {BEFORE: sides[BEFORE]}
        if (counted := self._by_counters(values, inherited=False)) is not None:
            return {LATEST: counted}
        gaps = {bisect_left(self._orders, value.order) for value in values}
        is_regular = gaps >= set(range(1, self._count))
        opens, closes = 0 in gaps, self._count in gaps
        is_of_training = _OF_TRAINING.search(series.name.whole)
        follows_records = sides[AFTER].keys() == self._records() and not is_of_training
        is_often = max(value.stands_for for value in values) > 2 or series.is_progress
        trains_on = closes and is_often and not _OF_EVALUATION.search(series.name.whole)
        if is_regular and opens != closes and not (trains_on or (opens and follows_records)):
            return {BEFORE: sides[BEFORE]} if opens else {AFTER: sides[AFTER]}
        if (headed := self._by_counters(values, inherited=True)) is not None:
            return {LATEST: headed}
        is_after_a_first_look = is_regular and not (opens or closes or follows_records)
        if is_of_training or is_often or is_after_a_first_look:
            return {BEFORE: sides[BEFORE]}
        return sides

    def _by_side(self, values: list[Value], side: str) -> Placed:
        placed = defaultdict(list)
        for value in values:
            place = bisect_left(self._orders, value.order)
            is_on_line = place < self._count and self._orders[place] == value.order
            if 0 <= (place := place - (side == AFTER and not is_on_line)) < self._count:
                placed[place].append(value)
        return dict(placed)

    def _by_counters(self, values: list[Value], inherited: bool) -> Placed | None:
        """None unless they and the objective are numbered alike.

        If the numbers are `inherited`, each step's must have been announced before its objective.
        """
        own = [(value.header if inherited else {}) | value.counters for value in values]
        for kind in (EPOCH, STEP):
            theirs = [counters.get(kind) for counters in self._counters]
            known = [counters[kind] for counters in own if kind in counters]
            if None in theirs or not known or (len(known) < len(own) and not inherited):
                continue
            numbers: list[float] = theirs  # type: ignore[assignment]
            kept = [numbers[places[0]] for places in self._steps.kept]
            announced = (
                v.header.get(kind) == n for v, n in zip(self._steps.values, numbers, strict=True)
            )
            is_other_axis = max(known) > 2 * max(numbers) + 1 or 2 * max(known) + 1 < max(numbers)
            earlier = (
                one.get(kind, 0)
                for v, one in zip(values, own, strict=True)
                if v.order < self._orders[-1]
            )
            is_other_axis |= max(earlier, default=0) > max(numbers) + 1
            is_shifted = (
                len(known) == len(numbers) and known != numbers and len({*known}) == len(known)
            )
            if len({*kept}) < len(kept) or (inherited and not all(announced)):
                continue
            if not (is_shifted or (is_other_axis and len(values) >= self._count)):
                return self._matched(values, [one.get(kind) for one in own], numbers)
        return None

    def _matched(
        self, values: list[Value], own: list[float | None], numbers: list[float]
    ) -> Placed:
        """A value between two steps' numbers leads up to the later, if it is given more often."""
        places, placed = defaultdict(list), defaultdict(list)
        for place, number in enumerate(numbers):
            places[number].append(place)
        ordered = sorted(places)
        is_dense = sum(value.stands_for for value in values) > 1.5 * self._count
        for value, given in zip(values, own, strict=True):
            if given is not None and is_dense and given <= ordered[-1]:
                given = ordered[bisect_left(ordered, given)]
            if given is not None and given in places:
                near = min(places[given], key=lambda place: abs(self._orders[place] - value.order))
                placed[near].append(value)
        return dict(placed)

    def _is_numbered_as_a_step(self, values: list[Value]) -> bool:
        """As where a second writer's file is read after the first's."""
        says_so = len(values) == 1 and re.match(r"(?i)\W*epoch\W*\d", values[0].where.text)
        return len(self._by_counters(values, inherited=False) or ()) > (0 if says_so else 1)

    def _records(self) -> set[int]:
        """The places at which the objective was the best so far."""
        records, best = set(), None
        for place, value in enumerate(self._steps.values):
            if best is None or self._objective.better(value.number, best):
                records.add(place)
                best = value.number
        return records

    def _outcome(self, placed: Placed, end: str) -> Joined:
        steps = {}
        for step, places in enumerate(self._steps.kept):
            if some := next(filter(None, map(placed.get, places)), None):
                steps[step] = some[-1 if end == LAST else 0]
        if not (taken := [steps[step] for step in self.chosen if step in steps]):
            return Joined(steps)
        return Joined(steps, fmean(value.number for value in taken), taken[-1])

    def _one_of(
        self, name: str, chosen: Sequence[str], readings: dict[str, Joined], text: str
    ) -> Joined:
        if word := next((word for word in readings if word in chosen), None):
            return readings[word]
        self._ask(name, chosen, f"{name} {text}", readings)
        return next(iter(readings.values()))

    def _ask(
        self, name: str, chosen: Sequence[str], text: str, readings: dict[str, Joined]
    ) -> None:
        if self._asks and differ([one.result for one in readings.values()]):
            raise Doubt(text, [_option(name, chosen, *reading) for reading in readings.items()])

    def _refuse(self, name: str, chosen: Sequence[str], text: str, latest: Joined) -> None:
        if self._asks:
            step = self._steps.values[self._steps.kept[self.chosen[-1]][0]]
            raise Doubt(text, [_option(name, chosen, LATEST, latest)], [step.where])


def _option(name: str, chosen: Sequence[str], word: str, one: Joined) -> Option:
    where = one.source.where if one.source else None
    return Option(choosing(name, chosen, word), one.result, where, _MEANINGS.get(word, ""))
