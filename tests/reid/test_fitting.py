"""A round against the paper's objective, written out sample by sample."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch.distributions import Normal, kl_divergence

from engine.method import Run
from engine.methods.reid.batches import Batches, Lesson, Order
from engine.methods.reid.config import SpueNetConfig
from engine.methods.reid.fitting import Fitting
from engine.methods.reid.frames import open_frames
from engine.methods.reid.network import build_network
from tests.reid.tiny import largest_difference, tiny


@pytest.mark.parametrize("uncertain", [4, 6, 7])
def test_a_round_matches_a_plain_loop(uncertain):
    config = SpueNetConfig.model_validate(tiny(epochs=5, batch_size=6, precision="fp64"))
    samples, run = config.data.read().train, Run(0)
    labels = torch.arange(7) % 5
    lesson = Lesson(samples[:28:4], labels, uncertain, unselected=samples[1:27:2])
    frames = open_frames(config.data, config.image_size)
    network = build_network(config, 5, seed=0, pretrained=False)
    plain = copy.deepcopy(network).train()
    Fitting(config, lesson, network, network, frames, run).finish(save=None)

    def pooled(clips):
        return plain.backbone((clips[:, 0] - plain.pixel_mean) / plain.pixel_std)

    def head(layers, dropped, rows):
        linear, norm = layers
        values = linear(dropped)
        together = F.batch_norm(
            values, norm.running_mean, norm.running_var, norm.weight, norm.bias, True
        )
        if min((rows < uncertain).sum(), (rows >= uncertain).sum()) < 2:
            return together
        apart = torch.empty_like(values)
        for part in (rows < uncertain, rows >= uncertain):
            apart[part] = F.batch_norm(values[part], None, None, norm.weight, norm.bias, True)
        return apart

    batches = Batches(config, lesson, plain, frames, run)
    order, index_order = Order(7, 6, run, "order/0"), Order(13, 6, run, "index order/0")
    heads = [p for name, p in plain.named_parameters() if not name.startswith("backbone")]
    groups = [{"params": plain.backbone.parameters(), "lr": 0.01}, {"params": heads, "lr": 0.1}]
    optimizer = torch.optim.SGD(groups, momentum=0.5, weight_decay=5e-4, nesterov=True)
    memory = torch.zeros(13, 16, dtype=torch.float64)
    for epoch in range(5):
        rows = order.rows(epoch)
        batch = batches.labelled(rows)
        dropped = pooled(batch.clips) * batch.pooled_mask
        mean, sigma = head(plain.mean, dropped, rows), head(plain.log_variance, dropped, rows)
        sigma = sigma.exp().sqrt()
        loss = 0
        for i, row in enumerate(rows):
            hidden = mean[i]
            assert bool(batch.noise[i].any()) == (row < uncertain)
            if row < uncertain:
                hidden = mean[i] + batch.noise[i] * sigma[i]
                loss += 0.01 * kl_divergence(Normal(mean[i], sigma[i]), Normal(0, 1)).sum() / 6
            logits = plain.classifier(hidden.relu() * batch.hidden_mask[i])
            loss -= logits.log_softmax(0)[labels[row]] / 6
        if epoch < 4:
            indices = index_order.rows(epoch)
            others = batches.unselected(indices)
            features = plain.exclusive(pooled(others.clips))
            features = features / features.norm(dim=1, keepdim=True) * others.mask
            own = (10 * features @ memory.clone().T).log_softmax(1)[range(6), indices]
            loss = 0.8 * loss - 0.2 * own.mean()
            middle = (memory[indices] + features.detach()) / 2
            memory[indices] = middle / middle.norm(dim=1, keepdim=True)
        else:
            optimizer.param_groups[0]["lr"], optimizer.param_groups[1]["lr"] = 0.001, 0.01
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    ours, theirs = (
        {name: values for name, values in one.state_dict().items() if values.is_floating_point()}
        for one in (network, plain)
    )
    assert largest_difference(ours, theirs) < 1e-8


def test_each_pass_is_a_new_shuffle_without_its_partial_batch():
    order = Order(10, 3, Run(0), "order")
    passes = [torch.cat([order.rows(3 * n + i) for i in range(3)]).tolist() for n in range(2)]
    assert [len(set(rows)) for rows in passes] == [9, 9]
    assert passes[0] != passes[1]
