"""A trial with several workers, under Ray Train."""

import os
import socket
import tempfile
import uuid

import ray.train
import ray.train.torch
import torch
import torch.distributed as dist

from engine.store import Failure, Result
from engine.worker.execute import Placement, execute
from engine.worker.failures import failure, lost_a_peer
from engine.worker.task import Context, Outcomes, SentTrial


class _Ended(Exception):
    """Ends the whole group from one worker, while the others may be waiting for it."""

    def __init__(self, outcome: Result | Failure) -> None:
        super().__init__(outcome)
        self.outcome = outcome


def train_on_workers(trial: SentTrial, context: Context, workers: int) -> Outcomes:
    """Checkpoints and results go straight to the store, so Ray Train's storage stays empty."""
    resources = {"CPU": context.cpus} | ({"GPU": context.gpus} if context.gpus else {})
    with tempfile.TemporaryDirectory(prefix="engine-train-") as folder:
        trainer = ray.train.torch.TorchTrainer(
            _work,  # type: ignore[arg-type]  # Ray's annotations are of its older Train
            train_loop_config={"trial": trial, "context": context},
            torch_config=ray.train.torch.TorchConfig(backend="nccl" if context.gpus else "gloo"),
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers, use_gpu=bool(context.gpus), resources_per_worker=resources
            ),
            run_config=ray.train.RunConfig(name=uuid.uuid4().hex, storage_path=folder),
        )
        try:
            return dict(trainer.fit().return_value)  # type: ignore[attr-defined]
        except ray.train.TrainingFailedError as error:
            return {trial.key: _outcome(error)}


def _outcome(error: Exception) -> Result | Failure:
    for cause in getattr(error, "worker_failures", {}).values():
        if isinstance(cause, _Ended):
            outcome = cause.outcome
            if isinstance(outcome, Result) or not lost_a_peer(outcome):
                return outcome
    return failure("one of its workers died", str(error), kind="death")


def _work(config: dict) -> Outcomes:
    hosts = [""] * dist.get_world_size()
    dist.all_gather_object(hosts, socket.gethostname())
    device = str(ray.train.torch.get_device())
    placement = Placement("ray_train", dist.get_rank(), dist.get_world_size(), device, hosts)
    context: Context = config["context"]
    os.environ.update(context.variables() | context.secrets)
    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    outcomes, cause = execute([config["trial"]], context, placement)
    for outcome in [cause] if cause else outcomes.values():
        if isinstance(outcome, Failure) or outcome.pruned:
            raise _Ended(outcome)
    return outcomes
