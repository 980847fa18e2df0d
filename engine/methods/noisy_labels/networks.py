"""Many ReLU networks of one shape, run as batched matrix products over one flat buffer."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

COMPUTE_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp64": torch.float64}


def initial_weights(widths: Sequence[int], seed: int) -> Tensor:
    """One network's flat weights, float64: uniform within ±1/√inputs, as `nn.Linear` draws them."""
    rng = np.random.default_rng(seed)
    parts = [rng.uniform(-1, 1, (n + 1) * outputs) / n**0.5 for n, outputs in pairwise(widths)]
    flat = np.concatenate(parts)
    # Padded to whole cache lines, so that a network is aligned alike wherever it lies in a stack.
    return torch.from_numpy(np.pad(flat, (0, -len(flat) % 16)))


def layers(flat: Tensor, widths: Sequence[int]) -> list[tuple[Tensor, Tensor]]:
    """Views of [networks, P] as each layer's weight [networks, out, in], bias [networks, out]."""
    views, start = [], 0
    for inputs, outputs in pairwise(widths):
        middle = start + outputs * inputs
        weight = flat[:, start:middle].view(-1, outputs, inputs)
        start = middle + outputs
        views.append((weight, flat[:, middle:start]))
    return views


class Stack(nn.Module):
    """The networks of a pack. `weights` is [M members, N networks, P]."""

    def __init__(self, weights: Tensor, widths: Sequence[int]) -> None:
        super().__init__()
        self.weights = nn.Parameter(weights)
        self.widths = widths

    def forward(self, rows: Tensor) -> Tensor:
        """The first m members' logits, each on its own rows: [m, B, features] -> [m, N, C, B]."""
        members, networks = len(rows), self.weights.shape[1]
        inputs = rows[:, None].expand(-1, networks, -1, -1).flatten(0, 1).mT
        logits = _Forward.apply(self.weights.to(rows.dtype), inputs, self.widths)
        return logits.unflatten(0, (members, networks)).to(self.weights.dtype)


class _Forward(torch.autograd.Function):
    """Writes all layers' gradients into one flat buffer. Autograd would fill one for each view."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, inputs: Tensor, widths: Sequence[int]) -> Tensor:
        used = layers(weights.flatten(0, 1)[: len(inputs)], widths)
        activations = [inputs]
        for weight, bias in used[:-1]:
            activations.append(torch.baddbmm(bias[..., None], weight, activations[-1]).relu_())
        ctx.save_for_backward(weights, *activations)
        ctx.widths, ctx.used = widths, used
        weight, bias = used[-1]
        return torch.baddbmm(bias[..., None], weight, activations[-1])

    @staticmethod
    def backward(ctx: Any, delta: Tensor) -> tuple[Tensor, None, None]:
        weights, *activations = ctx.saved_tensors
        gradient = torch.empty_like(weights)
        flat = gradient.flatten(0, 1)
        flat[len(delta) :].zero_()
        flat[:, sum((n + 1) * outputs for n, outputs in pairwise(ctx.widths)) :].zero_()
        slots = layers(flat[: len(delta)], ctx.widths)
        for depth in reversed(range(len(slots))):
            weight_slot, bias_slot = slots[depth]
            torch.bmm(delta, activations[depth].mT, out=weight_slot)
            torch.sum(delta, 2, out=bias_slot)
            if depth:
                delta = torch.bmm(ctx.used[depth][0].mT, delta)
                torch.ops.aten.threshold_backward.grad_input(
                    delta, activations[depth], 0, grad_input=delta
                )
        return gradient, None, None
