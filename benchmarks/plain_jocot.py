"""JoCoT, JoCoR and Co-teaching on `poses` in plain PyTorch, for `benchmarks.baseline`."""

from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
import torch.nn.functional as F
from torch import nn

POSES = Path(__file__).parent.parent / "engine/methods/noisy_labels/poses/poses.parquet"
BATCH = 128


@cache
def poses():
    table = pq.read_table(POSES)
    labels = np.unique(table["label"].to_numpy(), return_inverse=True)[1]
    features = np.stack([c.to_numpy() for c in table.drop_columns("label").columns], axis=1)
    return torch.tensor(features, dtype=torch.float32), torch.tensor(labels)


class Problem:
    """An 8:1:1 split with a fixed test set, and noise on the training labels."""

    def __init__(self, noise, rate, seed, device):
        x, y = (part.to(device) for part in poses())
        tenth, self.classes = len(y) // 10, int(y.max()) + 1
        rows = np.random.default_rng(0).permutation(len(y))
        rng = np.random.default_rng(seed)
        test, rest = rows[:tenth], rng.permutation(rows[tenth:])
        val, train = rest[:tenth], rest[tenth:]
        x = (x - x[train].mean(0)) / x[train].std(0).clamp_min(1e-8)
        shift = 1 if noise == "pairflip" else rng.integers(1, self.classes, len(train))
        flips = rng.random(len(train)) < rate
        self.flipped = torch.tensor(flips, device=device)
        self.x = x[train]
        self.y = (y[train] + torch.tensor(flips * shift, device=device)) % self.classes
        self.held_out = {"val": (x[val], y[val]), "test": (x[test], y[test])}


def coteaching(logits, labels, keep, weight):
    first, second = (F.cross_entropy(own, labels, reduction="none") for own in logits)
    picks = [own.detach().topk(keep, largest=False, sorted=False)[1] for own in (first, second)]
    return first[picks[1]].mean() + second[picks[0]].mean(), picks


def jocor(logits, labels, keep, weight):
    first, second = (own.log_softmax(1) for own in logits)
    fit = F.nll_loss(first + second, labels, reduction="none")
    divergence = ((first.exp() - second.exp()) * (first - second)).sum(1)
    losses, pick = ((1 - weight) * fit + weight * divergence).topk(
        keep, largest=False, sorted=False
    )
    return losses.mean(), [pick]


def standard(logits, labels, keep, weight):
    return F.cross_entropy(logits[0], labels), []


def fit(rule, problem, rows, rate, width, lr, epochs, seed, weight):
    """Returns each epoch's metrics, and the rows that the last epoch kept."""
    layers = list(pairwise((problem.x.shape[1], width, width, problem.classes)))
    networks = [
        nn.Sequential(*[m for shape in layers for m in (nn.Linear(*shape), nn.ReLU())][:-1])
        for _ in range(1 if rule is standard else 2)
    ]
    parameters = nn.ModuleList(networks).to(rows.device).parameters()
    optimizer = torch.optim.Adam(parameters, lr, fused=True)
    shuffler, curve = torch.Generator().manual_seed(seed), []
    for epoch in range(epochs):
        optimizer.param_groups[0]["lr"] = lr * min(1, (epochs - epoch) / (epochs * 220 / 300))
        remember = 1 - rate * min((epoch + 1) / 10, 1)
        order = rows[torch.randperm(len(rows), generator=shuffler)]
        total, chosen = 0, []
        batches = (part.split(BATCH) for part in (order, problem.x[order], problem.y[order]))
        for batch, x, y in zip(*batches, strict=True):
            keep = max(1, int(remember * len(batch)))
            loss, picks = rule([network(x) for network in networks], y, keep, weight)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.detach()
            chosen += [batch[pick] for pick in picks]
        votes = torch.cat(chosen or [rows]).bincount(minlength=len(problem.y))
        kept = votes == max(1, len(picks))
        with torch.no_grad():
            metrics = {
                f"{name}_accuracy": 100
                * torch.cat([n(x).argmax(1) == y for n in networks]).float().mean().item()
                for name, (x, y) in problem.held_out.items()
            }
        caught = 100 * int((problem.flipped & ~kept).sum())
        metrics["noise_recall"] = caught / int(problem.flipped.sum())
        metrics["noise_precision"] = caught / max(1, int((~kept).sum()))
        curve.append(metrics | {"train_loss": float(total) * BATCH / len(rows)})
    return curve, kept


def train(method, noise, rate, width, lr, epochs, seed, weight=None, device="cpu"):
    torch.manual_seed(seed)
    problem = Problem(noise, rate, seed, device)
    settings = (rate, width, lr, epochs, seed, weight)
    rows = torch.arange(len(problem.y), device=device)
    if method != "jocot":
        return fit({"coteaching": coteaching, "jocor": jocor}[method], problem, rows, *settings)[0]
    first, second = (fit(rule, problem, rows, *settings)[1] for rule in (coteaching, jocor))
    return fit(standard, problem, rows[first & second], *settings)[0]
