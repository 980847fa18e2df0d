"""Stands in for NVML. A file `$TEST_GPUS/UUID/NAME=GIB` is what a process holds on that GPU.

A name that is a number is a process's id, and is listed while that lives, under another id, as in
a container. `draws*` is a graphics process, `both*` also computes, and `hidden*` is not listed.
"""

import os
from pathlib import Path
from types import SimpleNamespace
from zlib import crc32

import psutil

GIB, TOTAL = 2**30, 16
nvmlMemory_v2 = 2


class NVMLError(Exception):
    pass


def nvmlInit():
    pass


def nvmlDeviceGetHandleByUUID(uuid):
    if not (gpu := Path(os.environ["TEST_GPUS"], uuid)).is_dir():
        raise NVMLError("Not Found")
    return gpu


def nvmlDeviceGetMigMode(gpu):
    gpu.with_name("looked").touch()  # once in each look, which trials may wait for
    return [gpu.name.endswith("split")] * 2


def nvmlDeviceGetMemoryInfo(gpu, version):
    return SimpleNamespace(total=TOTAL * GIB, used=sum(held_on(gpu).values()) * GIB)


def nvmlDeviceGetComputeRunningProcesses(gpu):
    return _listed(gpu, lambda name: not name.startswith(("draws", "hidden")))


def nvmlDeviceGetGraphicsRunningProcesses(gpu):
    return _listed(gpu, lambda name: name.startswith(("draws", "both")))


def held_on(gpu):
    held = (file.name.split("=") for file in gpu.iterdir())
    return {
        name: int(gib) for name, gib in held if not name.isdigit() or psutil.pid_exists(int(name))
    }


def _listed(gpu, is_listed):
    return [
        SimpleNamespace(pid=crc32(name.encode()), usedGpuMemory=gib * GIB)
        for name, gib in held_on(gpu).items()
        if is_listed(name)
    ]
