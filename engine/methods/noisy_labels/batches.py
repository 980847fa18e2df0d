"""Each member's own rows, side by side on the device."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from engine.methods.noisy_labels.member import Member
from engine.methods.noisy_labels.networks import COMPUTE_TYPES

# Rows are gathered this many numbers at a time: within a CPU's cache, or a whole epoch on a GPU.
_GATHERED = {"cpu": 2**17, "cuda": 2**27}
# Each standardisation has its copy of the table, if together they hold at most this many numbers.
_COPIED = {"cpu": 2**26, "cuda": 2**27}
_ROWS_AT_ONCE = 4096


class Rows(NamedTuple):
    """Row numbers and labels [M, longest], where shorter members repeat their last row."""

    numbers: Tensor
    labels: Tensor
    real: Tensor
    counts: list[int]
    moves: tuple[Tensor, Tensor] | None = None
    """The numbers of other rows, and how far each row's features move towards that one's."""


class Features:
    """The table's features on the device, and each member's standardisation of them."""

    def __init__(self, members: Sequence[Member]) -> None:
        first = members[0]
        self._device = first.run.device
        self._dtype = COMPUTE_TYPES[first.config.precision]
        self._raw = self._tensor(first.table.features)
        self._mean = self._tensor(np.stack([m.split.mean for m in members]))[:, None]
        self._scale = self._tensor(np.stack([m.split.scale for m in members]))[:, None]
        self._copies: Tensor | None = None
        kinds = [(m.split.mean.tobytes(), m.split.scale.tobytes()) for m in members]
        distinct = list(dict.fromkeys(kinds))
        if len(distinct) * self._raw.numel() <= _COPIED[self._device.type]:
            owners, blocks = map(kinds.index, distinct), self._raw.split(_ROWS_AT_ONCE)
            self._copies = torch.cat(
                [self._standardised(block.clone(), m) for m in owners for block in blocks]
            )
            starts = [[distinct.index(kind) * len(self._raw)] for kind in kinds]
            self._starts = self._tensor(np.array(starts))

    def rows(self, numbers: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> Rows:
        counts = [len(own) for own in numbers]
        place = np.arange(max(counts))

        def padded(arrays: Sequence[np.ndarray]) -> Tensor:
            return self._tensor(np.stack([own.take(place, mode="clip") for own in arrays]))

        real = self._tensor(place < np.array(counts)[:, None])
        return Rows(padded(numbers), padded(labels), real, counts)

    def batches(self, rows: Rows, size: int) -> Iterator[tuple[slice, Tensor]]:
        """Each batch's place in `rows`, and its standardised features [m, B, features].

        The members after the first m have no rows left.
        """
        members, longest = rows.numbers.shape
        per_batch = members * size * self._raw.shape[1]
        span = size * max(1, _GATHERED[self._device.type] // per_batch)
        for start in range(0, longest, span):
            part = slice(_busy(rows, start)), slice(start, start + span)
            block = self._gather(rows.numbers[part])
            if rows.moves:
                others, shares = (one[part] for one in rows.moves)
                block.lerp_(self._gather(others), shares[..., None].to(block))
            for offset in range(0, block.shape[1], size):
                batch = block[: _busy(rows, start + offset), offset : offset + size]
                yield slice(start + offset, start + offset + batch.shape[1]), batch

    def _gather(self, numbers: Tensor) -> Tensor:
        members = len(numbers)
        if self._copies is not None:
            return _select(self._copies, numbers + self._starts[:members])
        return self._standardised(_select(self._raw, numbers), slice(members))

    def _standardised(self, raw: Tensor, members: int | slice) -> Tensor:
        return raw.double().sub_(self._mean[members]).div_(self._scale[members]).to(self._dtype)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)


def _select(table: Tensor, numbers: Tensor) -> Tensor:
    return table.index_select(0, numbers.flatten()).unflatten(0, numbers.shape)


def _busy(rows: Rows, start: int) -> int:
    return max(member for member, count in enumerate(rows.counts) if count > start) + 1
