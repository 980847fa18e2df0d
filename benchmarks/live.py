"""What it costs to show trials as they train, against a checkout that does not.

    git worktree add ../before 8ce7b5d
    python -m benchmarks.live ../before [empty] [width128] [--repeats 3]

Both sides run whole `--inline` sweeps with MLflow, in turns. CPU time is that of all their
processes. It needs Linux.
"""

import argparse
import ctypes
import os
from contextlib import suppress
from pathlib import Path
from statistics import median

from benchmarks.commands import ROOT, folder_with, timed
from benchmarks.overhead import METHOD, spec_of

_PR_SET_CHILD_SUBREAPER = 36

SPECS = {
    "empty": spec_of(10_000),
    "width128": {
        "method": "jocot",
        "config": {"hidden": [128, 128], "epochs": 60, "lr": 1e-3, "noise.rate": 0.4},
        "grid": {"lambda": [0.2, 0.4, 0.6, 0.8]},
        "seeds": 2,
    },
}


def cost(name: str, checkout: Path) -> tuple[float, float]:
    """Wall and CPU seconds."""
    before = os.times()
    with folder_with({"spec.yaml": SPECS[name], **METHOD}) as folder:
        words = ("sweep", "spec.yaml", "--inline", "--json")
        wall = timed(folder, "engine", *words, checkout=checkout).seconds
        with suppress(ChildProcessError):
            while True:
                os.wait()
    after = os.times()
    return wall, sum(after[2:4]) - sum(before[2:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("before", type=Path, help="the checkout to compare with")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(SPECS)}; both by default")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that orphans count too
    for name in options.parts or SPECS:
        pairs = []
        for _ in range(options.repeats):
            pairs.append((cost(name, ROOT), cost(name, options.before.absolute())))
            print("  now {:.1f} s, CPU {:.1f} s;".format(*pairs[-1][0]), end=" ")
            print("before {:.1f} s, CPU {:.1f} s".format(*pairs[-1][1]), flush=True)
        for index, kind in enumerate(("wall", "CPU")):
            more = [now[index] / then[index] - 1 for now, then in pairs]
            print(f"{name}, {kind}: {median(more):+.1%} ({min(more):+.1%} to {max(more):+.1%})")


if __name__ == "__main__":
    main()
