"""Sixteen JoCoT trials, stacked, against the same trials in plain PyTorch, on one core.

    python -m benchmarks.stacking

Every side trains all five networks of each trial and scores them every epoch. The plain side is the
tests' reference, timed as the tests run it and again with fused Adam. The sides take turns, and CPU
time is compared. It fails if stacking is under 3× as fast as the reference at width 128.
"""

import argparse
import statistics
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from benchmarks.packs import train_in_packs
from tests.noisy_labels.reference import train_plainly

TARGET = 3
Trials = Sequence[tuple[dict[str, Any], int]]


def stacked(trials: Trials) -> list[float]:
    return [run.result()["test_accuracy"] for run in train_in_packs("jocot", trials)["jocot"]]


def plain(trials: Trials, fused: bool = False) -> list[float]:
    curves = [train_plainly("jocot", values, seed, fused)[2] for values, seed in trials]
    return [test for *_, (_, test) in curves]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    shared = {"hidden": [options.width] * 2, "epochs": options.epochs, "lr": 1e-3, "select": "last"}
    noises = [{"type": t, "rate": r / 10} for t in ("pairflip", "symmetric") for r in range(1, 9)]
    trials = [({**shared, "noise": noise}, seed) for seed, noise in enumerate(noises)]
    sides = {"plain": plain, "stacked": stacked, "plain, fused Adam": partial(plain, fused=True)}
    for side in sides.values():
        side([({**shared, "epochs": 1}, 0)])  # imports, and the first read of the data
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(options.repeats):
        for name, side in sides.items():
            start = time.process_time()
            accuracy = statistics.mean(side(trials))
            seconds[name].append(time.process_time() - start)
            print(f"{name:18} {seconds[name][-1]:6.1f} s   accuracy {accuracy:.2f}", flush=True)
    ours, medians = seconds.pop("stacked"), {}
    for name, theirs in seconds.items():
        ratios = [slow / fast for slow, fast in zip(theirs, ours, strict=True)]
        medians[name] = statistics.median(ratios)
        print(f"against {name}: {medians[name]:.2f}× ({min(ratios):.2f} to {max(ratios):.2f})")
    if options.width == 128 and medians["plain"] < TARGET:
        raise SystemExit(f"that is under the target of {TARGET}×")


if __name__ == "__main__":
    main()
