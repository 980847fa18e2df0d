"""A search of `trials` suggestions, by one of Optuna's samplers and pruners.

Suggestion n is asked only after exactly the results up to n - batch have been told, so a study is
the same whatever the timing, and whether its trials are trained now or found in the store.
"""

import math
from contextlib import suppress
from functools import cached_property, partial
from statistics import fmean
from typing import Any

import optuna
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState
from pydantic import ValidationError

from engine.plan.ledger import Ledger
from engine.plan.recipes import digest
from engine.plan.reuse import Reuse
from engine.plan.search.points import spread
from engine.plan.search.pruning import Judge, Pruning
from engine.plan.search.sampling import Params, PointSampler, ask_for, draw, named, seed_of
from engine.plan.search.study import Asked, Problem, Study, identity_of
from engine.plan.trial import Want
from engine.spec import Cell
from engine.store import Store


class Series(Study):
    def __init__(self, problem: Problem, store: Store, reuse: Reuse) -> None:
        super().__init__(problem, store, digest(identity_of(problem)))
        self._pruner = None if self._search.pruner == "none" else self._search.pruner
        self._told = 0
        self._exhausted = False
        self._rules: dict[Asked, Pruning] = {}
        self._wanted: dict[Asked, int] = {}
        """How many of each one's runs have been asked for."""
        self._judged: list[FrozenTrial] = []
        self._verdicts: dict[Asked, FrozenTrial] = {}
        self._trials: list[optuna.Trial] = []
        """Optuna has these. It is not asked for what an earlier plan drew, unless more follows."""
        if not self._is_stored and self._search.seed is None:
            self._draws.by_number = self._was_begun_by_number(reuse)

    @property
    def unasked(self) -> int:
        return 0 if self._exhausted else self._search.trials - len(self._asked)

    def advance(self, ledger: Ledger) -> list[tuple[Cell, Want]]:
        for asked in self._asked[self._told :]:
            if asked.record.state == "waiting":
                self._settle(asked, ledger)
        while self.unasked and self._tell_up_to(len(self._asked) - self._search.batch):
            self._ask()
        return [want for asked in self._asked[self._told :] for want in self._wants(asked, ledger)]

    def protocol(self) -> dict[str, Any]:
        search = self._search
        return {"budget": search.trials, "sampler": search.sampler, "pruner": self._pruner}

    def _tell_up_to(self, number: int) -> bool:
        while self._told <= number:
            record = (asked := self._asked[self._told]).record
            if record.state == "waiting":
                return False
            self._see(record.state, record.value, record.scores, record.intermediate)
            if self._pruner:
                unjudged = optuna.create_trial(state=TrialState.FAIL)
                self._judged.append(self._verdicts.get(asked, unjudged))
            self._told += 1
        return True

    def _ask(self) -> None:
        number = len(self._asked)
        if (asked := self._suggest(self._catch_up)) is None:
            self._exhausted = True
        elif self._pruner and asked.runs:
            first, history = asked.runs[0][1], list(self._judged)
            best = first.select == "best_val"
            rule = Pruning(self._pruner, self._objective, best, first.steps, number, history)
            self._rules[asked] = rule

    @cached_property
    def _study(self) -> optuna.Study:
        directions = [one.direction for one in self._others or [self._objective]]
        return optuna.create_study(study_name="search", directions=directions)

    def _catch_up(self) -> Params | None:
        """The next suggestion. Samplers keep state, so Optuna first draws the earlier ones too."""
        cell, study = self.cells[0], self._study
        for number in range(len(self._trials), len(self._asked) + 1):
            if number >= self._search.batch:
                self._tell(number - self._search.batch)
            sampler = partial(self._sampler, self._draws.by_number, number)
            drawn = draw(study, cell, sampler, number, partial(self._is_new, number))
            known = self._asked[number].record.params if number < len(self._asked) else None
            if known is not None and (drawn is None or drawn[1] != known):  # by another Optuna
                if drawn:
                    study.tell(drawn[0], state=TrialState.FAIL)
                drawn = ask_for(study, cell, known), known
            if drawn is None:
                return None
            self._trials.append(drawn[0])
        return drawn[1] if drawn else None

    def _tell(self, number: int) -> None:
        record, trial = self._asked[number].record, self._trials[number]
        if record.state == "complete":
            self._study.tell(trial, list(record.scores.values()) or record.value)
        elif record.state == "pruned":
            for mark, value in record.intermediate.items():
                trial.report(value, mark)
            self._study.tell(trial, state=TrialState.PRUNED)
        else:
            self._study.tell(trial, state=TrialState.FAIL)

    def _sampler(self, by_number: bool, number: int, attempt: int, name: str | None) -> BaseSampler:
        search, space = self._search, self.cells[0].space
        own = search.seed or 0
        seed = (number * 1000 + attempt) % 2**32 if by_number else seed_of(own, number, attempt)
        if number >= search.startup:
            return named(name or search.sampler, seed)
        if by_number or attempt:
            return named("random", seed)
        return PointSampler(spread(space, own, number, search.startup), space)

    def _was_begun_by_number(self, reuse: Reuse) -> bool:
        """Whether the store has one of the first trials that such a study drew.

        They are told from chance repeats by having recorded no reads.
        """
        if not reuse.has_plain_keys or any(probe.missing for probe in self._problem.probes):
            return False
        study, cell, seed = optuna.create_study(), self.cells[0], self.seeds[0]
        for number in range(max(1, self._search.startup)):
            drawn = draw(study, cell, partial(self._sampler, True, number), number, lambda _: True)
            with suppress(ValidationError):
                found = drawn and reuse.any_result(self._problem.make(cell, drawn[1]), seed)
                if found and found.reads is None:
                    return True
        return False

    def _wants(self, asked: Asked, ledger: Ledger) -> list[tuple[Cell, Want]]:
        if asked.record.state != "waiting":
            return []
        # Pruning goes by the first run, and the others wait for it to survive.
        rule = self._rules.get(asked)
        count = 1 if rule and not asked.record.intermediate else len(asked.runs)
        start, self._wanted[asked] = self._wanted.get(asked, 0), count
        asked.record.keys = [ledger.key(recipe, seed) for _, recipe, seed in asked.runs[:count]]
        return [
            (cell, Want(recipe, seed, None if index else rule))
            for index, (cell, recipe, seed) in enumerate(asked.runs[start:count], start)
        ]

    def _settle(self, asked: Asked, ledger: Ledger) -> None:
        record, metric = asked.record, self._objective.metric
        results, rule, judge = self._results(asked, ledger), self._rules.get(asked), None
        if rule and record.keys and (curve := ledger.curve(record.keys[0])) is not None:
            # A finished trial is judged too: the study must not depend on what the store held.
            judge = Judge(rule)
            if judge(curve) or record.keys[0] in ledger.results:
                record.intermediate = judge.intermediate
            if judge.pruned:
                record.state, self._verdicts[asked] = "pruned", judge.close(None)
                return
        others = {one.metric: [r.metrics[one.metric] for r in results] for one in self._others}
        if len(results) == len(asked.runs):
            if not all(math.isfinite(value) for values in others.values() for value in values):
                record.state = "failed"
                return
            record.state = "complete"
            record.scores = {name: fmean(values) for name, values in others.items()}
            record.value = fmean(result.metrics[metric] for result in results)
            if judge:
                self._verdicts[asked] = judge.close(record.value)
        elif any(map(ledger.is_lost, record.keys)):
            record.state = "failed"
