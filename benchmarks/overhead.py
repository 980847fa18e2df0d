"""The engine's own cost, on trials that do nothing but are stored and logged.

python -m benchmarks.overhead [race] [growth] [--repeats 3]
"""

import argparse
from functools import partial
from statistics import median

from benchmarks.commands import baseline, folder_with, race, sweep, timed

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


def growth(repeats: int) -> None:
    """A sweep of ten shows the fixed cost."""
    for trials in (10, 1000, 10_000):
        with folder_with({"spec.yaml": spec_of(trials), **METHOD}) as folder:

            def typical(*words: str, folder=folder) -> float:
                return median(timed(folder, "engine", *words).seconds for _ in range(repeats))

            command = ("sweep", "spec.yaml", "--local")
            planned = typical(*command, "--dry-run")
            first = timed(folder, "engine", *command)
            again, reported = typical(*command), typical("report", "spec")
            print(
                f"{trials:,} trials: planned in {planned:.1f} s; swept in {first.seconds:.1f} s "
                f"with {first.peak_megabytes:.0f} MB; run again in {again:.1f} s; reported in "
                f"{reported:.1f} s",
                flush=True,
            )
            if trials == 10:
                print(f"--help: {typical('--help'):.2f} s")


def main() -> None:
    parts = {"race": against_baseline, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; both by default")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options.repeats)


if __name__ == "__main__":
    main()
