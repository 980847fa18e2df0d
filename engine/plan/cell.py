"""One cell of a plan, as far as it is known."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from engine.plan.recipes import Recipe
from engine.spec import Cell

if TYPE_CHECKING:
    from engine.plan.search.study import Study


@dataclass(eq=False)
class CellPlan:
    cell: Cell
    chosen: bool
    recipe: Recipe
    """The table's recipe or, where a search has yet to choose it, the one without a choice."""
    study: "Study | None" = None
    keys: list[str] | None = None
    """The table's trials, in seed order, once they are known."""
    own: set[str] = field(default_factory=set)
    """Its table and search trials."""
    seeds: int = 0
    """How many of the sweep's seeds it has been given so far."""

    @property
    def search_seeds(self) -> Sequence[int]:
        """There are none if it only takes what other cells' search finds."""
        return self.study.seeds if self.study and self.cell in self.study.cells else ()
