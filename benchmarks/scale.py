"""The real planner and dispatcher on simulated GPUs, to find what limits a large cluster.

    python -m benchmarks.scale

The driver's own work really runs, and its CPU time passes on the simulated clock. Trials take what
`operations.py` counts, on nodes with one GPU each. The constants below give the other times.
"""

import heapq
import itertools
import random
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

from benchmarks.operations import GPU, RATES, trial_seconds
from engine.driver.recorder import Recorder
from engine.driver.request import Request
from engine.driver.watcher import Watcher
from engine.plan.plan import Plan
from engine.schedule.capacity import Capacity
from engine.schedule.dispatch import Dispatcher
from engine.schedule.queue import Task
from engine.schedule.timings import Timings
from engine.store import Result, Store
from engine.store.claims import Claims
from engine.tracking.layout import Layout
from engine.worker.task import Context

ROOT = Path(__file__).parent.parent
SWEEPS = {"Table 3": "ablations/table3.yaml", "λ search": "search_spaces/jocot.yaml"}

# Rounded from what sweeps take on two CPU cores.
TUNE_SECONDS = 0.05
"""Of the driver's time, for each Tune trial."""
MLFLOW_SECONDS = 0.05
"""For each run, through MLflow's client."""
# Assumed, since no bucket was at hand.
BUCKET_SECONDS = 0.02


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
    return sum(trial_seconds(trial.recipe.config) for trial in task.trials)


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


def cost(profile: str | None, folder: str) -> str:
    """The hours of the shipped Table 3, by data set."""
    sweep = Request(ROOT / SWEEPS["Table 3"], profile, data_root=Path(folder)).sweep()
    hours: Counter[str] = Counter()
    for trial in Plan(sweep, Store(folder)).ledger.missing():
        hours[trial.recipe.config.data.format] += trial_seconds(trial.recipe.config) / 3600
    return f"{hours['market1501']:,.0f} | {hours['mars']:,.0f} | {hours.total():,.0f}"


def simulate(spec: str, gpus: int, folder: str) -> str:
    sweep = Request(ROOT / spec, data_root=Path(folder)).sweep()
    Plan(sweep, Store(folder))  # imports are no part of a long sweep's cost
    clock, names, running, busy = Clock(), itertools.count(), [], 0.0
    store = Bucket(folder, clock)
    with patch("time.monotonic", clock):
        plan = Plan(sweep, store)
        recorder = Recorder(plan, store, "", Silent(), Timings())
        context = Context(store, sweep.data_root, 0, [], [])
        dispatcher = Dispatcher(
            plan,
            context,
            Capacity(gpus, 1, 1),
            Claims(store, ""),
            recorder.tick,
            forecast=recorder.forecast,
        )
        dispatcher.rooms = {str(node): 1 for node in range(gpus)}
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
    shares["MLflow"] = MLFLOW_SECONDS * len(Layout(recorder.snapshot(), "").runs()) / wall
    loads = " | ".join(f"{share:.0%}" for share in shares.values())
    return f"{gpus} | {wall / 60:,.1f} | {busy / wall / gpus:.0%} | {loads}"


def main() -> None:
    rates = ", ".join(f"{rate / 1e12:g} TFLOP/s in {name}" for name, rate in RATES.items())
    print(f"{GPU}: {rates}\n\n| Table 3's hours | Market-1501 | MARS | All |\n{'|---' * 4}|")
    for profile in (None, "fp32"):
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {profile or 'As shipped'} | {cost(profile, folder)} |", flush=True)
    print()
    print("| Sweep | GPUs | Minutes | GPU use | Planner busy | Tune | Store | MLflow |")
    print("|---" * 8 + "|")
    for (title, spec), gpus in itertools.product(SWEEPS.items(), (16, 64, 512)):
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {title} | {simulate(spec, gpus, folder)} |", flush=True)


if __name__ == "__main__":
    main()
