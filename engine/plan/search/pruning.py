"""Whether a suggestion stops early, by Optuna's pruners.

A verdict depends on the trial's curve and on the suggestions that it may see, and nothing else. So
a worker reaches it as it trains, and a later plan reaches the same one from the stored curve.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import optuna
from optuna.trial import FrozenTrial, TrialState

from engine.method import Objective

MARKS = 20
"""Where a method knows its number of steps, trials are compared at this many equal fractions."""


@dataclass(frozen=True)
class Pruning:
    """The rule for one suggestion."""

    pruner: str
    objective: Objective
    best_so_far: bool
    """Whether a trial's result is its best step, and not its last."""
    steps: int | None
    number: int
    history: Sequence[FrozenTrial]
    """The judged suggestions that this one sees."""

    def judge(self) -> "Judge":
        return Judge(self)


class Judge:
    """Follows one growing curve."""

    def __init__(self, rule: Pruning) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._rule = rule
        self._study = optuna.create_study(
            study_name="pruning",  # Hyperband picks a bracket by this name and the trial's number
            direction=rule.objective.direction,
            sampler=optuna.samplers.RandomSampler(0),
            pruner=_pruner(rule),
        )
        unseen = [optuna.create_trial(state=TrialState.FAIL)] * (rule.number - len(rule.history))
        self._study.add_trials([*rule.history, *unseen])
        self._trial = self._study.ask()
        self._seen = 0
        self._value: float | None = None
        self.pruned = False
        self.intermediate: dict[int, float] = {}

    def __call__(self, curve: Sequence[Mapping[str, float]]) -> bool:
        rule = self._rule
        while not self.pruned and self._seen < len(curve):
            value = curve[self._seen].get(rule.objective.metric)
            self._seen += 1
            if value is not None and not (
                rule.best_so_far
                and self._value is not None
                and rule.objective.better(self._value, value)
            ):
                self._value = value
            if self._value is None:
                continue
            for mark in self._marks():
                self.intermediate[mark] = self._value
                self._trial.report(self._value, mark)
                if self._seen != rule.steps and self._trial.should_prune():
                    self.pruned = True
                    break
        return self.pruned

    def close(self, value: float | None) -> FrozenTrial:
        """The trial as later suggestions see it. `value` is its result, unless it was pruned."""
        if self.pruned:
            return self._study.tell(self._trial, state=TrialState.PRUNED)
        return self._study.tell(self._trial, value)

    def _marks(self) -> list[int]:
        steps = self._rule.steps
        if steps is None:
            return [self._seen]
        return [mark for mark in range(1, MARKS + 1) if mark * steps // MARKS == self._seen]


def _pruner(rule: Pruning) -> optuna.pruners.BasePruner:
    if rule.pruner == "median":
        return optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=2)
    return optuna.pruners.HyperbandPruner(2, MARKS if rule.steps else "auto")
