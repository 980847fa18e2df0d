"""Whether `budget` or `share` would serve the shipped search for λ.

    python -m benchmarks.lambdas

JoCoR on `poses` at the demo's size. Every λ is trained once, on the search's seed and on two of the
table's, and each search then finds its trials in the store. Its winners are scored by their
validation accuracy on the table's seeds, which it never saw.
"""

import json
import tempfile
from pathlib import Path
from statistics import fmean, stdev

import engine
from benchmarks.commands import ROOT
from engine.driver.request import Request
from engine.plan.plan import Plan
from engine.plan.reuse import FIRST_SEARCH_SEED
from engine.store import Store

SPEC = ROOT / "search_spaces/jocot.yaml"
REPEATS = 10
SEARCHES = {
    "the default λ": ["search=null"],
    "trials: 12": ["search.trials=12"],
    "trials: 6": ["search.trials=6"],
    "trials: 6, share": ["search.trials=6", "search.share=true"],
    "budget: 4, share": ["search.budget=4", "search.share=true"],
}


def accuracy(store: str, sets: list[str]) -> float:
    sweep = Request(SPEC, "demo", ["variants={JoCoR: {method: jocor}}", "seeds=2", *sets]).sweep()
    plan = Plan(sweep, Store(store))
    results = (plan.ledger.results[key] for planned in plan.cells for key in planned.keys)
    return fmean(result.metrics["val_accuracy"] for result in results)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        store, every = f"{folder}/runs", Path(folder, "every.yaml")
        spec = {"extends": str(SPEC), "search": None, "variants": {"JoCoR": {"method": "jocor"}}}
        every.write_text(json.dumps(spec | {"grid": {"lambda": [n / 20 for n in range(1, 20)]}}))
        seeds = {"seeds": [0, 1, FIRST_SEARCH_SEED]}
        engine.sweep(every, profile="demo", set=seeds, storage=store, inline=True)
        for name, sets in SEARCHES.items():
            draws = [[f"search.seed={seed}"] for seed in range(REPEATS)]
            found = [accuracy(store, sets + (d if "null" not in sets[0] else [])) for d in draws]
            print(f"{name}: {fmean(found):.2f} ± {stdev(found) / REPEATS**0.5:.2f}", flush=True)


if __name__ == "__main__":
    main()
