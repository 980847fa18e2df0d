"""clusters/slurm.sh on Debian's Slurm. Each of two nodes has eight GPUs, which are only files."""

import json
import os
import re
import shutil
import stat
import subprocess
import sysconfig
from contextlib import ExitStack

import pytest

from tests.cluster.hosts import Host, make_switch, why_no_hosts
from tests.conftest import ROOT
from tests.processes import wait_until
from tests.programs import needs

pytestmark = [pytest.mark.slow, needs("sbatch", "slurmctld", "slurmd")]

ADDRESSES = {"n1": "10.77.0.2", "n2": "10.77.0.3"}
VARIABLES = {"SLURM_CONF": "/mnt/slurm.conf", "RAY_raylet_start_wait_time_s": "150"}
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
KillWait=3
StateSaveLocation=/srv/state
SlurmdSpoolDir=/srv/spool
SlurmctldLogFile=/srv/slurmctld.log
SlurmdLogFile=/srv/slurmd.log
SlurmctldPidFile=/srv/slurmctld.pid
SlurmdPidFile=/srv/slurmd.pid
NodeName=n[1-2] CPUs=32 RealMemory=8000 Gres=gpu:8
PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""
METHOD = """
import engine

class Config(engine.Config):
    pass

def train(config: Config, run):
    run.report({"score": 1})
"""


class Slurm:
    def __init__(self, folder, stack):
        self.shared = folder / "shared"
        self.shared.mkdir()
        (self.shared / "slurm.conf").write_text(SLURM)
        (self.shared / "gres.conf").write_text("Name=gpu File=/srv/gpu[0-7]\n")
        shutil.copy(ROOT / "clusters/slurm.sh", self.shared)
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

    def run(self, *words, path="", code=0):
        path += f"{sysconfig.get_path('scripts')}:"
        return self.nodes[0].run(*words, cwd="/mnt", path=path, env={"HOME": "/mnt"}, code=code)

    def submit(self, *words, **options):
        """What the job printed, once it has left the queue. Two cores each spare this machine."""
        sbatch = ("sbatch", "--parsable", "--wait", "--cpus-per-task=2", "slurm.sh")
        job = self.run(*sbatch, *words, **options).stdout.strip()
        wait_until(lambda: not self.run("squeue", "--noheader").stdout, seconds=60)
        return (self.shared / f"slurm-{job}.out").read_text()


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    if reason := why_no_hosts():
        pytest.skip(reason)
    with ExitStack() as stack:
        yield Slurm(tmp_path_factory.mktemp("slurm"), stack)


def test_a_sweep_runs_on_nodes_with_spare_gpus(slurm):
    (slurm.shared / "m.py").write_text(METHOD)
    (slurm.shared / "m.yaml").write_text("{method: m.py:train, seeds: 2, resources: {gpus: 0}}")
    said = slurm.submit("m.yaml")
    assert "2 trained" in said and "Ray has ended" not in said
    results = [json.loads(f.read_text()) for f in slurm.shared.glob("runs/trials/*/result.json")]
    assert [result["metrics"] for result in results] == 2 * [{"score": 1}]
    for node in slurm.nodes:
        (log,) = node.folder.glob("tmp/ray/session_2*/logs/raylet.out")
        assert re.search(r"InitialConfigResources: .*GPU: 4\b", log.read_text())


def test_the_job_fails_at_once_if_ray_does(slurm):
    ray = slurm.shared / "broken/ray"
    ray.parent.mkdir()
    ray.write_text('#!/bin/sh\ntest "$1" != start\n')
    ray.chmod(0o755)
    assert "Ray has ended" in slurm.submit("m.yaml", path="/mnt/broken:", code=70)
