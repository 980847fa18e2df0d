"""Which of a trial's steps are its result."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from engine.method.config import Objective
from engine.method.run import Curve, last_values, late_values

LAST, BEST, MEAN, MEAN_OF_LAST = "last", "best_val", "mean", "mean_of_last"


class Selection(NamedTuple):
    rule: str = LAST
    window: int = 0
    """Of a mean, how many of the last steps it takes, if not all."""

    @classmethod
    def of(cls, given: str | Mapping[str, Any]) -> "Selection":
        """From a spec's `select`, or from its own text."""
        if isinstance(given, Mapping):
            return cls(MEAN, int(given[MEAN_OF_LAST]))
        rule, _, count = given.partition(" ")
        return cls(MEAN, int(count)) if rule == MEAN_OF_LAST else cls(given)

    def __str__(self) -> str:
        return f"{MEAN_OF_LAST} {self.window}" if self.window else self.rule

    def places(self, numbers: Sequence[float], objective: Objective) -> list[int]:
        """Among the objective's values. Of equally good ones, the first."""
        if self.rule != BEST:
            return list(range(len(numbers)))[-(self.window if self.rule == MEAN else 1) :]
        best = max if objective.direction == "maximize" else min
        return [best(range(len(numbers)), key=numbers.__getitem__)]

    def result(
        self, curve: Curve, objective: Objective | None
    ) -> tuple[dict[str, float], int | None]:
        """Its metrics and its step, from the steps that a method has reported."""
        if self.rule == LAST:
            return last_values(curve), len(curve) - 1 if curve else None
        metric = objective.metric if objective else None
        having = [number for number, step in enumerate(curve) if metric in step or not metric]
        if not having:
            return {}, None
        if self.rule == BEST and objective:
            step = having[self.places([curve[n][objective.metric] for n in having], objective)[0]]
            return curve[step] | late_values(curve, objective.metric, curve[step]), step
        taken = curve[having[-self.window :][0] :]
        means = {n: fmean(step[n] for step in taken if n in step) for n in last_values(taken)}
        return means, len(curve) - 1
