"""Many ReLU networks of one shape, run as batched matrix products over one flat buffer."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

COMPUTE_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp64": torch.float64}

# Members go through the layers in tiles of about this many weights, so that on a CPU Adam finds a
# tile's gradient still in the core's cache.
_TILE_WEIGHTS = {"cpu": 2**17, "cuda": 2**40}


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


class Stack:
    """The networks of a pack, forward and backward. `weights` is [M members, N networks, P].

    A step allocates nothing and slices nothing: at these sizes, fresh pages and new views would
    cost as much as the arithmetic. So every result is a buffer, which the next call overwrites.
    """

    def __init__(self, weights: Tensor, widths: Sequence[int], dtype: torch.dtype) -> None:
        self.weights, self.widths = weights, widths
        self._working = weights.to(dtype)  # the same tensor, except under bf16
        tile = max(1, _TILE_WEIGHTS[weights.device.type] // weights[0].numel())
        self._gradient = torch.zeros_like(self._working[:tile])
        self._buffers: dict[int, tuple[list[Tensor], list[Tensor]]] = {}
        self._tiles: dict[tuple[int, int, int], _Tile] = {}
        self._passed: list[_Tile] = []

    def forward(self, rows: Tensor) -> Tensor:
        """The first m members' logits, each on its own rows: [m, B, features] -> [m, N, C, B]."""
        members, count, _ = rows.shape
        if self._working is not self.weights:
            self._working.copy_(self.weights)
        activations, _ = self._buffers_for(count)
        activations[0][:members].copy_(rows[:, None].mT)
        size = len(self._gradient)
        self._passed = [
            self._tile(start, min(start + size, members), count)
            for start in range(0, members, size)
        ]
        for tile in self._passed:
            tile.forward()
        return activations[-1][:members].to(self.weights.dtype)

    def backward(self, delta: Tensor) -> Iterator[tuple[range, Tensor]]:
        """Each tile's members and gradient [tile, N, P], from the last logits' gradient.

        A tile's weights may be updated as soon as it has been yielded.
        """
        activations, _ = self._buffers_for(delta.shape[-1])
        activations[-1][: len(delta)].copy_(delta)
        for tile in self._passed:
            tile.backward()
            yield tile.members, tile.gradient.to(self.weights.dtype)

    def _buffers_for(self, rows: int) -> tuple[list[Tensor], list[Tensor]]:
        """Every member's activations [M, N, width, B], and one tile's hidden layers' gradients."""
        if rows not in self._buffers:
            empty = self._working.new_empty
            whole, tile = self.weights.shape[:2], self._gradient.shape[:2]
            inputs = empty(*whole, rows, self.widths[0]).mT
            self._buffers[rows] = (
                [inputs, *(empty(*whole, width, rows) for width in self.widths[1:])],
                [empty(*tile, width, rows) for width in self.widths[1:-1]],
            )
        return self._buffers[rows]

    def _tile(self, start: int, stop: int, rows: int) -> "_Tile":
        if (start, stop, rows) not in self._tiles:
            activations, deltas = self._buffers_for(rows)
            self._tiles[start, stop, rows] = _Tile(
                range(start, stop),
                self._working[start:stop],
                self._gradient[: stop - start],
                [own[start:stop].flatten(0, 1) for own in activations],
                [own[: stop - start].flatten(0, 1) for own in deltas],
            )
        return self._tiles[start, stop, rows]


class _Tile:
    """A few members' views of a stack's buffers. The logits' buffer also takes their gradient."""

    def __init__(
        self,
        members: range,
        weights: Tensor,
        gradient: Tensor,
        activations: list[Tensor],
        deltas: list[Tensor],
    ) -> None:
        self.members, self.gradient = members, gradient
        widths = [own.shape[1] for own in activations]
        used, slots = (layers(flat.flatten(0, 1), widths) for flat in (weights, gradient))
        deltas = [*deltas, activations[-1]]
        self._up = [
            (bias[..., None], weight, below, above)
            for (weight, bias), (below, above) in zip(used, pairwise(activations), strict=True)
        ]
        self._down = [
            (deltas[i], used[i + 1][0].mT, deltas[i + 1], activations[i + 1])
            for i in reversed(range(len(used) - 1))
        ]
        self._across = [
            (delta, below.mT, *slot)
            for delta, below, slot in zip(deltas, activations[:-1], slots, strict=True)
        ]

    def forward(self) -> None:
        for bias, weight, below, above in self._up[:-1]:
            torch.baddbmm(bias, weight, below, out=above).relu_()
        bias, weight, below, logits = self._up[-1]
        torch.baddbmm(bias, weight, below, out=logits)

    def backward(self) -> None:
        for delta, weight, above, activation in self._down:
            torch.bmm(weight, above, out=delta)
            torch.ops.aten.threshold_backward.grad_input(delta, activation, 0, grad_input=delta)
        for delta, below, weight_slot, bias_slot in self._across:
            torch.bmm(delta, below, out=weight_slot)
            torch.sum(delta, 2, out=bias_slot)
