"""Engine's own plan asks for the trials, with a family's tasks as a sweep's variants."""

import json
import tempfile
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

import numpy as np

from benchmarks.search.curves import STEPS, Task
from engine.driver.request import Request
from engine.plan.plan import Plan
from engine.plan.reuse import FIRST_SEARCH_SEED
from engine.plan.trial import Trial
from engine.store import Failure, Result, Store

Trace = list[tuple[int, float]]
"""The loss of each whole training, with the steps that its cell had trained by then."""


def by_engine(
    tasks: Sequence[Task], budget: int, defaults: np.ndarray, seed: int, **search: object
) -> list[Trace]:
    """From 3 up, a smaller budget's search is the start of a larger one's."""
    keys = [f"x{number}" for number in range(len(defaults))]
    space = {key: {"low": 0.0, "high": 1.0} for key in keys}
    if len(keys) == 1:  # λ has 19 values
        space = {"x0": tasks[0].points[:, 0].round(5).tolist()}
    spec = {
        "method": "recorded.py:train",
        "config": {"epochs": STEPS},
        "variants": {f"task {number}": {"task": number} for number in range(len(tasks))},
        "length": {"key": "epochs"},
        "search": {"space": space, "budget": budget, "seed": seed, **search},
        "minimize": "val_loss",
        "select": "best_val",
    }
    arguments = ", ".join(f"{key}={value}" for key, value in zip(keys, defaults, strict=True))
    traces: list[Trace] = [[] for _ in tasks]
    spent = [0] * len(tasks)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("recorded.py").write_text(f"def train(task, epochs, {arguments}): ...")
        Path("spec.yaml").write_text(json.dumps(spec))
        plan = Plan(Request(Path("spec.yaml")).sweep(), Store("runs"))
        while ready := [t for t in plan.ledger.take_ready() if t.seed >= FIRST_SEARCH_SEED]:
            for trial in ready:
                settings = trial.recipe.settings
                cell, begun = settings["task"], plan.ledger.paused_at(trial)
                curve = tasks[cell].curve(np.array([settings[key] for key in keys]))
                steps, outcome = _trained(trial, curve)
                spent[cell] += steps - begun
                if isinstance(outcome, Result) and not outcome.pruned:
                    traces[cell].append((spent[cell], outcome.metrics["val_loss"]))
                plan.settle(trial.key, outcome)
    return traces


def _trained(trial: Trial, losses: np.ndarray) -> tuple[int, Result | Failure]:
    """What a worker would make of it."""
    steps = STEPS if trial.whole else max(rule.steps for rule in trial.rules)
    if np.isnan(losses[:steps]).any():
        return int(np.isnan(losses).argmax()) + 1, Failure(reason="diverged", failed_at=0)
    lowest = np.minimum.accumulate(losses[:steps]).tolist()
    return steps, Result.model_construct(
        key=trial.key,
        attempt=str(steps),
        steps=steps,
        pruned=not trial.whole,
        metrics={"val_loss": lowest[-1]},
        pauses={rule.steps: {"val_loss": lowest[rule.steps - 1]} for rule in trial.rules},
    )
