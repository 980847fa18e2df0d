"""Splitting a global batch among a trial's workers, and putting their rows together again."""

import torch
import torch.distributed as dist

from engine.method import Run


def shard(rows: int, run: Run) -> slice:
    """This worker's rows out of `rows`: contiguous, as even as can be, and possibly none."""
    return _shard(rows, run.rank, run.world_size)


def gather_rows(mine: torch.Tensor, rows: int, run: Run, dim: int = 0) -> torch.Tensor:
    """All `rows` rows along `dim`, from each worker's `shard` of them. No gradient flows."""
    mine = mine.detach()
    if run.world_size == 1:
        return mine
    mine = mine.movedim(dim, 0)
    # all_gather needs equal shapes, so every shard is padded to the longest.
    padded = mine.new_zeros((-(-rows // run.world_size), *mine.shape[1:]))
    padded[: len(mine)] = mine
    parts = [torch.empty_like(padded) for _ in range(run.world_size)]
    dist.all_gather(parts, padded)
    shards = (_shard(rows, rank, run.world_size) for rank in range(run.world_size))
    whole = torch.cat([part[: s.stop - s.start] for part, s in zip(parts, shards, strict=True)])
    return whole.movedim(0, dim)


def _shard(rows: int, rank: int, world_size: int) -> slice:
    return slice(-(-rows * rank // world_size), -(-rows * (rank + 1) // world_size))
