"""Having a plan's missing trials trained: on Ray, inline, or one of them in this process."""

import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from engine.driver.debug import train_first
from engine.driver.gpus import pool_for, refuse_sharing
from engine.driver.inline import run_inline, this_machine
from engine.driver.recorder import Recorder
from engine.driver.request import Request
from engine.method import InputError
from engine.plan.plan import Plan
from engine.schedule.capacity import Capacity, capacity_of
from engine.schedule.dispatch import Dispatcher
from engine.spec.resources import Resources
from engine.store.claims import driving
from engine.worker.devices import Gpus, examine_gpus
from engine.worker.task import Context


def check_launch(
    plan: Plan, context: Context, request: Request, notice: Callable[[str], None]
) -> None:
    """Raises `InputError`, and stores nothing."""
    if not (request.debug or request.inline or find_spec("ray")):
        raise InputError("Ray is not installed. Install it, or add --inline to train without it.")
    if not _has_own_machine(request):
        try:
            refuse_sharing(plan.resources)
        except InputError as error:
            raise plan.sweep.spec.at_resources(error) from None
    if request.address:
        from engine.runtime.checks import check_cluster

        check_cluster(request.address, plan, context, notice)


def train_missing(
    ray: ExitStack, plan: Plan, context: Context, request: Request, recorder: Recorder, log: Path
) -> Capacity:
    """Ray, if it is used, stays connected until `ray` ends."""
    notice = recorder.watcher.notice
    has_own_machine = _has_own_machine(request)
    said: set[str] = set()
    capacities = _capacities(ray, plan, request, notice, log)
    with ExitStack() as stack:
        recorder.save()
        stack.callback(recorder.save_if_possible)
        claims = stack.enter_context(driving(context.store, plan.sweep.name))
        if request.debug:
            train_first(plan, context, capacities, claims, notice)
            return capacities[0]
        for resources, capacity in _turns(plan, capacities):
            pool = pool_for(resources, capacity, notice, said) if has_own_machine else None
            tick, forecast = recorder.tick, recorder.forecast
            dispatcher = Dispatcher(
                plan, context, capacity, claims, tick, resources, notice, forecast, pool
            )
            if dispatcher.finished:
                pass
            elif request.inline:
                run_inline(dispatcher, log)
            else:
                from engine.runtime.trainable import Terms
                from engine.runtime.tuning import run_on_tune
                from engine.runtime.waiting import ClusterMonitor

                on_cluster = bool(request.address)
                examines_gpus = on_cluster and resources.gpus == "auto" and capacity.gpus > 0
                terms = Terms(context.secrets, resources.workers == "auto", examines_gpus)
                monitor = ClusterMonitor(dispatcher, claims, notice, on_cluster)
                run_on_tune(dispatcher, monitor, terms)
            for trial in dispatcher.left_out:
                plan.ledger.give_back(trial.key)
        return capacities[0]


def _has_own_machine(request: Request) -> bool:
    """A Ray that was there before the sweep, as a notebook's, may have other nodes and jobs."""
    if request.debug or request.inline:
        return True
    ray = sys.modules.get("ray")
    return not (request.address or (ray and ray.is_initialized()))


def _turns(plan: Plan, capacities: list[Capacity]) -> Iterator[tuple[Resources, Capacity]]:
    """One turn may give an earlier one more to do, through seeds, searches or shared steps.

    Under `max_gpu_hours` each has only one, since every turn may spend that much.
    """
    ledger, known = plan.ledger, 0
    while known < (known := len(ledger.needed) + ledger.endings) and ledger.missing():
        yield from zip(plan.resources, capacities, strict=True)
        if not capacities[1:] or plan.sweep.resources.max_gpu_hours is not None:
            return


def lone_worker(resources: Resources) -> Capacity:
    """One worker on this machine, with as much of what `resources` asks for as there is."""
    machine = this_machine(resources.gpus != 0)
    cpus = resources.cpus if resources.cpus == "auto" else min(resources.cpus, machine.cpus)
    gpus = resources.gpus if machine.gpus else 0
    gpus = "auto" if isinstance(gpus, str) else min(gpus, machine.gpus)
    return capacity_of([machine], Resources(cpus=cpus, gpus=gpus))._replace(slots=1)


def _capacities(
    ray: ExitStack, plan: Plan, request: Request, notice: Callable[[str], None], log: Path
) -> list[Capacity]:
    """One for each of the plan's `resources`."""
    asked = plan.resources
    is_local = request.debug or request.inline or not request.address
    examines = is_local and any(resources.finds_gpus for resources in asked)
    gpus = examine_gpus() if examines else Gpus([])
    if request.debug or request.inline:
        nodes = [this_machine(any(resources.gpus != 0 for resources in asked))]
    else:
        from engine.runtime.connect import connected

        several = any(
            r.fewest_workers > 1 or (r.workers == "auto" and gpus.usable[1:]) for r in asked
        )
        nodes = ray.enter_context(connected(request.address, several, log, gpus.usable))
        here = [node for node in nodes if node.gpus and node.name == socket.gethostname()]
        if examines and here and not gpus.usable:
            gpus = gpus if gpus.problem else Gpus([], examine_gpus(int(here[0].gpus)).problem)
            nodes = [n._replace(gpus=0) if gpus.problem and n in here else n for n in nodes]
    if gpus.problem:
        instead = f"GPU {', '.join(gpus.usable)} only" if gpus.usable else "the CPU"
        notice(f"CUDA does not work on a GPU here ({gpus.problem}), so trials use {instead}.")
    try:
        return [lone_worker(r) if request.debug else capacity_of(nodes, r) for r in asked]
    except InputError as error:
        raise plan.sweep.spec.at_resources(error) from None
