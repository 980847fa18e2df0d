"""JoCoT's table on imported UP-Fall skeletons, split by frame and by recording.

    python -m benchmarks.upfall upfall.parquet

The skeletons are Activity{1,3,4,5,9}.json of APARNAGADHIYA/Fall-Activity-Recognition_UP-Fall on
GitHub. UP-Fall is by Martínez-Villaseñor et al. (2019). This makes the table:

engine data import alphapose Activity{1,3,4,5,9}.json --label={1,3,4,5,9} -o upfall.parquet
"""

import argparse
import statistics
from pathlib import Path

import torch

from benchmarks.packs import train_in_packs

SETTINGS = {"hidden": [128, 128], "lr": 1e-3, "epochs": 60}
NOISES = [("symmetric", 0.2), ("symmetric", 0.6), ("pairflip", 0.4)]
SEEDS = range(3)
METHODS = ["standard", "coteaching", "jocor", "jocot"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path)
    path = parser.parse_args().table.resolve()
    torch.set_num_threads(1)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    print(f"| Split | Noise | {' | '.join(METHODS)} |\n{'|---' * (2 + len(METHODS))}|")
    for split, group in (("frame", None), ("recording", "recording")):
        shared = {**SETTINGS, "data": {"format": "table", "path": path, "group": group}}
        trials = [
            ({**shared, "noise": {"type": kind, "rate": rate}}, seed)
            for kind, rate in NOISES
            for seed in SEEDS
        ]
        runs = train_in_packs("standard", trials, device) | train_in_packs("jocot", trials, device)
        for index, (kind, rate) in enumerate(NOISES):
            cells = []
            for method in METHODS:
                own = runs[method][index * len(SEEDS) : (index + 1) * len(SEEDS)]
                scores = [run.result()["test_accuracy"] for run in own]
                cells.append(f"{statistics.mean(scores):.1f} ({statistics.stdev(scores):.1f})")
            print(f"| {split} | {kind} {rate} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
