"""Where the driver chooses among this machine's GPUs, and where it cannot."""

import time
from collections.abc import Callable, Sequence

from engine.method import InputError
from engine.schedule.capacity import Capacity
from engine.schedule.gpu_pool import GpuPool
from engine.spec.resources import Resources
from engine.worker.devices import examine_gpus, usable_gpus

_WAIT_SECONDS = 1


def pool_for(
    resources: Resources, capacity: Capacity, notice: Callable[[str], None], said: set[str]
) -> GpuPool | None:
    """None where GPUs are given out by count."""
    if not (resources.finds_gpus and capacity.gpus):
        return None
    gpus = examine_gpus()
    if not (any(gpus.uuids) or (resources.gpus == "share" and gpus.usable)):
        return None
    uuids = dict(zip(gpus.usable, gpus.uuids, strict=True))
    if resources.gpus == "share" and (unknown := [name for name in uuids if not uuids[name]]):
        notice(f"NVML tells nothing of GPU {', '.join(unknown)}, so trials do not share it.")
    return GpuPool(uuids, round(1 / capacity.gpus), notice, said)


def await_gpus(
    resources: Resources,
    capacity: Capacity,
    notice: Callable[[str], None],
    waiting: Callable[[str], None] = lambda why: None,
) -> list[str]:
    """Those that a lone worker may choose from. `waiting` is told why there are none yet."""
    if not (pool := pool_for(resources, capacity, notice, set())):
        return usable_gpus() if capacity.gpus else []
    while True:
        pool.look()
        waiting(pool.why_waiting(1))
        if pool.vacant:
            return pool.vacant
        time.sleep(_WAIT_SECONDS)


def refuse_sharing(asked: Sequence[Resources]) -> None:
    if any(resources.gpus == "share" for resources in asked):
        raise InputError(
            "`gpus: share` works with --inline, or on a Ray that the sweep starts on this machine. "
            "On a cluster, give each trial a fraction of a GPU, as `gpus: 0.25`."
        )
