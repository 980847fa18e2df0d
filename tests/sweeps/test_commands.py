"""The `engine` command as a user runs it, on real Ray and MLflow."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

import engine
from engine.store import Store
from engine.store.sweeps import load_snapshot
from tests.driver import drive, journal, small_machine, with_toy
from tests.mirrored import assert_mirrors, runs_of

LEAKY = """
import engine
import toy

SEEN = []

class Config(engine.Config):
    pass

def train(config: Config, run):
    print("a trial's own words")
    toy.note("parent", toy.os.getppid())
    SEEN.append(run.seed)
    toy.LEAK = getattr(toy, "LEAK", 0) + 1
    run.report({"test_seen": len(SEEN) + toy.LEAK})
"""


def test_a_sweep_trains_once_and_mirrors(project, database):
    project.write("leaky.py", LEAKY)
    with_toy(
        project,
        """
        method: toy.py:student
        variants:
          Student: {}
          Stacked: {method: toy.py:train, stack: true}
          Isolated: {method: leaky.py:train}
        seeds: 4
        """,
    )
    first = project.run("sweep", "spec.yaml")
    assert first.stderr.startswith(
        f"spec runs on this machine and stores in {Path('runs').absolute()}"
    )
    assert "16 trained, 0 reused" in first.stderr
    assert "own words" not in first.stderr + first.stdout
    *tables, _ = first.stdout.split("\n\n")
    assert tables and {*tables} < {*project.invoke("report", "spec").stdout.split("\n\n")}
    assert len({pid for *_, pid in journal(project)}) < len(journal(project))
    assert len({pid for (pid,) in journal(project, "parent")}) in (1, 2)  # actors are reused
    (isolated,) = (row for row in project.report("spec.yaml") if row["variant"] == "Isolated")
    assert isolated["values"] == [2, 2, 2, 2]
    assert_mirrors(load_snapshot(Store("runs"), "spec"))
    tags = runs_of("spec", "final")[0].data.tags
    assert (tags["launcher"], tags["world_size"]) == ("ray_tune", "1")
    assert "spec: 16 done" in project.invoke("status").stdout

    script = "import sys; sys.modules['ray'] = None; from engine.cli import main; main()"
    words = [sys.executable, "-P", "-c", script, "sweep", "spec.yaml", "--json"]
    again = json.loads(subprocess.check_output(words))
    counts = [again[name] for name in ("cells", "trials", "reused", "trained", "failed")]
    assert counts == [3, 16, 16, 0, 0]
    with small_machine():
        assert engine.sweep("spec.yaml") == engine.report("spec")


@pytest.mark.slow
def test_debug_trains_one_trial_and_raises_its_error(project):
    with_toy(project, "{method: toy.py:student, config: {fault: raise}}")
    assert "1 trained" in project.invoke("sweep", "spec.yaml", "--debug").stderr
    assert [line[:4] for line in journal(project)] == [["train", "0.5", "0", "0"]]
    project.write("broken", "")
    with pytest.raises(RuntimeError) as raised:
        project.invoke("sweep", "spec.yaml", "--debug")
    assert f'"{project.folder}/toy.py", line' in raised.value.__notes__[0]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("method: jocot\nconfig: {noise.rat: 0.2}", ["spec.yaml:2", "'noise.rate'"]),
        ("method: pl", ["spec.yaml:1", "data/Market-1501-v15.09.15", "--profile demo"]),
        (
            "method: pl\nconfig:\n  data.format: synthetic\n  backbone: resnet34.a3_in1k",
            ["spec.yaml:4", "pretrained"],
        ),
        ("method: toy.py:train\nresources: {cpus: 4096}", ["spec.yaml:2", "4096 CPUs"]),
    ],
)
def test_bad_input_is_exit_2_and_stores_nothing(project, spec, words):
    with_toy(project, spec)
    assert_refused(project.invoke("sweep", "spec.yaml", "--inline", code=2), words)


@pytest.mark.slow
def test_what_rays_nodes_cannot_hold_is_exit_2_and_stores_nothing(project):
    with_toy(project, "method: toy.py:train\nresources: {cpus: 4096}")
    assert_refused(project.run("sweep", "spec.yaml", code=2), ["spec.yaml:2", "4096 CPUs"])


def assert_refused(refusal, words):
    assert [word for word in words if word not in refusal.stderr] == []
    assert "Traceback" not in refusal.stderr
    assert refusal.stdout == ""
    assert not {"trials", "sweeps"} & {path.name for path in Path().glob("runs/*")}


def test_a_dry_run_counts_and_writes_nothing(project):
    with_toy(project, "{method: toy.py:student, grid: {x: [0, 1]}, seeds: 3}")
    plan = json.loads(
        project.invoke("sweep", "spec.yaml", "--dry-run", "--where", "x=1", "--json").stdout
    )
    assert [plan[name] for name in ("cells", "trials", "reused", "trained")] == [1, 6, 0, 0]
    assert not Path("runs").exists()


def test_another_owners_sweep_name_is_refused(project):
    drive(with_toy(project, "method: toy.py:train"))
    refusal = project.invoke("sweep", "spec.yaml", code=2, env={"ENGINE_OWNER": "another"})
    assert "--set name=" in refusal.stderr


@pytest.mark.slow
def test_ui_fills_a_new_database_and_serves_it(project):
    snapshot = drive(with_toy(project, "{method: toy.py:train, seeds: 2}")).snapshot
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "--port" in project.invoke("ui", "--port", port, code=2).stderr
    server = project.start("ui", "--port", port, stderr=None)
    try:
        address = server.stdout.readline().strip()
        answer, deadline = b"", time.monotonic() + 300
        while not answer and server.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                query = "api/2.0/mlflow/experiments/get-by-name?experiment_name=spec"
                answer = urllib.request.urlopen(f"{address}/{query}").read()
            time.sleep(0.5)
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.communicate()
    assert b"engine.report" in answer
    assert_mirrors(snapshot)
