"""The equations of SPUE-Net's section 3.3. Each loss is per sample: the caller averages."""

import torch
import torch.nn.functional as F
from torch import Tensor

_INVERSE_TEMPERATURE = 10


def identity_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Eq. 1 on the logits of μ, and Eq. 5 on those of a sample: [B, classes], [B] -> [B]."""
    return F.cross_entropy(logits, labels, reduction="none")


def exclusive_loss(features: Tensor, memory: Tensor, rows: Tensor) -> Tensor:
    """Eq. 2, each sample against its own row of the memory: [B, E], [M, E], [B] -> [B]."""
    return F.cross_entropy(_INVERSE_TEMPERATURE * features @ memory.T, rows, reduction="none")


def remembered(old: Tensor, features: Tensor) -> Tensor:
    """The new rows of Eq. 2's memory, the unit mean of old and new: [B, E], [B, E] -> [B, E]."""
    return F.normalize(old + features)


def reparameterise(mean: Tensor, log_variance: Tensor, noise: Tensor) -> Tensor:
    """Eq. 4, μ + εσ, a draw from the Gaussian of Eq. 3: all [B, d]."""
    return mean + noise * torch.exp(log_variance / 2)


def kl_to_standard_normal(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Eq. 6, with μ² for the paper's μ, summed over dimensions: [B, d], [B, d] -> [B]."""
    return (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2


def uncertainty_loss(identity: Tensor, kl: Tensor, uncertain: Tensor, kl_weight: float) -> Tensor:
    """Eq. 7 where `uncertain` is 1, and Eq. 1 where it is 0 (subset B): all [B]."""
    return identity + kl_weight * uncertain * kl


def total_loss(labelled: Tensor, exclusive: Tensor, gamma: float) -> Tensor:
    """Eq. 8, from the mean losses of a labelled batch and an unselected one: all scalars."""
    return gamma * labelled + (1 - gamma) * exclusive
