"""Checks on the real Market-1501, small enough for one CPU core.

ENGINE_DATA=<the folder above Market-1501-v15.09.15> python benchmarks/market1501.py [CHECK...]
"""

import argparse
import statistics
import sys
import time
from typing import Any

from engine.method.train import train_here
from engine.methods.reid.data import Data

IDENTITIES = 100
SLICE = {"backbone": "resnet18.a1_in1k", "backbone_lr": 0.1}


def counts() -> bool:
    """The reader's counts are the published ones."""
    dataset = Data().read()
    found = {
        **{split: len(samples) for split, samples in dataset.splits.items()},
        "training identities": len({sample.identity for sample in dataset.train}),
        "junk": dataset.skipped["junk"],
        "distractors": sum(sample.identity == 0 for sample in dataset.gallery),
    }
    print(found)
    return list(found.values()) == [12_936, 3_368, 15_913, 751, 3_819, 2_798]


def learnt() -> bool:
    """With every label, both heads end at least 5 mAP points above the untrained features."""
    config = SLICE | {"data": {"identities": IDENTITIES, "labels": "all"}, "image_size": [96, 48]}
    untrained = _train("untrained", "pl", config | {"epochs": 0}, 0)[-1]["test_map"]
    gains = []
    for method in ("pl", "spue_net"):
        curves = [_train(method, method, config | {"epochs": 6}, seed) for seed in (0, 1)]
        mean = statistics.mean(curve[-1]["test_map"] for curve in curves)
        print(f"{method}: mean mAP {mean:.1f}")
        gains.append(mean - untrained)
    return abs(untrained - 6.5) <= 1 and min(gains) >= 5


def rounds() -> bool:
    """Table 3's variants reach the last round, from a first selection five times above chance."""
    config = SLICE | {
        "data": {"identities": IDENTITIES},
        "image_size": [64, 32],
        "epochs": 1,
        "expansion_rate": 0.3,
    }
    curves = [
        _train("SPUE-Net", "spue_net", config, 0),
        _train("w/o C", "spue_net", config | {"alpha": 1}, 0),
        _train("w/o C&U", "pl", config, 0),
    ]
    chance = 100 / IDENTITIES
    return all(len(c) == 5 and c[1]["pseudo_label_precision"] >= 5 * chance for c in curves)


def _train(label: str, method: str, config: dict[str, Any], seed: int) -> list[dict[str, float]]:
    started = time.process_time()
    (run,) = train_here(method, [(config, seed)])
    if run.failure:
        sys.exit(f"{label}, seed {seed}: {run.failure}")
    print(f"{label}, seed {seed}: {time.process_time() - started:.0f} CPU-seconds")
    shown = ("test_map", "test_rank1", "pseudo_labels", "subset_a", "pseudo_label_precision")
    for step, metrics in enumerate(run.curve):
        values = ", ".join(f"{name} {metrics[name]:.4g}" for name in shown if name in metrics)
        print(f"  round {step}: {values}", flush=True)
    return run.curve


def main() -> None:
    checks = {check.__name__: check for check in (counts, learnt, rounds)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(checks)}; all by default")
    names = parser.parse_args().checks or list(checks)
    if unknown := set(names) - set(checks):
        parser.error(f"no such check: {', '.join(unknown)}")
    held = {name: checks[name]() for name in names}
    print(*(f"{name}: {'holds' if ok else 'FAILS'}" for name, ok in held.items()), sep="\n")
    sys.exit(not all(held.values()))


if __name__ == "__main__":
    main()
