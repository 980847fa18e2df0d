"""How long work takes, and for how much of that time the GPU runs anything."""

import time
from collections.abc import Callable, Iterable

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from benchmarks.qualify.stage import Bench

Work = Callable[[], object]


def seconds(work: Work, device: str) -> float:
    began = time.perf_counter()
    work()
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - began


def busy_seconds(work: Work, bench: Bench) -> float:
    """The time in which a kernel or a copy ran. A rehearsal counts the CPU's operators.

    The profiler slows the host, so wall time must come from another call.
    """
    kind = "CPU" if bench.rehearsal else "CUDA"
    with profile(activities=[getattr(ProfilerActivity, kind)]) as profiled:
        seconds(work, bench.device)
    # The raw events: `profiled.events()` takes minutes to build a tree of so many.
    events = profiled.profiler.kineto_results.events()
    ran = [e for e in events if e.device_type() == getattr(DeviceType, kind)]
    if not ran:
        raise RuntimeError("torch's profiler recorded nothing on the device")
    return covered((e.start_ns(), e.start_ns() + e.duration_ns()) for e in ran) / 1e9


def covered(spans: Iterable[tuple[int, int]]) -> int:
    """The length of the union of (start, end) spans."""
    total = reached = 0
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total
