"""Runs a sweep inline, from the test's own process."""

import random
import shutil
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

from engine.driver import inline
from engine.driver.request import Request
from engine.driver.sweep import run_sweep
from engine.driver.watcher import Watcher
from engine.plan.plan import Plan
from engine.plan.summary import Counts
from engine.schedule.capacity import NodeType
from engine.schedule.dispatch import Dispatcher
from engine.spec import choose_cells
from engine.store import Snapshot, Store
from engine.store.sweeps import load_snapshot
from engine.tracking.process import NoMirror
from engine.worker.execute import Placement
from engine.worker.slot import Slot

TOY = Path(__file__).with_name("toy.py")


@dataclass
class Driven:
    counts: Counts
    snapshot: Snapshot
    tasks: list

    def suggestions(self):
        return {
            cell.label: [(s.params, s.state, s.value) for s in cell.search.suggestions]
            for cell in self.snapshot.sweep.cells
        }

    def values(self, metric="test_score"):
        results = self.snapshot.results
        return {
            cell.label: [
                results[key].metrics.get(metric) for key in cell.keys or () if key in results
            ]
            for cell in self.snapshot.sweep.cells
        }


def with_toy(project, spec, name="spec.yaml"):
    shutil.copy(TOY, project.folder)
    return project.write(name, spec)


def sweep_of(project, text, **options):
    return Request(with_toy(project, text), **options).sweep()


def journal(project, kind="start"):
    file = project.folder / "journal"
    lines = file.read_text().splitlines() if file.exists() else []
    return [line.split()[1:] for line in lines if line.startswith(kind)]


def plan_of(spec, storage="runs", **options):
    request = Request(Path(spec), **options)
    sweep = request.sweep()
    return Plan(sweep, Store(storage), choose_cells(sweep.cells, request.where))


@contextmanager
def small_machine(cpus=1):
    """Inline sweeps find `cpus` cores and no GPU, and no sweep is mirrored."""
    with (
        patch("engine.driver.launch.this_machine", return_value=NodeType("test", cpus, 0)),
        patch("engine.driver.context.loaded_libraries", list),  # those are other tests'
        patch("engine.driver.sweep.mirroring", return_value=nullcontext(NoMirror())),
    ):
        yield


def drive(spec, storage="runs", *, cpus=1, slots=1, stop_after=None, **options):
    """`engine sweep --inline` on `cpus` cores, without the mirror.

    With several `slots`, that many tasks are given out at once, and they end in a shuffled order.
    With `stop_after`, the sweep is cut off once that many have ended.
    """
    tasks, next_task = [], Dispatcher.next_task

    def noting(dispatcher, name):
        if task := next_task(dispatcher, name):
            tasks.append(task)
        return task

    request = Request(Path(spec), storage=str(storage), inline=True, **options)
    with ExitStack() as stack:
        stack.enter_context(small_machine(max(cpus, slots)))
        stack.enter_context(patch.object(Dispatcher, "next_task", noting))
        if slots > 1 or stop_after is not None:
            stack.enter_context(
                patch("engine.driver.launch.run_inline", partial(_shuffled, stop_after))
            )
        outcome = run_sweep(request, Watcher())
    return Driven(outcome.counts, load_snapshot(outcome.store, outcome.name), tasks)


def _shuffled(stop_after, dispatcher, *_):
    """Real slots would end their tasks in an order that no test could repeat."""
    order, running, ended = random.Random(dispatcher.capacity.slots), {}, 0
    with warm_slot() as slot:
        while not dispatcher.finished and ended != stop_after:
            while task := dispatcher.next_task(name := str(ended + len(running))):
                running[name] = task
            if running:
                name, ended = order.choice(list(running)), ended + 1
                dispatcher.settle(name, slot.run(running.pop(name), Placement("inline")))


@contextmanager
def warm_slot():
    """One that an inline sweep has left, since a new one imports its libraries again."""
    slot = inline._idle.pop(0) if inline._idle else Slot()
    try:
        yield slot
    finally:
        slot.rest()
        inline._idle.insert(0, slot)
