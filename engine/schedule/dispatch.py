"""Dealing a plan's tasks out and taking their outcomes in. It knows nothing of Ray."""

import random
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from engine.method import InputError
from engine.plan.plan import Plan
from engine.plan.trial import Trial
from engine.schedule.allowance import Allowance
from engine.schedule.capacity import Capacity
from engine.schedule.deaths import MAX_DEATHS, Deaths
from engine.schedule.forecast import Forecast
from engine.schedule.gpu_pool import GpuPool
from engine.schedule.queue import Queue, Task
from engine.schedule.timings import Timings
from engine.spec.resources import Resources
from engine.store import Failure, Result, StoreError
from engine.store.claims import Claims
from engine.store.trials import write_failure
from engine.worker.failures import MEMORY_ADVICE, failure
from engine.worker.task import Context, Outcomes, SentTask, SentTrial

TimeLeft = Callable[[], float | None]


class Dispatcher:
    def __init__(
        self,
        plan: Plan,
        context: Context,
        capacity: Capacity,
        claims: Claims,
        tick: Callable[[int, TimeLeft], None],
        resources: Resources | None = None,
        notice: Callable[[str], None] | None = None,
        forecast: Forecast | None = None,
        pool: GpuPool | None = None,
    ) -> None:
        """It deals the trials of the cells that ask for `resources`, by default the first cell's.

        `tick` is called often, with the number of trials that are training and what gives the time
        left. `notice` is told, once, that there is nothing to do but wait for another driver.
        """
        resources = resources or plan.resources[0]
        self.left_out: list[Trial] = []
        """Ready trials of other cells."""
        self._only = resources if plan.resources[1:] else None
        self.capacity = capacity
        self.fewest_workers = resources.fewest_workers
        self.rooms = {"": capacity.slots}
        """How many workers each node that is up holds. A launcher with nodes keeps it current."""
        self.running: dict[str, Task] = {}
        self.unplaced: dict[str, float] = {}
        """Those of `running` that their launcher has yet to find room for, and since when."""
        self.elsewhere: list[Trial] = []
        """Trials that another driver has claimed."""
        self.waiting_for = ""
        """Why `pool` has no GPU to give."""
        self._pool = pool
        self._tick, self._notice = tick, notice
        self._plan = plan
        self._forecast = forecast or Forecast(plan, Timings())
        self._context = replace(
            context,
            cpus=capacity.cpus,
            gpus=capacity.gpus,
            hides_gpus=resources.gpus == 0,
            timeout=resources.timeout,
            driver=claims.driver.id,
        )
        self._claims = claims
        self._queue = Queue(plan.sweep.seeds, capacity, resources.workers)
        self._claimed: deque[Task] = deque()
        self._deaths = Deaths(context.store, context.job_seconds)
        self._nodes: dict[str, Sequence[str]] = {}
        self._unguarded: dict[str, str] = {}
        self._look_again_at = 0.0
        self._allowance = Allowance(plan, context.store)
        self._started_at: dict[str, float] = {}

    @property
    def finished(self) -> bool:
        ready: list[Trial] = []
        for trial in self._plan.ledger.take_ready():
            is_own = self._only is None or self._plan.is_for(trial, self._only)
            (ready if is_own else self.left_out).append(trial)
        self._queue.add(self._allowance.admit(ready))
        if self._deals_no_more:
            return not self.running
        return not (self.running or self._claimed or self.elsewhere or self._queue)

    @property
    def _deals_no_more(self) -> bool:
        """After a doubt, what is training goes on to its end, since the answer trains nothing."""
        return self._allowance.exhausted or self._plan.ledger.is_in_doubt

    def tick(self) -> None:
        if self._pool:
            self._look_at_gpus(self._pool)
        if self._notice and self._plan.ledger.is_in_doubt and self.running:
            self._notice(
                "A result is in doubt, so the sweep stops once its running trials have ended. "
                "`engine explain` says why meanwhile."
            )
            self._notice = None
        if self._notice and self.elsewhere and not (self.running or self._claimed or self._queue):
            self._notice("Waiting for trials that another sweep on this store has claimed.")
            self._notice = None
        placed = [
            (task, time.monotonic() - self._started_at[name])
            for name, task in self.running.items()
            if name not in self.unplaced
        ]
        left = partial(self._forecast.seconds_left, placed, sum(self.rooms.values()))
        self._tick(sum(len(pack) for task, _ in placed for pack in task.packs), left)

    def next_task(self, name: str) -> SentTask | None:
        """A task for a free slot, to be settled under `name`."""
        if self.elsewhere and time.monotonic() > self._look_again_at:
            self._queue.add(self.elsewhere)
            self.elsewhere = []
        if self._deals_no_more:
            return None
        while not self._claimed and not self.finished and (tasks := self._for_free_slots()):
            self._claimed += self._claim(tasks)
        if not self._claimed:
            return None
        task = self.running[name] = self._claimed.popleft()
        self._started_at[name] = time.monotonic()
        packs = [[self._sent(trial) for trial in pack] for pack in task.packs]
        if self._pool:
            self._pool.start(name, task)
            context = replace(self._context, gpus=task.gpu_share)
            return SentTask(context, packs, task.workers, task.gpus)
        return SentTask(self._context, packs, task.workers)

    def placed(self, name: str, nodes: Sequence[str]) -> None:
        """The task has started, with a worker on each of `nodes`."""
        self.unplaced.pop(name, None)
        self._nodes[name] = nodes
        self._started_at[name] = time.monotonic()

    def settle(self, name: str, outcomes: Outcomes) -> None:
        """Trials without an outcome were not started, and are dealt out again."""
        task = self.running.pop(name)
        held = (time.monotonic() - self._started_at.pop(name)) * task.workers
        held *= self.unplaced.pop(name, None) is None
        nodes = self._nodes.pop(name, ())
        self._allowance.spend(outcomes.values(), held * (task.gpu_share or self.capacity.gpus or 1))
        outcomes = self._pool.end(name, outcomes) if self._pool else outcomes
        results = [outcome for outcome in outcomes.values() if isinstance(outcome, Result)]
        self._forecast.observe(results, held / task.workers)
        for pack in task.packs:
            for trial in pack:
                outcome = outcomes.get(trial.key)
                if outcome is None:
                    self._plan.ledger.give_back(trial.key)
                elif isinstance(outcome, Result):
                    self._queue.observe(trial, outcome.seconds)
                    self._plan.settle(trial.key, outcome)
                elif outcome.kind == "store":
                    raise StoreError(outcome.reason)
                elif outcome.kind == "doubt":
                    raise InputError(outcome.reason)
                elif outcome.kind == "unguarded" and task.workers > 1:
                    self._unguarded[trial.recipe.method.reference] = outcome.reason
                    self._plan.ledger.give_back(trial.key)
                elif outcome.kind == "death":
                    self._after_death(trial, pack, outcome, nodes, held / task.workers)
                else:
                    self._fail(trial, outcome)
        self._claims.drop([trial.key for trial in task.trials])

    def worker_died(self, name: str) -> None:
        """The task's first pack without a result is the one that was running."""
        task = self.running[name]
        self._plan.look_again(task.trials)
        unfinished = (p for p in task.packs if any(map(self._plan.ledger.is_missing, p)))
        cause = failure("its worker or its node died", kind="death")
        self._plan.ledger.trained.update(
            t.key for t in task.trials if t.key in self._plan.ledger.results
        )
        self.settle(name, {trial.key: cause for trial in next(unfinished, [])})

    def _look_at_gpus(self, pool: GpuPool) -> None:
        pool.look()
        why = pool.why_waiting(self.fewest_workers) if self._queue else ""
        if why != self.waiting_for:
            with suppress(StoreError):
                self._claims.wait_with(self._claims.driver.unplaced, why)
                self.waiting_for = why

    def _sent(self, trial: Trial) -> SentTrial:
        sent = SentTrial.of(trial, self._plan.ledger.lineages.stored(trial))
        why = self._unguarded.get(sent.reference)
        return replace(sent, unguarded=why) if why else sent

    def _for_free_slots(self) -> list[Task]:
        slots = max(self.capacity.slots, sum(self.rooms.values()))
        free = slots - sum(task.workers for task in self.running.values())
        if not (free > 0 and self._queue):
            return []
        ledger, tasks = self._plan.ledger, []
        running = (trial for task in self.running.values() for trial in task.trials)
        coming = {
            t for trial in running for t in ledger.dependants[trial.key] if ledger.is_missing(t)
        }
        if pool := self._pool:  # one at a time, since each changes the room that is left
            self._look_at_gpus(pool)  # without a trial, Tune only asks for one, and never ticks
            task = self._queue.take(free, coming, [min(free, len(pool.vacant))], pool.place)
            return [task] if task else []
        idle = self._idle()
        while task := self._queue.take(free, coming, idle):
            tasks.append(task)
            free -= task.workers
            _occupy(idle, task.workers)
        return tasks

    def _idle(self) -> list[int]:
        """The slots without a task on each node that is up."""
        idle = Counter(self.rooms)
        idle.subtract(node for nodes in self._nodes.values() for node in nodes)
        left = [slots for slots in idle.values() if slots > 0]
        for name in self.running.keys() - self._nodes.keys():
            _occupy(left, self.running[name].workers)
        return left

    def _claim(self, tasks: list[Task]) -> list[Task]:
        """The parts that are this driver's to train. All at once, since a bucket is slow to ask."""
        ledger = self._plan.ledger
        trials = [trial for task in tasks for trial in task.trials]
        claimed = self._claims.claim([trial.key for trial in trials])
        self._plan.look_again(trials)
        done = {trial.key for trial in trials if not ledger.is_missing(trial)}
        for key in done:
            ledger.give_back(key)
        self._claims.drop(done)
        if rivalled := [t for t in trials if t.key not in claimed and t.key not in done]:
            self.elsewhere += rivalled
            # Two drivers may both give way, so they must not both come back at one moment.
            self._look_again_at = time.monotonic() + random.SystemRandom().uniform(1, 3)
        mine = claimed - done
        return [part for task in tasks if (part := task.only(mine)).packs]

    def _after_death(
        self, trial: Trial, pack: list[Trial], cause: Failure, nodes: Sequence[str], seconds: float
    ) -> None:
        if len(pack) == 1:
            self._deaths.add(trial.key, nodes, seconds)
        elif all(node in self.rooms for node in nodes):
            self._queue.halve(pack)  # it may have been too large, or one member may be at fault
        if self._deaths.count(trial.key, self.rooms) < MAX_DEATHS:
            self._plan.ledger.give_back(trial.key)
            return
        reason = f"{cause.reason}, {MAX_DEATHS} times. If memory ran out: {MEMORY_ADVICE}"
        reason += " If time did, it needs checkpoints or a longer job." * bool(
            self._context.job_seconds
        )
        self._fail(trial, failure(reason, cause.traceback, kind="death"))

    def _fail(self, trial: Trial, cause: Failure) -> None:
        write_failure(self._context.store, trial.key, cause)
        self._plan.settle(trial.key, cause)


def _occupy(idle: list[int], workers: int) -> None:
    """Ray chooses the nodes. The emptiest is assumed, so that no room is counted on in vain."""
    while workers and (most := max(idle, default=0)):
        taken = min(most, workers)
        idle[idle.index(most)] -= taken
        workers -= taken
