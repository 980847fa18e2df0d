"""Drives a sweep in the test's own process: the real plan, workers' code and store, without Ray."""

import random
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from engine.driver.context import context_of
from engine.driver.recorder import Recorder
from engine.driver.request import Request
from engine.driver.watcher import Watcher
from engine.plan.plan import Plan
from engine.plan.retraining import plan_rerun
from engine.plan.summary import Counts, count
from engine.schedule.capacity import Capacity
from engine.schedule.dispatch import Dispatcher
from engine.spec import choose_cells
from engine.store import Snapshot, Store
from engine.store.claims import driving
from engine.store.sweeps import load_snapshot, read_sweep
from engine.worker.execute import Placement
from engine.worker.slot import Slot

SLOT = Slot()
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


def drive(spec, storage="runs", *, slots=1, stop_after=None, **options):
    """With several `slots`, tasks end in a shuffled order."""
    store, plan = Store(storage), plan_of(spec, storage, **options)
    if options.get("rerun"):
        plan, _ = plan_rerun(plan, store)
    plan.check()
    store.create()
    name, order, tasks, running = plan.sweep.name, random.Random(slots), [], {}
    recorder = Recorder(plan, store, f"engine sweep {spec}", read_sweep(store, name), Watcher())
    context = replace(context_of(plan.sweep, store), checkpoint_seconds=1e9)
    with driving(store, name) as claims:
        dispatcher = Dispatcher(plan, context, Capacity(slots, 1, 0), claims, lambda running: None)
        while not dispatcher.finished and len(tasks) - len(running) != stop_after:
            while task := dispatcher.next_task(str(len(tasks))):
                running[str(len(tasks))] = task
                tasks.append(task)
            if running:
                ending = order.choice(list(running))
                outcomes = {}
                for pack in running.pop(ending).packs:
                    outcomes |= SLOT.train(pack, context, Placement("test"))
                dispatcher.settle(ending, outcomes)
    recorder.save()
    return Driven(count(plan), load_snapshot(store, name), tasks)
