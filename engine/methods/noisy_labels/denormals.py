"""Keeping a CPU clear of denormal numbers. It is no part of a trial's key."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """Adam's moments for a dead unit decay into denormal numbers, on which a CPU is slow."""
    already = sys.float_info.min / 2 == 0  # torch has no getter
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(already)
