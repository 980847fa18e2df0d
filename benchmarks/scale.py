"""The real planner and dispatcher on simulated GPUs, to find what limits a large cluster.

    python -m benchmarks.scale

The driver's own work really runs, and its CPU time passes on the simulated clock. What trials, Ray,
a bucket and MLflow take is set by the constants below.
"""

import heapq
import itertools
import random
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

from engine.driver.recorder import Recorder
from engine.driver.request import Request
from engine.driver.watcher import Watcher
from engine.plan.plan import Plan
from engine.schedule.capacity import Capacity
from engine.schedule.dispatch import Dispatcher
from engine.schedule.queue import Task
from engine.store import Result, Store
from engine.store.claims import Claims
from engine.tracking.layout import runs_of
from engine.worker.task import Context

ROOT = Path(__file__).parent.parent
SWEEPS = {"Table 3": "ablations/table3.yaml", "λ search": "search_spaces/jocot.yaml"}

# Rounded from what sweeps take on two CPU cores.
TUNE_SECONDS = 0.05
"""Of the driver's time, for each Tune trial."""
TRAIN_START_SECONDS = 30
MLFLOW_SECONDS = 0.05
"""For each run, through MLflow's client."""
# Assumed, since no GPU or bucket was at hand.
BUCKET_SECONDS = 0.02
ROUND_SECONDS = {"market1501": 330, "mars": 1300}
SERIAL_SHARE = 0.1
"""Of a round, the part that more workers do not shorten."""
PACK_SECONDS, NETWORK_SECONDS = 10, 1


class Clock:
    """`spent` has the driver's seconds by cause."""

    def __init__(self) -> None:
        self.spent: Counter[str] = Counter()
        self._began = time.process_time()

    def __call__(self) -> float:
        self.spent["driver"] = time.process_time() - self._began
        return sum(self.spent.values())


class Bucket(Store):
    def __init__(self, folder: str, clock: Clock) -> None:
        super().__init__(folder)
        self._clock, self._at_once = clock, 1

    def each(self, function, items):
        items = list(items)
        self._at_once = max(1, min(32, len(items)))
        found = super().each(function, items)
        self._at_once = 1
        return found

    def _call(self, verb, call):
        self._clock.spent["store"] += BUCKET_SECONDS / self._at_once
        return super()._call(verb, call)


class Silent(Watcher):
    def notice(self, text: str) -> None:
        pass


def seconds_of(task: Task) -> float:
    config = task.trials[0].recipe.config
    if hasattr(config, "networks"):
        return PACK_SECONDS + NETWORK_SECONDS * sum(t.recipe.config.networks for t in task.trials)
    alone = sum(
        ROUND_SECONDS[trial.recipe.config.data.format] * max(1, trial.recipe.config.steps() - 1)
        for trial in task.trials
    )
    start = TRAIN_START_SECONDS if task.workers > 1 else 0
    return start + alone * (SERIAL_SHARE + (1 - SERIAL_SHARE) / task.workers)


def outcomes_of(task: Task) -> dict[str, Result]:
    facts = {"steps": 1, "chosen_step": 0, "finished_at": 0, "placement": {}, "config": {}}
    return {
        trial.key: Result.model_construct(
            key=trial.key,
            attempt=trial.key,
            seconds=seconds_of(task) / len(task.trials),
            metrics={"val_accuracy": random.Random(trial.key).random()},
            version="1",
            **facts,
        )
        for trial in task.trials
    }


def simulate(spec: str, gpus: int, folder: str) -> str:
    sweep = Request(ROOT / spec, sets=["seeds=5"], data_root=Path(folder)).sweep()
    Plan(sweep, Store(folder))  # imports are no part of a long sweep's cost
    clock, names, running, busy = Clock(), itertools.count(), [], 0.0
    store = Bucket(folder, clock)
    with patch("time.monotonic", clock):
        plan = Plan(sweep, store)
        recorder = Recorder(plan, store, "", None, Silent())
        context = Context(store, sweep.data_root, 0, [], [])
        dispatcher = Dispatcher(
            plan, context, Capacity(gpus, 1, 1), Claims(store, ""), recorder.tick
        )
        while not dispatcher.finished:
            while dispatcher.next_task(name := str(next(names))):
                clock.spent["Tune"] += TUNE_SECONDS
                task = dispatcher.running[name]
                heapq.heappush(running, (clock() + seconds_of(task), name))
                busy += seconds_of(task) * task.workers
            clock.spent["waiting"] += max(0, running[0][0] - clock())
            ending = heapq.heappop(running)[1]
            dispatcher.settle(ending, outcomes_of(dispatcher.running[ending]))
            dispatcher.tick()
        wall = clock()
    shares = {cause: clock.spent[cause] / wall for cause in ("driver", "Tune", "store")}
    shares["MLflow"] = MLFLOW_SECONDS * len(runs_of(recorder.snapshot())) / wall
    loads = " | ".join(f"{share:.0%}" for share in shares.values())
    return f"{gpus} | {wall / 60:,.1f} | {busy / wall / gpus:.0%} | {loads}"


def main() -> None:
    print("| Sweep | GPUs | Minutes | GPU use | Planner busy | Tune | Store | MLflow |")
    print("|---" * 8 + "|")
    for (title, spec), gpus in itertools.product(SWEEPS.items(), (8, 64, 512)):
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {title} | {simulate(spec, gpus, folder)} |", flush=True)


if __name__ == "__main__":
    main()
