"""Having a plan's missing trials trained: on Ray, inline, or one of them in this process."""

from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from engine.driver.debug import debug_capacity, train_first
from engine.driver.inline import run_inline, this_machine
from engine.driver.recorder import Recorder
from engine.driver.request import Request
from engine.method import InputError
from engine.plan.plan import Plan
from engine.schedule.capacity import Capacity, capacity_of
from engine.schedule.dispatch import Dispatcher
from engine.store.claims import driving
from engine.worker.task import Context


def check_launch(
    plan: Plan, context: Context, request: Request, notice: Callable[[str], None]
) -> None:
    """Raises `InputError`, and stores nothing."""
    if not (request.debug or request.inline or find_spec("ray")):
        raise InputError("Ray is not installed. Install it, or add --inline to train without it.")
    if request.address:
        from engine.runtime.checks import check_cluster

        check_cluster(request.address, plan, context, notice)


def train_missing(
    ray: ExitStack, plan: Plan, context: Context, request: Request, recorder: Recorder, log: Path
) -> Capacity:
    """Ray, if it is used, stays connected until `ray` ends."""
    capacity = _capacity(ray, plan, request, log)
    with ExitStack() as stack:
        recorder.save()
        stack.callback(recorder.save_if_possible)
        claims = stack.enter_context(driving(context.store, plan.sweep.name))
        if request.debug:
            train_first(plan, context, capacity, claims)
            return capacity
        dispatcher = Dispatcher(plan, context, capacity, claims, recorder.tick)
        if request.inline:
            run_inline(dispatcher, log)
            return capacity
        from engine.runtime.tuning import run_on_tune
        from engine.runtime.waiting import telling_of_waits

        if request.address:
            stack.enter_context(telling_of_waits(claims, recorder.watcher.notice))
        run_on_tune(dispatcher)
        return capacity


def _capacity(ray: ExitStack, plan: Plan, request: Request, log: Path) -> Capacity:
    resources = plan.sweep.resources
    if request.debug:
        return debug_capacity(resources)
    if request.inline:
        nodes = [this_machine(resources.gpus != 0)]
    else:
        from engine.runtime.connect import connected

        several = resources.workers not in (1, "auto")
        nodes = ray.enter_context(connected(request.address, several, log))
    try:
        return capacity_of(nodes, resources)
    except InputError as error:
        place = next(iter(plan.sweep.spec.resources.values()), None)
        raise (place.error(str(error)) if place else error) from None
