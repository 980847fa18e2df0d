"""The equations of the JoCoT paper. Eq. 7 is in `schedules`.

Shapes: M members of a pack, N networks in each, C classes, B rows. Rows come last, so that sums
over a few classes run on whole vectors.
"""

from collections.abc import Iterable
from functools import reduce
from operator import and_
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

Mask = TypeVar("Mask", Tensor, np.ndarray)


def cross_entropy(log_probs: Tensor, labels: Tensor) -> Tensor:
    """Each network's term of Eqs. 1 and 3, row by row: [M, N, C, B], [M, B] -> [M, N, B]."""
    members, networks, _, rows = log_probs.shape
    return -log_probs.gather(2, labels[:, None, None].expand(members, networks, 1, rows)).squeeze(2)


def symmetric_kl(log_probs: Tensor) -> Tensor:
    """Eqs. 4 to 6: KL(q₁‖q₂) + KL(q₂‖q₁) = Σ (q₁ − q₂)(log q₁ − log q₂). [M, 2, C, B] -> [M, B]."""
    return torch.sub(*log_probs.exp().unbind(1)).mul_(torch.sub(*log_probs.unbind(1))).sum(1)


def joint_loss(log_probs: Tensor, labels: Tensor, lambda_: Tensor) -> Tensor:
    """Eq. 2: (1 − λ)(CE₁ + CE₂) + λ·(symmetric KL). [M, 2, C, B], [M, B], [M, 1] -> [M, B]."""
    return torch.lerp(cross_entropy(log_probs, labels).sum(1), symmetric_kl(log_probs), lambda_)


def rows_to_keep(remember: Tensor, rows: Tensor) -> Tensor:
    """⌊R·rows⌋, the size of the sets in Eqs. 8 and 9. `remember` is float64."""
    # In floating point, (1 − 0.8)·10 falls just short of 2.
    return (remember * rows + 1e-9).long()


def small_loss(losses: Tensor, candidates: Tensor, count: Tensor) -> Tensor:
    """Eqs. 8 and 9: a mask of the `count` candidates with the least loss; earlier rows win ties.

    [..., B], [..., B], [..., 1] -> [..., B]. `count` is at most the number of candidates.
    """
    order = losses.where(candidates, torch.inf).argsort(dim=-1, stable=True)
    leading = torch.arange(losses.shape[-1], device=losses.device) < count
    return torch.empty_like(order, dtype=torch.bool).scatter_(-1, order, leading.expand_as(order))


def small_loss_per_class(
    losses: Tensor, candidates: Tensor, count: Tensor, labels: Tensor, classes: int
) -> Tensor:
    """`small_loss` within each given label. `labels` is [..., B].

    Each class keeps the share that `count` is of the candidates, to the nearest row and at least 1.
    """
    codes = torch.arange(classes, device=labels.device)[:, None]
    own = (labels[..., None, :] == codes) & candidates[..., None, :]
    sizes, whole = own.sum(-1, keepdim=True), candidates.sum(-1, keepdim=True)[..., None]
    quotas = (2 * sizes * count[..., None] + whole) // (2 * whole.clamp(min=1))
    order = losses.argsort(dim=-1, stable=True)
    ranked = own.take_along_dim(order[..., None, :], -1)
    leading = (ranked & (ranked.cumsum(-1) <= quotas.clamp(min=1))).any(-2)
    return torch.empty_like(leading).scatter_(-1, order, leading)


def consensus(selections: Iterable[Mask]) -> Mask:
    """Eq. 10: the rows in every selection, of two networks (inner) or of the teachers (outer)."""
    return reduce(and_, selections)


def shares(chosen: Tensor, dtype: torch.dtype) -> Tensor:
    """Each row's weight in the mean over the chosen rows; all 0 if none is chosen. [..., B]."""
    weights = chosen.to(dtype)
    return weights / weights.sum(-1, keepdim=True).clamp(min=1)
