"""One cell's search, rebuilt from its trials' outcomes.

Suggestion n is asked only after exactly the results up to n - batch have been told, so a study is
the same whatever the timing, and whether its trials are trained now or found in the store.
"""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from statistics import fmean

import optuna
from optuna.trial import FrozenTrial, TrialState
from pydantic import ValidationError

from engine.method import InputError, Objective
from engine.plan.ledger import Ledger, Want
from engine.plan.recipes import Recipe
from engine.plan.reuse import FIRST_SEARCH_SEED
from engine.plan.search.pruning import Judge, Pruning
from engine.plan.search.sampling import Params, check_sampler, draw
from engine.spec import Cell
from engine.spec.schema import Search
from engine.spec.settings import problems_of
from engine.store import SearchRecord, Suggestion


@dataclass
class _Asked:
    record: Suggestion
    trial: optuna.Trial
    recipe: Recipe | None
    rule: Pruning | None = None
    wanted: int = 0
    """How many of its seeds have been asked for."""
    judged: FrozenTrial | None = None


class Study:
    def __init__(
        self, cell: Cell, search: Search, objective: Objective, make: Callable[[Params], Recipe]
    ) -> None:
        check_sampler(search.sampler)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.seeds = range(FIRST_SEARCH_SEED, FIRST_SEARCH_SEED + search.seeds)
        self._cell = cell
        self._search = search
        self._pruner = None if search.pruner == "none" else search.pruner
        self._objective = objective
        self._make = make
        self._study = optuna.create_study(study_name="search", direction=objective.direction)
        self._asked: list[_Asked] = []
        self._told = 0
        self._seen: set[str] = set()
        self._exhausted = False

    @property
    def unasked(self) -> int:
        """How many more suggestions there may be."""
        return 0 if self._exhausted else self._search.trials - len(self._asked)

    @property
    def finished(self) -> bool:
        return not self.unasked and all(a.record.state != "waiting" for a in self._asked)

    @property
    def winner(self) -> int | None:
        """The best complete suggestion of a finished study. A tie goes to the earlier."""
        if not self.finished:
            return None
        sign = -1 if self._objective.direction == "maximize" else 1
        scores = [
            (sign * asked.record.value, number)
            for number, asked in enumerate(self._asked)
            if asked.record.state == "complete" and asked.record.value is not None
        ]
        return min(scores)[1] if scores else None

    def advance(self, ledger: Ledger) -> list[Want]:
        """Takes in what has ended, and returns the trials wanted since the last call."""
        for asked in self._asked[self._told :]:
            if asked.record.state == "waiting":
                self._settle(asked, ledger)
        while self.unasked and self._tell_up_to(len(self._asked) - self._search.batch):
            self._ask()
        return [want for asked in self._asked[self._told :] for want in self._wants(asked, ledger)]

    def params(self, number: int) -> Params:
        return self._asked[number].record.params

    def record(self) -> SearchRecord:
        return SearchRecord(
            space={key: asdict(values) for key, values in self._cell.space.items()},
            budget=self._search.trials,
            sampler=self._search.sampler,
            pruner=self._pruner,
            suggestions=[asked.record.model_copy() for asked in self._asked],
            finished=self.finished,
            winner=self.winner,
        )

    def _tell_up_to(self, number: int) -> bool:
        while self._told <= number:
            asked = self._asked[self._told]
            if asked.record.state == "waiting":
                return False
            if asked.record.state == "complete":
                self._study.tell(asked.trial, asked.record.value)
            elif asked.record.state == "pruned":
                for mark, value in asked.record.intermediate.items():
                    asked.trial.report(value, mark)
                self._study.tell(asked.trial, state=TrialState.PRUNED)
            else:
                self._study.tell(asked.trial, state=TrialState.FAIL)
            self._told += 1
        return True

    def _ask(self) -> None:
        number = len(self._asked)
        sampler = "random" if number < self._search.startup else self._search.sampler
        drawn = draw(self._study, self._cell, sampler, number, self._is_new)
        if drawn is None:
            self._exhausted = True
            return
        trial, params = drawn
        asked = _Asked(Suggestion(params=params, keys=[]), trial, None)
        self._asked.append(asked)
        try:
            asked.recipe = self._make(params)
        except ValidationError as error:
            asked.record.state = "failed"
            asked.record.refusal = " ".join(cause for _, cause in problems_of(error))
            return
        if self._pruner:
            best, steps = asked.recipe.select == "best_val", asked.recipe.hooks.steps()
            unjudged = optuna.create_trial(state=TrialState.FAIL)
            history = [earlier.judged or unjudged for earlier in self._asked[: self._told]]
            asked.rule = Pruning(self._pruner, self._objective, best, steps, number, history)

    def _is_new(self, params: Params) -> bool:
        try:
            identity = self._make(params).digest
        except ValidationError:
            identity = json.dumps(params, sort_keys=True)
        is_new = identity not in self._seen
        self._seen.add(identity)
        return is_new

    def _wants(self, asked: _Asked, ledger: Ledger) -> list[Want]:
        if asked.recipe is None or asked.record.state != "waiting":
            return []
        # Pruning goes by the first seed, and the others wait for it to survive.
        count = 1 if asked.rule and not asked.record.intermediate else len(self.seeds)
        seeds, asked.wanted = self.seeds[asked.wanted : count], count
        asked.record.keys = [ledger.key(asked.recipe, seed) for seed in self.seeds[:count]]
        return [
            Want(asked.recipe, s, asked.rule if s == FIRST_SEARCH_SEED else None) for s in seeds
        ]

    def _settle(self, asked: _Asked, ledger: Ledger) -> None:
        record, metric = asked.record, self._objective.metric
        results = [ledger.results[key] for key in record.keys if key in ledger.results]
        for result in results:
            if metric not in result.metrics:
                raise InputError(self._objective.unreported(result.method, result.metrics))
        judge = None
        if asked.rule and record.keys and (curve := ledger.curve(record.keys[0])) is not None:
            # A finished trial is judged too: the study must not depend on what the store held.
            judge = Judge(asked.rule)
            if judge(curve) or record.keys[0] in ledger.results:
                record.intermediate = judge.intermediate
            if judge.pruned:
                record.state, asked.judged = "pruned", judge.close(None)
                return
        if len(results) == len(self.seeds):
            record.state = "complete"
            record.value = fmean(result.metrics[metric] for result in results)
            asked.judged = judge.close(record.value) if judge else None
        elif any(map(ledger.is_lost, record.keys)):
            record.state = "failed"
