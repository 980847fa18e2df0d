"""What NVIDIA's driver says of a GPU's use. Asking puts nothing on the GPU."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import pynvml

DESKTOP_BYTES = 2 * 2**30
"""What a display server, or memory that no listed process holds, may take of a free GPU."""


class Usage(NamedTuple):
    total: int
    used: int
    processes: int
    """How many compute on it. Their ids are of no use, since a container has other ones."""


def uuid_of(name: str, cuda_uuid: str) -> str:
    """NVML's name for what `CUDA_VISIBLE_DEVICES` calls `name`, or nothing if it cannot tell.

    An index will not do, since CUDA and NVML may count in different orders.
    """
    for uuid in [name] if name.startswith("MIG-") else [f"MIG-{cuda_uuid}", f"GPU-{cuda_uuid}"]:
        if usage_of(uuid):
            return uuid
    return ""


def usage_of(uuid: str) -> Usage | None:
    """None without a driver, or where it does not tell."""
    if not (uuid and has_driver()):
        return None
    try:
        gpu = pynvml.nvmlDeviceGetHandleByUUID(uuid)
        if uuid.startswith("GPU-") and _is_split(gpu):
            return None
        # Read on both sides of the lists, so that a process which comes or goes is not unlisted.
        before = pynvml.nvmlDeviceGetMemoryInfo(gpu, pynvml.nvmlMemory_v2)
        computing = _memory_by_process(pynvml.nvmlDeviceGetComputeRunningProcesses, gpu)
        drawing: dict[int, int] = {}
        with suppress(pynvml.NVMLError):  # a MIG instance draws nothing
            drawing = _memory_by_process(pynvml.nvmlDeviceGetGraphicsRunningProcesses, gpu)
        memory = pynvml.nvmlDeviceGetMemoryInfo(gpu, pynvml.nvmlMemory_v2)
    except pynvml.NVMLError:
        return None
    count = sum(pid not in drawing or held > DESKTOP_BYTES for pid, held in computing.items())
    # Some drivers leave the processes of other containers out of their lists.
    unlisted = min(before.used, memory.used) - sum((drawing | computing).values())
    return Usage(memory.total, memory.used, count or int(unlisted > DESKTOP_BYTES))


@cache
def has_driver() -> bool:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return False
    return True


def _memory_by_process(listing: Callable[[Any], list[Any]], gpu: Any) -> dict[int, int]:
    return {process.pid: process.usedGpuMemory or 0 for process in listing(gpu)}


def _is_split(gpu: Any) -> bool:
    """Under MIG, the whole GPU's figures say nothing of the instance that CUDA would use."""
    with suppress(pynvml.NVMLError):
        return bool(pynvml.nvmlDeviceGetMigMode(gpu)[0])
    return False
