"""A method with a state and random streams, which notes every step that it trains."""

import math
import os
import random
from pathlib import Path

import engine


class Config(engine.Config):
    version = 1
    objective = "minimize val_loss"
    primary = "test_loss"
    reuse_process = True

    x: float = 0.5
    y: float = 0.5
    best_x: float = 0.5
    best_y: float = 0.5
    fold: int = 0
    epochs: int = 25
    late: float = 0
    """It acts from step 8."""
    later: float = 0
    """It acts from step 12."""
    fault: str = ""


def train(config: Config, run):
    saved = {} if config.fault == "stateless" else run.state or {}
    walk, late = saved.get("walk", 0), config.late
    if config.fault == "restores":
        late = saved.get("late", late)
    for epoch in range(0 if config.fault == "stateless" else run.step, config.epochs):
        with Path(os.environ["TEST_PROJECT"], "journal").open("a") as journal:
            journal.write(f"step {run.seed} {config.best_x} {epoch}\n")
        rate = math.cos(epoch / config.epochs) if config.fault == "cosine" else 1
        walk += rate * random.random() / 1e5 + late * (epoch >= 8) + config.later * (epoch >= 12)
        miss = (config.x - config.best_x) ** 2 + (config.y - config.best_y) ** 2
        if config.fault == "diverges" and epoch > 10 and miss < 0.02:
            miss = math.nan
        jitter = random.SystemRandom().random() if config.fault == "jitters" else 0
        state = None if config.fault in ("stateless", "jitters") else {"walk": walk, "late": late}
        run.report({"val_loss": miss + walk + jitter + 1 / (epoch + 1)}, state=state)
    run.report({"test_loss": walk + random.random()})
