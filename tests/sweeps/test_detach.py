"""Leaving a sweep on this machine and coming back, and keeping to what the machine allots."""

import json
import math
import os
import signal
import threading

import pytest

from engine.cluster.file import read_cluster
from engine.cluster.launch import launches_of
from engine.cluster.slurm import seconds_of
from engine.method import InputError
from engine.schedule import cores
from engine.schedule.deaths import Deaths
from engine.store import Store
from tests.conftest import ROOT
from tests.processes import wait_until
from tests.trust.own import outside, scores, write_command

GATED = """
import os, sys, time
SCALE = 1
print("began", flush=True)
while True:
    try:
        os.statvfs("{gate}")  # which is no read
        break
    except OSError:
        time.sleep(0.1)
print("v:", SCALE * int(sys.argv[1]))
"""


@pytest.fixture
def gate(project):
    gate = outside(project) / "gate"
    spec = "grid: {x: [1, 2, 3]}\nconstants: [t.py]\nconfig: {SCALE: 10}"
    write_command(project, "python t.py {x}", GATED.format(gate=gate), spec)
    yield gate
    gate.touch()


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--inline", "--local"])
def test_a_detached_sweep_keeps_its_code_and_is_found_again(project, database, gate, flag):
    long = outside(project) / ("long" * 20)
    long.mkdir()
    sweep = ("sweep", "spec.yaml", flag)
    left = project.run(*sweep, "--detach", env={"TMPDIR": str(long)})
    assert "To train: 3" in left.stderr and "`engine wait spec" in left.stderr
    script = (project.folder / "t.py").read_text()
    project.write("t.py", "print('v: 0')")
    assert "It runs detached" in project.invoke("status", "spec").stdout
    wait_until(lambda: "began" in project.invoke("logs", "spec").stdout)
    assert "already running" in project.invoke(*sweep, "--detach").stderr
    assert "other than this" in project.invoke(*sweep, "--set", "seeds=2", code=2).stderr
    gate.touch()
    for _ in range(2):
        ended = json.loads(project.invoke("wait", "spec.yaml", "--json").stdout)
        assert [row["values"] for row in ended["table"]] == [[10], [20], [30]]
    project.write("t.py", script)
    assert "3 reused" in project.invoke(*sweep, "--detach").stderr
    assert "3 reused" in project.invoke("wait", "spec").stderr


@pytest.mark.slow
def test_a_sweep_that_follows_a_running_one_ends_with_the_table_of_todays_files(project, gate):
    sweep = ("sweep", "spec.yaml", "--inline")
    project.run(*sweep, "--detach")
    project.write("t.py", "SCALE = 1\nprint('v: 7')")
    (opener := threading.Timer(3, gate.touch)).start()
    ended = json.loads(project.invoke(*sweep, "--json").stdout)
    opener.join()
    assert [row["values"] for row in ended["table"]] == [[7]] * 3


@pytest.mark.slow
def test_a_detached_sweep_is_stopped_or_dies_and_wait_says_so(project, database, gate):
    sweep = ("sweep", "spec.yaml", "--inline", "--detach")
    project.run(*sweep)
    assert (
        "belongs to" in project.invoke("stop", "spec", env={"ENGINE_OWNER": "bob"}, code=2).stderr
    )
    project.invoke("stop", "spec")
    assert "was stopped" in project.invoke("wait", "spec", code=1).stderr
    project.run(*sweep)
    (launch,) = launches_of(Store("runs"), "spec")
    os.kill(launch.driver["pid"], signal.SIGKILL)
    assert "ended early" in project.invoke("wait", "spec", code=1).stderr
    gate.write_text("")
    project.write("t.py", "SCALE = 1\nraise SystemExit(3)")
    project.run(*sweep)
    assert "exit code 3" in project.invoke("wait", "spec", code=1).stderr


def test_what_cannot_run_is_refused_before_it_is_left(project, gate):
    words = "sweep", "spec.yaml", "--inline", "--detach", "--set", "resources.cpus=9999"
    assert "can hold 0" in project.invoke(*words, code=2).stderr
    assert not (project.folder / "runs").exists()


def test_a_trial_is_no_task_of_the_schedulers_job(project, monkeypatch):
    for name in ("SLURM_NTASKS", "SLURM_PROCID", "SLURM_JOB_ID", "PMI_RANK", "SLURM_TMPDIR"):
        monkeypatch.setenv(name, "1")
    write_command(project, "sh t.sh", "echo v: $(env | grep -cE '^(SLURM|PMI)_')")
    assert scores() == [1]


@pytest.mark.parametrize(
    ("groups", "files", "allotted", "usable"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000"}, "", 8),
        ("0::/a/b", {"a/b/cpu.max": "600000 100000", "a/cpu.max": "250000 100000"}, "", 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, "", 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, "3", 3),
    ],
)
def test_cores_follow_the_allocation(project, monkeypatch, groups, files, allotted, usable):
    for name, text in files.items():
        project.write(name, text)
    monkeypatch.setattr(cores, "_CGROUPS", project.folder)
    monkeypatch.setattr(cores, "_OWN_GROUPS", project.write("groups", groups))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", allotted)
    assert cores.usable_cores() == usable


@pytest.mark.slow
def test_a_local_ray_has_only_the_cores_of_its_affinity(project, database):
    write_command(project, "sh t.sh", "echo v: 1", "resources: {cpus: 2}")
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert "(1 CPUs" in project.run("sweep", "spec.yaml", "--local", code=2).stderr
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(
    ("options", "node"),
    [
        ("{}", (1, 0, "")),
        ("{gpus-per-task: 1, cpus-per-task: 4}", (4, 1, "")),
        ("{gres: 'gpu:a100:2', cpus_per_gpu: 3}", (6, 2, "A100")),
        ("{--gpus: 'l40s:1'}", (1, 1, "L40S")),
        ("{gres: gpu}", (1, 1, "")),
    ],
)
def test_a_slurm_files_worker_and_head(project, options, node):
    file = read_cluster(project.write("c.yaml", f"provider: {{type: slurm}}\nsbatch: {options}"))
    assert (file.nodes.cpus, file.nodes.gpus, file.nodes.declared_gpu, file.head) == (*node, {})


def test_the_shipped_slurm_file_and_mistakes_in_one(project):
    assert read_cluster(ROOT / "clusters/slurm.yaml").head == {"time": "12:00:00", "mem": "4G"}
    for text in (
        "sbacth: {}",
        "jobs: 0",
        "sbatch: {nodes: 2}",
        "sbatch: {p: long}",
        "setup: [a: b]",
    ):
        with pytest.raises(InputError, match=r"c\.yaml:2"):
            read_cluster(project.write("c.yaml", f"provider: {{type: slurm}}\n{text}"))
    times = ("90", "1:30", "12:00:00", "2-12", "1-0:30", "0", None)
    assert [*map(seconds_of, times)] == [5400, 90, 43200, 216000, 88200, math.inf, math.inf]


def test_the_end_of_a_job_counts_only_against_a_trial_that_had_most_of_it(project):
    deaths = Deaths(Store("runs"), job_seconds=100)
    for seconds in (10, 10, 90):
        deaths.add("key", ["gone"], seconds)
    deaths.add("key", ["up"], 10)
    assert deaths.count("key", {"up"}) == 2
