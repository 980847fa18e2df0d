"""A trial with several workers, under Ray Train."""

import socket
import tempfile
import uuid

import ray.train
import ray.train.torch
import torch.distributed as dist

from engine.runtime.execute import Placement, execute
from engine.runtime.failures import failure, lost_a_peer
from engine.runtime.task import Job, Outcomes, Setting
from engine.store import Failure, Result


class _Ended(Exception):
    """Ends the whole group from one worker, while the others may be waiting for it."""

    def __init__(self, outcome: Result | Failure) -> None:
        super().__init__(outcome)
        self.outcome = outcome


def train_on_workers(job: Job, setting: Setting, workers: int) -> Outcomes:
    """Checkpoints and results go straight to the store, so Ray Train's storage stays empty."""
    resources = {"CPU": setting.cpus} | ({"GPU": setting.gpus} if setting.gpus else {})
    with tempfile.TemporaryDirectory(prefix="engine-train-") as folder:
        trainer = ray.train.torch.TorchTrainer(
            _work,  # type: ignore[arg-type]  # Ray's annotations are of its older Train
            train_loop_config={"job": job, "setting": setting},
            torch_config=ray.train.torch.TorchConfig(backend="nccl" if setting.gpus else "gloo"),
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers, use_gpu=bool(setting.gpus), resources_per_worker=resources
            ),
            run_config=ray.train.RunConfig(name=uuid.uuid4().hex, storage_path=folder),
        )
        try:
            return dict(trainer.fit().return_value)  # type: ignore[attr-defined]
        except ray.train.TrainingFailedError as error:
            return {job.key: _outcome(error)}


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
    placement = Placement(
        "ray_train", dist.get_rank(), dist.get_world_size(), device, hosts, loaded=dist.barrier
    )
    outcomes = execute([config["job"]], config["setting"], placement)
    for outcome in outcomes.values():
        if isinstance(outcome, Failure) or outcome.pruned:
            raise _Ended(outcome)
    return outcomes
