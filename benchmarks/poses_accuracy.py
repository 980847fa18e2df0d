"""Ten-seed accuracy on `poses`, against the figures of an independent plain implementation.

    python -m benchmarks.poses_accuracy

It fails if a mean is more than 4 points away, or JoCoT's noise recall more than 0.5.
"""

import statistics

import torch

from benchmarks.packs import train_in_packs

SETTINGS = {"hidden": [128, 128], "lr": 1e-3, "epochs": 60, "select": "last"}
SEEDS = range(10)
# The independent implementation's means over 20 seeds.
EXPECTED = {
    ("symmetric", 0.8): {"standard": 84.6, "coteaching": 89.3, "jocor": 89.4, "jocot": 87.2},
    ("pairflip", 0.4): {"standard": 81.7, "coteaching": 91.8, "jocor": 90.1, "jocot": 89.5},
}
EXPECTED_RECALL = {("symmetric", 0.8): 98.9}


def main() -> None:
    torch.set_num_threads(1)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    missed = 0
    for (kind, rate), expected in EXPECTED.items():
        values = {**SETTINGS, "noise": {"type": kind, "rate": rate}}
        runs = train_in_packs("standard", [(values, seed) for seed in SEEDS], device)
        runs |= train_in_packs("jocot", [({**values, "lambda": 0.5}, s) for s in SEEDS], device)
        checks = [(method, "test_accuracy", mean, 4.0) for method, mean in expected.items()]
        if (kind, rate) in EXPECTED_RECALL:
            checks.append(("jocot", "noise_recall", EXPECTED_RECALL[kind, rate], 0.5))
        for method, metric, target, margin in checks:
            scores = [run.result()[metric] for run in runs[method]]
            mean, sd = statistics.mean(scores), statistics.stdev(scores)
            within = abs(mean - target) <= margin
            missed += not within
            print(
                f"{kind:9} {rate}  {method:10} {metric:13} {mean:5.2f} ({sd:.2f})  "
                f"expected {target} ± {margin}  {'ok' if within else 'MISSED'}",
                flush=True,
            )
    if missed:
        raise SystemExit(f"{missed} figures are outside their margins")


if __name__ == "__main__":
    main()
