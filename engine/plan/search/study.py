"""What every search has: its suggestions, their trials, its draws so far, and its winner."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import optuna
from pydantic import ValidationError

from engine.method import InputError, Objective
from engine.plan.ledger import Ledger
from engine.plan.recipes import Recipe, digest
from engine.plan.reuse import FIRST_SEARCH_SEED
from engine.plan.search.front import pareto_front
from engine.plan.search.sampling import Params, check_sampler
from engine.plan.search.waves import CYCLE_ENDS
from engine.plan.trial import Want
from engine.spec import Cell
from engine.spec.cell import differing_axes
from engine.spec.search import Search
from engine.spec.settings import problems_of
from engine.store import Result, SearchRecord, Store, Suggestion
from engine.store.draws import Draws, Trust, read_draws, write_draws


class Problem(NamedTuple):
    """What one study searches. A suggestion's value is its mean over `cells`."""

    cells: Sequence[Cell]
    """They all have one space."""
    probes: Sequence[Recipe]
    """A search trial's recipe in each, whatever is suggested."""
    search: Search
    objective: Objective
    make: Callable[[Cell, Params], Recipe]
    circle: str
    """What the studies that it may learn from have in common."""


@dataclass(eq=False)
class Asked:
    record: Suggestion
    runs: Sequence[tuple[Cell, Recipe, int]] = ()
    """Each of the study's cells with each of its seeds."""


class Summary(NamedTuple):
    """What a study tells those that it shares with."""

    leaders: list[Params]
    trust: list[Trust]


Clock = tuple[int, Fraction]
"""A study's cycle, and the full trainings that it has spent."""


class Study(ABC):
    def __init__(self, problem: Problem, store: Store, name: str) -> None:
        search = problem.search
        check_sampler(search.sampler)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.seeds = range(FIRST_SEARCH_SEED, FIRST_SEARCH_SEED + search.seeds)
        self.cells = problem.cells
        self.circle: Sequence[Study] = [self]
        """The studies that share with each other."""
        self.progress = 0
        """Rises with whatever another study may be waiting for."""
        self._problem, self._search, self._objective = problem, search, problem.objective
        self._others = search.others()
        self._asked: list[Asked] = []
        self._numbers: dict[str, int] = {}
        """Each suggestion's, by what tells it from any other."""
        own = [probe.settings_digest for probe in problem.probes if search.shares]
        self.seed = digest([search.seed or 0, own])
        """Cells draw alike, unless they share. A cell's label and place are no part of it."""
        self.name = self._seen = name
        """Of its `Draws`."""
        stored = read_draws(store, name)
        self._draws = stored or Draws()
        self._is_stored, self._has_new_draws = stored is not None, False

    @property
    @abstractmethod
    def unasked(self) -> int:
        """About how many more suggestions there will be."""

    @property
    def unspent(self) -> float:
        """The full trainings that it may yet ask for."""
        return self.unasked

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
        front = self._front()
        scores = [
            (self._cost(asked.record.value), number)
            for number, asked in enumerate(self._asked)
            if asked.record.state == "complete" and asked.record.value is not None
            if number in front or not self._others
        ]
        return min(scores)[1] if scores else None

    @abstractmethod
    def advance(self, ledger: Ledger) -> list[tuple[Cell, Want]]:
        """Takes in what has ended, and returns the trials wanted since the last call."""

    def summary_at(self, clock: Clock) -> Summary | None:
        """As it stood then, or None if it has yet to come so far."""
        return Summary([], [])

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
        apart = differing_axes(self.cells)
        places = ((n, first.position[n].text) for n in search.tune_on or () if n not in apart)
        tuned_on = ", ".join(text if n == "variant" else f"{n}={text}" for n, text in places)
        return SearchRecord(
            space={key: asdict(values) for key, values in cell.space.items()},
            suggestions=suggestions,
            finished=self.finished,
            winner=self.winner,
            objectives=search.objectives or {},
            front=self._front(),
            mean_over=apart,
            taken_from=None if cell in self.cells else tuned_on or "other cells",
            draws=self.name,
            **self.protocol(),
        )

    @abstractmethod
    def protocol(self) -> dict[str, Any]:
        """The fields of its record that say how it searches."""

    def save_draws(self, store: Store) -> None:
        if self._has_new_draws and not any(probe.missing for probe in self._problem.probes):
            theirs = read_draws(store, self.name) or self._draws  # another driver's, perhaps
            self._draws.params = theirs.params | self._draws.params
            self._draws.keeps = theirs.keeps | self._draws.keeps
            write_draws(store, self.name, self._draws)
            self._has_new_draws = False

    @property
    def _has_drawn(self) -> bool:
        """Whether its next suggestion is known from an earlier plan."""
        return self._seen in self._draws.params

    def _see(self, *news: Any) -> None:
        """Later draws may depend on `news`."""
        self._seen = digest([self._seen, *news])

    def _suggest(self, draw: Callable[[], Params | None]) -> Asked | None:
        """None if the space holds nothing new."""
        if not self._has_drawn:
            self._draws.params[self._seen], self._has_new_draws = draw(), True
        params = self._draws.params[self._seen]
        if params is None:
            return None
        self._see(params)
        self._numbers[self._identity(params)] = len(self._asked)
        self._asked.append(asked := Asked(Suggestion(params=params, keys=[])))
        try:
            recipes = {cell: self._problem.make(cell, params) for cell in self.cells}
        except ValidationError as error:
            asked.record.state = "failed"
            asked.record.refusal = " ".join(cause for _, cause in problems_of(error))
        else:
            asked.runs = [(cell, recipes[cell], seed) for seed in self.seeds for cell in self.cells]
        return asked

    def _is_new(self, number: int, params: Params) -> bool:
        """Whether no suggestion before `number` gives the same trials."""
        return self._numbers.get(self._identity(params), number) >= number

    def _identity(self, params: Params) -> str:
        try:
            return " ".join(self._problem.make(cell, params).digest for cell in self.cells)
        except ValidationError:
            return json.dumps(params, sort_keys=True)

    def _results(self, asked: Asked, ledger: Ledger) -> list[Result]:
        """Of its trials that have trained to the end."""
        results = [ledger.results[key] for key in asked.record.keys if key in ledger.results]
        for objective in (self._objective, *self._others):
            for result in (result for result in results if objective.metric not in result.metrics):
                raise InputError(objective.unreported(result.method, result.metrics))
        return results

    def _cost(self, value: float) -> float:
        return -value if self._objective.direction == "maximize" else value

    def _front(self) -> list[int]:
        return pareto_front([asked.record.scores for asked in self._asked], self._others)


def identity_of(problem: Problem) -> list[Any]:
    """All that decides a study's draws, but for its size, its results and its circle's members."""
    search, cell = problem.search, problem.cells[0]
    rules = {"startup", "batch", "seeds", "sampler", "pruner", "objectives", "seed"}
    return [
        [probe.digest for probe in problem.probes],
        [[key, asdict(values)] for key, values in cell.space.items()],
        search.model_dump(include=rules),
        str(problem.objective),
        problem.circle,
        search.is_budgeted and [min(search.budget or 0, CYCLE_ENDS[0]) * 1.0, search.names_sampler],
    ]
