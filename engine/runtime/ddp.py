"""A trial with several workers, under Ray Train."""

import socket
import tempfile
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

import ray.train
import ray.train.torch
import torch.distributed as dist

from engine.method.shipped import enter_shipment
from engine.runtime.private import found_no_room
from engine.store import Failure, Result
from engine.worker.devices import gpu_refusal
from engine.worker.failures import failure, lost_a_peer, without
from engine.worker.slot import Slot
from engine.worker.task import Outcomes, Placement, SentTask

T = TypeVar("T")

_meeting: list[Any] = []
"""Where the ranks meet. It outlasts the first one's trial, which may end before the others'."""


class Refused(Exception):
    """A worker's node cannot train anything. Its text says why."""


class _Ended(Exception):
    """Ends the whole group from one worker, while the others may be waiting for it."""

    def __init__(self, outcome: Result | Failure) -> None:
        super().__init__(outcome)
        self.outcome = outcome


def in_background(function: Callable[[], T]) -> Future[T]:
    """Unlike an executor's thread, this one does not keep its process from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def train_on_workers(
    task: SentTask, actor: Any, *, on_one_node: bool, examines_gpus: bool
) -> Outcomes:
    """No outcome if the workers found no room, so that the trial is dealt out again.

    Checkpoints and results go straight to the store, so Ray Train's storage stays empty.
    """
    context = task.context
    gpus = 0 if task.gpus else context.gpus
    resources = {"CPU": context.cpus} | ({"GPU": gpus} if gpus else {})
    # Ray Train logs its `train_loop_config`, and sends the function through Ray's memory.
    work = partial(_work, task, examines_gpus, actor)
    with tempfile.TemporaryDirectory(prefix="engine-train-") as folder:
        trainer = ray.train.torch.TorchTrainer(
            lambda: work(),  # type: ignore[arg-type]  # Ray's annotations are of its older Train
            torch_config=ray.train.torch.TorchConfig(backend="gloo"),  # trials make their own
            scaling_config=ray.train.ScalingConfig(
                num_workers=task.workers,
                use_gpu=bool(gpus),
                resources_per_worker=resources,
                placement_strategy="STRICT_PACK" if on_one_node else "PACK",
            ),
            run_config=ray.train.RunConfig(
                name=uuid.uuid4().hex,
                storage_path=folder,
                # The dispatcher tries again, on what there is by then.
                failure_config=ray.train.FailureConfig(  # type: ignore[call-arg]
                    controller_failure_limit=0, max_preemption_failures=0
                ),
            ),
        )
        try:
            return dict(trainer.fit().return_value)  # type: ignore[attr-defined]
        except ray.train.TrainingFailedError as error:
            if found_no_room(error):
                return {}
            outcome = _outcome(error)
    if isinstance(outcome, Failure):
        outcome = without(context.secrets, outcome)
    return {task.packs[0][0].key: outcome}


def _outcome(error: Exception) -> Result | Failure:
    for cause in getattr(error, "worker_failures", {}).values():
        if isinstance(cause, Refused):
            raise cause
        if isinstance(cause, _Ended):
            outcome = cause.outcome
            if isinstance(outcome, Result) or not lost_a_peer(outcome):
                return outcome
    return failure("one of its workers died", str(error), kind="death")


def _work(task: SentTask, examines_gpus: bool, actor: Any) -> Outcomes:
    context, device = task.context, ray.train.torch.get_device()
    if examines_gpus and ray.train.get_context().get_local_rank() == 0 and (why := gpu_refusal()):
        raise Refused(f"on {socket.gethostname()}, {why}")
    places: list[Any] = [None] * task.workers
    address, rank = ray.util.get_node_ip_address(), dist.get_rank()
    if rank == 0:
        _meeting[:] = [dist.TCPStore(address, 0, is_master=True, wait_for_workers=False)]
    meeting = f"tcp://{address}:{_meeting[0].port}" if rank == 0 else None
    here = socket.gethostname(), ray.get_runtime_context().get_node_id(), meeting
    dist.all_gather_object(places, here)
    hosts, nodes, meetings = map(list, zip(*places, strict=True))
    if rank == 0:
        actor.placed_on.remote(nodes)
    own = f"cuda:{rank}" if task.gpus else str(device)
    placement = Placement("ray_train", rank, task.workers, own, hosts, meetings[0], task.gpus)
    enter_shipment()
    with closing(Slot()) as slot:
        outcomes = slot.train(task.packs[0], context, placement)
    for outcome in outcomes.values():
        if isinstance(outcome, Failure) or outcome.pruned:
            raise _Ended(outcome)
    return outcomes
