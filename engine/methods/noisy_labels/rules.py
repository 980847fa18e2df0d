"""What tells the methods apart: which rows of a batch are learnt from, and by what loss.

A rule maps log-probabilities [M, N, C, B] and a batch to a lesson.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import torch
from torch import Tensor

from engine.methods.noisy_labels.config import CoteachingPlusConfig, StandardConfig
from engine.methods.noisy_labels.equations import (
    consensus,
    cross_entropy,
    joint_loss,
    rows_to_keep,
    shares,
    small_loss,
    small_loss_per_class,
)
from engine.methods.noisy_labels.gradients import (
    cross_entropy_gradient,
    joint_loss_gradient,
    through_softmax,
)

WHOLE_BATCH_UPDATES = 5000


class Batch(NamedTuple):
    """What a rule knows besides the networks' predictions."""

    labels: Tensor
    """[M, B]"""
    real: Tensor
    """[M, B]: false where a short batch is padded."""
    remember: Tensor
    """[M, 1], float64: Eq. 7's R."""
    lambda_: Tensor
    """[M, 1]"""
    updates: Tensor
    """[M, 1]: optimizer steps so far."""
    place: slice = slice(None)
    """Where the batch lies among the epoch's rows."""
    per_class: bool = False
    """Whether rows compete only with those of the same label."""


class Lesson(NamedTuple):
    """What a rule makes of a batch."""

    loss: Tensor
    """[M]"""
    kept: Tensor
    """[M, B]"""
    gradient: Tensor
    """[M, N, C, B]: the loss's, with respect to the logits."""


Rule = Callable[[Tensor, Batch], Lesson]


def every_row(log_probs: Tensor, batch: Batch) -> Lesson:
    """Plain cross-entropy: the standard baseline, and JoCoT's student."""
    weights = shares(batch.real[:, None], log_probs.dtype)
    loss = (cross_entropy(log_probs, batch.labels) * weights).sum((1, 2))
    return Lesson(loss, batch.real, cross_entropy_gradient(log_probs, batch.labels, weights))


def coteaching(log_probs: Tensor, batch: Batch) -> Lesson:
    """Each network learns from its peer's small-loss rows."""
    return _cross_update(log_probs, batch, batch.real, _quota(batch))


def coteaching_plus(
    log_probs: Tensor, batch: Batch, extra_softmax: bool = False, extra_mean: bool = False
) -> Lesson:
    """Co-teaching among disagreements, all of which are kept if their share rounds down to none.

    A batch without any is learnt whole during the first 5,000 updates, and afterwards not at all.
    The authors' code has both extras. It takes the probabilities for logits, which bounds the
    loss, and it divides the mean over the kept disagreements by their number again.
    """
    first, second = log_probs.max(2).indices.unbind(1)
    disputed = (first != second) & batch.real
    disputes = disputed.sum(1, keepdim=True)
    candidates = disputed | batch.real & (disputes == 0) & (batch.updates < WHOLE_BATCH_UPDATES)
    count = rows_to_keep(batch.remember, disputes)
    count = torch.where(count > 0, count, candidates.sum(1, keepdim=True))
    if extra_softmax:
        probs = log_probs.exp()
        loss, kept, gradient = _cross_update(probs.log_softmax(2), batch, candidates, count)
        gradient = through_softmax(probs, gradient)
    else:
        loss, kept, gradient = _cross_update(log_probs, batch, candidates, count)
    if extra_mean:
        divisor = torch.where(disputes > 0, count, 1)
        loss, gradient = loss / divisor[:, 0], gradient / divisor[..., None, None]
    return Lesson(loss, kept, gradient)


def jocor(log_probs: Tensor, batch: Batch) -> Lesson:
    """Both networks learn from the rows whose joint loss is small."""
    losses = joint_loss(log_probs, batch.labels, batch.lambda_)
    kept = _chosen(losses[:, None], batch, batch.real, _quota(batch), log_probs.shape[2])[:, 0]
    weights = shares(kept, losses.dtype)
    gradient = joint_loss_gradient(log_probs, batch.labels, batch.lambda_, weights)
    return Lesson((losses * weights).sum(1), kept, gradient)


def rule_for(config: StandardConfig, epoch: int) -> Rule:
    if isinstance(config, CoteachingPlusConfig):
        disputing = _coteaching_plus_with(config.extra_softmax, config.extra_mean)
        return coteaching if epoch < config.warmup_epochs else disputing
    rules = {"standard": every_row, "jocot": every_row, "coteaching": coteaching, "jocor": jocor}
    return rules[config.kind]


@cache
def _coteaching_plus_with(extra_softmax: bool, extra_mean: bool) -> Rule:
    """The same object in every epoch, since a CUDA graph is looked up by its rule."""
    return partial(coteaching_plus, extra_softmax=extra_softmax, extra_mean=extra_mean)


def _quota(batch: Batch) -> Tensor:
    return rows_to_keep(batch.remember, batch.real.sum(1, keepdim=True)).clamp(min=1)


def _chosen(
    losses: Tensor, batch: Batch, candidates: Tensor, count: Tensor, classes: int
) -> Tensor:
    """[M, N, B], [M, B], [M, 1] -> [M, N, B]."""
    among = losses, candidates[:, None], count[:, None]
    if batch.per_class:
        return small_loss_per_class(*among, batch.labels[:, None], classes)
    return small_loss(*among)


def _cross_update(log_probs: Tensor, batch: Batch, candidates: Tensor, count: Tensor) -> Lesson:
    losses = cross_entropy(log_probs, batch.labels)
    chosen = _chosen(losses, batch, candidates, count, log_probs.shape[2])
    weights = shares(chosen.flip(1), losses.dtype)
    gradient = cross_entropy_gradient(log_probs, batch.labels, weights)
    return Lesson((losses * weights).sum((1, 2)), consensus(chosen.unbind(1)), gradient)
