"""Rivals that give `standard`'s network, first weights, batches and schedule another loss."""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

import engine
from benchmarks.rivals.rows import Data, Noise, Rows
from engine.methods.noisy_labels.networks import layers
from engine.methods.noisy_labels.schedules import lr_factor

Steps = Iterator[dict[str, float]]
_MEMORY = 0.7


def gce(
    data: Data,
    noise: Noise,
    run: engine.Run,
    hidden: tuple[int, ...],
    lr: float,
    epochs: int,
    q: float = 0.7,
) -> Steps:
    """Generalised cross-entropy (Zhang and Sabuncu, 2018): (1 − p^q) / q."""

    def loss(logits: Tensor, labels: Tensor, batch: Tensor) -> Tensor:
        return (1 - (-q * F.cross_entropy(logits, labels, reduction="none")).exp()).mean() / q

    yield from _train(Rows(data, noise, run, hidden=hidden, lr=lr, epochs=epochs), loss)


def elr(
    data: Data,
    noise: Noise,
    run: engine.Run,
    hidden: tuple[int, ...],
    lr: float,
    epochs: int,
    strength: float = 3.0,
) -> Steps:
    """Early-learning regularisation (Liu et al., 2020): a pull towards each row's past outputs."""
    rows = Rows(data, noise, run, hidden=hidden, lr=lr, epochs=epochs)
    past = torch.zeros(len(rows.train[1]), rows.member.widths[-1])

    def loss(logits: Tensor, labels: Tensor, batch: Tensor) -> Tensor:
        probs = logits.softmax(1).clamp(1e-4, 1 - 1e-4)
        past[batch] = F.normalize(probs.detach(), p=1).lerp(past[batch], _MEMORY)
        apart = 1 - (past[batch] * probs).sum(1)
        return F.cross_entropy(logits, labels) + strength * apart.log().mean()

    yield from _train(rows, loss)


def _train(rows: Rows, loss: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Steps:
    member, config = rows.member, rows.member.config
    first = layers(member.initial_weights(), member.widths)
    network = [[part[0].clone().requires_grad_() for part in layer] for layer in first]
    optimizer = torch.optim.Adam([part for layer in network for part in layer], fused=True)
    features, labels = torch.from_numpy(rows.train[0]).float(), torch.from_numpy(rows.train[1])

    def logits(hidden: Tensor) -> Tensor:
        for layer in network[:-1]:
            hidden = F.linear(hidden, *layer).relu()
        return F.linear(hidden, *network[-1])

    for epoch in range(config.epochs):
        factor = lr_factor(epoch, config.epochs, config.decay_from)
        optimizer.param_groups[0]["lr"] = config.lr * factor
        for batch in torch.from_numpy(member.order(epoch)).split(config.batch_size):
            optimizer.zero_grad()
            loss(logits(features[batch]), labels[batch], batch).backward()
            optimizer.step()
        with torch.no_grad():
            scores = rows.scores(lambda x: logits(torch.from_numpy(x).float()).argmax(1).numpy())
        yield scores
