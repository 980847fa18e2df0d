"""The compute that a search had asked for by the time of each suggestion's result.

A record lists suggestions as they started. Under a budget, an early one may train to the end only
after many later ones have paused, so the order of the requests is kept here.
"""

from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from engine.plan.pause import Pause
from engine.plan.trial import Want
from engine.spec import Cell
from engine.store import SearchRecord, Suggestion

if TYPE_CHECKING:
    from engine.plan.search.study import Study


class Stretch(NamedTuple):
    """One request of a search to train a trial further."""

    cell: Cell
    key: str
    want: Want


def spent_by(study: "Study", stretches: list[Stretch]) -> list[float]:
    """For each suggestion, in full trainings for each of the study's cells.

    Steps count once, whether they were trained now or found in the store. A trial that failed
    counts as far as it was to go.
    """
    searches = {cell: study.record(cell) for cell in study.cells}
    search = searches[study.cells[0]]
    numbers = {
        (cell, key): number
        for cell, own in searches.items()
        for number, suggestion in enumerate(own.suggestions)
        for key in suggestion.keys
    }
    asked = [(numbers[s.cell, s.key], s) for s in stretches if (s.cell, s.key) in numbers]
    if search.trainings is None:  # or timing would decide when further seeds are counted
        asked.sort(key=lambda one: one[0])
    spent, total, reached = [0.0] * len(search.suggestions), 0.0, dict[tuple[Cell, str], float]()
    for number, (cell, key, want) in asked:
        before = reached.get((cell, key), 0.0)
        reached[cell, key] = max(before, _share(want, search.suggestions[number], search))
        total += reached[cell, key] - before
        spent[number] = round(total / len(searches), 9)
    return spent


def _share(want: Want, suggestion: Suggestion, search: SearchRecord) -> float:
    """Of a full training, how far the trial was to go."""
    from engine.plan.search.pruning import MARKS  # and so Optuna, which a search has loaded

    steps = want.recipe.steps
    if steps and isinstance(want.rule, Pause):
        return want.rule.steps / steps
    if want.rule is None or suggestion.state != "pruned":
        return 1.0
    stop = max(suggestion.intermediate)
    if steps:
        return (stop * steps // MARKS if search.trainings is None else stop) / steps
    # Without a declared length, marks are steps, and only finished trials say how many there are.
    whole = [max(s.intermediate, default=stop) for s in search.suggestions if s.state == "complete"]
    return min(1.0, stop / fmean(whole or [stop]))
