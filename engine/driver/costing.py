"""The plan's line about cost: from stored timings, and from a probe if one is asked for."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from engine.driver.watcher import Watcher
from engine.plan.plan import Plan
from engine.plan.recipes import Recipe
from engine.plan.trial import Trial
from engine.schedule.capacity import capacity_of
from engine.schedule.cost import Estimate, estimate, read_pace, timings_for, work_left
from engine.schedule.timings import Timing, Timings, shape_of
from engine.store import Store


def cost_of(
    plan: Plan, store: Store, on_cluster: bool, probe: bool, watcher: Watcher
) -> tuple[Estimate | None, Timings]:
    """None if there is nothing to train, and the timings that it went by."""
    if not (work := work_left(plan)):
        return None, Timings()
    timings = timings_for(plan, store, work)
    if probe:
        plan.check()
        _probe(plan, store, on_cluster, work, timings, watcher.notice)
    on_gpu = any(timing.gpus for timing in map(timings.of, work) if timing)
    pace = read_pace(store, plan.sweep.resources, on_cluster, on_gpu)
    return estimate(work, timings, pace), timings


def _probe(
    plan: Plan,
    store: Store,
    on_cluster: bool,
    recipes: Iterable[Recipe],
    timings: Timings,
    notice: Callable[[str], None],
) -> None:
    from engine.driver.context import context_of
    from engine.driver.gpus import await_gpus
    from engine.driver.launch import lone_worker
    from engine.driver.probe import probe_here
    from engine.worker.task import SentTrial

    untimed = {shape_of(r, exact_length=True): r for r in recipes if timings.of(r) is None}
    if not untimed:
        return
    resources = plan.sweep.resources
    probe: Callable[..., Timing | str]
    with ExitStack() as stack:
        if on_cluster:
            from engine.runtime.connect import connected
            from engine.runtime.waiting import call_on_a_worker

            nodes = stack.enter_context(
                connected(os.environ["RAY_ADDRESS"], False, Path(os.devnull))
            )
            capacity = capacity_of(nodes, resources)
            probe = partial(call_on_a_worker, capacity, notice, probe_here)
        else:
            capacity = lone_worker(resources)
            free = await_gpus(resources, capacity, notice)
            probe = partial(probe_here, gpu=free[0] if free else None)
        context = context_of(plan.sweep, store, plan.ledger.reuse.taken.project)
        context = replace(
            context, cpus=capacity.cpus, gpus=capacity.gpus, hides_gpus=resources.gpus == 0
        )
        for number, (shape, recipe) in enumerate(untimed.items(), 1):
            notice(f"Probing {recipe.method.name} ({number} of {len(untimed)})")
            needs = [Trial(need.key(0), need, 0, []) for need in recipe.needs.values()]
            found = probe(SentTrial.of(Trial(recipe.key(0), recipe, 0, needs)), context)
            if isinstance(found, str):
                notice(f"The probe of {recipe.method.name} gave no timing: {found}")
            else:
                timings.probed[shape] = found
