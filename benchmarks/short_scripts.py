"""Short trials of an unchanged torch script, against a shell loop on all cores.

python -m benchmarks.short_scripts [--runs 24] [--repeats 3]

Each side is timed as a whole command, and each run has one thread. The numbers must be equal.
"""

import argparse
import os
import subprocess
import sys
import time

from benchmarks.commands import Timed, folder_with, race, timed
from engine.project.snapshot import THREAD_COUNTS
from engine.store import Store
from engine.store.sweeps import load_snapshot

SCRIPT = """\
import argparse

import numpy as np
import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int)
seed = parser.parse_args().seed
np.random.seed(seed)
torch.manual_seed(seed)
x = torch.from_numpy(np.random.randn(512, 20)).float()
y = (x[:, 0] * x[:, 1] > 0).long()
model = nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for epoch in range(10):
    for batch in torch.randperm(512).split(64):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x[batch]), y[batch])
        loss.backward()
        optimizer.step()
print(f"loss={loss.item()!r}")
"""


def loop(runs: int) -> Timed:
    cores = len(os.sched_getaffinity(0))
    run = f'"{sys.executable}" train.py --seed @ > @.log'
    line = f"seq 0 {runs - 1} | xargs -P {cores} -I @ sh -c '{run}'"
    environment = os.environ | dict.fromkeys(THREAD_COUNTS, "1")
    with folder_with({"train.py": SCRIPT}) as folder:
        began = time.perf_counter()
        subprocess.run(line, shell=True, cwd=folder, env=environment, check=True)
        seconds = time.perf_counter() - began
        logs = ((folder / f"{seed}.log").read_text() for seed in range(runs))
        return Timed(seconds, repr([float(log.removeprefix("loss=")) for log in logs]), 0)


def swept(runs: int) -> Timed:
    spec = {"name": "short", "command": "python train.py --seed {seed}", "seeds": runs}
    spec["resources"] = {"cpus": 1, "gpus": 0}
    with folder_with({"train.py": SCRIPT, "spec.yaml": spec}) as folder:
        done = timed(folder, "engine", "sweep", "spec.yaml", "--inline", "--storage", "runs")
        results = load_snapshot(Store(str(folder / "runs")), "short").results.values()
        losses = [result.metrics["loss"] for result in sorted(results, key=lambda one: one.seed)]
    return done._replace(output=repr(losses))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=24)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    outputs = set()

    def noting(side):
        done = side(options.runs)
        outputs.add(done.output)
        return done

    title = f"{options.runs} runs of a small torch script"
    race(title, lambda: noting(swept), lambda: noting(loop), options.repeats)
    if len(outputs) > 1:
        raise SystemExit("The numbers differ:\n" + "\n".join(outputs))
    print("The numbers are equal.")


if __name__ == "__main__":
    main()
