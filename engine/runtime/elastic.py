"""A Ray whose nodes come and go as jobs, and share their machines with other people's."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from engine.runtime.connect import WORKER_ENVIRONMENT, ray_environment, ray_folder, reaped, start
from engine.runtime.private import cluster_state, leave_cluster
from engine.schedule.capacity import Capacity
from engine.worker import eviction

_JOB = "engine-job"
_OBJECT_STORE_BYTES = 100_000_000
"""Only tasks and outcomes pass through it. Ray's default is a share of the whole machine."""
_FREE_PORTS = ("min-worker-port", "max-worker-port", "dashboard-agent-listen-port")


class Look(NamedTuple):
    waiting: list[Capacity]
    """What Ray has no room for, worker by worker."""
    jobs: set[str]
    """All that have ever joined."""
    held: dict[str, tuple[float, ...]]
    """By job, the CPUs and GPUs that are in use."""


class OwnHead(NamedTuple):
    address: str
    look: Callable[[], Look]


class OwnNode(NamedTuple):
    look: Callable[[], Look]
    """Raises `OSError` if the head does not answer."""
    has_ended: Callable[[], bool]


@contextmanager
def own_head(ray_train: bool) -> Iterator[OwnHead]:
    """It trains nothing itself."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    with ExitStack() as stack:
        stack.enter_context(ray_environment())
        import ray

        sizes = {"num_cpus": 0, "num_gpus": 0, "object_store_memory": _OBJECT_STORE_BYTES}
        folder = stack.enter_context(ray_folder())
        stack.enter_context(reaped())
        stack.callback(ray.shutdown)
        start(ray_train, "Its job's log", _temp_dir=folder, **sizes)
        address = str(ray.get_runtime_context().gcs_address)
        yield OwnHead(address, lambda: _look(cluster_state(address)))


@contextmanager
def own_node(address: str, cpus: str, gpus: str, job: str) -> Iterator[OwnNode]:
    with ray_folder() as folder, reaped():
        os.environ.update(WORKER_ENVIRONMENT | {eviction.FOLDER: str(folder)})
        options = {"address": address, "num-cpus": cpus, "num-gpus": gpus, "temp-dir": folder}
        options |= {"labels": f"{_JOB}={job}", "object-store-memory": str(_OBJECT_STORE_BYTES)}
        options |= dict.fromkeys(_FREE_PORTS, "0")
        words = [sys.executable, "-P", "-m", "ray.scripts.scripts", "start", "--block"]
        words += (f"--{key}={value}" for key, value in options.items())
        process = subprocess.Popen(words, stdout=subprocess.DEVNULL, cwd="/")
        try:
            yield OwnNode(lambda: _look(cluster_state(address)), lambda: process.poll() is not None)
        finally:
            with suppress(OSError):
                nodes = cluster_state(address).node_states
                leave_cluster(address, [n.node_id for n in nodes if n.labels.get(_JOB) == job])


def _look(state: Any) -> Look:
    bundles = [one for gang in state.pending_gang_resource_requests for one in gang.requests]
    bundles += (one.request for one in state.pending_resource_requests for _ in range(one.count))
    sizes = (bundle.resources_bundle for bundle in bundles)
    nodes = {node.labels[_JOB]: node for node in state.node_states if _JOB in node.labels}
    return Look(
        [Capacity(1, size["CPU"], size.get("GPU", 0)) for size in sizes if size.get("CPU")],
        set(nodes),
        {
            job: tuple(
                node.total_resources.get(kind, 0) - node.available_resources.get(kind, 0)
                for kind in ("CPU", "GPU")
            )
            for job, node in nodes.items()
        },
    )
