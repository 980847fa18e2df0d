"""A search in waves, for `budget` and `share`.

A wave begins when the last has ended, so timing changes nothing. Which suggestions go on depends on
the cell's own results alone. Other cells only say where to look: a draw sees each of them as it
stood after spending as much as this one has, and so none is ahead of another.
"""

import math
from collections import deque
from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from random import Random
from statistics import fmean
from typing import Any

from optuna.samplers import BaseSampler

from engine.method import InputError
from engine.plan.ledger import Ledger
from engine.plan.pause import Pause
from engine.plan.recipes import Recipe
from engine.plan.search.points import Point, near, point_of, spread
from engine.plan.search.sampling import Params, PointSampler, draw, named, seed_of, study_from
from engine.plan.search.study import Asked, Problem, Study
from engine.plan.search.waves import CYCLE_ENDS, Wave, halving_waves, whole_waves
from engine.plan.trial import Want
from engine.spec import Cell
from engine.spec.cell import differing_axes
from engine.store import Store

_OWN, _ANYWHERE = 0.35, 0.1
"""The shares of draws near the cell's own best, and anywhere. The rest are near others' best."""
_LEADER = 0.7
"""The chance that a draw is near the very best, or else near the next, and so on."""
_WIDTH = 0.18
"""Of a step from there, as a share of each range, after ten suggestions."""
_LEADERS = 8
_MOST_RETRIES = 4
"""Suggestions trained to the end beyond the budget, while all of the first cycle's have failed."""


class BudgetSearch(Study):
    def __init__(self, problem: Problem, store: Store) -> None:
        super().__init__(problem, store)
        search, self._steps = problem.search, problem.probes[0].steps
        if not search.budget:
            waves = whole_waves(search.trials, search.startup, search.batch)
        elif all(probe.steps for probe in problem.probes) and self._steps:
            waves = halving_waves(self._steps, search.budget)
        else:
            raise InputError(
                "search.budget must know how many steps a trial reports. Name the setting that "
                "says so, as in `length: {key: epochs}`."
            )
        self._waves, self._cost_of_all = deque(waves), waves[-1].spent
        self._planned = self._unasked = sum(wave.size for wave in waves if wave.starts)
        self._rungs = sorted({wave.rung for wave in waves})
        self._running: list[Asked] | None = None
        """Those of the first of `_waves`, once it has begun."""
        self._begun: list[Asked] = []
        self._values: dict[Asked, dict[Fraction, float]] = {}
        self._leaders: list[tuple[Fraction, list[Params]]] = [(Fraction(0), [])]
        """After each wave, what had been spent and the best suggestions."""
        self._retries = 0

    @property
    def unasked(self) -> int:
        return self._unasked

    @property
    def unspent(self) -> float:
        begun = self._waves[0].spent if self._running else self._leaders[-1][0]
        return float(self._cost_of_all - begun) if self._waves else 0.0

    @property
    def finished(self) -> bool:
        return not self._waves

    def protocol(self) -> dict[str, Any]:
        search = self._search
        return {
            "budget": self._planned,
            "trainings": float(round(self._cost_of_all, 1)) if search.budget else None,
            "sampler": search.sampler if search.names_sampler else "sampling near the best",
            "pruner": "halving" if self._rungs[1:] else None,
            "shared_along": differing_axes([study.cells[0] for study in self.circle]),
        }

    def advance(self, ledger: Ledger) -> list[tuple[Cell, Want]]:
        while self._waves:
            wave = self._waves[0]
            if self._running is None:
                if (chosen := self._start(wave) if wave.starts else self._promote(wave)) is None:
                    return []
                self._running = chosen
                if chosen:
                    return [want for asked in chosen for want in self._wants(asked, wave, ledger)]
            self._running = [a for a in self._running if not self._settle(a, wave, ledger)]
            if self._running:
                return []
            self._end(wave)
        return []

    def leaders_at(self, spent: Fraction) -> list[Params] | None:
        if self._waves and self._waves[0].spent <= spent:
            return None
        return next(best for then, best in reversed(self._leaders) if then <= spent)

    def _start(self, wave: Wave) -> list[Asked] | None:
        """None, while a draw waits for another cell."""
        spent, others = self._leaders[-1][0], None
        while len(self._begun) < wave.size and self._unasked:
            if others is None and not self._has_drawn:
                circle = sorted((r for r in self.circle if r is not self), key=lambda r: r.seed)
                if None in (others := [study.leaders_at(spent) for study in circle]):
                    return None
            known = [best for best in others or () if best]
            asked = self._suggest(partial(self._draw, wave, len(self._begun), known))
            self._unasked = self._unasked - 1 if asked else 0
            self._begun += [asked] if asked else []
        return [asked for asked in self._begun if asked.runs]

    def _promote(self, wave: Wave) -> list[Asked]:
        paused = (asked for asked in self._ranking() if asked.record.state == "pruned")
        behind = [asked for asked in paused if wave.rung not in self._values[asked]]
        # The runners-up of one that failed are its neighbours, and may well fail too.
        passed = max(0, min(2**self._retries - 1, len(behind) - 1))
        self._begun = behind[passed : passed + wave.size]
        return list(self._begun)

    def _wants(self, asked: Asked, wave: Wave, ledger: Ledger) -> list[tuple[Cell, Want]]:
        asked.record.state = "waiting"
        asked.record.keys = [ledger.key(recipe, seed) for _, recipe, seed in asked.runs]
        return [(cell, Want(r, seed, self._pause(r, wave.rung))) for cell, r, seed in asked.runs]

    def _pause(self, recipe: Recipe, rung: Fraction) -> Pause | None:
        steps = math.ceil(rung * (recipe.steps or 0))
        best = recipe.select == "best_val"
        return Pause(steps, self._objective, best) if steps < (recipe.steps or 0) else None

    def _settle(self, asked: Asked, wave: Wave, ledger: Ledger) -> bool:
        """By each trial's first steps, however many more the store may hold."""
        record, values, is_whole = asked.record, [], True
        whole = {result.key: result for result in self._results(asked, ledger)}
        for key, (_, recipe, _) in zip(record.keys, asked.runs, strict=True):
            pause = self._pause(recipe, wave.rung)
            if self._rungs[2:] and key in whole and whole[key].steps == 1:
                raise InputError(
                    f"search.budget stops trials between their steps, but {recipe.method.name} "
                    f"reported once in its {recipe.steps}. Report after each, or use search.trials."
                )
            if pause and (value := ledger.value_at(pause, key)) is not None:
                values.append(value)
                is_whole = False
            elif key in whole:
                values.append(whole[key].metrics[self._objective.metric])
            elif ledger.is_lost(key):
                record.state = "failed"
                return True
        if len(values) < len(asked.runs):
            return False
        value = fmean(values)
        record.state, record.value = ("complete", value) if is_whole else ("pruned", None)
        self._values.setdefault(asked, {})[Fraction(1) if is_whole else wave.rung] = value
        if self._steps and self._rungs[1:]:
            record.intermediate = record.intermediate | {int(wave.rung * self._steps): value}
        return True

    def _end(self, wave: Wave) -> None:
        self._see([[a.record.state, [*self._values.get(a, {}).values()]] for a in self._begun])
        self._running, self._begun = None, []
        self.progress += 1
        states = {asked.record.state for asked in self._asked}
        lacks_winner = wave.rung == 1 and "pruned" in states and "complete" not in states
        if lacks_winner and self._retries < _MOST_RETRIES and self._leaders[-1][0] < CYCLE_ENDS[0]:
            self._retries += 1
            return
        self._retries = 0
        self._waves.popleft()
        self._leaders.append((wave.spent, [a.record.params for a in self._ranking()[:_LEADERS]]))

    def _ranking(self) -> list[Asked]:
        """Those that have come furthest first, and among them the best."""

        def standing(asked: Asked) -> tuple[Fraction, float]:
            rung, value = max(self._values[asked].items())
            return -rung, self._cost(value)

        return sorted((a for a in self._asked if a.record.state != "failed"), key=standing)

    def _draw(self, wave: Wave, index: int, others: list[list[Params]]) -> Params | None:
        cell, number = self.cells[0], len(self._asked)
        told = [asked.record for asked in self._asked[: number - index]]
        is_told = self._search.names_sampler
        study = study_from(cell.space, told if is_told else [], [self._objective.direction])
        # A last wave that `trials` has cut short spreads its points as the whole one would.
        size = wave.size if self._search.budget else max(self._search.startup, self._search.batch)
        anywhere = spread(cell.space, f"{self.seed} {number - index}", index, size)
        sampler = partial(self._sampler, number, anywhere, others)
        drawn = draw(study, cell, sampler, number, partial(self._is_new, number))
        return drawn[1] if drawn else None

    def _sampler(
        self,
        number: int,
        anywhere: Point,
        others: list[list[Params]],
        attempt: int,
        name: str | None,
    ) -> BaseSampler:
        space, own = self.cells[0].space, self._leaders[-1][1]
        random = Random(seed := seed_of(self.seed, number, attempt))
        if name:
            return named(name, seed)
        width = _WIDTH * random.lognormvariate(0, 0.4) * (max(number, 5) / 10) ** -0.15
        defaults = point_of(self.cells[0].given(), space) if self._search.share else {}
        choice = random.random()
        if not (own or others):
            if defaults and not attempt and number % 4 == 0:
                point = near(defaults, space, width, random) if number else anywhere | defaults
                return PointSampler(point, space)
        elif others and choice < 1 - _OWN - _ANYWHERE:
            centre = point_of(_one_of(random.choice(others), random), space)
            return PointSampler(near(centre, space, width, random), space)
        elif self._search.names_sampler:
            return named(self._search.sampler, seed)
        elif own and choice > 1 - _OWN:
            return PointSampler(
                near(point_of(_one_of(own, random), space), space, width, random), space
            )
        return named("random", seed) if attempt else PointSampler(anywhere, space)


def _one_of(leaders: Sequence[Params], random: Random) -> Params:
    return next((params for params in leaders if random.random() < _LEADER), leaders[0])
