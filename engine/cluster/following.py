"""Following, describing and stopping a sweep that runs apart, on this machine or on Slurm."""

import shlex
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from engine.cluster import RESUME, ClusterError, Detached, slurm
from engine.cluster.events import event_line
from engine.cluster.launch import Launch, launches_of, running_launches
from engine.cluster.messages import outcome_of
from engine.driver.request import owner
from engine.driver.sweep import Outcome
from engine.driver.watcher import Watcher
from engine.method import InputError
from engine.store import Store
from engine.store.files import redact

POLL_SECONDS = 0.3
QUEUE_SECONDS = 10
"""Sites ask that the queue is not polled often."""


def follow(launch: Launch, store: Store, watcher: Watcher, attaching: bool) -> Outcome:
    seen, look_at, is_alive, said = len(launch.events()) * attaching, 0.0, True, list[str]()
    try:
        while not (ending := launch.ending()):
            if not is_alive:
                raise _early_end(launch)
            time.sleep(POLL_SECONDS)
            if time.monotonic() >= look_at:
                look_at = time.monotonic() + (0 if launch.driver else QUEUE_SECONDS)
                with suppress(slurm.SlurmError):  # its controller may be busy, or restarting
                    is_alive, waiting = launch.is_alive(store), list(_waiting(launch.jobs()))
                    watcher.notice(" ".join(waiting)) if waiting and waiting != said else None
                    said = waiting
            seen = _pass_on(launch, seen, watcher)
        _pass_on(launch, seen, watcher)
        _await_end(launch, store)
    except KeyboardInterrupt:
        name = shlex.quote(launch.sweep)
        raise Detached(
            f"Detached. `engine wait {name}` follows it again, and `engine stop {name}` stops it."
        ) from None
    return outcome_of(ending, store)


def stop(store: Store, sweep: str) -> bool:
    """Returns once it has ended, with whether there was anything to end."""
    running = [one for one in launches_of(store, sweep) if one.jobs() or one.is_alive(store)]
    for launch in (launch for launch in running if launch.owner != owner()):
        raise InputError(f"{sweep} belongs to {launch.owner}. Set ENGINE_OWNER if that is you.")
    for launch in running:
        launch.append(event_line("stop").encode(), "requests")
    for launch in running:
        while (jobs := launch.jobs()) or launch.is_alive(store):
            slurm.cancel(jobs)
            time.sleep(1 if jobs else POLL_SECONDS)
    return bool(running)


def states_of(store: Store, sweep: str) -> list[str]:
    """A sentence for each of its launches that runs."""
    found = []
    with suppress(slurm.SlurmError):
        for launch in running_launches(store, sweep):
            jobs = launch.jobs()
            workers = sum(job.state == "RUNNING" and job.name != launch.job_name for job in jobs)
            running = f"On Slurm, {workers} worker job{' runs' if workers == 1 else 's run'}."
            found.append(" ".join([running, *_waiting(jobs)]) if jobs else "It runs detached.")
    return found


def _pass_on(launch: Launch, seen: int, watcher: Watcher) -> int:
    events = launch.events()
    for event in (event for event in events[seen:] if event["kind"] == "notice"):
        watcher.notice(event["text"])
    return max(seen, len(events))


def _await_end(launch: Launch, store: Store) -> None:
    """So that the queue is empty when the table comes."""
    with suppress(slurm.SlurmError):
        for _ in range(60):
            if not (launch.is_alive(store) or launch.jobs()):
                return
            time.sleep(POLL_SECONDS if launch.driver else 1)


def _waiting(jobs: list[slurm.Job]) -> Iterator[str]:
    heads = min((job.name for job in jobs), default="")
    pending = (job for job in jobs if job.state == "PENDING" and job.reason != "None")
    for (is_head, reason), n in Counter((job.name == heads, job.reason) for job in pending).items():
        who = "The head waits" if is_head else f"{n} worker{' waits' if n == 1 else 's wait'}"
        yield f"{who} in Slurm's queue: {reason}."


def _early_end(launch: Launch) -> ClusterError:
    if launch.is_stopped:
        return ClusterError(f"the sweep was stopped. {RESUME}")
    return ClusterError(f"the sweep's driver has ended early. {last_words(launch)} {RESUME}")


def last_words(launch: Launch) -> str:
    lines = launch.log.read_text(errors="replace").strip().splitlines()
    if not lines and not launch.driver and not launch.events():
        return f"Its job wrote nothing. Do the compute nodes mount {launch.folder}?"
    return redact(f"{launch.log} ends with: {' '.join(lines[-3:])[-500:] or 'nothing.'}")
