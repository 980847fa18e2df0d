"""A user's method that stops halfway until the file `gate` exists, and notes how far it is."""

import random
import socket
import time
from pathlib import Path

import engine


class Config(engine.Config):
    version = 1
    objective = "maximize val_score"

    notes: str
    """A folder, which also holds the gate."""
    x: float = 0.5
    table: engine.DataPath | None = None
    stateful: bool = False


def train(config: Config, run):
    notes = Path(config.notes)

    def note(event):
        with (notes / "journal").open("a") as journal:
            journal.write(f"{event} {run.seed} {socket.gethostname()}\n")

    note("start")
    if config.x < 0:
        raise RuntimeError("x is negative")
    for epoch in range(run.step, 4):
        while epoch == 2 and not (notes / "gate").exists():
            time.sleep(0.1)
        score = config.x + random.Random(run.rng(f"epoch {epoch}")).random()
        state = {"epoch": epoch} if config.stateful else None
        run.report({"val_score": score, "test_score": 2 * score}, state=state)
    note("end")
