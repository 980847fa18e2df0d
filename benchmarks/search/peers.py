"""Other searches. Each trains the defaults first, and offers the lowest loss of any step.

One that takes a config to a higher fidelity is charged only the further steps.
"""

import math
import tempfile
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import optuna
from optuna import pruners, samplers
from optuna.trial import TrialState

from benchmarks.search.curves import STEPS, Task

_DIVERGED = 1e3
_STARTUP = 10
_REPEATED = 10
"""Optuna's GP learns nothing from a pruned trial, and so suggests it again for ever. Its search
ends when this many of its model's suggestions in a row were pruned."""


class Training:
    def __init__(self, task: Task, budget: int) -> None:
        self.task, self._steps = task, budget * STEPS
        self.losses: list[float] = []
        """Of every step that was paid for."""
        self._reached: dict[bytes, int] = {}

    @property
    def goes_on(self) -> bool:
        return len(self.losses) < self._steps

    def to(self, point: np.ndarray, steps: int) -> float:
        """The lowest loss of that many steps."""
        losses, before = self.task.curve(point)[:steps], self._reached.get(point.tobytes(), 0)
        losses = np.nan_to_num(losses[: np.isfinite(losses).sum() + 1], nan=_DIVERGED)
        self.losses += losses[before:].tolist() or [_DIVERGED]
        self._reached[point.tobytes()] = max(len(losses), before)
        return float(losses.min())


def by_optuna(
    sampler: Callable[..., samplers.BaseSampler],
    pruner: Callable[[], pruners.BasePruner],
    training: Training,
    defaults: np.ndarray,
    seed: int,
) -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    study = optuna.create_study(study_name=str(seed), sampler=sampler(seed=seed), pruner=pruner())
    study.enqueue_trial({f"x{key}": float(value) for key, value in enumerate(defaults)})
    complete = repeated = 0
    while training.goes_on and not (sampler is samplers.GPSampler and repeated == _REPEATED):
        trial, best, state = study.ask(), math.inf, TrialState.COMPLETE
        point = np.array([trial.suggest_float(f"x{key}", 0, 1) for key in range(len(defaults))])
        for step, loss in enumerate(training.task.curve(point), 1):
            best = min(best, loss)
            training.losses.append(best)
            if math.isnan(loss):  # told as bad, since a sampler learns nothing from a failure
                trial.report(_DIVERGED, step)
                state = TrialState.PRUNED
                break
            trial.report(best, step)
            if step < STEPS and trial.should_prune():
                state = TrialState.PRUNED
                break
        study.tell(trial, best if state == TrialState.COMPLETE else None, state)
        complete += state == TrialState.COMPLETE
        repeated = repeated + 1 if state == TrialState.PRUNED and complete >= _STARTUP else 0


def by_dehb(training: Training, defaults: np.ndarray, seed: int) -> None:
    """It takes no prior, so the defaults are the first of its population."""
    from dehb import DEHB

    with tempfile.TemporaryDirectory() as folder:
        quiet = {"output_path": folder, "save_freq": None, "log_level": "ERROR", "n_workers": 1}
        dehb = DEHB(
            dimensions=len(defaults), min_fidelity=1, max_fidelity=STEPS, seed=seed, **quiet
        )
        dehb.de[min(dehb.de)].population[0] = defaults
        while training.goes_on:
            job = dehb.ask()
            steps = round(job["fidelity"])
            dehb.tell(job, {"fitness": training.to(np.array(job["config"]), steps), "cost": steps})


def by_priorband(training: Training, defaults: np.ndarray, seed: int) -> None:
    import neps
    import torch

    warnings.simplefilter("ignore")
    torch.manual_seed(seed)
    np.random.seed(seed)
    keys = {
        f"x{key}": neps.Float(0.0, 1.0, prior=float(value), prior_confidence="medium")
        for key, value in enumerate(defaults)
    }
    space = neps.SearchSpace(keys | {"steps": neps.Integer(1, STEPS, is_fidelity=True)})
    search = neps.AskAndTell(neps.algorithms.priorband(space, sample_prior_first=True))
    while training.goes_on:
        config = (trial := search.ask()).config
        search.tell(trial, training.to(np.array([config[key] for key in keys]), config["steps"]))


_PRUNERS = {
    "": pruners.NopPruner,
    ", median": pruners.MedianPruner,
    ", Hyperband": partial(pruners.HyperbandPruner, 1, STEPS),
    ", halving": partial(pruners.SuccessiveHalvingPruner, 2),
}
PEERS: dict[str, Callable[[Training, np.ndarray, int], None]] = {
    "DEHB": by_dehb,
    "PriorBand": by_priorband,
} | {
    name + pruned: partial(by_optuna, sampler, pruner)
    for name, sampler in (("TPE", samplers.TPESampler), ("GP", samplers.GPSampler))
    for pruned, pruner in _PRUNERS.items()
}
