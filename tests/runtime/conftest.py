"""One real Ray for this folder: a head with the autoscaler that `ray up` starts, on `cloud.py`."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from engine.runtime.connect import WORKER_ENVIRONMENT
from engine.runtime.reaper import MARK, kill_marked
from tests.conftest import ROOT, clean_environment
from tests.processes import wait_until

RAY = Path(sys.executable).with_name("ray")
SMALL = "--object-store-memory=100000000 --disable-usage-stats"


@dataclass
class Cluster:
    folder: Path
    address: str
    temporary: Path

    def allow(self, quota, **account):
        (self.folder / "new").write_text(json.dumps({"quota": quota, **account}))
        (self.folder / "new").rename(self.folder / "cloud.json")

    def nodes(self):
        return [file.name.removeprefix("up-") for file in self.folder.glob("up-*")]

    def empty(self):
        import ray

        self.allow(0)
        for node in self.nodes():
            (self.folder / f"lose-{node}").touch()
        wait_until(lambda: not self.nodes() and sum(n["Alive"] for n in ray.nodes()) == 1)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def config_of(folder, address):
    gpu = {"resources": {"CPU": 6, "GPU": 2}, "node_config": {}, "max_workers": 8}
    head = {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0}
    return {
        "cluster_name": "test",
        "max_workers": 8,
        "idle_timeout_minutes": 60,
        "provider": {
            "type": "external",
            "module": "tests.runtime.cloud.Cloud",
            "folder": f"{folder}",
        },
        "auth": {},
        "head_node_type": "head",
        "available_node_types": {"head": head, "gpu": gpu},
        "setup_commands": [f"if [ -e {folder}/bad ]; then echo No such package; exit 1; fi"],
        **{f"{part}_commands": [] for part in ("head_setup", "worker_setup", "initialization")},
        "file_mounts": {},
        "cluster_synced_files": [],
        "head_start_ray_commands": [],
        "worker_start_ray_commands": [
            f"BROKEN_GPUS=$(cat {folder}/broken 2>&-) {RAY} start --address={address} {SMALL} "
            "--dashboard-agent-listen-port=0 --min-worker-port=0 --max-worker-port=0"
        ],
    }


@pytest.fixture(scope="session")
def head(tmp_path_factory):
    folder, mark, port = tmp_path_factory.mktemp("cloud"), uuid.uuid4().hex, free_port()
    variables = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": uuid.uuid4().hex, **WORKER_ENVIRONMENT}
    own = {
        MARK: mark,
        "SPT_NOENV": "1",
        "PYTHONPATH": f"{ROOT}/tests/gpu/logical:{ROOT}",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": "head",
        "RAY_NODE_TYPE_NAME": "head",
        "RAY_worker_niceness": "0",
        "RAY_enable_worker_prestart": "0",
        "RAY_health_check_period_ms": "1000",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        # A node that is lost before the autoscaler has seen it would be awaited for ten minutes.
        "RAY_AUTOSCALER_RECONCILE_REQUEST_STATUS_TIMEOUT_S": "15",
    }
    # A socket's path must be short, which pytest's folders are not.
    with tempfile.TemporaryDirectory() as temporary, pytest.MonkeyPatch.context() as patch:
        cluster = Cluster(folder, f"127.0.0.1:{port}", Path(temporary))
        cluster.allow(0)
        (folder / "cluster.yaml").write_text(json.dumps(config_of(folder, cluster.address)))
        for name, value in variables.items():
            patch.setenv(name, value)
        options = f"--head --num-cpus=0 --port={port} --dashboard-port={free_port()} {SMALL}"
        paths = [f"--temp-dir={temporary}", f"--autoscaling-config={folder}/cluster.yaml"]
        try:
            command = [RAY, "start", *options.split(), *paths]
            subprocess.run(
                command, env=clean_environment() | own, check=True, stdout=subprocess.DEVNULL
            )
            yield cluster
        finally:
            for name in ("monitor.*", "raylet.*"):  # for whoever looks into a failure
                for log in cluster.temporary.glob(f"session_latest/logs/{name}"):
                    shutil.copy(log, folder)
            for marked in (mark, *(f"{mark} {node}" for node in cluster.nodes())):
                while kill_marked(marked):
                    pass


@pytest.fixture
def cluster(head):
    """This process is connected to it, as a job on its head is."""
    from engine.runtime.connect import connected

    with connected(head.address, False, Path(os.devnull)):
        yield head
