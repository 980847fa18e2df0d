"""Sixteen JoCoT trials, stacked, against the same trials in plain PyTorch, on one core.

    python -m benchmarks.stacking

Both sides train all five networks of each trial and score them every epoch. They take turns, and
CPU time is compared, so other work on the machine matters little.
"""

import argparse
import statistics
import time

import torch

from benchmarks.packs import train_in_packs
from tests.noisy_labels.reference import train_plainly

TARGET = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    shared = {"hidden": [options.width] * 2, "epochs": options.epochs, "lr": 1e-3, "select": "last"}
    noises = [{"type": t, "rate": r / 10} for t in ("pairflip", "symmetric") for r in range(1, 9)]
    trials = [({**shared, "noise": noise}, seed) for seed, noise in enumerate(noises)]
    sides = {
        "stacked": lambda some: [
            run.result()["test_accuracy"] for run in train_in_packs("jocot", some)["jocot"]
        ],
        "plain": lambda some: [train_plainly("jocot", *trial)[2][-1][1] for trial in some],
    }
    for side in sides.values():
        side([({**shared, "epochs": 1}, 0)])  # imports and the first read of the data
    ratios = []
    for _ in range(options.repeats):
        seconds = {}
        for name, side in sides.items():
            start = time.process_time()
            accuracy = statistics.mean(side(trials))
            seconds[name] = time.process_time() - start
            print(
                f"{name:8} {seconds[name]:6.1f} s   mean test accuracy {accuracy:.2f}", flush=True
            )
        ratios.append(seconds["plain"] / seconds["stacked"])
    median = statistics.median(ratios)
    print(f"stacked is {median:.2f}× as fast ({min(ratios):.2f} to {max(ratios):.2f})")
    if options.width == 128 and median < TARGET:
        raise SystemExit(f"that is under the target of {TARGET}×")


if __name__ == "__main__":
    main()
