"""JoCoT, JoCoR and Co-teaching on `poses` in plain PyTorch, for `benchmarks.baseline`.

The split, the noisy labels, the first weights and the order of rows are the engine's draws, so that
the two sides' accuracies can differ only by rounding.
"""

from functools import cache
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn

from engine.method import Run, find_method
from engine.methods.noisy_labels.data import Data
from engine.methods.noisy_labels.member import Member
from engine.methods.noisy_labels.networks import COMPUTE_TYPES

BATCH = 128


@cache
def poses():
    return Data().load()


def draws(method, noise, rate, width, seed, precision):
    values = {"noise": {"type": noise, "rate": rate}, "hidden": [width] * 2, "precision": precision}
    return Member(find_method(method).config.model_validate(values), Run(seed), poses())


class Problem:
    """The standardised splits on the device, with noise on the training labels."""

    def __init__(self, member, device):
        table, split = member.table, member.split
        dtype = COMPUTE_TYPES[member.config.precision]
        x = torch.from_numpy((table.features - split.mean) / split.scale).to(device, dtype)
        y = torch.tensor(table.labels, device=device)
        self.x, self.y = x[split.train], torch.tensor(member.labels, device=device)
        self.flipped = torch.tensor(member.flipped, device=device)
        self.held_out = {
            "val": (x[split.val], y[split.val]),
            "test": (x[split.test], y[split.test]),
        }


def network(widths, weights):
    modules = [m for shape in pairwise(widths) for m in (nn.Linear(*shape), nn.ReLU())]
    net = nn.Sequential(*modules[:-1])
    nn.utils.vector_to_parameters(weights, net.parameters())
    return net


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


def fit(rule, member, problem, lr, epochs, weight):
    """Returns each epoch's metrics, and the rows that the last epoch kept."""
    device, rate = problem.x.device, member.config.noise.rate
    networks = [network(member.widths, weights) for weights in member.initial_weights()]
    parameters = nn.ModuleList(networks).to(device).parameters()
    optimizer, curve = torch.optim.Adam(parameters, lr, fused=True), []
    for epoch in range(epochs):
        optimizer.param_groups[0]["lr"] = lr * min(1, (epochs - epoch) / (epochs * 220 / 300))
        remember = 1 - rate * min((epoch + 1) / 10, 1)
        order = torch.from_numpy(member.order(epoch)).to(device)
        total, chosen = 0, []
        batches = (part.split(BATCH) for part in (order, problem.x[order], problem.y[order]))
        for batch, x, y in zip(*batches, strict=True):
            keep = max(1, int(remember * len(batch) + 1e-9))
            loss, picks = rule([network(x) for network in networks], y, keep, weight)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.detach()
            chosen += [batch[pick] for pick in picks]
        votes = torch.cat(chosen or [order]).bincount(minlength=len(problem.y))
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
        curve.append(metrics | {"train_loss": float(total) * BATCH / len(order)})
    return curve, kept


def train(
    method, noise, rate, width, lr, epochs, seed, weight=None, device="cpu", precision="fp32"
):
    rules = {"coteaching": coteaching, "jocor": jocor, "standard": standard}
    members = {name: draws(name, noise, rate, width, seed, precision) for name in rules}
    problem = Problem(members["standard"], device)

    def fitted(name):
        return fit(rules[name], members[name], problem, lr, epochs, weight)

    if method != "jocot":
        return fitted(method)[0]
    agreed = fitted("coteaching")[1] & fitted("jocor")[1]
    members["standard"].usable = agreed.nonzero().flatten().cpu().numpy()
    return fitted("standard")[0]
