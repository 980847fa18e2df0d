"""Sweeps on Debian's Slurm. Each of two nodes has eight GPUs, which are only files."""

import json
import os
import shutil
import stat
import subprocess
import sysconfig
from contextlib import ExitStack
from functools import partial

import pytest

from tests.cluster.hosts import Host, make_switch, why_no_hosts
from tests.cluster.lab import compare_an_edit
from tests.processes import wait_until
from tests.programs import needs

pytestmark = [pytest.mark.slow, needs("sbatch", "slurmctld", "slurmd")]

ADDRESSES = {"n1": "10.77.0.2", "n2": "10.77.0.3"}
VARIABLES = {
    "SLURM_CONF": "/mnt/slurm.conf",
    "RAY_raylet_start_wait_time_s": "150",
    "ENGINE_IDLE_SECONDS": "5",
}
SLURM = """
ClusterName=test
SlurmctldHost=n1
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
GresTypes=gpu
KillWait=20
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
StateSaveLocation=/srv/state
SlurmdSpoolDir=/srv/spool
SlurmctldLogFile=/srv/slurmctld.log
SlurmdLogFile=/srv/slurmd.log
SlurmctldPidFile=/srv/slurmctld.pid
SlurmdPidFile=/srv/slurmd.pid
NodeName=n[1-2] CPUs=32 RealMemory=8000 Gres=gpu:8
PartitionName=shut Nodes=ALL State=DOWN
PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""
METHOD = """
import os, time

import numpy as np

def opened(x):
    # By a call that is no read, since the gate is no input.
    try:
        return bool(os.statvfs(f"/mnt/gates/{x}"))
    except OSError:
        return False

def train(seed, run, x=0):
    state = run.state or {"step": 0, "sum": 0.0}
    with open("/mnt/journal", "a") as journal:
        print(x, state["step"], os.environ.get("FROM_SETUP"), file=journal)
    for step in range(state["step"], 3000):
        state = {"step": step + 1, "sum": state["sum"] + np.sin(step * x + seed)}
        run.report({"sum": state["sum"], "slurm": "SLURM_NTASKS" in os.environ}, state=state)
        if not opened(x):
            time.sleep(0.5)
"""
SPEC = "{method: m.py:train, grid: {x: [1, 2, 3]}}"
ON_SLURM = ("--cluster", "slurm.yaml")
CLUSTER = """
provider: {type: slurm}
jobs: 3
sbatch: {time: "1:00:00", cpus-per-task: 1, nodelist: n2, comment: "it's $(text); #"}
head: {nodelist: n1}
setup: [export FROM_SETUP=yes]
"""


class Slurm:
    def __init__(self, folder, stack):
        self.shared = folder / "shared"
        self.shared.mkdir()
        (self.shared / "slurm.conf").write_text(SLURM)
        (self.shared / "gres.conf").write_text("Name=gpu File=/srv/gpu[0-7]\n")
        switch = make_switch()
        stack.callback(switch.kill)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.nodes = []
        for name in ADDRESSES:
            node = Host(name, "root", folder / name, switch, self.shared, ADDRESSES, VARIABLES)
            stack.callback(node.spaces.kill)
            for number in range(8):  # Slurm wants devices, and these are /dev/null's numbers
                os.mknod(node.folder / f"gpu{number}", 0o666 | stat.S_IFCHR, os.makedev(1, 3))
            for part in ("state", "spool"):
                (node.folder / part).mkdir()
            if not self.nodes:
                node.start("slurmctld", "-D", **quiet)
            node.start("slurmd", "-D", **quiet)
            self.nodes.append(node)
        # sbatch refuses every job until the nodes have registered.
        states = partial(self.run, "sinfo", "-hNo", "%t", cwd="/")
        wait_until(lambda: set(states().stdout.split()) == {"idle"})

    def run(self, *words, cwd="/mnt/project", **options):
        path = f"{sysconfig.get_path('scripts')}:"
        return self.nodes[0].run(*words, cwd=cwd, path=path, env={"HOME": "/mnt/home"}, **options)

    def engine(self, *words, **options):
        return self.run("engine", *words, **options)

    def write(self, name, text):
        (self.shared / "project" / name).write_text(text)

    def jobs(self, workers=None):
        """The ids in the queue: all, the workers' or the heads'."""
        rows = (line.split() for line in self.run("squeue", "-ho", "%i %j").stdout.splitlines())
        return [job for job, name in rows if workers in (None, "-worker" in name)]

    def starts(self):
        return [line.split() for line in (self.shared / "journal").read_text().splitlines()]


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    if reason := why_no_hosts():
        pytest.skip(reason)
    with ExitStack() as stack:
        yield Slurm(tmp_path_factory.mktemp("slurm"), stack)


@pytest.fixture
def site(slurm):
    for name in ("project", "gates"):
        shutil.rmtree(slurm.shared / name, ignore_errors=True)
        (slurm.shared / name).mkdir()
    (slurm.shared / "journal").write_text("")
    for name, text in {"m.py": METHOD, "m.yaml": SPEC, "slurm.yaml": CLUSTER}.items():
        slurm.write(name, text)
    yield slurm
    wait_until(lambda: slurm.run("scancel", "--user=root") and not slurm.jobs())


def values(done):
    return [row["values"] for row in json.loads(done.stdout)["table"]]


def test_a_sweep_grows_loses_a_worker_and_its_head_and_shrinks(site):
    assert "You can log out" in site.engine("sweep", "m.yaml", *ON_SLURM, "--detach").stderr
    site.write("m.py", "raise RuntimeError('edited after the launch')")
    wait_until(lambda: len(site.starts()) == 2)
    assert len(site.jobs()) == 3
    assert "On Slurm, 2 worker jobs run" in site.engine("status", "m").stdout

    site.run("scancel", site.jobs(workers=True)[0])
    wait_until(lambda: len(site.starts()) == 3)
    (head,) = site.jobs(workers=False)
    site.run("scontrol", "update", f"job={head}", "TimeLimit=3")
    wait_until(lambda: head not in site.jobs() and len(site.starts()) == 5)
    assert len(site.jobs()) == 3

    workers = {*site.jobs(workers=True)}
    for x in "12":
        (site.shared / "gates" / x).touch()
    wait_until(lambda: "2 done" in site.engine("status", "m").stdout)
    # By their ids, since a new job may take the idle one's place at once.
    wait_until(lambda: len(workers & {*site.jobs(workers=True)}) == 1)
    (site.shared / "gates/3").touch()
    ended = site.engine("wait", "m", "--json")
    assert not site.jobs()
    # With checkpoints only every two minutes, each of these went on from one that a signal caused.
    assert sorted(x for x, step, _ in site.starts() if step == "0") == ["1", "2", "3"]
    assert {setup for _, _, setup in site.starts()} == {"yes"}

    site.write("m.py", METHOD)
    inline = site.engine("sweep", "m.yaml", "--inline", "--json", "--storage", "/mnt/inline")
    assert values(ended) == values(inline) and values(ended)[1] == [0]


def test_two_sweeps_share_a_node_and_one_is_the_papers(site):
    site.engine("init")
    site.write("slurm.yaml", CLUSTER.replace("n2", "n1").replace("jobs: 3", "jobs: 2"))
    site.engine("sweep", "m.yaml", *ON_SLURM, "--detach", "--where", "x=1")
    table = site.engine("sweep", "ablations/table3.yaml", "--profile", "demo", *ON_SLURM).stdout
    assert all(label in table for label in ("SPUE-Net", "w/o C&U"))
    assert len(site.starts()) == 1

    site.run("scancel", "--batch", "--signal=KILL", *site.jobs(workers=False))
    wait_until(lambda: not site.jobs())
    assert "has ended early" in site.engine("wait", "m", code=1).stderr


def test_an_edit_is_compared_in_jobs(site):
    assert compare_an_edit(site, *ON_SLURM) == ("better", 2, 50)
    wait_until(lambda: not site.jobs())


def test_a_head_that_is_cancelled_does_not_come_back(site):
    site.engine("sweep", "m.yaml", *ON_SLURM, "--detach")
    wait_until(site.starts)
    site.run("scancel", *site.jobs(workers=False))
    assert "was stopped" in site.engine("wait", "m", code=1).stderr
    assert not site.jobs()


def test_status_says_why_jobs_wait_and_stop_leaves_none(site):
    shut = CLUSTER.replace("time:", "partition: shut, gpus: 1, time:")
    site.write("slurm.yaml", shut.replace("{nodelist", "{partition: all, nodelist"))
    site.engine("sweep", "m.yaml", *ON_SLURM, "--detach")
    why = "2 workers wait in Slurm's queue: PartitionDown"
    wait_until(lambda: why in site.engine("status", "m").stdout)
    assert "already running" in site.engine("sweep", "m.yaml", *ON_SLURM, "--detach").stderr
    site.engine("stop", "m")
    assert not site.jobs()
    assert "was stopped" in site.engine("wait", "m", code=1).stderr


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("time:", "partition: lnog, time:", "invalid partition specified: lnog"),
        ("time:", "tmie:", "unrecognized option '--tmie"),
        ("export FROM_SETUP=yes", "modul load cuda", "modul: command not found"),
    ],
)
def test_a_wrong_file_is_refused_in_slurms_words(site, old, new, cause):
    site.write("slurm.yaml", CLUSTER.replace(old, new))
    assert cause in site.engine("sweep", "m.yaml", *ON_SLURM, code=2).stderr
    assert not (site.jobs() or (site.shared / "project/runs").exists())


def test_workers_that_cannot_start_end_the_sweep(site):
    setup = '"[ $(hostname) = n1 ] || { echo no module here; false; }"'
    site.write("slurm.yaml", CLUSTER.replace("export FROM_SETUP=yes", setup))
    assert "no module here" in site.engine("sweep", "m.yaml", *ON_SLURM, code=2).stderr
    assert not site.jobs()
