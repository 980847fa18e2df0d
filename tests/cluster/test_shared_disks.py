"""Nodes that share a TMPDIR, and a store on a network disk."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from engine.method import shipped
from engine.store import Store
from engine.store.sweeps import load_snapshot
from tests.cluster.services import free_ports
from tests.conftest import clean_environment
from tests.disks import mounted
from tests.processes import wait_until

TRAIN = """
import os, sys, time
for epoch in range(3):
    print(f"val_acc: {float(sys.argv[1]) + epoch}")
while os.path.exists(os.environ.get("GATE", "")):
    time.sleep(0.1)
"""
SPEC = "command: python train.py {lr}\nconfig: {lr: 0.5}\nmaximize: val_acc\n"

# Only the head sees the store through bindfs. All of it ends with the namespace.
TWO_NODES = """
ip link set lo up
export TMPDIR=/dev/shm; mount -t tmpfs none $TMPDIR
(until : </dev/tcp/127.0.0.1/8265; do sleep 1; done 2>/dev/null
 exec ray start --block --address=127.0.0.1:6379 --num-cpus=1 >$TMPDIR/worker.log 2>&1) &
unshare --mount bash -c '
  bindfs -o negative_timeout=900,nonempty "$DISK" "$DISK" || exit
  ray start --block --head --num-cpus=0 --node-ip-address=127.0.0.1 >$TMPDIR/head.log 2>&1 &
  until grep -qs "Ray runtime started" $TMPDIR/worker.log; do sleep 1; done
  engine sweep spec.yaml --address http://127.0.0.1:8265 --storage "$DISK/runs"'
"""


def test_a_jobs_files_outlast_another_nodes_unpacking(tmp_path, monkeypatch):
    unpacked = tmp_path / "_ray_pkg_1"
    (files := unpacked / shipped.FOLDER).mkdir(parents=True)
    (files / "train.py").write_text("mine")
    index = {"home": "/", "links": {}, "import_roots": []}
    (unpacked / shipped.INDEX).write_text(json.dumps(index))
    monkeypatch.setenv("PYTHONPATH", str(unpacked))
    monkeypatch.setattr(shipped, "current_shipment", shipped.current_shipment.__wrapped__)
    monkeypatch.chdir(unpacked)
    shipped.enter_shipment()
    shutil.rmtree(unpacked)
    assert (Path.cwd() / shipped.FOLDER / "train.py").read_text() == "mine"
    assert shipped.locate(Path("/train.py")).read_text() == "mine"


@pytest.mark.slow
def test_two_nodes_share_a_tmpdir_and_the_head_remembers_misses(project, tmp_path_factory):
    if os.geteuid():
        pytest.skip("namespaces need root")
    with mounted(disk := tmp_path_factory.mktemp("disk"), tmp_path_factory.mktemp("trying")):
        pass
    project.write("train.py", TRAIN)
    search = "search: {space: {lr: {low: 0.1, high: 1.0}}, trials: 2, pruner: median}"
    project.write("spec.yaml", f"{SPEC}seeds: 2\n{search}")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    private = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    done = subprocess.run(
        [*private, "bash", "-c", TWO_NODES],
        env=clean_environment() | {"DISK": str(disk), "PATH": path},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr
    assert "4 trained, 0 reused" in done.stderr
    assert "` shows it in MLflow." in done.stderr
    results = load_snapshot(Store(str(disk / "runs")), "spec").results.values()
    assert [r.metrics["val_acc"] - r.config["lr"] for r in results] == pytest.approx([2] * 4)
    assert list((disk / "runs").glob("mlflow*")) == []


def ask(port, what, **body):
    url = f"http://127.0.0.1:{port}/api/2.0/mlflow/{what}"
    request = urllib.request.Request(
        url, json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(request, timeout=300) as answer:
        return json.load(answer)


@pytest.mark.slow
def test_ui_on_another_node_follows_a_sweep_and_keeps_notes(project, tmp_path_factory):
    disk, (port,) = tmp_path_factory.mktemp("disk"), free_ports(1)
    (gate := tmp_path_factory.mktemp("gate") / "shut").touch()
    project.write("train.py", TRAIN)
    project.write("spec.yaml", f"{SPEC}seeds: 1\nenv: {{GATE: {gate}}}")

    def trials():
        found = ask(port, "runs/search", experiment_ids=["1"], filter="tags.role = 'final'")
        return {run["info"]["run_id"]: run["info"]["status"] for run in found.get("runs", [])}

    with (
        mounted(disk, tmp_path_factory.mktemp("compute")) as compute,
        mounted(disk, tmp_path_factory.mktemp("login")) as login,
    ):
        started = [sweep := project.start("sweep", "spec.yaml", "--inline", "--storage", compute)]
        try:
            wait_until((disk / "sweeps/spec/sweep.json").exists, sweep)
            started += [ui := project.start("ui", "--no-open", "--port", port, "--storage", login)]
            assert ui.stdout.readline().strip() == f"http://127.0.0.1:{port}"
            wait_until(lambda: list(trials().values()) == ["RUNNING"], ui)
            gate.unlink()
            wait_until(lambda: list(trials().values()) == ["FINISHED"], ui)
            opened = [file.path for file in psutil.Process(ui.pid).open_files()]
            assert str(login / "mlflow.db") not in opened
            ask(port, "runs/set-tag", run_id=(run := next(iter(trials()))), key="mine", value="yes")
            ui.send_signal(signal.SIGHUP)
            ui.wait(120)
            assert sweep.wait(120) == 0
        finally:
            for process in started:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.communicate()
    with closing(sqlite3.connect(disk / "mlflow.db")) as database:
        query = "SELECT run_uuid, value FROM tags WHERE key = 'mine'"
        assert database.execute(query).fetchall() == [(run, "yes")]
    (log,) = disk.glob(f"mlflow-artifacts/*/{run}/artifacts/output.log")
    assert "val_acc: 2.5" in log.read_text()
