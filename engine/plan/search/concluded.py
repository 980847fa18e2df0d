"""A search that the store holds from earlier rules for waves. It stands while its trials do."""

from typing import Any

from pydantic import ValidationError

from engine.plan.ledger import Ledger
from engine.plan.pause import Pause
from engine.plan.search.study import Asked, Problem, Study
from engine.plan.search.waves import RULES
from engine.plan.trial import Want
from engine.spec import Cell
from engine.store import SearchRecord, Store

_DECIDING = ("search", "maximize", "minimize", "select")


class Concluded(Study):
    def __init__(self, problem: Problem, store: Store, record: SearchRecord) -> None:
        super().__init__(problem, store, record.draws or "")
        self._record = record
        self._wants: list[tuple[Cell, Want]] = []
        for suggestion in record.suggestions:
            self._asked.append(asked := Asked(suggestion.model_copy()))
            if suggestion.state != "failed":
                recipes = {cell: problem.make(cell, suggestion.params) for cell in self.cells}
                asked.runs = [(c, recipes[c], seed) for seed in self.seeds for c in self.cells]
            for cell, recipe, seed in asked.runs:
                steps, best = max(suggestion.intermediate, default=0), recipe.select == "best_val"
                pause = (
                    Pause(steps, self._objective, best) if suggestion.state == "pruned" else None
                )
                self._wants.append((cell, Want(recipe, seed, pause)))

    @classmethod
    def of(
        cls, problem: Problem, spec: dict[str, Any], store: Store, ledger: Ledger
    ) -> "Concluded | None":
        previous = ledger.reuse.previous
        if previous is None or any(previous.spec.get(key) != spec.get(key) for key in _DECIDING):
            return None
        found = {cell.id: cell.search for cell in previous.cells}.get(problem.cells[0].id)
        if not found or found.rules == RULES or found.winner is None or found.taken_from:
            return None
        try:
            study = cls(problem, store, found)
        except ValidationError:
            return None
        return study if study._stands(ledger) else None

    @property
    def unasked(self) -> int:
        return 0

    def advance(self, ledger: Ledger) -> list[tuple[Cell, Want]]:
        wants, self._wants = self._wants, []
        return wants

    def protocol(self) -> dict[str, Any]:
        fields = ("budget", "trainings", "sampler", "pruner", "shared_along", "rules")
        return {name: getattr(self._record, name) for name in fields}

    def _stands(self, ledger: Ledger) -> bool:
        """Whether the results that it judged are those that would serve today."""
        due = {*ledger.rerun_keys, *ledger.rerun_before}
        for asked in (asked for asked in self._asked if asked.runs):
            judged, asked.record.keys, serving = set(asked.record.keys), [], set()
            for _, recipe, seed in asked.runs:
                asked.record.keys.append(key := ledger.key(recipe, seed))
                result = ledger.reuse.result(key, seed)
                if result is None or result.rerun or key in due:
                    return False
                serving |= {key, result.trained_as}
            if not judged <= serving:
                return False
        return True
