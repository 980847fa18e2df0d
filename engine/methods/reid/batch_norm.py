"""Batch normalisation over other rows than a module's input: all workers', or a part of them."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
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


def norm_apart(norm: nn.BatchNorm1d, rows: Tensor, inside: Tensor, shared: bool) -> Tensor:
    """Trains `norm` on [B, d], with own statistics for the rows `inside` [B] and for the rest.

    Where either has under two rows, they go together. If `shared`, all workers' rows count.
    """
    values = rows.double()
    parts = torch.stack([inside, ~inside]).double()
    moments = parts @ torch.stack([torch.ones_like(values), values, values.square()])
    moments = _SumOverWorkers.apply(moments) if shared else moments
    whole = moments.sum(1, keepdim=True)
    counts, sums, squares = parts.T @ torch.where(moments[0].min() < 2, whole, moments)
    mean = sums / counts
    normal = (values - mean) * ((squares / counts - mean.square()).clamp(min=0) + norm.eps).rsqrt()
    with torch.no_grad():
        assert norm.running_mean is not None and norm.running_var is not None and norm.momentum
        count, total, square = whole[:, 0]
        norm.running_mean.lerp_((total / count).to(rows), norm.momentum)
        norm.running_var.lerp_(((square - total**2 / count) / (count - 1)).to(rows), norm.momentum)
    return torch.addcmul(norm.bias, normal.to(rows), norm.weight)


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
