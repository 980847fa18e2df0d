"""The engine's own cost, on trials that do nothing but are stored and logged.

python -m benchmarks.overhead [--repeats 3]
"""

import argparse
from functools import partial

from benchmarks.commands import baseline, race, sweep

SEEDS = 5
METHOD = {
    "nothing.py": """
import engine

class Config(engine.Config):
    version = 1
    reuse_process = True
    x: int = 0

def train(config: Config, run):
    run.report({"val_score": config.x, "test_score": run.seed})
"""
}


def spec_of(trials: int) -> dict:
    grid = {"x": list(range(trials // SEEDS))}
    return {"method": "nothing.py:train", "grid": grid, "seeds": SEEDS, "maximize": "val_score"}


def against_baseline(repeats: int) -> None:
    trials = [{"method": "nothing", "x": n // SEEDS, "seed": n % SEEDS} for n in range(1000)]
    race("1,000 trials", partial(sweep, spec_of(1000), METHOD), partial(baseline, trials), repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3)
    against_baseline(parser.parse_args().repeats)


if __name__ == "__main__":
    main()
