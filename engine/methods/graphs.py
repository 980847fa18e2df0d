"""CUDA graphs, which spare the host the launch of each small kernel. They change no result."""

import gc
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from engine.method import Run


def wanted(run: Run) -> bool:
    """On one GPU. Several workers' exchanges are not captured."""
    return run.device.type == "cuda" and run.world_size == 1


class Replayed:
    """Calls `work` once as it is, which makes its buffers, and from then on as a CUDA graph.

    `work` must always launch the same kernels, and never wait for the device. Its arguments are
    tensors on the device, of the same shapes in every call. All else that it reads or writes must
    stay in place.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._kept: tuple[Any, ...] | None = None
        self._replay: Callable[[], None] | None = None

    def run(self, work: Callable[..., None], *arguments: Any) -> None:
        if (kept := self._kept) is None:
            self._kept = tree_map_only(torch.Tensor, torch.empty_like, arguments)
            work(*arguments)
            return
        for place, value in zip(tree_leaves(kept), tree_leaves(arguments), strict=True):
            if value is not None:
                place.copy_(value)
        self._replay = self._replay or capture(lambda: work(*kept), self._device)
        self._replay()


def capture(work: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Records `work`'s kernels without running them, and returns what runs them."""
    graph, stream, collecting = torch.cuda.CUDAGraph(), torch.cuda.Stream(device), gc.isenabled()
    gc.disable()  # to free an earlier graph would spoil this one's capture
    try:
        # Other threads may go on calling CUDA, as a loader's does to pin memory.
        recording = torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local")
        with torch.cuda.device(device), recording:
            work()
    finally:
        if collecting:
            gc.enable()
    return graph.replay
