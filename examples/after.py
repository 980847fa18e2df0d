"""Classifies noisy points on three spiral arms."""

import torch
from torch import nn

import engine


def spirals(count, seed):
    draws = torch.Generator().manual_seed(seed)
    arms, radii = torch.arange(count) % 3, torch.rand(count, generator=draws)
    angles = 2.1 * arms + 8 * radii + 0.4 * torch.randn(count, generator=draws)
    return 3 * radii[:, None] * torch.stack([angles.cos(), angles.sin()], 1), arms


TRAIN, VAL, TEST = spirals(600, seed=1), spirals(300, seed=2), spirals(300, seed=3)


def network(width):
    hidden = [nn.Linear(2, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(width, 3))


def beside(model, *tensors):
    """The tensors, on the model's device."""
    return [tensor.to(model[0].weight.device) for tensor in tensors]


@torch.no_grad()
def accuracy(model, points, arms):
    points, arms = beside(model, points, arms)
    return 100 * (model(points).argmax(1) == arms).float().mean().item()


class Config(engine.Config):
    width: int = 32
    lr: float = 0.01
    epochs: int = 20


def train(config: Config, run: engine.Run):
    model = network(config.width).to(run.device)
    optimizer = torch.optim.Adam(model.parameters(), config.lr)
    points, arms = beside(model, *TRAIN)
    for _ in range(config.epochs):
        for batch in torch.randperm(len(arms)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(points[batch]), arms[batch]).backward()
            optimizer.step()
        run.report({"val_accuracy": accuracy(model, *VAL), "test_accuracy": accuracy(model, *TEST)})
