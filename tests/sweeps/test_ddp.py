"""Trials with two workers, on real Ray Train and inline."""

import os
import signal
from pathlib import Path

import pytest
import torch

from engine.store import Store
from engine.store.sweeps import load_snapshot
from engine.store.trials import read_weights
from tests.driver import drive, journal, with_toy
from tests.mirrored import runs_of, sync
from tests.processes import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(params=["ray_train", "inline"])
def launcher(request):
    return request.param


def sweep(project, spec, launcher):
    """Its counts."""
    if launcher == "ray_train":
        return project.sweep(spec)
    return vars(drive(spec, cpus=2).counts)


BOTH_PAPERS = """
config: {precision: fp64, epochs: 1}
variants:
  JoCoT:
    method: jocot
    teachers: [jocor]
    hidden: [8]
    batch_size: 1067  # the last batch has a few rows
    epochs: 3
    lr: 1e-2
    noise.rate: 0.3
  SPUE-Net:
    method: spue_net
    data: {format: synthetic, people: 6}
    backbone: test_resnet
    pretrained: false
    image_size: [32, 16]
    head_width: 8
    batch_size: 5
    expansion_rate: 0.5
resources: {workers: 2, gpus: 0}
"""


def tensors(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in tensors(part)]
    return [value] if isinstance(value, torch.Tensor) else []


def test_two_workers_give_one_workers_weights(project, database, launcher):
    spec = project.write("spec.yaml", BOTH_PAPERS)
    assert sweep(project, spec, launcher)["trained"] == 4
    alone = drive(spec, "alone", sets=["resources.workers=1"]).snapshot
    for key, result in load_snapshot(Store("runs"), "spec").results.items():
        assert result.metrics == pytest.approx(alone.results[key].metrics, abs=1e-6)
    for cell in alone.sweep.cells:
        two, one = (
            tensors(read_weights(store, load_snapshot(store, "spec").results[cell.keys[0]]))
            for store in (Store("runs"), Store("alone"))
        )
        assert two
        torch.testing.assert_close(two, one, atol=1e-6, rtol=0)
    assert launcher == "ray_train" or sync() == []
    seen = {
        (run.data.tags["launcher"], run.data.tags["world_size"]) for run in runs_of("spec", "final")
    }
    assert seen == {(launcher, "2")}


OWN = """
import torch
import torch.distributed as dist
import toy

class Config(toy.Config):
    failing_rank: int = -1

def train(config: Config, run):
    toy.note("start", run.rank, config.x, run.step, toy.os.getpid())
    for epoch in range(run.step, config.epochs):
        if run.rank == config.failing_rank:
            raise RuntimeError(f"rank {run.rank} broke")
        ranks = torch.ones(())
        dist.all_reduce(ranks)
        toy.step(config, run, epoch, bonus=ranks.item())
"""


def test_a_dead_rank_resumes_and_a_raising_rank_fails_its_trial(project, database, launcher):
    project.write("own.py", OWN)
    spec = with_toy(
        project,
        """
        method: own.py:train
        variants:
          Killed: {x: 0.1, epochs: 10, pause: 0.5, stateful: true}
          Raises: {failing_rank: 1}
        resources: {workers: 2, gpus: 0}
        """,
    )
    flags = ["--inline"] if launcher == "inline" else []
    driver = project.start("sweep", spec, *flags, env={"ENGINE_CHECKPOINT_SECONDS": "0"})
    wait_until(lambda: list(Path("runs/trials").glob("*/checkpoint.pt")), driver)
    os.kill(
        next(int(pid) for rank, x, _, pid in journal(project) if (rank, x) == ("1", "0.1")),
        signal.SIGKILL,
    )
    stderr = driver.communicate()[1]
    assert driver.returncode == 1
    assert "1 trained, 0 reused, 1 failed" in stderr
    assert "RuntimeError: rank 1 broke" in stderr
    steps = [int(step) for _, x, step, _ in journal(project) if x == "0.1"]
    assert steps[:2] == [0, 0]
    assert steps[2] == steps[3] > 0
    (result,) = load_snapshot(Store("runs"), "spec").results.values()
    assert (result.steps, round(result.metrics["val_score"], 2)) == (10, 2.84)


def test_a_search_runs_on_two_workers_and_a_pruned_trial_frees_them(project, database, launcher):
    project.write("own.py", OWN)
    text = """
        method: own.py:train
        config: {epochs: 20, best_x: 0.1}
        search: {space: {x: CHOICES}, batch: 1, sampler: random, pruner: median}
        resources: {workers: 2, gpus: 0}
        """
    # Random suggestions come in an order that depends only on how many choices there are.
    order = drive(
        with_toy(
            project,
            "{method: toy.py:train, search: {space: {y: [0, 1, 2, 3]}, batch: 1, sampler: random}}",
        ),
        "order",
    )
    last = order.snapshot.sweep.cells[0].search.suggestions[-1].params["y"]
    choices = [0.1, 0.11, 0.12]
    choices.insert(last, 1.0)
    counts = sweep(project, with_toy(project, text.replace("CHOICES", str(choices))), launcher)
    assert (counts["trained"], counts["pruned"]) == (5, 1)
    snapshot = load_snapshot(Store("runs"), "spec")
    assert snapshot.sweep.cells[0].params == {"x": 0.1}
    assert [r.placement["world_size"] for r in snapshot.pruned.values()] == [2]
