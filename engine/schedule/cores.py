"""How many cores this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The least that its affinity, its control groups and a Slurm job allow."""
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    limits = [len(cores) or os.cpu_count() or 1, *map(math.floor, _quotas())]
    if (allocated := os.environ.get("SLURM_CPUS_ON_NODE", "")).isdigit():
        limits.append(int(allocated))
    return max(1, min(limits))


def _quotas() -> Iterator[float]:
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, kinds, path = line.split(":", 2)
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if kinds else ("cpu.max",)
        own = Path(path.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):
                texts = ((_CGROUPS / kinds / folder / name).read_text() for name in names)
                quota, period = map(int, " ".join(texts).split())
                yield from [quota / period] * (quota > 0)
