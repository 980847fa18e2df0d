"""A cell's recorded search as an Optuna study, for Optuna's own plots and importances."""

import optuna
from optuna.trial import TrialState

from engine.plan.search.sampling import distribution, to_optuna
from engine.spec import Choices, Interval
from engine.store import CellRecord

_STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
    "waiting": TrialState.RUNNING,
}


def study_of(cell: CellRecord, whole: bool = True) -> optuna.Study:
    """Its trial n is suggestion n, whose trials' keys are in `user_attrs["keys"]`.

    Unless `whole`, it has only the objective that picks the table's row.
    """
    assert cell.search is not None and cell.objective is not None
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    space = {
        key: distribution(Choices(**values) if "values" in values else Interval(**values))
        for key, values in cell.search.space.items()
    }
    directions = list(cell.search.objectives.values()) if whole else []
    study = optuna.create_study(
        study_name=cell.label, directions=directions or [cell.objective.direction]
    )
    study.add_trials(
        optuna.create_trial(
            state=_STATES[suggestion.state],
            value=None if directions else suggestion.value,
            values=(list(suggestion.scores.values()) or None) if directions else None,
            params={key: to_optuna(value) for key, value in suggestion.params.items()},
            distributions={key: space[key] for key in suggestion.params},
            intermediate_values=suggestion.intermediate,
            user_attrs={"keys": suggestion.keys},
        )
        for suggestion in cell.search.suggestions
    )
    return study
