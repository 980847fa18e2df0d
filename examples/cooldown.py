"""A plain PyTorch loop on scikit-learn's digits, with another learning rate for its last fifth."""

import torch
from sklearn.datasets import load_digits
from torch import nn

import engine


class Config(engine.Config):
    objective = "minimize val_loss"
    primary = "test_loss"

    epochs: int = 100
    lr: float = 0.1
    cooldown_lr: float = 0.1
    """From epoch 80 on."""


def train(config: Config, run: engine.Run) -> None:
    images, labels = map(torch.tensor, load_digits(return_X_y=True))
    images = images.float() / 16
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, 10))
    optimizer = torch.optim.SGD(model.parameters(), config.lr, momentum=0.9)
    if run.state:
        model.load_state_dict(run.state["model"])
        optimizer.load_state_dict(run.state["optimizer"])

    def loss(rows: torch.Tensor | slice) -> torch.Tensor:
        return nn.functional.cross_entropy(model(images[rows]), labels[rows])

    for epoch in range(run.step, config.epochs):
        # Set anew each epoch, since a restored optimizer has the rate of the trial that saved it.
        optimizer.param_groups[0]["lr"] = config.lr if epoch < 80 else config.cooldown_lr
        model.train()
        for rows in torch.randperm(1000).split(50):
            optimizer.zero_grad()
            loss(rows).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            metrics = {"val_loss": loss(slice(1000, 1400)), "test_loss": loss(slice(1400, None))}
        run.report(metrics, {"model": model.state_dict(), "optimizer": optimizer.state_dict()})
