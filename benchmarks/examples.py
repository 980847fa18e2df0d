"""How often intervals over seeds and examples cover the true difference, on simulated tables.

python -m benchmarks.examples [--tables 4000] [--seed 1]

A table has 3 variants, scored on one fresh draw of 400 examples. Examples differ in difficulty, and
a seed moves all variants alike. Each variant also has an effect of the seed and of the example. The
ratio is the variance that the seeds' effects give a mean difference, over what the examples give
it. It exits 1 if the figure for all ratios together is outside 94% to 96%.
"""

import argparse
import sys
from itertools import product

import numpy as np
from scipy.linalg import block_diag
from scipy.special import ndtr

from engine.statistics.comparisons import Family, Rules
from engine.statistics.examples import Examples, ExampleSet
from engine.store.examples.sums import covariances, deviations

EXAMPLES = 400
MEANS = np.array([0.8, 0.9, 1.0])
AT_ONCE = 25
RATIOS = (0.1, 0.3, 1, 3, 10)
DIFFICULTY, OWN, RESIDUAL = 1.0, 0.5, 0.3

Sums = tuple[np.ndarray, np.ndarray]


def draw(
    random: np.random.Generator, seeds: int, ratio: float, binary: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Scores (tables, variants, seeds, examples), and each variant's true mean."""

    def normal(*shape: int) -> np.ndarray:
        return random.standard_normal((AT_ONCE, *shape), np.float32)

    # Thresholding about triples the examples' variance, as measured against the seeds'.
    of_seed = OWN * np.sqrt(ratio * seeds / EXAMPLES * (3 if binary else 1))
    by_seed = MEANS[:, None, None] + 0.05 * normal(1, seeds, 1) + of_seed * normal(3, seeds, 1)
    by_example = DIFFICULTY * normal(1, 1, EXAMPLES) + OWN * normal(3, 1, EXAMPLES)
    scores = by_seed + by_example + RESIDUAL * normal(3, seeds, EXAMPLES)
    if not binary:
        return scores, MEANS
    spread = np.linalg.norm([0.05, of_seed, DIFFICULTY, OWN, RESIDUAL])
    return (scores > 0).astype(float), ndtr(MEANS / spread)


def covered(values: np.ndarray, true: np.ndarray, rules: Rules, sums: Sums | None) -> int:
    """`values` is (tables, variants, seeds). Tables that share no variance can be one family."""
    groups = np.arange(3 * len(values)).reshape(-1, 3)
    pairs = [(cell, group[0]) for group in groups for cell in group[1:]]
    examples = sums and Examples([ExampleSet(groups.ravel(), EXAMPLES, *sums)], np.eye(groups.size))
    tests = Family(values.reshape(groups.size, -1, 1), groups, rules, (), examples).against(pairs)
    errors = tests.found.mean - np.tile(true[1:] - true[0], len(values))
    return int((np.abs(errors) <= tests.reach).sum())


def coverage(tables: int, seeds: int, ratio: float, binary: bool, seed: int) -> dict[str, float]:
    """In percent: by test, and for the paired test over seeds alone."""
    random = np.random.default_rng([seed, seeds, round(10 * ratio), binary])
    hits, batches = dict.fromkeys(["moderated", "paired", "seeds only"], 0), -(-tables // AT_ONCE)
    for _ in range(batches):
        scores, true = draw(random, seeds, ratio, binary)
        values, runs = scores.mean(axis=3), deviations(scores)
        sums = [covariances([dict(enumerate(cell)) for cell in table]) for table in runs]
        for table, own in zip(values, sums, strict=True):
            hits["moderated"] += covered(table[None], true, Rules(), own)
        across, within = (block_diag(*some) for some in zip(*sums, strict=True))
        hits["paired"] += covered(values, true, Rules(shared=False), (across, within))
        hits["seeds only"] += covered(values, true, Rules(shared=False), None)
    return {name: 100 * count / (2 * batches * AT_ONCE) for name, count in hits.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=1)
    args, missed = parser.parse_args(), False
    print(
        "scores      seeds  test        " + "".join(f"{ratio:>7}" for ratio in RATIOS) + "    all"
    )
    for binary, seeds in product((True, False), (3, 5, 10)):
        found = [coverage(args.tables, seeds, ratio, binary, args.seed) for ratio in RATIOS]
        for name in found[0]:
            row = [one[name] for one in found]
            figures = "".join(f"{figure:7.1f}" for figure in (*row, np.mean(row)))
            kind = "binary" if binary else "continuous"
            print(f"{kind:<12}{seeds:<7}{name:<12}{figures}", flush=True)
            missed |= name != "seeds only" and not 94 <= np.mean(row) <= 96
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
