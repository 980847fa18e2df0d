"""What a command's trial costs beyond the bare command.

python -m benchmarks.command_overhead [--repeats 3]

A short sweep is subtracted from a long one, which takes out the cost of starting a sweep. Both run
inline, one trial at a time. CPU time is that of the driver, its workers and the commands.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.commands import folder_with
from engine.driver.request import Request
from engine.driver.sweep import run_sweep
from engine.driver.watcher import Watcher

SCRIPT = "import argparse\nfor epoch in range(20):\n    print(f'val_acc={epoch}')\n"
FEW, MANY = 5, 45


def clocks() -> tuple[float, float]:
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return time.perf_counter(), sum(sum(process.cpu_times()[:4]) for process in processes)


def each(work) -> list[float]:
    """Wall and CPU seconds for one more trial."""
    first, _, second, _, third = clocks(), work(FEW), clocks(), work(MANY), clocks()
    times = zip(first, second, third, strict=True)
    return [((c - b) - (b - a)) / (MANY - FEW) for a, b, c in times]


def bare(trials: int) -> None:
    with folder_with({"train.py": SCRIPT}) as folder:
        for _ in range(trials):
            subprocess.run(
                [sys.executable, "train.py"], cwd=folder, capture_output=True, check=True
            )


def swept(trials: int) -> None:
    resources = {"cpus": len(os.sched_getaffinity(0)), "gpus": 0}
    spec = {"command": "python train.py", "maximize": "val_acc", "resources": resources}
    with folder_with({"train.py": SCRIPT, "spec.yaml": spec | {"seeds": trials}}) as folder:
        os.chdir(folder)
        outcome = run_sweep(Request(Path("spec.yaml"), storage="runs", inline=True), Watcher())
        os.chdir(folder.parent)
    assert outcome.counts.trained == trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    swept(1)  # the warm process starts once
    turns = [(each(bare), each(swept)) for _ in range(repeats)]
    for clock, name in enumerate(("wall", "CPU")):
        extra = [ours[clock] - alone[clock] for alone, ours in turns]
        print(
            f"{name}: the bare command takes {median(alone[clock] for alone, _ in turns):.3f} s, "
            f"and its trial {median(extra):.3f} s more ({min(extra):.3f} to {max(extra):.3f})"
        )


if __name__ == "__main__":
    main()
