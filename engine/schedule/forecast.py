"""How long a running sweep has to go, judged by the work that remains."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median

from engine.plan.plan import Plan
from engine.plan.recipes import Recipe
from engine.schedule.cost import Pace, estimate, work_left
from engine.schedule.queue import Task
from engine.schedule.timings import Timings
from engine.store import Result

_LATE_SECONDS, _LATE_SHARE = 10, 0.25
"""A task that is overdue by so long, and by that share of the time left, puts it in doubt."""


class Forecast:
    """Each trial takes as long as its like did. While one has no like, nothing is foretold."""

    def __init__(self, plan: Plan, timings: Timings) -> None:
        self._plan, self._timings = plan, timings
        self._overheads: list[float] = []

    def observe(self, results: Sequence[Result], held: float) -> None:
        """A task held its workers for `held` seconds, and gave `results`."""
        self._timings.add(results)
        if results:
            trained = sum(result.seconds * result.own_share for result in results)
            self._overheads = [*self._overheads[-50:], max(0, held - trained) / len(results)]

    def seconds_left(self, running: Iterable[tuple[Task, float]], slots: int) -> float | None:
        """`running` are the tasks that train, each with the seconds since it began."""
        ledger, work = self._plan.ledger, work_left(self._plan)
        timings = {recipe: self._timings.of(recipe) for recipe in work}
        each = {recipe: timing.seconds for recipe, timing in timings.items() if timing}
        if len(each) < len(work) or not slots:
            return None
        begun: dict[Recipe, list[float]] = defaultdict(list)
        late = 0.0
        for task, seconds in running:
            shares = {t: ledger.share_left(t) for t in task.trials if ledger.is_missing(t)}
            expected = sum(each[trial.recipe] * share for trial, share in shares.items())
            late = max(late, seconds - expected)
            for trial, share in shares.items():
                work[trial.recipe] -= share
                begun[trial.recipe].append(share * (1 - seconds / max(seconds, expected, 1e-9)))
        waiting = {recipe: round(amount, 6) for recipe, amount in work.items()}
        overhead = median(self._overheads or [0]) * sum(waiting.values()) / slots
        left = estimate(
            {recipe: amount + sum(begun[recipe]) for recipe, amount in waiting.items()},
            self._timings,
            Pace(on_cluster=False, slots=slots, cpus=1, overhead=overhead),
            {recipe: max([min(1, amount), *begun[recipe]]) for recipe, amount in waiting.items()},
        ).wall_seconds
        return None if late > max(_LATE_SECONDS, _LATE_SHARE * left) else left
