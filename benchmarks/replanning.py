"""How planning a finished search grows with its size, here and in an earlier checkout.

    git worktree add ../before 3b10df8
    python -m benchmarks.replanning ../before

The earlier checkout runs the search. This one then takes it over, and must train nothing.
"""

import argparse
from pathlib import Path

from benchmarks.commands import ROOT, folder_with, timed

SIZES = (200, 2000)
METHOD = """
import engine

class Config(engine.Config):
    version = 1
    reuse_process = True
    x: float = 0.0
    y: float = 0.0

def train(config: Config, run):
    run.report({"val": -((config.x - 0.3) ** 2) - (config.y - 0.6) ** 2})
"""


def seconds(before: Path, size: int) -> tuple[float, float]:
    space = {key: {"low": 0, "high": 1} for key in "xy"}
    search = {"space": space, "trials": size, "batch": 50}
    spec = {"method": "bowl.py:train", "maximize": "val", "search": search}
    with folder_with({"bowl.py": METHOD, "spec.yaml": spec}) as folder:
        sweep = ("engine", "sweep", "spec.yaml", "--local", "--json")
        timed(folder, *sweep, checkout=before)
        then = timed(folder, *sweep, "--dry-run", checkout=before).seconds
        assert timed(folder, *sweep).json()["trained"] == 0
        return then, timed(folder, *sweep, "--dry-run", checkout=ROOT).seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("before", type=Path)
    before = parser.parse_args().before.resolve()
    small, large = (seconds(before, size) for size in SIZES)
    for side, name in enumerate(("before", "now")):
        ratio = large[side] / small[side]
        print(f"{name}: {small[side]:.1f} s and {large[side]:.1f} s, {ratio:.1f}×")


if __name__ == "__main__":
    main()
