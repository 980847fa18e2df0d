"""A budgeted search that finished before stops could move. It stands while its trials do."""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from engine.plan.ledger import Ledger
from engine.plan.pause import Pause
from engine.plan.recipes import digest
from engine.plan.search.study import Asked, Problem, Study, identity_of
from engine.plan.search.waves import cycle_ends
from engine.plan.trial import Want
from engine.spec import Cell
from engine.store import SearchRecord, Store
from engine.store.draws import read_draws
from engine.store.sweeps import read_sweep, sweep_names
from engine.store.trials import Damaged


class Concluded(Study):
    def __init__(self, problem: Problem, store: Store, record: SearchRecord) -> None:
        super().__init__(problem, store, digest(identity_of(problem)))
        self._record = record
        self._unwanted: list[tuple[Cell, Want]] = []
        for suggestion in record.suggestions:
            self._asked.append(asked := Asked(suggestion.model_copy()))
            for seed in self.seeds if suggestion.state != "failed" else ():
                for cell in self.cells:
                    recipe, pause = problem.make(cell, suggestion.params), None
                    if suggestion.state == "pruned":
                        best = recipe.select == "best_val"
                        pause = Pause(max(suggestion.intermediate), self._objective, best)
                    asked.runs = [*asked.runs, (cell, recipe, seed)]
                    self._unwanted.append((cell, Want(recipe, seed, pause)))

    @classmethod
    def of(cls, problem: Problem, store: Store, ledger: Ledger) -> "Concluded | None":
        if problem.search.share is None:  # which meant that no cells shared
            problem = problem._replace(circle="")
        search, name = problem.search, digest(identity_of(problem))
        for sweep in sweep_names(store) if read_draws(store, name) else ():
            with suppress(Damaged, ValidationError):
                record = read_sweep(store, sweep)
                for found in (cell.search for cell in (record.cells if record else ())):
                    if not (found and found.finished and found.draws == name) or found.taken_from:
                        continue
                    size = found.trainings if search.budget else found.budget
                    asked = cycle_ends(search.budget)[-1] if search.budget else search.trials
                    study = cls(problem, store, found)
                    if abs((size or 0) - asked) < 1 and study._stands(ledger):
                        return study
        return None

    @property
    def unasked(self) -> int:
        return 0

    def advance(self, ledger: Ledger) -> list[tuple[Cell, Want]]:
        wants, self._unwanted = self._unwanted, []
        return wants

    def protocol(self) -> dict[str, Any]:
        fields = ("budget", "trainings", "sampler", "pruner", "shared_along")
        return {name: getattr(self._record, name) for name in fields}

    def _stands(self, ledger: Ledger) -> bool:
        """Whether the trials that it judged are those that would serve today."""
        for asked in self._asked:
            keys = [ledger.key(recipe, seed) for _, recipe, seed in asked.runs]
            found = (
                ledger.reuse.result(k, run[2]) for k, run in zip(keys, asked.runs, strict=True)
            )
            is_same = not keys or set(asked.record.keys) <= set(keys)
            if not (is_same and all(r and r.rerun == 0 for r in found)):
                return False
            if {*keys} & {*ledger.rerun_keys, *ledger.rerun_before}:
                return False
            asked.record.keys = keys
        return True
