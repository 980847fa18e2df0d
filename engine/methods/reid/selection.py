"""Pseudo-labels, and which of them a round trains on: SPUE-Net's section 3.4."""

from typing import NamedTuple

import torch
from torch import Tensor

from engine.methods.reid.schedule import selected_count, subset_a_count


class Selection(NamedTuple):
    """Some of the unlabelled samples, by position among them, with their estimated labels."""

    rows: Tensor
    labels: Tensor
    in_subset_a: int = 0
    """The first so many are subset A."""


def no_selection() -> Selection:
    return Selection(torch.empty(0, dtype=torch.long), torch.empty(0, dtype=torch.long))


def nearest_labelled(unlabelled: Tensor, labelled: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 9, each sample's distance to the nearest labelled one, and its row.

    [m, D], [n, D] -> [m], [m].
    """
    distances, rows = torch.cdist(unlabelled.double(), labelled.double()).min(1)
    return distances, rows


def select(
    distances: Tensor, labels: Tensor, expansion_rate: float, alpha: float, round_: int
) -> Selection:
    """Eqs. 10 to 12: the nearest ⌊m·ER·t⌋ samples, of which the nearest share α is subset A.

    `distances` and `labels` are [m].
    """
    count = selected_count(len(distances), expansion_rate, round_)
    rows = distances.argsort(stable=True)[:count]
    return Selection(rows, labels[rows], subset_a_count(count, alpha))
