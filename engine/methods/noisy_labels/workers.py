"""A stack under DistributedDataParallel: each worker passes its own share of every batch."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from engine.method import Run
from engine.methods.noisy_labels.networks import Stack
from engine.methods.parallel import gather_rows, shard


class SharedStack:
    """Has `Stack`'s two passes. Every worker gets the whole batch's logits, to rank globally."""

    def __init__(self, stack: Stack, run: Run) -> None:
        self._run, self._module = run, _Module(stack)
        self._model = DistributedDataParallel(self._module)

    def forward(self, rows: Tensor) -> Tensor:
        count = rows.shape[1]
        self._own = self._model(rows[:, shard(count, self._run)])
        return gather_rows(self._own, count, self._run, dim=3)

    def backward(self, delta: Tensor) -> Iterator[tuple[range, Tensor]]:
        weights, run = self._module.weights, self._run
        weights.grad = None
        # DistributedDataParallel averages the workers' gradients, and here they should add up.
        self._own.backward(delta[..., shard(delta.shape[-1], run)] * run.world_size)
        assert weights.grad is not None
        yield range(len(delta)), weights.grad[: len(delta)]


class _Module(nn.Module):
    def __init__(self, stack: Stack) -> None:
        super().__init__()
        self.stack, self.weights = stack, nn.Parameter(stack.weights)

    def forward(self, rows: Tensor) -> Tensor:
        return _Passes.apply(self.weights, rows, self.stack)


class _Passes(torch.autograd.Function):
    """Hands the stack's own gradient to autograd, where DistributedDataParallel waits for it."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, rows: Tensor, stack: Stack) -> Tensor:
        ctx.stack = stack
        return stack.forward(rows).clone()

    @staticmethod
    def backward(ctx: Any, delta: Tensor) -> tuple[Tensor, None, None]:
        whole = torch.zeros_like(ctx.stack.weights)
        for members, gradient in ctx.stack.backward(delta):
            whole[members.start : members.stop] = gradient
        return whole, None, None
