"""Runs a function on several gloo ranks, without Ray."""

import tempfile
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

mp.set_forkserver_preload(["engine", "pandas", "pytest", "timm"])  # once, and not for every rank


def on_workers(world_size, function, *args):
    """What `function(rank, world_size, *args)` returns on rank 0. It must be importable."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = (world_size, Path(folder), function, args)
        mp.start_processes(_work, arguments, world_size, start_method="forkserver")
        return torch.load(Path(folder, "result"), weights_only=False)


def _work(rank, world_size, folder, function, args):
    torch.set_num_threads(1)
    dist.init_process_group(
        "gloo",
        f"file://{folder}/group",
        timeout=timedelta(minutes=3),
        rank=rank,
        world_size=world_size,
    )
    result = function(rank, world_size, *args)
    if rank == 0:
        torch.save(result, folder / "result")
    dist.destroy_process_group()
