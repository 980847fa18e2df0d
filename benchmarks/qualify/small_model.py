"""A trial that leaves most of a GPU idle, for the `sharing` stage."""

import torch

import engine


class Config(engine.Config):
    steps: int = 1


def train(config: Config, run: engine.Run) -> None:
    layers = torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10)
    model = torch.nn.Sequential(*layers).to(run.device)
    optimizer = torch.optim.Adam(model.parameters())
    inputs = torch.randn(128, 64, device=run.device)
    labels = torch.randint(10, (128,), device=run.device)
    for _ in range(config.steps):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
    run.report({"loss": loss.item()})
