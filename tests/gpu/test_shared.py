"""A machine whose GPUs others use too. `nvml/pynvml.py` stands in for the driver."""

import os
import sys
import time
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from engine.driver.gpus import await_gpus
from engine.driver.request import Request
from engine.driver.sweep import run_sweep
from engine.driver.watcher import Watcher
from engine.method import InputError
from engine.schedule import gpu_pool
from engine.schedule.capacity import Capacity, NodeType, capacity_of
from engine.schedule.queue import Task
from engine.spec.resources import Resources
from engine.store import Result, Store
from engine.store.sweeps import load_snapshot
from engine.worker import nvml
from engine.worker.devices import Gpus
from engine.worker.failures import failure
from tests.conftest import ROOT
from tests.driver import drive
from tests.gpu.nvml import pynvml

GIB = 2**30
TRIAL = """
import os, sys, time
from pathlib import Path

def hold(gib, pair):
    name = os.environ["CUDA_VISIBLE_DEVICES"]
    gpu = Path(os.environ["TEST_GPUS"], f"GPU-{name}")
    (gpu / f"{os.getpid()}={gib}").touch()
    meet(gpu.with_name(f"came-{pair}"), gib, pair)
    beside = [int(f.name.split("=")[1]) for f in gpu.iterdir() if lives(f.name.split("=")[0])]
    meet(gpu.with_name(f"saw-{pair}"), gib, pair)
    if not pair:  # until the driver has looked twice
        for _ in range(2):
            (looked := gpu.with_name("looked")).unlink(missing_ok=True)
            while not looked.exists():
                time.sleep(0.02)
    time.sleep(1.6)  # shorter trials would be given out several in a row
    if sum(beside) > 16:
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
    return {"gpu": int(name), "on_it": len(beside)}

def meet(folder, gib, pair):
    folder.mkdir(exist_ok=True)
    (folder / str(gib)).touch()
    while pair and len(os.listdir(folder)) < 2:
        time.sleep(0.02)

def lives(name):
    return not name.isdigit() or os.path.exists(f"/proc/{name}")

def train(gib: int = 1, pair: int = 0):
    return hold(gib, pair)

if __name__ == "__main__":
    print(*(f"{k}: {v}" for k, v in hold(*map(int, sys.argv[1:])).items()))
"""
VISIBLE = """
import os
def train():
    return {"visible": len(os.environ["CUDA_VISIBLE_DEVICES"].replace(",", ""))}
"""


@pytest.fixture
def gpus(tmp_path_factory, monkeypatch):
    """The folders of GPUs 0 and 1."""
    folder = tmp_path_factory.mktemp("gpus")
    for name in "01":
        (folder / f"GPU-{name}").mkdir()
    monkeypatch.setenv("TEST_GPUS", str(folder))
    monkeypatch.setattr(nvml, "pynvml", pynvml)
    monkeypatch.setattr(nvml, "has_driver", lambda: True)
    found = Gpus(["0", "1"], uuids=("GPU-0", "GPU-1"))
    monkeypatch.setattr("engine.driver.gpus.examine_gpus", lambda: found)
    return [folder / "GPU-0", folder / "GPU-1"]


class Pool(gpu_pool.GpuPool):
    """Its tasks are named by their one trial's key."""

    def __init__(self, most, names="0"):
        self.said = []
        super().__init__({name: f"GPU-{name}" for name in names}, most, self.said.append, set())

    def look(self):
        self._looked_at = float("-inf")
        super().look()

    def give(self, key, method="m", workers=1):
        recipe = SimpleNamespace(method=SimpleNamespace(reference=method))
        self.look()
        if task := self.place(Task([[SimpleNamespace(key=key, recipe=recipe)]], workers)):
            self.start(key, task)
        return task and (*task.gpus, task.gpu_share)

    def measure(self, gpu, *held):
        assert self.give("first") == ("0", 1)
        files = [gpu / f"first{number}={gib}" for number, gib in enumerate(held)]
        for file in files:
            file.touch()
        assert self.give("second") is None
        for file in files:
            file.unlink()
        self.end("first", {"first": Result.model_construct()})


@pytest.mark.parametrize(
    ("held", "processes"),
    [
        (["colleague=1"], 1),
        (["draws=5", "both=1"], 0),
        (["both=3"], 1),
        (["hidden=1"], 0),
        (["hidden=3"], 1),
    ],
)
def test_a_desktop_does_not_compute_and_an_unlisted_process_may(gpus, held, processes):
    for name in held:
        (gpus[0] / name).touch()
    assert nvml.usage_of("GPU-0").processes == processes


def test_a_gpu_is_found_by_its_uuid_and_a_mig_instance_by_its_own(gpus):
    for name in ("GPU-split", "MIG-a"):
        gpus[0].with_name(name).mkdir()
    asked = [("0", "1"), ("MIG-a", "split"), ("0", "a"), ("0", "split"), ("0", "gone")]
    assert [nvml.uuid_of(*names) for names in asked] == ["GPU-1", "MIG-a", "MIG-a", "", ""]


def test_a_busy_gpu_is_named_once_and_taken_when_it_is_free(gpus):
    (colleague := gpus[0] / "colleague=1").touch()
    pool = Pool(1, "01")
    assert pool.give("wide", workers=2) is None
    assert [pool.give("a"), pool.give("b")] == [("1", 1), None]
    assert pool.said == ["Somebody else computes on GPU 0. It is used once it is free."]
    assert pool.why_waiting(1) == ""
    assert pool.why_waiting(2) == "Waiting for 2 free GPUs: somebody else computes on GPU 0"
    colleague.unlink()
    assert pool.give("b") == ("0", 1)


@pytest.mark.parametrize(("held", "most", "fit"), [([4], 8, 3), ([2, 2], 8, 3), ([1], 2, 2)])
def test_as_many_share_as_fit_and_have_cores(gpus, held, most, fit):
    pool = Pool(most)
    pool.measure(gpus[0], *held)
    assert [pool.give(str(n)) for n in range(fit + 1)] == [("0", 1 / fit)] * fit + [None]


def test_a_long_trial_is_measured_while_it_trains_but_not_for_another_method(gpus, monkeypatch):
    monkeypatch.setattr(gpu_pool, "MEASURE_SECONDS", -1)
    pool = Pool(8)
    assert [pool.give("a"), pool.give("b")] == [("0", 1), None]
    (gpus[0] / "a=7").touch()
    assert [pool.give("c", "other"), pool.give("b")] == [None, ("0", 0.5)]


def test_a_shared_gpu_gets_no_more_trials_once_somebody_else_comes(gpus):
    pool = Pool(8)
    pool.measure(gpus[0], 1)
    assert pool.give("a")
    for name in ("a=1", "colleague=1"):
        (gpus[0] / name).touch()
    assert (pool.give("b"), pool.said) == (None, [])
    (gpus[0] / "a=1").unlink()
    pool.end("a", {})
    assert pool.give("b") is None
    assert pool.why_waiting(1) == "Waiting for a free GPU: somebody else computes on GPU 0"


def test_only_a_lack_of_memory_beside_others_is_tried_again(gpus):
    pool, full, other = Pool(8), failure("CUBLAS_STATUS_ALLOC_FAILED"), failure("KeyError: 1")
    pool.measure(gpus[0], 1)
    assert pool.give("a") and pool.give("b")
    assert pool.end("a", {"a": full}) == {}
    assert pool.give("a") is None
    assert pool.end("b", {"b": other}) == {"b": other}
    assert [pool.give("a"), pool.give("c")] == [("0", 1), None]
    assert pool.end("a", {"a": full}) == {"a": full}


def test_a_notebook_does_not_wait_for_itself(gpus):
    (gpus[0] / "notebook=1").touch()
    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        device_count=lambda: 2,
        max_memory_reserved=lambda index: index * GIB,
        get_device_properties=lambda index: SimpleNamespace(uuid=1 - index),
    )
    with patch.dict(sys.modules, torch=SimpleNamespace(cuda=cuda)):
        assert Pool(1).give("a") == ("0", 1)


def test_a_lone_worker_waits_for_a_free_gpu(gpus, monkeypatch):
    monkeypatch.setattr("engine.driver.gpus._WAIT_SECONDS", 0.05)
    for gpu in gpus:
        (gpu / "colleague=1").touch()
    causes = []

    def waiting(why):
        causes.append(why)
        (gpus[1] / "colleague=1").unlink(missing_ok=True)

    assert await_gpus(Resources(), Capacity(1, 1, 1), print, waiting) == ["1"]
    assert causes[0] == "Waiting for a free GPU: somebody else computes on GPU 0, 1"


@pytest.mark.parametrize(
    ("node", "cpus", "capacity"),
    [((16, 2), "auto", (16, 1, 1 / 8)), ((16, 3), 4, (4, 4, 0.5)), ((4, 0), "auto", (4, 1, 0))],
)
def test_cores_limit_sharing(node, cpus, capacity):
    assert capacity_of([NodeType("n", *node)], Resources(gpus="share", cpus=cpus)) == capacity


def test_sharing_is_refused_for_several_workers_and_on_a_cluster(project):
    with pytest.raises(ValueError, match="2 workers cannot share GPUs"):
        Resources(gpus="share", workers=2)
    project.write("m.py", VISIBLE)
    spec = project.write("spec.yaml", "method: m.py:train\nresources: {gpus: share}")
    with pytest.raises(InputError, match=r"spec.yaml:2.*On a cluster, give each trial a fraction"):
        run_sweep(Request(spec, storage="runs", address="unused"), Watcher())


@pytest.mark.parametrize("debug", [False, True])
def test_zero_gpus_hides_them_all_and_retrains_nothing(project, monkeypatch, debug):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    project.write("m.py", VISIBLE)
    spec = project.write("spec.yaml", "method: m.py:train\nresources: {gpus: 0}")
    with patch("engine.driver.launch.examine_gpus", return_value=Gpus([])):
        assert drive(spec, sets=["resources.gpus=auto"]).counts.trained == 1
    driven = drive(spec, sets=["seeds=2"], debug=debug)
    assert (driven.counts.reused, *driven.values("visible").values()) == (1, [2, 0])


def machine(visible):
    path = f"{ROOT}/tests/gpu/logical:{ROOT}/tests/gpu/nvml:{ROOT}"
    resources = f'{{"CPU": 2, "GPU": {len(visible.split(","))}}}'
    return {
        "PYTHONPATH": path,
        "CUDA_VISIBLE_DEVICES": visible,
        "RAY_OVERRIDE_RESOURCES": resources,
    }


def stored(metric):
    snapshot = load_snapshot(Store("runs"), "spec")
    assert not snapshot.failures
    return [snapshot.results[key].metrics[metric] for c in snapshot.sweep.cells for key in c.keys]


LAUNCHERS = pytest.mark.parametrize("launcher", ["--inline", "--local"])


@pytest.mark.slow
@LAUNCHERS
def test_a_sweep_waits_for_colleagues_and_takes_the_gpu_that_they_leave(
    project, database, gpus, launcher
):
    for gpu in gpus:
        (gpu / "colleague=1").touch()
    project.write("m.py", TRIAL)
    project.write("spec.yaml", "{method: 'm.py:train', seeds: 2}")
    # An operation on GPU 0 would fail, and so be seen.
    with project.start(
        "sweep", "spec.yaml", launcher, env=machine("0,1") | {"BROKEN_GPUS": "0"}
    ) as sweep:
        try:
            said = ""
            while "Waiting for a free GPU" not in said:
                said += (line := sweep.stderr.readline())
                assert line, said
            while "somebody else" not in (status := project.invoke("status", "spec").stdout):
                time.sleep(0.1)
            (gpus[1] / "colleague=1").unlink()
            said += sweep.communicate(timeout=300)[1]
        finally:
            sweep.kill()
    assert "2 waiting. Waiting for a free GPU: somebody else computes on GPU 0, 1" in status
    assert (sweep.returncode, said.count("computes on GPU 0"), "CUDA" in said) == (0, 1, False)
    assert (stored("gpu"), stored("on_it")) == ([1, 1], [1, 1])


@pytest.mark.slow
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="two trials need two cores")
@pytest.mark.parametrize(
    ("launcher", "method"),
    [("--inline", "command: python m.py {gib} {pair}"), ("--local", "method: m.py:train")],
)
def test_trials_share_a_gpu_and_those_too_large_go_again_alone(
    project, database, gpus, launcher, method
):
    # The first is measured. The others wait for each other in pairs, and the last is too large.
    sizes = "{A: {gib: 2, pair: 0}, B: {gib: 3, pair: 1}, C: {gib: 4, pair: 1}"
    sizes += ", D: {gib: 9, pair: 2}, E: {gib: 10, pair: 2}}"
    project.write("m.py", TRIAL)
    project.write("spec.yaml", f"{method}\nvariants: {sizes}\nresources: {{gpus: share}}")
    said = project.run("sweep", "spec.yaml", launcher, env=machine("0"), timeout=300).stderr
    assert said.count("is tried again alone") == 1
    assert stored("on_it") == [1, 2, 2, 1, 1]


@pytest.mark.slow
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="two workers need two cores")
@pytest.mark.parametrize(("asked", "seen"), [("auto", 12), ("0", 0)])
def test_several_workers_under_ray_see_only_their_own_gpus(project, database, gpus, asked, seen):
    gpus[0].with_name("GPU-2").mkdir()
    (gpus[0] / "colleague=1").touch()
    script = "import os\nprint('seen:', os.environ['CUDA_VISIBLE_DEVICES'].replace(',', '') or 0)"
    project.write("m.py", script)
    project.write("spec.yaml", f"command: python m.py\nresources: {{workers: 2, gpus: {asked}}}")
    project.run("sweep", "spec.yaml", env=machine("0,1,2"), timeout=400)
    assert stored("seen") == [seen]
