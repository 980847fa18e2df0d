"""`--inline`: the dispatcher's tasks on this machine, without Ray."""

import math
import socket
import tempfile
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

from engine.schedule.capacity import NodeType
from engine.schedule.cores import usable_cores
from engine.schedule.dispatch import Dispatcher
from engine.store import Failure
from engine.worker.devices import usable_gpus
from engine.worker.execute import Placement
from engine.worker.failures import failure, lost_a_peer
from engine.worker.slot import Slot
from engine.worker.task import Outcomes, SentTask

_CAUSE_SECONDS = 10
"""Once a rank has lost a peer, how long the others have to say why."""

_idle: list[Slot] = []
"""Their warm processes serve this process's next sweep too, as in a notebook."""


def this_machine(with_gpus: bool) -> NodeType:
    cpus = usable_cores()
    return NodeType(socket.gethostname(), cpus, len(usable_gpus()) if with_gpus else 0)


def run_inline(dispatcher: Dispatcher, log_file: Path) -> None:
    """Returns when nothing is left to train."""
    capacity = dispatcher.capacity
    log_file.parent.mkdir(parents=True, exist_ok=True)
    slots = [_idle.pop(0) if _idle else Slot() for _ in range(capacity.slots)]
    gpus = usable_gpus() if capacity.gpus else []
    each = math.ceil(capacity.gpus)
    for index, slot in enumerate(slots):
        slot.log_file = log_file
        visible = [gpus[(index * each + n) % len(gpus)] for n in range(each if gpus else 0)]
        slot.variables = {"CUDA_VISIBLE_DEVICES": ",".join(visible)} if gpus else {}
    free, given = list(slots), 0
    running: dict[Future[Outcomes], tuple[str, list[Slot]]] = {}
    try:
        with ThreadPoolExecutor(capacity.slots) as threads:
            try:
                while not dispatcher.finished:
                    while task := dispatcher.next_task(name := str(given)):
                        own, free, given = free[: task.workers], free[task.workers :], given + 1
                        running[threads.submit(_train, task, own)] = name, own
                    never: Future[Outcomes] = Future()  # so that it pauses with nothing running too
                    for ended in wait([*running, never], 0.5, FIRST_COMPLETED).done:
                        name, own = running.pop(ended)
                        free[:0] = own
                        dispatcher.settle(name, ended.result())
                    dispatcher.tick()
            finally:
                for slot in slots:
                    slot.interrupt()
    finally:
        for slot in slots:
            slot.rest()
        _idle[:0] = slots


def _train(task: SentTask, slots: Sequence[Slot]) -> Outcomes:
    device = "cuda" if task.context.gpus else "cpu"
    if task.workers == 1:
        return slots[0].run(task, Placement("inline", device=device, gpus=task.gpus))
    (trial,) = task.packs[0]
    hosts = [socket.gethostname()] * task.workers
    outcome = None
    with (
        tempfile.TemporaryDirectory(prefix="engine-train-") as folder,
        ThreadPoolExecutor(task.workers) as threads,
    ):
        meeting = Path(folder, "ranks").as_uri()
        shared = Placement("inline", 0, len(slots), device, hosts, meeting)
        ranks = {
            threads.submit(
                slot.run, task, replace(shared, rank=rank, gpus=task.gpus[rank : rank + 1])
            )
            for rank, slot in enumerate(slots)
        }
        patience = None
        while ended := wait(ranks, patience, FIRST_COMPLETED).done:
            ranks -= ended
            for found in filter(None, (rank.result().get(trial.key) for rank in ended)):
                if isinstance(found, Failure) and lost_a_peer(found):
                    patience = _CAUSE_SECONDS
                    continue
                outcome = found
                if isinstance(found, Failure) or found.pruned:  # the others may be waiting for it
                    ranks = set()
                    break
        for slot in slots:
            slot.interrupt()
    for slot in slots:
        slot.rest()
    return {trial.key: outcome or failure("one of its workers died", kind="death")}
