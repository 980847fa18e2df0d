"""What differs on a GPU: how values get there, and how cuDNN computes."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from engine.methods.reid.config import ReidConfig


def upload(values: Tensor, device: torch.device, pinned: bool) -> Tensor:
    """`values` on `device`. A copy from memory that is not pinned may wait for the GPU."""
    if pinned and values.is_cpu and device.type == "cuda":
        values = values.pin_memory()
    return values.to(device, non_blocking=True)


def cudnn_flags(config: ReidConfig) -> AbstractContextManager[None]:
    """Repeatable convolutions, or under `fast_gpu` the fastest. fp32 is never rounded to TF32."""
    fast = config.fast_gpu
    return torch.backends.cudnn.flags(
        enabled=True, benchmark=fast, deterministic=not fast, allow_tf32=False
    )


def with_cudnn_flags(train: Callable[..., None]) -> Callable[..., None]:
    """Runs a training function under the flags of its first argument, the config."""

    @wraps(train)
    def flagged(config: ReidConfig, *rest: Any) -> None:
        with cudnn_flags(config):
            train(config, *rest)

    return flagged
