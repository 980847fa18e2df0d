"""One search, of one cell or of several at once, rebuilt from its trials' outcomes.

Suggestion n is asked only after exactly the results up to n - batch have been told, so a study is
the same whatever the timing, and whether its trials are trained now or found in the store.
"""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean

import optuna
from optuna.trial import FrozenTrial, TrialState
from pydantic import ValidationError

from engine.method import InputError, Objective
from engine.plan.ledger import Ledger, Want
from engine.plan.recipes import Recipe
from engine.plan.reuse import FIRST_SEARCH_SEED
from engine.plan.search.front import pareto_front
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
    runs: Sequence[tuple[Cell, Recipe, int]] = ()
    """Each of the study's cells with each of its seeds."""
    rule: Pruning | None = None
    wanted: int = 0
    """How many of its runs have been asked for."""
    judged: FrozenTrial | None = None


class Study:
    def __init__(
        self,
        cells: Sequence[Cell],
        search: Search,
        objective: Objective,
        make: Callable[[Cell, Params], Recipe],
    ) -> None:
        """A suggestion's value is its mean over `cells`, which all have one space."""
        check_sampler(search.sampler)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.seeds = range(FIRST_SEARCH_SEED, FIRST_SEARCH_SEED + search.seeds)
        self.cells = cells
        self._search = search
        self._pruner = None if search.pruner == "none" else search.pruner
        self._objective = objective
        self._make = make
        self._others = search.others()
        directions = [one.direction for one in self._others or [objective]]
        self._study = optuna.create_study(study_name="search", directions=directions)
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
        """The best complete suggestion of a finished study. A tie goes to the earlier.

        With several objectives it is the best of those on the front.
        """
        if not self.finished:
            return None
        sign = -1 if self._objective.direction == "maximize" else 1
        front = self._front()
        scores = [
            (sign * asked.record.value, number)
            for number, asked in enumerate(self._asked)
            if asked.record.state == "complete" and asked.record.value is not None
            if number in front or not self._others
        ]
        return min(scores)[1] if scores else None

    def advance(self, ledger: Ledger) -> list[tuple[Cell, Want]]:
        """Takes in what has ended, and returns the trials wanted since the last call."""
        for asked in self._asked[self._told :]:
            if asked.record.state == "waiting":
                self._settle(asked, ledger)
        while self.unasked and self._tell_up_to(len(self._asked) - self._search.batch):
            self._ask()
        return [want for asked in self._asked[self._told :] for want in self._wants(asked, ledger)]

    def params(self, number: int, cell: Cell) -> Params:
        """Without the keys that `cell` sets itself."""
        return {k: v for k, v in self._asked[number].record.params.items() if k in cell.space}

    def record(self, cell: Cell) -> SearchRecord:
        """As it concerns one of the cells that take its result."""
        suggestions = []
        for number, asked in enumerate(self._asked):
            runs = zip(asked.runs, asked.record.keys, strict=False)
            own = {
                "params": self.params(number, cell),
                "keys": [k for r, k in runs if r[0] is cell],
            }
            suggestions.append(asked.record.model_copy(update=own))
        first, search = self.cells[0], self._search
        apart = [
            n for n, at in first.position.items() if any(c.position[n] != at for c in self.cells)
        ]
        places = ((n, first.position[n].text) for n in search.tune_on or () if n not in apart)
        tuned_on = ", ".join(text if n == "variant" else f"{n}={text}" for n, text in places)
        return SearchRecord(
            space={key: asdict(values) for key, values in cell.space.items()},
            budget=search.trials,
            sampler=search.sampler,
            pruner=self._pruner,
            suggestions=suggestions,
            finished=self.finished,
            winner=self.winner,
            objectives=search.objectives or {},
            front=self._front(),
            mean_over=apart,
            taken_from=None if cell in self.cells else tuned_on or "other cells",
        )

    def _front(self) -> list[int]:
        return pareto_front([asked.record.scores for asked in self._asked], self._others)

    def _tell_up_to(self, number: int) -> bool:
        while self._told <= number:
            asked = self._asked[self._told]
            if asked.record.state == "waiting":
                return False
            if asked.record.state == "complete":
                self._study.tell(
                    asked.trial, list(asked.record.scores.values()) or asked.record.value
                )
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
        drawn = draw(self._study, self.cells[0], sampler, number, self._is_new)
        if drawn is None:
            self._exhausted = True
            return
        trial, params = drawn
        asked = _Asked(Suggestion(params=params, keys=[]), trial)
        self._asked.append(asked)
        try:
            recipes = {cell: self._make(cell, params) for cell in self.cells}
        except ValidationError as error:
            asked.record.state = "failed"
            asked.record.refusal = " ".join(cause for _, cause in problems_of(error))
            return
        asked.runs = [(cell, recipes[cell], seed) for seed in self.seeds for cell in self.cells]
        if self._pruner:
            first = recipes[self.cells[0]]
            best, steps = first.select == "best_val", first.hooks.steps()
            unjudged = optuna.create_trial(state=TrialState.FAIL)
            history = [earlier.judged or unjudged for earlier in self._asked[: self._told]]
            asked.rule = Pruning(self._pruner, self._objective, best, steps, number, history)

    def _is_new(self, params: Params) -> bool:
        try:
            identity = " ".join(self._make(cell, params).digest for cell in self.cells)
        except ValidationError:
            identity = json.dumps(params, sort_keys=True)
        is_new = identity not in self._seen
        self._seen.add(identity)
        return is_new

    def _wants(self, asked: _Asked, ledger: Ledger) -> list[tuple[Cell, Want]]:
        if asked.record.state != "waiting":
            return []
        # Pruning goes by the first run, and the others wait for it to survive.
        count = 1 if asked.rule and not asked.record.intermediate else len(asked.runs)
        start, asked.wanted = asked.wanted, count
        asked.record.keys = [ledger.key(recipe, seed) for _, recipe, seed in asked.runs[:count]]
        return [
            (cell, Want(recipe, seed, None if index else asked.rule))
            for index, (cell, recipe, seed) in enumerate(asked.runs[start:count], start)
        ]

    def _settle(self, asked: _Asked, ledger: Ledger) -> None:
        record, metric = asked.record, self._objective.metric
        results = [ledger.results[key] for key in record.keys if key in ledger.results]
        for objective in (self._objective, *self._others):
            for result in (result for result in results if objective.metric not in result.metrics):
                raise InputError(objective.unreported(result.method, result.metrics))
        judge = None
        if asked.rule and record.keys and (curve := ledger.curve(record.keys[0])) is not None:
            # A finished trial is judged too: the study must not depend on what the store held.
            judge = Judge(asked.rule)
            if judge(curve) or record.keys[0] in ledger.results:
                record.intermediate = judge.intermediate
            if judge.pruned:
                record.state, asked.judged = "pruned", judge.close(None)
                return
        others = {one.metric: [r.metrics[one.metric] for r in results] for one in self._others}
        if len(results) == len(asked.runs):
            if not all(math.isfinite(value) for values in others.values() for value in values):
                record.state = "failed"
                return
            record.state = "complete"
            record.scores = {name: fmean(values) for name, values in others.items()}
            record.value = fmean(result.metrics[metric] for result in results)
            asked.judged = judge.close(record.value) if judge else None
        elif any(map(ledger.is_lost, record.keys)):
            record.state = "failed"
