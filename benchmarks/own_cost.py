"""The engine's fixed cost and its cost for long curves, against an earlier checkout.

git worktree add ../before 3b10df8
python -m benchmarks.own_cost ../before [empty] [demo] [steps] [--repeats 3]
"""

import argparse
import compileall
import json
import os
import time
from functools import partial
from pathlib import Path

from benchmarks.commands import ROOT, Figures, compare, folder_with, timed
from benchmarks.overhead import METHOD, spec_of

LONG = """
import random, engine

class Config(engine.Config):
    pass

def train(config: Config, run):
    for _ in range(100_000):
        run.report({name: random.random() for name in ("loss", "lr", "acc")})
"""
SWEEP = ("engine", "sweep", "spec.yaml", "--local")


def empty(before: Path, repeats: int) -> None:
    """Ten more are then swept inline. A release that cannot do that counts its first figure."""
    files = {"spec.yaml": spec_of(10), **METHOD}

    def measure(checkout: Path) -> Figures:
        with folder_with(files) as folder:
            first = second = timed(folder, *SWEEP, checkout=checkout).seconds
            if (checkout / "engine/driver/inline.py").exists():
                more = "--inline", "--set", "grid.x=[2, 3]"
                second = timed(folder, *SWEEP, *more, checkout=checkout).seconds
        return {"ten empty trials, a new store": first, "ten more, inline": second}

    with folder_with(files) as folder:  # what a machine caches at its first sweep
        timed(folder, *SWEEP, "--inline")
    compare(measure, before, repeats)


def demo(before: Path, repeats: int) -> None:
    def demos(folder: Path, checkout: Path) -> float:
        specs = (str(checkout / f"ablations/{name}.yaml") for name in ("single_teacher", "table3"))
        command = partial(timed, folder, "engine", "sweep", checkout=checkout)
        return sum(command(spec, "--profile", "demo", "--local").seconds for spec in specs)

    with folder_with({}) as then, folder_with({}) as now:
        folders = {before: then, ROOT: now}
        for checkout, folder in folders.items():
            demos(folder, checkout)
        compare(lambda c: {"both demos again": demos(folders[c], c)}, before, repeats)


def steps(before: Path, repeats: int) -> None:
    def measure(checkout: Path) -> Figures:
        spec = {"method": "long.py:train", "seeds": 2, "maximize": "acc"}
        with folder_with({"spec.yaml": spec, "long.py": LONG}) as folder:
            swept, ended = timed(folder, *SWEEP, checkout=checkout), time.time()
            results = [json.loads(f.read_text()) for f in folder.glob("runs/trials/*/result.json")]
        return {
            "two trials of 100,000 steps": swept.seconds,
            "of that, after the last result": ended - max(r["finished_at"] for r in results),
            "the driver's and the mirror's memory (MB)": swept.peak_megabytes,
        }

    compare(measure, before, repeats)


def main() -> None:
    parts = {part.__name__: part for part in (empty, demo, steps)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("before", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for checkout in (options.before, ROOT):
        compileall.compile_dir(checkout / "engine", quiet=1)
    for name in options.parts or parts:
        parts[name](options.before.resolve(), options.repeats)
        print(f"  load {os.getloadavg()[0]:.1f}", flush=True)


if __name__ == "__main__":
    main()
