"""What a table costs with engine, against `benchmarks.baseline`: whole commands on empty stores.

python -m benchmarks.tables [headline] [64] [256] [1024] [--repeats 3]
"""

import argparse
from functools import partial
from itertools import product
from statistics import fmean
from typing import NamedTuple

from benchmarks.commands import baseline, race, sweep

METHODS = ("jocot", "jocor", "coteaching")
NOISES = (("symmetric", 0.2), ("pairflip", 0.4), ("symmetric", 0.8), ("pairflip", 0.2))


class Work(NamedTuple):
    width: int
    epochs: int
    noises: int
    seeds: int
    weights: list[float]
    lr: float = 1e-3

    def spec(self) -> dict:
        noises = {f"{k} {r}": {"noise.type": k, "noise.rate": r} for k, r in NOISES[: self.noises]}
        settings = {"hidden": [self.width] * 2, "lr": self.lr, "epochs": self.epochs}
        return {
            "config": settings | {"select": "last"},
            "variants": {method: {"method": method} for method in METHODS},
            "grid": {"setting": noises, "lambda": self.weights},
            "seeds": self.seeds,
        }

    def trials(self) -> list[dict]:
        """Longest first, and Co-teaching once, since it has no λ."""
        settings = {"width": self.width, "lr": self.lr, "epochs": self.epochs}
        return [
            settings
            | {"method": method, "noise": noise, "rate": rate, "seed": seed, "weight": weight}
            for method in METHODS
            for weight in (self.weights if method != "coteaching" else [None])
            for (noise, rate), seed in product(NOISES[: self.noises], range(self.seeds))
        ]


WORKS = {
    "headline": Work(128, 60, 4, 3, [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]),
    "64": Work(64, 30, 2, 2, [0.3, 0.6]),
    "256": Work(256, 20, 2, 2, [0.3, 0.6]),
    "1024": Work(1024, 5, 2, 1, [0.3, 0.6]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("works", nargs="*", help=f"any of {', '.join(WORKS)}; all by default")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for name in options.works or WORKS:
        work = WORKS[name]
        sides = partial(sweep, work.spec()), partial(baseline, work.trials())
        ours, theirs = (side.json() for side in race(name, *sides, options.repeats))
        count = len(work.weights)
        print(f"  sharing: {7 * count + 2} networks become {3 * count + 2}")
        scores = [row for row in ours["table"] if row["metric"] == "test_accuracy"]
        for method in METHODS:
            mine = fmean(row["mean"] for row in scores if row["variant"] == method)
            other = fmean(row["test_accuracy"] for row in theirs if row["method"] == method)
            print(f"  {method}: test accuracy {mine:.2f}, and the baseline's {other:.2f}")


if __name__ == "__main__":
    main()
