"""The search's regret at each budget of steps, beside its peers'.

    python -m benchmarks.search FOLDER

FOLDER holds `taskset` (`data/taskset` of releaunifreiburg/DPL), `opda` (`data` of
nicholaslourie/opda), `lcbench` (of slds-lmu/yahpo_data) and what `benchmarks.search.lambdas`
records. It needs `pip install dehb onnxruntime neural-pipeline-search`. Each search's regrets are
kept in FOLDER/regrets, so remove a file there to run that search again.

A repeat gives every search the same defaults, and scores it on two tasks, taken in turn.
"""

import argparse
import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.search.curves import FAMILIES, STEPS, Task, sensible
from benchmarks.search.peers import PEERS, Training

BUDGETS = (2, 3, 4, 6, 12, 24)
OURS: dict[str, dict[str, object]] = {"engine": {}, "engine, unshared": {"share": False}}
REPEATS = 21


def regrets(name: str, tasks: Sequence[Task], defaults: np.ndarray, seed: int) -> list[float]:
    """At each budget, for one repeat."""
    scored, found = [(2 * seed + turn) % len(tasks) for turn in range(2)], []
    if name in OURS:
        from benchmarks.search.ours import by_engine  # the peers may need another NumPy

        small, large = (by_engine(tasks, b, defaults, seed, **OURS[name]) for b in (2, BUDGETS[-1]))
    for number in scored:
        if name in OURS:
            traces = [small[number], *[large[number]] * len(BUDGETS[1:])]
        else:
            training = Training(tasks[number], BUDGETS[-1])
            PEERS[name](training, defaults, 100 * seed + number)
            traces = [list(enumerate(training.losses, 1))] * len(BUDGETS)
        pairs = zip(BUDGETS, traces, strict=True)
        within = ([loss for spent, loss in trace if spent <= b * STEPS] for b, trace in pairs)
        found.append([tasks[number].regret(min(losses, default=math.inf)) for losses in within])
    return np.mean(found, axis=0).tolist()


def measure(folder: Path, family: str, names: Sequence[str]) -> dict[str, np.ndarray]:
    """By search, a row for each repeat."""
    files = {name: folder / "regrets" / f"{family} {name}.json" for name in (*OURS, *PEERS)}
    if missing := [name for name in names if not files[name].exists()]:
        choices = sensible(tasks := FAMILIES[family](folder))
        defaults = np.random.default_rng(0).choice(choices, REPEATS)
    for name in missing:
        rows = [regrets(name, tasks, point, seed) for seed, point in enumerate(defaults)]
        files[name].parent.mkdir(exist_ok=True)
        files[name].write_text(json.dumps(rows))
    return {n: np.array(json.loads(file.read_text())) for n, file in files.items() if file.exists()}


def show(family: str, found: dict[str, np.ndarray]) -> None:
    def row(name: str, values: np.ndarray) -> None:
        errors = values.std(0, ddof=1) / REPEATS**0.5
        cells = (f"{m:.3f} ± {e:.3f}" for m, e in zip(values.mean(0), errors, strict=True))
        print(f"| {name} |", " | ".join(cells), "|")

    print(f"\n| {family} |", " | ".join(map(str, BUDGETS)), "|")
    print("|---" * (1 + len(BUDGETS)) + "|")
    for name, values in found.items():
        row(name, values)
    peers = np.array([values for name, values in found.items() if name in PEERS])
    if "engine" in found and len(peers):
        best = peers[peers.mean(1).argmin(0), :, range(len(BUDGETS))].T
        row("The best peer at each budget", best)
        row("engine, less that peer", found["engine"] - best)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--only", nargs="+", choices=[*OURS, *PEERS], default=[*OURS, *PEERS])
    options = parser.parse_args()
    for family in options.families:
        show(family, measure(options.folder.absolute(), family, options.only))


if __name__ == "__main__":
    main()
