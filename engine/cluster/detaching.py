"""Planning a sweep here, and leaving its training to a process of its own or to Slurm."""

import base64
import os
import pickle
import secrets
import subprocess
import sys
import time
import zlib
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

from engine.cluster import Left
from engine.cluster.following import follow
from engine.cluster.launch import Launch, forget_ended, has_launches, running_launches
from engine.cluster.place import Place
from engine.cluster.slurm import SlurmFile, seconds_of
from engine.driver.request import Request, owner
from engine.driver.sweep import HandOver, Outcome, run_sweep
from engine.driver.watcher import Watcher
from engine.method import InputError
from engine.plan.plan import Plan
from engine.plan.recipes import digest
from engine.project.frozen import freeze
from engine.schedule.capacity import capacity_of
from engine.store import Store, open_store
from engine.store.claims import driver_of

JOB = "engine.cluster.detached"
ORDER = "ENGINE_ORDER"


class Order(NamedTuple):
    """It may hold credentials, so it travels in a variable and lies in no file."""

    request: Request
    slurm: SlurmFile | None
    environment: dict[str, str]
    """The user's, which each of its jobs starts from."""
    has_ranks: bool = False
    """Whether any trial may have several workers."""

    def variables(self) -> dict[str, str]:
        text = base64.b64encode(zlib.compress(pickle.dumps(tuple(self)))).decode()
        return self.environment | {ORDER: text}

    @classmethod
    def take(cls) -> "Order":
        return cls(*pickle.loads(zlib.decompress(base64.b64decode(os.environ.pop(ORDER)))))


def sweep_from_here(place: Place, request: Request, watcher: Watcher, detach: bool) -> Outcome:
    """One that is running already is followed. With `detach`, what must train raises `Left`."""
    store, slurm = open_store(request.storage), place.slurm
    slurm = None if request.inline or request.debug else slurm
    if not (slurm or detach or has_launches(store)):
        return run_sweep(request, watcher)
    launch = _launch_for(request, store)
    if not request.dry_run and (running := _same_launch(launch, store, request)):
        watcher.notice(f"{launch.sweep} is already running, with the files as they were then.")
        followed = _leave_or_follow(running, store, watcher, detach, attaching=True)
        if not followed.complete:
            return followed
        now = sweep_from_here(place, request, watcher, detach)  # the files may have changed since
        return now if now.counts.trained else replace(now, counts=followed.counts)
    if not request.dry_run:
        forget_ended(store, launch.sweep)
    handing, environment = _Handing(launch, request, slurm), dict(os.environ)
    if slurm:
        if request.probe:
            raise InputError("--probe would train on the login node. Run one seed to time it.")
        slurm.check()
        environment, seconds = slurm.environment(), seconds_of(slurm.worker.get("time"))
        request = replace(request, place=str(place), nodes=slurm.nodes, job_seconds=seconds)
        handing.order = handing.order._replace(request=request)
    with patch.dict(os.environ, environment, clear=True):
        outcome = run_sweep(request, watcher, handing if slurm or detach else None)
    if outcome.snapshot or request.dry_run:
        return outcome
    return _leave_or_follow(launch, store, watcher, detach, attaching=False)


def submit_head(launch: Launch, order: Order, after: str | None = None) -> None:
    assert order.slurm
    options = order.slurm.head | job_options(launch, launch.job_name)
    options |= {"dependency": f"afterany:{after}"} if after else {}
    order.slurm.submit(options, JOB, [str(launch.folder), after or ""], order.variables())


def job_options(launch: Launch, name: str) -> dict[str, str | None]:
    return {"job-name": name, "output": str(launch.log).replace("%", "%%")}


class _Handing(HandOver):
    def __init__(self, launch: Launch, request: Request, slurm: SlurmFile | None) -> None:
        token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)} if slurm else {}
        self._launch, self.order = launch, Order(request, slurm, {**os.environ, **token})

    def check(self, plan: Plan) -> None:
        from engine.driver.inline import this_machine

        nodes = self.order.request.nodes or this_machine(any(r.gpus != 0 for r in plan.resources))
        try:
            for resources in plan.resources:
                capacity_of([nodes], resources)
        except InputError as error:
            raise plan.sweep.spec.at_resources(error) from None

    def take(self, plan: Plan) -> None:
        launch, order = self._launch, self.order
        request = replace(order.request, rerun=False, probe=False)
        order = order._replace(
            request=request, has_ranks=any(r.workers != 1 for r in plan.resources)
        )
        launch.folder.mkdir(parents=True)
        launch.frozen.touch(0o600)
        launch.frozen.write_bytes(freeze(plan.sweep, plan.ledger.reuse.taken))
        if order.slurm:
            launch.save()
            submit_head(launch, order)
            return
        with launch.log.open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", JOB, str(launch.folder), ""],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=order.variables(),
                start_new_session=True,
            )
        launch.driver = driver_of(process.pid, launch.sweep).model_dump(mode="json")
        launch.save()
        assert process.stdin
        process.stdin.close()  # it has waited for that
        process.returncode = 0  # or Python would warn that it still runs


def _launch_for(request: Request, store: Store) -> Launch:
    spec = request.read()
    # A comparison is of the code as it is now, so it never follows an earlier one.
    whole = digest([repr(spec.plain()), str(request.data_root), bool(spec.sides) and time.time()])
    return Launch.new(store, spec.name, owner(), whole, digest(sorted(request.where)))


def _same_launch(launch: Launch, store: Store, request: Request) -> Launch | None:
    """Other cells of a running sweep may go beside it, but another spec is refused."""
    for other in running_launches(store, launch.sweep):
        if other.spec != launch.spec or (request.rerun and other.part == launch.part):
            why = "" if other.spec == launch.spec else " with a spec or data root other than this"
            raise InputError(
                f"{launch.sweep} is running{why}. Let it finish, or stop it with `engine stop`."
            )
        if other.part == launch.part and not request.debug:
            return other
    return None


def _leave_or_follow(
    launch: Launch, store: Store, watcher: Watcher, detach: bool, attaching: bool
) -> Outcome:
    if detach:
        raise Left(launch.sweep)
    return follow(launch, store, watcher, attaching)
