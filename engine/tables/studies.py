"""A cell's recorded search as an Optuna study, for Optuna's own plots and importances."""

import optuna

from engine.plan.search.sampling import study_from
from engine.spec import Choices, Interval
from engine.store import CellRecord


def study_of(cell: CellRecord, whole: bool = True) -> optuna.Study:
    """Unless `whole`, it has only the objective that picks the table's row."""
    assert cell.search is not None and cell.objective is not None
    space = {
        key: Choices(**values) if "values" in values else Interval(**values)
        for key, values in cell.search.space.items()
    }
    directions = list(cell.search.objectives.values()) if whole else []
    suggestions = cell.search.suggestions
    return study_from(space, suggestions, directions or [cell.objective.direction], cell.label)
