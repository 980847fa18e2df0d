"""Stopping a suggestion after some steps, so that it can go on if it proves promising."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from engine.method import Objective

Steps = Sequence[Mapping[str, float]]


class Pause(NamedTuple):
    """It falls due after `steps`, or else as soon after as the objective has been reported."""

    steps: int
    objective: Objective
    best_so_far: bool
    """Whether a trial's result is its best step, and not its last."""

    def judge(self) -> Callable[[Steps], bool]:
        return lambda curve: self.value(curve) is not None

    def value(self, curve: Steps) -> float | None:
        """The trial's result, had it ended there. None if it has not come so far."""
        if len(curve) < self.steps:
            return None
        metric = self.objective.metric
        values = [step[metric] for step in curve[: self.steps] if metric in step]
        if not values:
            return next((step[metric] for step in curve if metric in step), None)
        best = max if self.objective.direction == "maximize" else min
        return best(values) if self.best_so_far else values[-1]
