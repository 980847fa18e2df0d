"""The five methods in plain PyTorch: one `nn.Module` for each network, one trial at a time.

The engine's stacked training is compared with this. Only the random draws are taken from the
engine (the split, the noisy labels and the initial weights), since they have to be the same.
"""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from engine.method import Run, find_method
from engine.methods.noisy_labels.networks import initial_weights
from engine.methods.noisy_labels.noise import corrupt


def train_plainly(method, values, seed, fused=False):
    """Returns the networks, the last epoch's kept rows, and each epoch's (val, test) accuracy."""
    config = find_method(method).config.model_validate(values)
    dtype = torch.float64 if config.precision == "fp64" else torch.float32
    stream = Run(seed).rng
    dataset = config.data.load()
    table, split = dataset.table, dataset.split(stream("split"))
    raw = table.features[split.train]
    spread = np.where(np.ptp(raw, axis=0) > 0, raw.std(0), 1)
    divisor = config.data.divide_by
    x = table.features / divisor if divisor else (table.features - raw.mean(0)) / spread
    x = torch.from_numpy(x).to(dtype)
    y = torch.from_numpy(table.labels)
    classes, noise = len(table.classes), config.noise
    given, flips = table.labels[split.train], noise.flips(table.classes)
    noisy = corrupt(given, classes, noise.type, noise.rate, stream("noise"), flips)
    train_x, train_y = x[split.train], torch.from_numpy(noisy)
    held_out = [(x[rows], y[rows]) for rows in (split.val, split.test) if len(rows)]

    rows = np.arange(len(noisy))
    if method == "jocot":
        for teacher in config.teachers:
            known = {field.alias for field in find_method(teacher).config.model_fields.values()}
            theirs = {key: values[key] for key in known & set(values)}
            _, kept, _ = train_plainly(teacher, theirs, seed, fused)
            rows = np.intersect1d(rows, np.flatnonzero(kept))

    roles = ["single/0"] if method in ("standard", "jocot") else [f"{method}/0", f"{method}/1"]
    widths = (x.shape[1], *config.hidden, classes)
    networks = [network(widths, stream(f"init/{role}"), dtype) for role in roles]
    optimizer = torch.optim.Adam(nn.ModuleList(networks).parameters(), config.lr, fused=fused)
    tau = Fraction(str(values.get("forget_rate", noise.rate)))
    decay_from, updates, curve = config.epochs * config.decay_from, 0, []
    for epoch in range(config.epochs):
        if epoch >= decay_from:
            left = (config.epochs - epoch) / (config.epochs - decay_from)
            optimizer.param_groups[0]["lr"] = config.lr * left
            optimizer.param_groups[0]["betas"] = (config.decay_beta1, 0.999)
        remember = 1 - min(tau * (epoch + 1) / 10, tau)
        order = torch.from_numpy(np.random.default_rng([stream("order"), epoch]).permutation(rows))
        votes = torch.zeros(len(noisy), len(networks), dtype=torch.bool)
        for batch in order.split(config.batch_size):
            inputs, labels = train_x[batch], train_y[batch]
            logits = [net(inputs) for net in networks]
            keep = max(1, int(remember * len(batch)))
            if len(networks) == 1:
                loss, picks = F.cross_entropy(logits[0], labels), [slice(None)]
            elif method == "jocor":
                loss, picks = jocor_loss(logits, labels, keep, config.lambda_)
            elif method == "coteaching" or epoch < config.warmup_epochs:
                loss, picks = coteaching_loss(logits, labels, keep)
            else:
                loss, picks = coteaching_plus_loss(logits, labels, remember, updates, config)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            updates += 1
            for index, pick in enumerate(picks):
                votes[batch[pick], index] = True
        curve.append([accuracy(networks, *part) for part in held_out])
    return networks, votes.all(1).numpy(), curve


def network(widths, seed, dtype):
    modules = []
    for inputs, outputs in pairwise(widths):
        modules += [nn.Linear(inputs, outputs, dtype=dtype), nn.ReLU()]
    net = nn.Sequential(*modules[:-1])
    nn.utils.vector_to_parameters(initial_weights(widths, seed).to(dtype), net.parameters())
    return net


def coteaching_loss(logits, labels, keep):
    losses = [F.cross_entropy(own, labels, reduction="none") for own in logits]
    picks = [own.detach().argsort()[:keep] for own in losses]
    return losses[0][picks[1]].mean() + losses[1][picks[0]].mean(), picks


def coteaching_plus_loss(logits, labels, remember, updates, config):
    (disputed,) = torch.where(logits[0].argmax(1) != logits[1].argmax(1))
    logits = [own.softmax(1) for own in logits] if config.extra_softmax else logits
    if len(disputed) == 0:
        loss, picks = coteaching_loss(logits, labels, len(labels))
        return (loss, picks) if updates < 5000 else (0 * loss, [])
    keep = int(remember * len(disputed)) or len(disputed)
    loss, picks = coteaching_loss([own[disputed] for own in logits], labels[disputed], keep)
    return loss / (keep if config.extra_mean else 1), [disputed[pick] for pick in picks]


def jocor_loss(logits, labels, keep, weight):
    first, second = (own.log_softmax(1) for own in logits)
    fit = F.nll_loss(first, labels, reduction="none") + F.nll_loss(second, labels, reduction="none")
    divergence = sum(
        F.kl_div(a, b, reduction="none", log_target=True).sum(1)
        for a, b in ((first, second), (second, first))
    )
    losses = (1 - weight) * fit + weight * divergence
    pick = losses.detach().argsort()[:keep]
    return losses[pick].mean(), [pick, pick]


@torch.no_grad()
def accuracy(networks, x, y):
    return 100 * np.mean([(net(x).argmax(1) == y).double().mean().item() for net in networks])
