"""The head's job: it submits workers while Ray has work for them, and hands on when it must end."""

import json
import math
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from engine.cluster import ENDINGS, slurm
from engine.cluster.detaching import Order, job_options, submit_head
from engine.cluster.events import event_line
from engine.cluster.following import QUEUE_SECONDS, last_words
from engine.cluster.launch import Launch
from engine.driver.sweep import Outcome
from engine.driver.watcher import Watcher
from engine.method import InputError
from engine.runtime.elastic import Look, OwnHead, own_head

WORKER = "engine.cluster.slurm_worker"
LOOK_SECONDS = 1
MOST_FALSE_STARTS = 3


class Head:
    def __init__(self, launch: Launch, order: Order, watcher: Watcher) -> None:
        assert order.slurm
        self._launch, self._order, self._file, self._watcher = launch, order, order.slurm, watcher
        self._id = os.environ["SLURM_JOB_ID"]
        self._name = f"{launch.job_name}-worker{self._id}"
        self._signal: int | None = None
        self._failure: str | None = None
        self._ended = threading.Event()
        self._coming: set[str] = set()
        """Its workers that have yet to join."""
        self._false_starts = 0
        self._ray: OwnHead | None = None

    def lead(self, sweep: Callable[[str], Outcome], after: str) -> Outcome:
        """Raises `KeyboardInterrupt` if it was stopped, or has handed on."""
        if any(job.id == after for job in slurm.queued(self._launch.job_name, "CANCELLED")):
            self._launch.append(event_line("stop").encode(), "requests")
        slurm.cancel([job for job in slurm.queued(self._launch.job_name) if job.id != self._id])
        if self._launch.is_stopped:
            raise KeyboardInterrupt
        nodes = self._file.nodes
        sizes = {"CPU": nodes.cpus, "GPU": nodes.gpus, f"accelerator_type:{nodes.declared_gpu}": 1}
        kinds = {nodes.name: {"resources": sizes, "max_workers": nodes.most}}
        os.environ["ENGINE_NODE_TYPES"] = json.dumps(kinds)
        thread = threading.Thread(target=self._keep, daemon=True)
        thread.start()
        try:
            with own_head(self._order.has_ranks) as self._ray:
                try:
                    return sweep(self._ray.address)
                finally:
                    self._ended.set()
        except (Exception, KeyboardInterrupt):
            self._ended.set()
            thread.join()
            if self._failure:
                raise InputError(self._failure) from None
            if self._signal:
                self._hand_on()
                raise KeyboardInterrupt from None
            raise
        finally:
            thread.join()
            slurm.cancel(slurm.queued(self._name))

    def _pause(self, seconds: float) -> bool:
        """Returns whether to go on."""
        for _ in range(math.ceil(seconds / LOOK_SECONDS)):
            if not (self._ended.is_set() or self._signal or self._failure):
                self._listen()
        return not (self._ended.is_set() or self._signal or self._failure)

    def _listen(self) -> None:
        if heard := signal.sigtimedwait(ENDINGS, LOOK_SECONDS):
            self._signal = heard.si_signo

    def _keep(self) -> None:
        asked_at, earlier = 0.0, 0
        while self._pause(LOOK_SECONDS):
            with suppress(slurm.SlurmError, OSError):  # it is tried again
                if self._ray:
                    wanted = self._wanted(seen := self._ray.look())
                    is_news = wanted != earlier or time.monotonic() > asked_at + QUEUE_SECONDS
                    if is_news and (wanted or self._coming):
                        asked_at = time.monotonic()
                        self._scale(self._ray.address, wanted, seen.jobs)
                    earlier = wanted
        if self._signal:
            self._let_workers_save()
        if not self._ended.is_set():
            os.kill(os.getpid(), signal.SIGINT)

    def _wanted(self, seen: Look) -> int:
        """How many more jobs would hold all that waits."""
        nodes = self._file.nodes
        return math.ceil(
            sum(1 / max(1, one.room(nodes.cpus, nodes.gpus)) for one in seen.waiting) - 1e-9
        )

    def _scale(self, address: str, wanted: int, joined: set[str]) -> None:
        jobs = slurm.queued(self._name)
        ids = {job.id for job in jobs}
        gone = self._coming - ids - joined
        failed = (
            {job.id for job in slurm.queued(self._name, "FAILED,OUT_OF_MEMORY")} if gone else ()
        )
        self._false_starts = (
            0 if self._coming & joined else self._false_starts + len(gone.intersection(failed))
        )
        self._coming = (self._coming & ids) - joined
        if self._false_starts >= MOST_FALSE_STARTS:
            self._failure = f"Slurm's workers end before they join. {last_words(self._launch)}"
            return
        spare = [job for job in jobs if job.state == "PENDING"][::-1][
            : max(0, len(self._coming) - wanted)
        ]
        slurm.cancel(spare, "--state=PENDING")
        nodes, options = self._file.nodes, self._file.worker | job_options(self._launch, self._name)
        arguments = [address, f"{nodes.cpus:g}", f"{nodes.gpus:g}", self._name]
        for _ in range(min(wanted - len(self._coming), nodes.most - len(jobs))):
            try:
                self._coming.add(
                    self._file.submit(options, WORKER, arguments, self._order.environment)
                )
            except slurm.SlurmError as error:
                self._watcher.notice(f"Slurm takes no more workers for now: {error}")
                self._pause(6 * QUEUE_SECONDS)
                return

    def _let_workers_save(self) -> None:
        """After a SIGTERM there may be only seconds, so the next head is submitted first."""
        with suppress(slurm.SlurmError):
            if self._signal == signal.SIGTERM:
                self._hand_on()
            slurm.cancel(jobs := slurm.queued(self._name), "--state=PENDING")
            slurm.cancel(
                [job for job in jobs if job.state == "RUNNING"], "--batch", "--signal=USR1"
            )
            limit = min(slurm.WARNING_SECONDS, slurm.seconds_of(self._file.head.get("time")) / 4)
            deadline = time.monotonic() + limit / 2
            while slurm.queued(self._name) and time.monotonic() < deadline:
                if self._signal == signal.SIGTERM:
                    self._hand_on()
                self._listen()
            slurm.cancel(slurm.queued(self._name))
            self._hand_on()

    def _hand_on(self) -> None:
        heads = [
            job for job in slurm.queued(self._launch.job_name) if job.name == self._launch.job_name
        ]
        if not (self._launch.is_stopped or any(job.id != self._id for job in heads)):
            self._watcher.notice("The head's job is ending. The sweep goes on in a new one.")
            submit_head(self._launch, self._order, after=self._id)
