"""`resources.max_gpu_hours`: which seeds a command may begin, so that it ends on whole tables."""

from collections import Counter, defaultdict
from collections.abc import Collection

from engine.plan.plan import Plan
from engine.plan.recipes import Recipe
from engine.plan.trial import Trial
from engine.schedule.cost import timings_for, work_left
from engine.schedule.timings import Timings
from engine.store import Failure, Result, Store

GRACE_SHARE = 0.1
GRACE_SECONDS = 60
"""A seed that was begun may overrun the limit by the larger of these, so as to end whole."""


class Allowance:
    """The searches and the first seed always begin. A later seed must be expected to fit."""

    def __init__(self, plan: Plan, store: Store) -> None:
        hours = plan.sweep.resources.max_gpu_hours
        self._plan = plan
        self._limit = None if hours is None else 3600 * hours
        self._timings = Timings() if hours is None else timings_for(plan, store, work_left(plan))
        self._waiting_seeds = [] if hours is None else list(plan.sweep.seeds[1:])
        self._held: list[Trial] = []
        self._spent = 0.0
        self._has_news = True

    @property
    def exhausted(self) -> bool:
        """Whether nothing more may start, whole tables or not."""
        if self._limit is None:
            return False
        return self._spent > self._limit + max(GRACE_SECONDS, GRACE_SHARE * self._limit)

    def allows_any(self) -> bool:
        return bool(self.admit(self._plan.ledger.missing()))

    def spend(self, outcomes: Collection[Result | Failure], device_seconds: float) -> None:
        """A failure records no time, so it gets its share of the task's `device_seconds`."""
        if self._limit is not None:
            results = [outcome for outcome in outcomes if isinstance(outcome, Result)]
            self._timings.add(results)
            self._spent += sum(result.device_seconds * result.own_share for result in results)
            self._spent += device_seconds * (len(outcomes) - len(results)) / max(1, len(outcomes))
            self._has_news = True

    def admit(self, ready: list[Trial]) -> list[Trial]:
        """Those of `ready`, and of the trials held back before, that may start now."""
        if not self._waiting_seeds or not (ready or self._has_news):
            return ready  # without a limit, no seed ever waits
        self._has_news = False
        self._begin_seeds()
        waiting, trials = set(self._waiting_seeds), [*self._held, *ready]
        self._held = [trial for trial in trials if trial.seed in waiting]
        return [trial for trial in trials if trial.seed not in waiting]

    def _begin_seeds(self) -> None:
        assert self._limit is not None
        if any(planned.study and not planned.study.finished for planned in self._plan.chosen):
            return
        waiting = set(self._waiting_seeds)
        work: dict[int | None, Counter[Recipe]] = defaultdict(Counter)
        for trial in self._plan.ledger.missing():
            work[trial.seed if trial.seed in waiting else None][trial.recipe] += 1
        begun = work[None]
        recipes = {recipe for some in work.values() for recipe in some}
        costs = {r: timing.device_seconds for r in recipes if (timing := self._timings.of(r))}
        asked = set(self._plan.seeds)
        while self._waiting_seeds and self._waiting_seeds[0] in asked:
            together = begun + work[self._waiting_seeds[0]]
            expected = sum(costs.get(recipe, 0.0) * n for recipe, n in together.items())
            # What has no timing yet gets one from the seed in progress, unless it always fails.
            is_early = begun and not together.keys() <= costs.keys()
            if is_early or self._spent + expected > self._limit:
                return
            begun = together
            del self._waiting_seeds[0]


def stop_notice(plan: Plan) -> str | None:
    """If the limit left trials undone."""
    hours, missing = plan.sweep.resources.max_gpu_hours, plan.ledger.missing()
    if hours is None or not missing:
        return None
    seeds, unfinished = plan.seeds, {trial.seed for trial in missing}
    whole = len(set(seeds) - unfinished) if unfinished <= set(seeds) else 0
    return (
        f"Stopped at resources.max_gpu_hours ({hours:g}), with {whole} of {len(seeds)} seeds "
        "whole: the rest is not expected to fit. The limit is for each command, so run this "
        "again, or raise it, to go on."
    )
