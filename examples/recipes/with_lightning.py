"""A Lightning script that knows nothing of engine."""

import argparse

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader


class Classifier(lightning.LightningModule):
    def __init__(self, width):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(64, width), nn.ReLU(), nn.Linear(width, 10))

    def training_step(self, batch):
        return nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("val_acc", self.accuracy(*batch))

    def test_step(self, batch):
        self.log("test_acc", self.accuracy(*batch))

    def accuracy(self, images, labels):
        return (self.layers(images).argmax(1) == labels).float().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.01)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ckpt_path")
    args = parser.parse_args()

    lightning.seed_everything(args.seed)
    x, y = load_digits(return_X_y=True)
    rows = list(zip(torch.tensor(x / 16).float(), y, strict=True))
    checkpoints = ModelCheckpoint("checkpoints", "last", enable_version_counter=False)
    trainer = lightning.Trainer(
        max_epochs=args.epochs, logger=CSVLogger("logs"), callbacks=[checkpoints]
    )
    model = Classifier(args.width)
    train, val = DataLoader(rows[:800], 32, shuffle=True), DataLoader(rows[800:1200], 400)
    trainer.fit(model, train, val, ckpt_path=args.ckpt_path)
    trainer.test(model, DataLoader(rows[1200:], 600))
