"""How far a trial's test accuracy moves with the size of its pack, in fp32.

    python -m benchmarks.pack_spread

Rounding differs with the shapes of the matrix products, and small-loss selection can magnify it.
"""

from statistics import fmean, stdev

import torch

from engine.method.train import train_here

SEEDS = 8
SETTINGS = {"hidden": [128, 128], "lr": 1e-3, "epochs": 60, "lambda": 0.5, "select": "last"}


def accuracies(size: int) -> list[float]:
    members = [(SETTINGS | {"noise": {"rate": 0.8}}, seed) for seed in range(SEEDS)]
    packs = (members[start : start + size] for start in range(0, SEEDS, size))
    return [run.result()["test_accuracy"] for pack in packs for run in train_here("jocor", pack)]


def main() -> None:
    torch.set_num_threads(1)
    alone = accuracies(1)
    print(f"Alone: mean {fmean(alone):.2f}, sd over seeds {stdev(alone):.2f}")
    for size in (3, 8):
        moves = [abs(a - b) for a, b in zip(accuracies(size), alone, strict=True)]
        print(f"Packs of {size}: moves {fmean(moves):.2f} on average, {max(moves):.2f} at most")


if __name__ == "__main__":
    main()
