"""What speeds up an epoch on one kind of device. None of it is part of a trial's key."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

GRAPHS_VARIABLE = "ENGINE_CUDA_GRAPHS"
_MOST_BATCHES_IN_A_GRAPH = 1000


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """Adam's moments for a dead unit decay into denormal numbers, on which a CPU is slow."""
    already = sys.float_info.min / 2 == 0  # torch has no getter
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(already)


def graphs_wanted(device: torch.device, batches: int) -> bool:
    """Off unless asked for, as it has never run on a GPU."""
    asked = os.environ.get(GRAPHS_VARIABLE) == "1"
    return asked and device.type == "cuda" and batches <= _MOST_BATCHES_IN_A_GRAPH


class Replayed:
    """Calls `work` once as it is, which makes its buffers, and from then on as a CUDA graph.

    `work` must always launch the same kernels on the same tensors, and never wait for the device.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._warm = False
        self._replay: Callable[[], None] | None = None

    def run(self, work: Callable[[], None]) -> None:
        if not self._warm:
            self._warm = True
            work()
            return
        self._replay = self._replay or capture(work, self._device)
        self._replay()


def capture(work: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Records `work`'s kernels without running them, and returns what runs them."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device(device), torch.cuda.graph(graph, stream=torch.cuda.Stream(device)):
        work()
    return graph.replay
