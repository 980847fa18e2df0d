"""Wide convolutions of small feature maps on a CPU, as one matrix product for each kernel tap.

A person's last maps are a few cells high, so up to four fifths of a kernel's taps fall on padding.
oneDNN also reorders the weights in every call, which there takes longer than the arithmetic.
"""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

Pair = tuple[int, int]

_FEWEST_CHANNELS = 256
_MOST_CELLS = 32


class SmallMapConvolutions(TorchFunctionMode):
    """Inside this context, such convolutions are computed by taps. Only rounding differs."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.conv2d and len(args) == 7 and _gains(*args):
            maps, weight, _, stride, padding = args[:5]
            taps = _taps(maps.shape[2:], weight.shape[2:], stride, padding)
            return _ByTaps.apply(maps, weight, taps)
        return func(*args, **(kwargs or {}))


def _gains(
    maps: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> bool:
    plain = bias is None and dilation == (1, 1) and groups == 1
    return (
        plain
        and isinstance(stride, tuple)
        and isinstance(padding, tuple)
        and len(weight) >= _FEWEST_CHANNELS
        and max(weight.shape[2:]) <= 3
        and 0 < maps.shape[2] * maps.shape[3] <= _MOST_CELLS * stride[0] * stride[1]
        and len(maps) > 0
    )


class _Taps(NamedTuple):
    """Each pair of an input cell and an output cell that the kernel joins, tap by tap."""

    inputs: Tensor
    outputs: Tensor
    counts: list[int]
    input_size: Pair
    output_size: Pair

    def split(self, rows: Tensor) -> tuple[Tensor, ...]:
        images = len(rows) // len(self.inputs)
        return rows.split([count * images for count in self.counts])


@cache
def _taps(size: Pair, kernel: Pair, stride: Pair, padding: Pair) -> _Taps:
    height, width = ((size[i] + 2 * padding[i] - kernel[i]) // stride[i] + 1 for i in (0, 1))
    pairs, counts = [], []
    for down, across in product(*map(range, kernel)):
        ys = [y * stride[0] + down - padding[0] for y in range(height)]
        xs = [x * stride[1] + across - padding[1] for x in range(width)]
        joined = [
            (y * size[1] + x, cell)
            for cell, (y, x) in enumerate(product(ys, xs))
            if 0 <= y < size[0] and 0 <= x < size[1]
        ]
        pairs += joined
        counts.append(len(joined))
    inputs, outputs = torch.tensor(pairs).T.contiguous()
    return _Taps(inputs, outputs, counts, size, (height, width))


class _ByTaps(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, taps: _Taps) -> Tensor:
        rows = _rows_at(maps, taps.inputs)
        products = rows.new_empty(len(rows), len(weight))
        for part, tap, out in zip(
            taps.split(rows), _by_tap(weight), taps.split(products), strict=True
        ):
            torch.mm(part, tap.T, out=out)
        ctx.save_for_backward(rows, weight)
        ctx.taps = taps
        return _summed_at(products, taps.outputs, taps.output_size)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (rows, weight), taps = ctx.saved_tensors, ctx.taps
        of_rows = torch.empty_like(rows)
        of_weight = torch.empty_like(weight, memory_format=torch.channels_last)
        for above, part, tap, of_part, of_tap in zip(
            taps.split(_rows_at(gradient, taps.outputs)),
            taps.split(rows),
            _by_tap(weight),
            taps.split(of_rows),
            _by_tap(of_weight),
            strict=True,
        ):
            torch.mm(above, tap, out=of_part)
            torch.mm(above.T, part, out=of_tap)
        return _summed_at(of_rows, taps.inputs, taps.input_size), of_weight, None


def _by_tap(weight: Tensor) -> list[Tensor]:
    """Views [out, in] of a kernel [out, in, h, w]."""
    return [tap for row in weight.unbind(2) for tap in row.unbind(2)]


def _rows_at(maps: Tensor, cells: Tensor) -> Tensor:
    """[N, C, H, W], [P] -> [P·N, C]."""
    by_cell = maps.permute(2, 3, 0, 1).reshape(maps.shape[2] * maps.shape[3], -1)
    return by_cell.index_select(0, cells).view(-1, maps.shape[1])


def _summed_at(rows: Tensor, cells: Tensor, size: Pair) -> Tensor:
    """[P·N, C], [P] -> [N, C, H, W]."""
    by_pair = rows.view(len(cells), -1)
    by_cell = rows.new_zeros(size[0] * size[1], by_pair.shape[1]).index_add_(0, cells, by_pair)
    maps = by_cell.view(*size, -1, rows.shape[1]).permute(2, 3, 0, 1)
    return maps.contiguous(memory_format=torch.channels_last)
