"""A user's method, as written for the first release. It declares no version. Do not edit it."""

from pathlib import Path

import pyarrow as pa
import torch

import engine


class Config(engine.Config):
    objective = "minimize val_loss"
    primary = "test_loss"
    select = "best_val"
    reuse_process = True

    targets: engine.DataPath = "targets.txt"
    lr: float = 0.1
    epochs: int = 10

    def steps(self):
        return self.epochs


class StudentConfig(Config):
    shrink: float = 0.5

    def needs(self):
        return {"teacher": engine.Need(train, {"lr": 0.2})}


def train(config: Config, run: engine.Run):
    fit(config, run, torch.tensor(run.rng("start") % 100 / 100, dtype=torch.float64))


def student(config: StudentConfig, run: engine.Run):
    teacher = run.inputs["teacher"]
    fit(config, run, config.shrink * teacher.weights["guess"] + teacher["bias"])


def fit(config, run, guess):
    train, val, test = map(float, config.targets.read_text().split())
    if run.state is not None:
        guess = run.state["guess"]
    for step in range(run.step, config.epochs):
        with Path("steps").open("a") as steps:
            print(run.seed, step, file=steps)
        guess = guess + config.lr * (train - guess)
        run.report({"val_loss": abs(guess - val), "test_loss": abs(guess - test)}, {"guess": guess})
    run.output("bias", 0.25)
    run.output("guesses", pa.table({"guess": [guess.item()]}))
