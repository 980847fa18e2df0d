"""Records JoCoR's curves for every λ, and says which search would serve the shipped spec.

    python -m benchmarks.search.lambdas FOLDER

JoCoR on `poses`, with the demo's networks, for 50 epochs. Every λ is trained once, on the search's
seed and on two of the table's, and each search then finds its trials in the store. Its winners are
scored by their validation accuracy on the table's seeds, which it never saw.
"""

import json
import sys
from pathlib import Path
from statistics import fmean, stdev

import engine
from benchmarks.commands import ROOT
from benchmarks.search.curves import STEPS
from engine.driver.request import Request
from engine.plan.plan import Plan
from engine.plan.reuse import FIRST_SEARCH_SEED
from engine.store import Store

SPEC = ROOT / "search_spaces/jocot.yaml"
JOCOR = ["variants={JoCoR: {method: jocor}}", f"config.epochs={STEPS}"]
LAMBDAS = [number / 20 for number in range(1, 20)]
REPEATS = 20
SEARCHES = {
    "the default λ": ["search=null"],
    "trials: 12": ["search.trials=12"],
    "trials: 6": ["search.trials=6"],
    "budget: 6": ["search.budget=6"],
    "budget: 4": ["search.budget=4"],
}


def planned(spec: Path, store: Store, sets: list[str]) -> Plan:
    return Plan(Request(spec, "demo", [*JOCOR, *sets]).sweep(), store)


def record(folder: Path, store: Store) -> None:
    every = folder / "every.yaml"
    spec = {"extends": str(SPEC), "search": None, "grid": {"lambda": LAMBDAS}}
    every.write_text(json.dumps(spec))
    sets = [*JOCOR, f"seeds=[{FIRST_SEARCH_SEED}, 0, 1]"]
    engine.sweep(every, profile="demo", set=sets, storage=store.uri, inline=True)
    plan, tasks = planned(every, store, [f"seeds=[{FIRST_SEARCH_SEED}]"]), {}
    for cell in plan.cells:
        noise = str([point.text for axis, point in cell.cell.position.items() if axis != "lambda"])
        curve = plan.ledger.curve(cell.keys[0])
        tasks.setdefault(noise, []).append([step["val_accuracy"] for step in curve])
    (folder / "lambdas.json").write_text(json.dumps([*tasks.values()]))


def accuracy(store: Store, sets: list[str]) -> float:
    plan = planned(SPEC, store, ["seeds=2", *sets])
    results = (plan.ledger.results[key] for cell in plan.cells for key in cell.keys)
    return fmean(result.metrics["val_accuracy"] for result in results)


def main() -> None:
    folder = Path(sys.argv[1]).absolute()
    record(folder, store := Store(str(folder / "runs")))
    for name, sets in SEARCHES.items():
        draws = [[f"search.seed={seed}"] * ("null" not in sets[0]) for seed in range(REPEATS)]
        found = [accuracy(store, sets + draw) for draw in draws]
        print(f"{name}: {fmean(found):.2f} ± {stdev(found) / REPEATS**0.5:.2f}", flush=True)


if __name__ == "__main__":
    main()
