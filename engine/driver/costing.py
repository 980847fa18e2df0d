"""The plan's line about cost: from stored timings, and from a probe if one is asked for."""

from collections.abc import Iterable

from engine.driver.watcher import Watcher
from engine.plan.plan import Plan
from engine.plan.recipes import Recipe
from engine.schedule.cost import Estimate, estimate, read_pace, timings_for, work_left
from engine.schedule.timings import Timings, shape_of
from engine.store import Store


def cost_of(
    plan: Plan, store: Store, on_cluster: bool, probe: bool, watcher: Watcher
) -> Estimate | None:
    """None if there is nothing to train."""
    if not (work := work_left(plan)):
        return None
    timings = timings_for(plan, store, work)
    if probe:
        plan.check()
        _probe(plan, work, timings, watcher)
    on_gpu = any(timing.gpus for timing in map(timings.of, work) if timing)
    return estimate(work, timings, read_pace(store, plan.sweep.resources, on_cluster, on_gpu))


def _probe(plan: Plan, recipes: Iterable[Recipe], timings: Timings, watcher: Watcher) -> None:
    from engine.driver.launch import lone_worker
    from engine.driver.probe import Probe

    untimed = {shape_of(r, exact_length=True): r for r in recipes if timings.of(r) is None}
    probe = Probe(plan.recipes, lone_worker(plan.sweep.resources))
    for number, (shape, recipe) in enumerate(untimed.items(), 1):
        watcher.notice(f"Probing {recipe.method.name} ({number} of {len(untimed)})")
        try:
            timings.probed[shape] = probe.timing(recipe)
        except Exception as error:  # the method's own code, which may raise anything
            watcher.notice(f"The probe of {recipe.method.name} gave no timing: {error}")
