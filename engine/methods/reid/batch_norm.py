"""Batch normalisation on CPUs: over the rows of all workers, and of two batches in one pass."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


class GlobalBatchNorm(TorchFunctionMode):
    """Inside this context, batch norm in training takes its statistics from every worker.

    torch's SyncBatchNorm runs only on GPUs. Replacing the function, not the modules, also reaches
    timm's fused norm-and-activation layers and leaves the weights' names alone.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is F.batch_norm and kwargs["training"]:
            return _batch_norm(*args, **kwargs)
        return func(*args, **(kwargs or {}))


class TwoBatches(TorchFunctionMode):
    """Inside this context, the `first` rows and the rest each have their own statistics."""

    def __init__(self, first: int) -> None:
        super().__init__()
        self._first = first

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is F.batch_norm and kwargs["training"]:
            rows, *rest = args
            parts = rows.split([self._first, len(rows) - self._first])
            return torch.cat([func(part, *rest, **kwargs) for part in parts])
        return func(*args, **(kwargs or {}))


class _SumOverWorkers(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        return _summed(values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _summed(gradient)


def _summed(values: Tensor) -> Tensor:
    total = values.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total)
    return total


def _batch_norm(
    rows: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    values = rows.to(torch.promote_types(rows.dtype, torch.float32))
    others = [0, *range(2, rows.ndim)]
    # One exchange carries both moments, in double precision because their difference is taken.
    sums = values.sum(others, dtype=torch.float64)
    squares = values.square().sum(others, dtype=torch.float64)
    counts = torch.full_like(sums, rows.numel() // rows.shape[1])
    sums, squares, counts = _SumOverWorkers.apply(torch.stack([sums, squares, counts]))
    mean = sums / counts
    variance = (squares / counts - mean.square()).clamp(min=0)
    if running_mean is not None and running_var is not None:
        with torch.no_grad():
            running_mean.lerp_(mean.to(running_mean), momentum)
            running_var.lerp_((variance * counts / (counts - 1)).to(running_var), momentum)
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - mean * scale
    shape = (-1, *[1] * (rows.ndim - 2))
    return torch.addcmul(shift.to(values).view(shape), values, scale.to(values).view(shape)).to(
        rows
    )
