"""Sweeps on this machine's GPUs, which are logical ones: see `logical/sitecustomize.py`."""

import re
import subprocess
from functools import cache

import pytest

from engine.store import Store
from engine.store.sweeps import load_snapshot
from engine.worker import devices
from tests.conftest import ROOT
from tests.driver import with_toy

LOGICAL = {"PYTHONPATH": f"{ROOT}/tests/gpu/logical:{ROOT}"}
LABEL_OUT_OF_RANGE = """
import os, torch, engine

class Config(engine.Config):
    reuse_process = True
    case: int = 0

def train(config: Config, run):
    from tests.gpu import standin
    if not hasattr(standin, "installed"):
        standin.installed = standin.install()
    labels = torch.tensor([7 if config.case == 1 else 0]).to(run.device)
    loss = torch.nn.functional.cross_entropy(torch.zeros(1, 3, device=run.device), labels)
    gpu = int(os.environ["CUDA_VISIBLE_DEVICES"])
    run.report({"loss": loss, "gpu": gpu, "threads": int(os.environ["OMP_NUM_THREADS"])})
"""


def test_nothing_is_started_where_nothing_suggests_a_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delattr(subprocess, "run")
    assert devices.examine_gpus() == devices.Gpus([])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(devices, "_installed", lambda: 0)
    assert devices.examine_gpus() == devices.Gpus([])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("capability", "broken", "bf16", "problem"),
    [("8.6", "", True, "^$"), ("7.5", "", False, "^$"), ("7.0", "0", False, "7.0.*7.5.*CUDA 12.6")],
)
def test_what_a_gpu_can_do_goes_by_its_age(monkeypatch, capability, broken, bf16, problem):
    gpus = {"CUDA_VISIBLE_DEVICES": "0", "GPU_CAPABILITY": capability, "BROKEN_GPUS": broken}
    for name, value in (LOGICAL | gpus).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(devices, "_examine", cache(devices._examine.__wrapped__))
    assert devices.has_bf16(on_gpu=True) == bf16
    assert re.search(problem, devices.examine_gpus().problem)


@pytest.mark.slow
def test_a_cuda_error_fails_one_trial_and_a_broken_gpu_is_left_out(project, database):
    project.write("m.py", LABEL_OUT_OF_RANGE)
    project.write("spec.yaml", "{method: m.py:train, grid: {case: [0, 1, 2, 3]}}")
    gpus = {"CUDA_VISIBLE_DEVICES": "0,1", "BROKEN_GPUS": "0"}
    env = LOGICAL | gpus | {"RAY_OVERRIDE_RESOURCES": '{"CPU": 3, "GPU": 1}'}
    said = project.run("sweep", "spec.yaml", code=1, env=env).stderr
    assert "too old), so trials use GPU 1 only" in said
    snapshot = load_snapshot(Store("runs"), "spec")
    assert ["device-side assert" in f.reason for f in snapshot.failures.values()] == [True]
    seen = [(r.metrics["gpu"], r.metrics["threads"]) for r in snapshot.results.values()]
    assert seen == [(1, 3)] * 3


@pytest.mark.slow
def test_a_gpu_that_only_ray_counts_gives_way_to_the_cpu(project, database):
    spec = with_toy(project, "method: toy.py:train")
    env = LOGICAL | {"BROKEN_GPUS": "0", "RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'}
    assert "too old), so trials use the CPU" in project.run("sweep", spec, env=env).stderr
    (result,) = load_snapshot(Store("runs"), "spec").results.values()
    assert (result.placement["device"], result.placement["gpus"]) == ("cpu", 0)
