"""Methods for tests. They need no torch unless `stateful`, and note what they do in a journal."""

import math
import os
import random
import time
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

import engine


class Data(BaseModel):
    format: str = "plain"
    path: engine.DataPath | None = None
    size: int = 1


class Config(engine.Config):
    version = 1
    objective = "maximize val_score"
    primary = "test_score"
    reuse_process = True

    x: float = Field(0.5, ge=0, le=1)
    y: float = 0.0
    z: float = 0.0
    best_x: float = 0.5
    """Where validation peaks. The test score peaks at 1 - best_x."""
    width: int = Field(1, ge=1)
    layers: list[int] = Field(default_factory=list)
    optimizer: Literal["adam", "sgd"] = "adam"
    momentum: float = 0.0
    epochs: int = 3
    select: Literal["last", "best_val"] = "last"
    data: Data = Data()
    pause: float = 0
    stateful: bool = False
    fault: str = ""
    """`raise`, `nan`, `exit` or `memory`. It strikes while the file `broken` exists."""
    fault_above: float = -1
    stack: bool = False

    def unused(self):
        return ["momentum"] if self.optimizer == "adam" else []

    def stack_key(self):
        return self.epochs if self.stack else None

    def steps(self):
        return self.epochs

    def max_workers(self):
        return 4


class StudentConfig(Config):
    boost: float = 0.0
    needs_weights: bool = False

    def needs(self):
        return {"teacher": engine.Need(train, self, weights=self.needs_weights)}


def in_project(name):
    return Path(os.environ["TEST_PROJECT"], name)


def note(*words):
    with in_project("journal").open("a") as journal:
        journal.write(" ".join(map(str, words)) + "\n")


def step(config, run, epoch, bonus=0.0):
    time.sleep(config.pause)
    broken = epoch == 1 and config.x > config.fault_above and in_project("broken").exists()
    fault = config.fault if broken else ""
    if fault == "raise":
        raise RuntimeError("the toy broke")
    if fault == "memory":
        bytearray(2**60)
    if fault == "exit":
        os._exit(7)
    noise = random.Random(run.rng(f"noise {epoch}")).random() / 1000
    rest = (epoch + 1) / config.epochs + noise + bonus - config.y**2 - config.z**2
    metrics = {
        "val_score": math.nan if fault == "nan" else rest - (config.x - config.best_x) ** 2,
        "test_score": rest - (config.x - (1 - config.best_x)) ** 2,
    }
    run.report(metrics, state={"epoch": epoch} if config.stateful else None)


def train(config: Config, run):
    note("start", "train", config.x, run.seed, run.step, os.getpid())
    for epoch in range(run.step, config.epochs):
        step(config, run, epoch)


def student(config: StudentConfig, run):
    note("start", "student", config.x, run.seed, run.step, os.getpid())
    teacher = run.inputs["teacher"]
    if config.needs_weights:
        assert teacher.weights == {"epoch": config.epochs - 1}
    for epoch in range(run.step, config.epochs):
        step(config, run, epoch, teacher.metrics["val_score"] + config.boost)


def train_pack(configs, runs):
    note("pack", len(runs))
    if in_project("small memory").exists() and len(runs) > 2:
        bytearray(2**60)
    for epoch in range(runs[0].step, configs[0].epochs):
        for config, run in zip(configs, runs, strict=True):
            step(config, run, epoch)


train.train_pack = train_pack
