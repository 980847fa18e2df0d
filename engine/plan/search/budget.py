"""A search in waves, for `budget` and `share`.

A wave begins when the last has ended, so timing changes nothing. Which suggestions go on depends on
the cell's own results. Other cells say where to look and how many to pass: a round sees each of
them as it stood after spending as much as this one has, and so none is ahead of another.
"""

import math
from collections.abc import Generator, Iterable, Iterator
from fractions import Fraction
from functools import partial
from itertools import chain
from random import Random
from statistics import fmean
from typing import Any

from optuna.samplers import BaseSampler

from engine.method import InputError
from engine.plan.ledger import Ledger
from engine.plan.pause import Pause
from engine.plan.recipes import Recipe, digest
from engine.plan.search import waves
from engine.plan.search.nearby import Nearby
from engine.plan.search.points import Point, point_of, spread
from engine.plan.search.sampling import Params, PointSampler, draw, named, seed_of, study_from
from engine.plan.search.standings import PRIOR, WHOLE, Standings, pooled, stops_of
from engine.plan.search.study import Clock, Problem, Study, Summary, identity_of
from engine.plan.search.waves import Keeps, Wave
from engine.plan.trial import Want
from engine.spec import Cell
from engine.spec.cell import differing_axes
from engine.store import Store
from engine.store.draws import Trust, read_trust, write_trust

Wants = list[tuple[Cell, Want]]
"""Its generators yield these, and none while they wait."""

_LEADERS = 8
_NEIGHBOURS = 0.5
"""What another cell's evidence on a stop weighs, against the cell's own."""
_MOST_EARLIER = 20
"""The most that the store's earlier searches weigh together."""
_SUGGESTIONS = 7
"""About how many the steps of one full training start."""


class BudgetSearch(Study):
    def __init__(self, problem: Problem, store: Store) -> None:
        super().__init__(problem, store, digest([identity_of(problem), waves.RULES]))
        search, self._steps = problem.search, problem.probes[0].steps or 0
        if search.budget and not all(probe.steps for probe in problem.probes):
            raise InputError(
                "search.budget must know how many steps a trial reports. Name the setting that "
                "says so, as in `length: {key: epochs}`."
            )
        self._standings = Standings(stops_of(self._steps) if search.budget else {})
        self._ends = waves.cycle_ends(search.budget or 0)
        self._trainings = self._ends[-1] if search.budget else Fraction(search.trials)
        self._defaults = point_of(self.cells[0].given(), self.cells[0].space)
        self._history: list[tuple[Clock, Summary]] = [((0, Fraction(0)), Summary([], []))]
        self._course: Iterator[Wants] | None = None
        self._is_exhausted = self._is_finished = False
        kind = problem.probes[0].method.name, str(self._objective), self._steps, problem.circle
        self._kind = digest(kind)
        """Searches of one kind learn from earlier ones how far their stops can be trusted."""
        self._earlier = {} if self._is_stored else read_trust(store, self._kind)
        self._has_news = False

    @property
    def unasked(self) -> int:
        if self._is_exhausted:
            return 0
        return math.ceil(self.unspent * (min(_SUGGESTIONS, self._steps) if self._stops else 1))

    @property
    def unspent(self) -> float:
        return 0.0 if self.finished else max(0, float(self._trainings - self._standings.spent))

    @property
    def finished(self) -> bool:
        return self._is_finished

    def protocol(self) -> dict[str, Any]:
        search = self._search
        return {
            "budget": len(self._asked) + self.unasked if search.budget else search.trials,
            "trainings": float(self._trainings) if search.budget else None,
            "sampler": search.sampler if search.names_sampler else "sampling near the best",
            "pruner": "halving" if self._stops else None,
            "rules": waves.RULES,
            "shared_along": differing_axes([study.cells[0] for study in self.circle]),
        }

    def advance(self, ledger: Ledger) -> Wants:
        self._course = self._course or self._run(ledger)
        return next(self._course, [])

    def summary_at(self, clock: Clock) -> Summary | None:
        if not self.finished and self._history[-1][0] < clock:
            return None
        return next(summary for then, summary in reversed(self._history) if then <= clock)

    def save_draws(self, store: Store) -> None:
        super().save_draws(store)
        if self._has_news and self.finished and self._stops:
            write_trust(store, self._kind, self.name, self._standings.trust())
            self._has_news = False

    @property
    def _stops(self) -> list[Fraction]:
        return list(self._standings.stops)

    def _run(self, ledger: Ledger) -> Iterator[Wants]:
        search, standings = self._search, self._standings
        while not search.budget and self.unasked:
            size = search.batch if self._asked else search.startup or search.batch
            numbers = yield from self._start(size, min(size, search.trials - len(self._asked)))
            yield from self._train(ledger, [Wave(WHOLE, numbers)], 0)
        for cycle, end in enumerate(self._ends if search.budget else ()):
            self._publish(cycle)
            while not self._is_exhausted:
                keeps = yield from self._keeps()
                first, size = waves.starts(standings, keeps, end)
                if size < 1 or not (numbers := (yield from self._start(size, size))):
                    break
                some = chain(
                    [Wave(first, numbers)],
                    waves.defaults(standings, end) if self._begins_with_defaults() else (),
                    waves.promotions(standings, keeps, end),
                )
                yield from self._train(ledger, some, cycle)
            closing = chain(
                waves.finals(standings, end),
                waves.retries(standings) if not cycle else (),
                waves.leftovers(standings, end) if self._is_exhausted else (),
            )
            yield from self._train(ledger, closing, cycle)
        self._is_finished = True
        self.progress += 1

    def _begins_with_defaults(self) -> bool:
        return self._asked[0].record.params.keys() <= self._defaults.keys()

    def _publish(self, cycle: int) -> None:
        if (clock := (cycle, self._standings.spent)) > self._history[-1][0]:
            leaders = [self._asked[n].record.params for n in self._standings.ranking()[:_LEADERS]]
            self._history.append((clock, Summary(leaders, self._standings.trust())))
            self.progress += 1

    def _neighbours(self) -> Generator[Wants, None, list[Summary]]:
        circle = sorted((study for study in self.circle if study is not self), key=lambda s: s.seed)
        while None in (seen := [study.summary_at(self._history[-1][0]) for study in circle]):
            yield []
        return [summary for summary in seen if summary]

    def _keeps(self) -> Generator[Wants, None, Keeps]:
        draws = self._draws
        self._see(len(self._history))
        if self._seen not in draws.keeps:
            others = yield from self._neighbours()
            if not draws.keeps:
                own = {study.name for study in self.circle}
                earlier = pooled(trust for name, trust in self._earlier.items() if name not in own)
                draws.earlier = [Trust(keep, min(n, _MOST_EARLIER)) for keep, n in earlier]
            around = pooled((summary.trust for summary in others), _NEIGHBOURS)
            trust = pooled([PRIOR, draws.earlier, around, self._history[-1][1].trust])
            draws.keeps[self._seen] = [round(one.keep, 3) for one in trust]
            self._has_new_draws = self._has_news = True
        keeps = draws.keeps[self._seen]
        return {stop: keeps[index] for stop, index in self._standings.stops.items()}

    def _start(self, size: int, count: int) -> Generator[Wants, None, list[int]]:
        """The first `count` of a wave of `size`, whose points are spread as the whole one's."""
        first, space, nearby = len(self._asked), self.cells[0].space, None
        for index in range(count):
            if nearby is None and not self._has_drawn:
                others = yield from self._neighbours()
                ranking = [*self._standings.ranking(), *self._standings.failed]
                own = [point_of(self._asked[number].record.params, space) for number in ranking]
                theirs = [[point_of(params, space) for params in s.leaders] for s in others]
                nearby = Nearby(space, own, theirs, self._defaults)
            if not self._suggest(partial(self._draw, nearby, index, size)):
                self._is_exhausted = True
                break
        return list(range(first, len(self._asked)))

    def _train(self, ledger: Ledger, some: Iterable[Wave], cycle: int) -> Iterator[Wants]:
        standings = self._standings
        for until, numbers in (wave for wave in some if wave.numbers):
            standings.spent += sum(until - standings.reached(number) for number in numbers)
            if wants := [want for n in numbers for want in self._wants(n, until, ledger)]:
                yield wants
            running = numbers
            while running := [n for n in running if not self._settle(n, until, ledger)]:
                yield []
            self._refuse_rare_reports(ledger)
            self._see([[*standings.values.get(number, {}).values()] for number in numbers])
        self._publish(cycle)

    def _wants(self, number: int, until: Fraction, ledger: Ledger) -> Wants:
        """The stops on the way are asked for too, so that the store keeps the values there."""
        asked, reached = self._asked[number], self._standings.reached(number)
        if asked.runs:
            asked.record.state = "waiting"
            asked.record.keys = [ledger.key(recipe, seed) for _, recipe, seed in asked.runs]
        return [
            (cell, Want(recipe, seed, self._pause(recipe, stop)))
            for cell, recipe, seed in asked.runs
            for stop in (*self._stops, WHOLE)
            if reached < stop <= until
        ]

    def _pause(self, recipe: Recipe, stop: Fraction) -> Pause | None:
        steps = math.ceil(stop * (recipe.steps or 0))
        best = recipe.select == "best_val"
        return Pause(steps, self._objective, best) if steps < (recipe.steps or 0) else None

    def _settle(self, number: int, until: Fraction, ledger: Ledger) -> bool:
        """By each trial's first steps, however many more the store may hold."""
        asked, standings = self._asked[number], self._standings
        record, whole = asked.record, {r.key: r for r in self._results(asked, ledger)}
        trials = [(key, run[1]) for key, run in zip(record.keys, asked.runs, strict=True)]

        def value(key: str, recipe: Recipe, stop: Fraction) -> tuple[float, bool] | None:
            """With whether it is the trial's last."""
            pause = self._pause(recipe, stop)
            if pause and (seen := ledger.value_at(pause, key)) is not None:
                return seen, False
            return (whole[key].metrics[self._objective.metric], True) if key in whole else None

        there = [value(key, recipe, until) for key, recipe in trials]
        missing = [key for (key, _), one in zip(trials, there, strict=True) if one is None]
        if not trials or any(map(ledger.is_lost, missing)):
            record.state = "failed"
            standings.values.pop(number, None)
            standings.failed.append(number)
            return True
        if missing:
            return False
        is_whole = all(one and one[1] for one in there)
        values = standings.values.setdefault(number, {})
        for stop in (*self._stops, WHOLE):
            if stop not in values and (stop <= until or is_whole):
                found = (value(key, recipe, min(stop, until)) for key, recipe in trials)
                values[stop] = self._cost(fmean(one[0] for one in found if one))
        last = self._cost(values[until])
        record.state, record.value = ("complete", last) if is_whole else ("pruned", None)
        if self._stops:
            record.intermediate = record.intermediate | {int(until * self._steps): last}
        return True

    def _refuse_rare_reports(self, ledger: Ledger) -> None:
        """If one report stands for several steps, each stop costs several times its share."""
        ended = (self._asked[number] for number in self._standings.order_at(WHOLE))
        results = [self._results(asked, ledger)[0] for asked in ended]
        counts = {result.steps for result in results}
        is_regular = counts == {1} or (len(counts) == 1 and results[1:])
        count, paused = (
            max(counts, default=0),
            map(self._standings.reached, self._standings.paused()),
        )
        is_furthest = all(stop * self._steps <= count for stop in paused)
        if self._stops[1:] and is_regular and is_furthest and count <= self._steps / 2:
            times = "once" if count == 1 else f"{count} times"
            raise InputError(
                f"search.budget stops trials between their steps, but {results[0].method} reported "
                f"{times} in its {self._steps}. Report after each, or use search.trials."
            )

    def _draw(self, nearby: Nearby | None, index: int, size: int) -> Params | None:
        assert nearby
        cell, number = self.cells[0], len(self._asked)
        told = [asked.record for asked in self._asked[: number - index]]
        is_told = self._search.names_sampler
        study = study_from(cell.space, told if is_told else [], [self._objective.direction])
        anywhere = spread(cell.space, f"{self.seed} {number - index}", index, size)
        sampler = partial(self._sampler, nearby, number, anywhere, is_told and bool(told))
        drawn = draw(study, cell, sampler, number, partial(self._is_new, number))
        return drawn[1] if drawn else None

    def _sampler(
        self,
        nearby: Nearby,
        number: int,
        anywhere: Point,
        is_told: bool,
        attempt: int,
        name: str | None,
    ) -> BaseSampler:
        space, seed = self.cells[0].space, seed_of(self.seed, number, attempt)
        if name:
            return named(name, seed)
        if not (number or attempt):
            return PointSampler(anywhere | self._defaults, space)
        source, point = nearby.draw(number, Random(seed))
        if is_told and source == "own":
            return named(self._search.sampler, seed)
        if point is None and attempt:
            return named("random", seed)
        return PointSampler(anywhere if point is None else point, space)
