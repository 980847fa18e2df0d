"""The search's regret at each budget of steps, beside Optuna's TPE and DEHB.

    python -m benchmarks.search taskset FOLDER     # `data/taskset` of releaunifreiburg/DPL
    python -m benchmarks.search lcbench FOLDER     # `lcbench` of slds-lmu/yahpo_data

It needs `pip install dehb onnxruntime`. Six tasks are a sweep's six cells. Engine's own plan asks
for the trials, and its winner counts. A peer counts the lowest loss of any step that it trained.
Regret is (that loss - the task's lowest) / (the median config's - the lowest).
"""

import argparse
import json
import math
import tempfile
from collections.abc import Callable, Sequence
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import optuna

from benchmarks.curves import STEPS, Task, lcbench, taskset
from engine.driver.request import Request
from engine.plan.plan import Plan
from engine.plan.reuse import FIRST_SEARCH_SEED
from engine.plan.trial import Trial
from engine.store import Failure, Result, Store

BUDGETS = (3, 4, 6, 8, 12, 24)
METHOD = "def train(task, epochs, {keys}): ..."

Trace = list[tuple[int, float]]
"""Each loss that a search could offer, with the steps that it had trained by then."""


def by_engine(tasks: Sequence[Task], seed: int, budget: int, share: bool) -> list[Trace]:
    """A smaller budget's search is the start of a larger one's, so one run gives them all."""
    keys = [f"x{number}" for number in range(tasks[0].keys)]
    space = {key: {"low": 0.0, "high": 1.0} for key in keys}
    spec = {
        "method": "recorded.py:train",
        "config": {"epochs": STEPS},
        "grid": {"task": list(range(len(tasks)))},
        "length": {"key": "epochs"},
        "search": {"space": space, "budget": budget, "share": share, "seed": seed},
        "minimize": "val_loss",
        "select": "best_val",
    }
    traces: list[Trace] = [[] for _ in tasks]
    spent = [0] * len(tasks)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("recorded.py").write_text(METHOD.format(keys=", ".join(keys)))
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
    curve = [{"val_loss": float(loss)} for loss in losses[:steps]]
    return steps, Result.model_construct(
        key=trial.key,
        attempt=str(steps),
        steps=steps,
        pruned=not trial.whole,
        metrics={"val_loss": float(losses[:steps].min())},
        pauses={rule.steps: {"val_loss": rule.value(curve)} for rule in trial.rules},
    )


def by_tpe(task: Task, seed: int, budget: int, pruner: Callable[[], object]) -> Trace:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed)
    study = optuna.create_study(study_name=str(seed), sampler=sampler, pruner=pruner())
    trace: Trace = []
    while len(trace) < budget * STEPS:
        trial, best, state = study.ask(), math.inf, optuna.trial.TrialState.COMPLETE
        point = np.array([trial.suggest_float(f"x{key}", 0, 1) for key in range(task.keys)])
        for step, loss in enumerate(task.curve(point), 1):
            best = min(best, loss)
            trace.append((len(trace) + 1, best))
            if math.isnan(loss):
                state = optuna.trial.TrialState.FAIL
                break
            trial.report(best, step)
            if step < STEPS and trial.should_prune():
                state = optuna.trial.TrialState.PRUNED
                break
        study.tell(trial, best if state == optuna.trial.TrialState.COMPLETE else None, state)
    return trace


def by_dehb(task: Task, seed: int, budget: int) -> Trace:
    """A config that it takes to a higher fidelity is charged only the further steps."""
    from dehb import DEHB

    trace: Trace = []
    reached: dict[bytes, int] = {}
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"output_path": folder, "save_freq": None, "log_level": "ERROR", "n_workers": 1}
        dehb = DEHB(dimensions=task.keys, min_fidelity=1, max_fidelity=STEPS, seed=seed, **quiet)
        while len(trace) < budget * STEPS:
            job = dehb.ask()
            point, steps = np.array(job["config"]), round(job["fidelity"])
            losses = task.curve(point)[:steps]
            losses = losses[: np.isfinite(losses).sum() + 1]
            for loss in np.nan_to_num(losses[reached.get(point.tobytes(), 0) :], nan=math.inf):
                trace.append((len(trace) + 1, loss))
            reached[point.tobytes()] = max(len(losses), reached.get(point.tobytes(), 0))
            dehb.tell(job, {"fitness": np.nan_to_num(losses, nan=1e9).min(), "cost": steps})
    return trace


def _in_each(search: Callable[..., Trace], **options: object) -> Callable[..., list[Trace]]:
    return lambda tasks, seed, budget: [
        search(task, 100 * seed + number, budget, **options) for number, task in enumerate(tasks)
    ]


def _unrelated(tasks: Sequence[Task], seed: int, budget: int, share: bool) -> list[Trace]:
    tasks = [task.scrambled([seed, number]) for number, task in enumerate(tasks)]
    return by_engine(tasks, seed, budget, share)


SEARCHES = {
    "engine, share": partial(by_engine, share=True),
    "engine": partial(by_engine, share=False),
    "TPE": _in_each(by_tpe, pruner=optuna.pruners.NopPruner),
    "TPE, median": _in_each(by_tpe, pruner=optuna.pruners.MedianPruner),
    "TPE, Hyperband": _in_each(by_tpe, pruner=partial(optuna.pruners.HyperbandPruner, 1, STEPS)),
    "TPE, halving": _in_each(by_tpe, pruner=partial(optuna.pruners.SuccessiveHalvingPruner, 2)),
    "DEHB": _in_each(by_dehb),
    "unrelated, share": partial(_unrelated, share=True),
    "unrelated": partial(_unrelated, share=False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("benchmark", choices=["taskset", "lcbench"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--budget", type=int, default=BUDGETS[-1], help="the largest")
    parser.add_argument("--only", nargs="+", choices=SEARCHES, default=SEARCHES)
    parser.add_argument("--development", action="store_true", help="TaskSet's other half")
    options = parser.parse_args()
    is_taskset = options.benchmark == "taskset"
    tasks = (
        taskset(options.folder, not options.development) if is_taskset else lcbench(options.folder)
    )
    lowest = np.array([[task.losses.min()] for task in tasks])
    spread = np.array([[np.median(task.losses)] for task in tasks]) - lowest
    budgets = [budget for budget in BUDGETS if budget <= options.budget]
    print("| Full trainings a cell |", " | ".join(map(str, budgets)), "|")
    print("|---" * (1 + len(budgets)) + "|")
    for name in options.only:
        regrets = []
        for seed in range(options.repeats):
            traces = SEARCHES[name](tasks, seed, options.budget)
            found = [[_lowest(trace, budget * STEPS) for budget in budgets] for trace in traces]
            regrets.append(np.minimum((found - lowest) / spread, 1).mean(0))
        means, errors = np.mean(regrets, 0), np.std(regrets, 0, ddof=1) / len(regrets) ** 0.5
        cells = (f"{mean:.3f} ± {error:.3f}" for mean, error in zip(means, errors, strict=True))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def _lowest(trace: Trace, steps: int) -> float:
    return min((loss for spent, loss in trace if spent <= steps), default=math.inf)


if __name__ == "__main__":
    main()
