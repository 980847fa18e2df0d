"""Sweeps under Ray's real autoscaler, from no workers, on nodes with two logical GPUs each."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from engine.api.status import status_of_store
from engine.driver.request import Request
from engine.driver.sweep import run_sweep
from engine.driver.watcher import Watcher
from engine.method import InputError
from engine.store import Store
from tests.driver import small_machine
from tests.sweeps.test_ranks import UNEVEN, failures

pytestmark = pytest.mark.slow

METHOD = """
import os, pathlib, subprocess, time, engine

class Config(engine.Config):
    case: str = ""
    cloud: str = ""
    width: int = 1

    def stack_key(self):
        return 1 if self.case == "stacks" else None

    def max_workers(self):
        return self.width

def train(config: Config, run):
    cloud = pathlib.Path(config.cloud)
    while config.case == "meets" and len(list(cloud.glob("met-*"))) < 2:
        (cloud / f"met-{os.environ['CLOUD_NODE']}").touch()
        time.sleep(0.2)
    if config.case == "hangs":
        subprocess.run(f"sleep 999 & echo $! >> {cloud}/children", shell=True)
        time.sleep(999)
    if config.case == "preempted" and run.step < 2:
        run.report({"threads": 0}, state={})
        time.sleep(1)
        (cloud / f"lose-{os.environ['CLOUD_NODE']}").touch()
        time.sleep(999)
    token = len(os.getenv("TOKEN", ""))
    run.report({"threads": int(os.environ["OMP_NUM_THREADS"]), "token": token})

def train_pack(configs, runs):
    for config, run in zip(configs, runs):
        train(config, run)

train.train_pack = train_pack
"""


class Listener(Watcher):
    def __init__(self, on_notice):
        super().__init__()
        self.on_notice, self.most_running = on_notice, 0

    def notice(self, text):
        self.on_notice(text)

    def progress(self, counts, running, *_):
        self.most_running = max(self.most_running, running)


def sweep(project, cluster, text, watcher=None, method=METHOD):
    project.write("m.py", method.replace("STARTS", str(project.folder / "starts")))
    cloud = f"config: {{cloud: {cluster.folder}}}\n" if method is METHOD else ""
    spec = project.write("spec.yaml", f"method: m.py:train\n{cloud}{text}")
    with small_machine():
        outcome = run_sweep(Request(spec, address=cluster.address), watcher or Watcher())
    return list(outcome.snapshot.results.values())


def status():
    return status_of_store(Store("runs"))


def test_a_zero_quota_is_named_and_given_up_on(project, cluster, monkeypatch):
    monkeypatch.setattr("engine.runtime.launches.PATIENCE_SECONDS", 3)
    cluster.empty()
    seen = []
    watcher = Listener(lambda text: "quota is" in text and seen.append(status()))
    with pytest.raises(InputError, match=r"gave up.*quota.*MaxSpotInstanceCountExceeded"):
        sweep(project, cluster, "seeds: 2", watcher)
    assert seen[0].startswith("spec: 2 waiting. Waiting for nodes with room for 2 × (3 CPUs")
    assert "quota is" in seen[0] and watcher.most_running == 0
    assert "gave up" in status() and "MaxSpotInstanceCountExceeded" in status()


def test_a_failed_setup_command_is_quoted(project, cluster, monkeypatch):
    monkeypatch.setattr("engine.runtime.launches.FAILED_SETUPS", 1)
    cluster.empty()
    (cluster.folder / "bad").touch()
    cluster.allow(1)
    try:
        with pytest.raises(InputError, match=r'setup commands failed, after printing "No such pa'):
            sweep(project, cluster, "seeds: 1")
    finally:
        (cluster.folder / "bad").unlink()


def test_a_late_node_with_a_broken_gpu_is_refused(project, cluster):
    cluster.empty()
    (cluster.folder / "broken").write_text("0,1")
    watcher = Listener(lambda text: "Waiting for nodes" in text and cluster.allow(1))
    try:
        with pytest.raises(InputError, match=r"CUDA does not work.*driver on your system is too"):
            sweep(project, cluster, "seeds: 1", watcher)
    finally:
        (cluster.folder / "broken").unlink()
        cluster.empty()


def test_a_pack_waits_whole_for_capacity_and_later_nodes_are_used(project, cluster):
    cluster.empty()
    cluster.allow(0, error="InsufficientInstanceCapacity")
    watcher = Listener(lambda text: "no capacity" in text and cluster.allow(1))
    results = sweep(project, cluster, "grid: {case: [stacks]}\nseeds: 16", watcher)
    assert [(r.placement["pack_size"], r.metrics["threads"]) for r in results] == [(16, 3)] * 16
    # These trials end only once two nodes have each begun one.
    watcher = Listener(lambda text: "quota is" in text and cluster.allow(2))
    assert len(sweep(project, cluster, "grid: {case: [meets]}\nseeds: 3", watcher)) == 3


def test_auto_widens_within_a_node_and_secrets_reach_no_file(project, cluster, monkeypatch):
    cluster.allow(2)
    secret = os.urandom(8).hex()
    monkeypatch.setenv("TOKEN", secret)
    monkeypatch.setattr("tempfile.tempdir", str(project.folder))
    monkeypatch.setattr(shutil, "rmtree", lambda *a, **k: None)  # Tune's files are kept
    text = "pass_env: [TOKEN]\nresources: {workers: auto}\ngrid: {width: [%d]}"
    results = [sweep(project, cluster, text % width)[0] for width in (1, 8)]
    assert [(r.placement["world_size"], r.placement["gpus"]) for r in results] == [(1, 1), (2, 1)]
    assert [r.metrics for r in results] == [{"threads": 3, "token": 16}] * 2
    files = [
        f for top in (project.folder, cluster.temporary) for f in top.rglob("*") if f.is_file()
    ]
    assert any(file.name == "tuner.pkl" for file in files)
    assert [file for file in files if secret.encode() in file.read_bytes()] == []


def test_ray_train_ends_a_trial_and_its_children_at_the_timeout(project, cluster):
    cluster.allow(2)
    sweep(project, cluster, "grid: {case: [hangs]}\nresources: {workers: 2, timeout: 10s}")
    assert list(failures().values()) == ["it was ended at resources.timeout, after 10 s."]
    children = [int(pid) for pid in (cluster.folder / "children").read_text().split()]
    alive = [p for p in psutil.process_iter() if p.pid in children and p.status() != "zombie"]
    assert (len(children), alive) == (2, [])


def test_ray_train_fails_uneven_ranks_once(project, cluster):
    cluster.allow(2)
    sweep(project, cluster, "grid: {case: [first]}\nresources: {workers: 2}", method=UNEVEN)
    assert "rank 1 returned while rank 0 waits" in "".join(failures().values())
    assert len(Path("starts").read_text().splitlines()) == 2


def test_a_node_lost_after_a_checkpoint_is_no_death(project, cluster, monkeypatch):
    # The latest death may count for a moment, until Ray has noticed that its node is gone.
    monkeypatch.setattr("engine.schedule.dispatch.MAX_DEATHS", 2)
    monkeypatch.setenv("ENGINE_CHECKPOINT_SECONDS", "0")
    cluster.allow(3)
    (result,) = sweep(project, cluster, "grid: {case: [preempted]}")
    assert result.steps == 3


def test_a_probe_measures_on_a_worker(project, cluster, monkeypatch):
    cluster.allow(2)
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    project.write("m.py", METHOD)
    request = Request(project.write("spec.yaml", "method: m.py:train"), address=cluster.address)
    outcome = run_sweep(replace(request, probe=True, dry_run=True), Watcher())
    assert "device-hours (logical)" in outcome.plan[-1] and not Path("runs").exists()
