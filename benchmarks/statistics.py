"""Error rates, coverage and power of the tables' own statistics, on simulated tables.

python -m benchmarks.statistics [--tables 1000]

A table has 7 variants in each of 4 columns, and a seed moves all of a column alike. It exits 1 if a
figure misses its target.
"""

import argparse
import sys
from collections.abc import Callable, Iterator

import numpy as np

from engine.spec.seeds import AdaptiveSeeds
from engine.statistics.comparisons import Family, Rules, Tests
from engine.statistics.contrasts import LEVEL, contrasts
from engine.statistics.looks import next_counts

Noise = Callable[[np.random.Generator, tuple[int, int, int]], np.ndarray]
"""Of the shape (columns, variants, seeds), with mean 0."""

SHAPE = (4, 7)
ADAPTIVE = AdaptiveSeeds(min=3, max=20, within=0.5)

# ablations/single_teacher.yaml on `poses` under symmetric noise, with 5 seeds. A row is a column.
REAL_MEANS = [
    [98.91, 99.06, 99.10, 99.24, 99.25, 99.28, 99.44],
    [98.69, 98.56, 98.43, 99.01, 98.85, 99.09, 99.18],
    [95.41, 96.39, 96.61, 97.01, 96.86, 97.84, 98.18],
    [85.11, 88.07, 89.72, 89.12, 90.74, 90.00, 91.70],
]
REAL_SDS = [
    [0.19, 0.18, 0.08, 0.12, 0.27, 0.12, 0.11],
    [0.20, 0.17, 0.22, 0.12, 0.09, 0.20, 0.20],
    [2.94, 2.29, 2.46, 2.23, 2.30, 0.52, 0.27],
    [4.38, 2.71, 3.12, 2.50, 2.28, 3.23, 0.96],
]


def one_noisy(rng: np.random.Generator, shape: tuple[int, int, int]) -> np.ndarray:
    sds = np.where(np.arange(shape[1]) == rng.integers(shape[1]), 10, 1)
    return rng.normal(size=shape) * sds[:, None]


NOISES: dict[str, Noise] = {
    "equal": lambda rng, shape: rng.normal(size=shape),
    "unequal": lambda rng, shape: rng.normal(size=shape) * 10 ** rng.random((*shape[:2], 1)),
    "real spreads": lambda rng, shape: rng.normal(size=shape) * np.array(REAL_SDS)[..., None],
    "one noisy": one_noisy,
    "skewed": lambda rng, shape: 1 - rng.exponential(size=shape),
    "discrete": lambda rng, shape: rng.binomial(20, 0.95, shape) - 19.0,
}


class Table:
    def __init__(self, means: np.ndarray) -> None:
        """`means` is (columns, variants), and the first variant is the baseline."""
        self.means = means.ravel()
        self.groups = np.arange(means.size).reshape(means.shape).tolist()
        self.pairs = [(cell, group[0]) for group in self.groups for cell in group[1:]]
        self.truth = np.array([self.means[a] - self.means[b] for a, b in self.pairs])
        self._shape = means.shape

    def draw(self, rng: np.random.Generator, noise: Noise, seeds: int) -> np.ndarray:
        shared = rng.integers(-2, 3, (self._shape[0], 1, seeds))
        values = (noise(rng, (*self._shape, seeds)) + shared).reshape(-1, seeds)
        return (values + self.means[:, None])[..., None]

    def wrong_verdict(self, tests: Tests, margin: float = 0) -> bool:
        differs = (tests.p < LEVEL) & ~tests.equivalent
        wrong = differs & (np.sign(tests.found.mean) != np.sign(self.truth))
        return bool((wrong | (tests.equivalent & (np.abs(self.truth) >= margin))).any())

    def wrong_mark(self, family: Family, values: np.ndarray) -> bool:
        seen = np.nanmean(values, axis=(1, 2))
        best = [max(group, key=seen.__getitem__) for group in self.groups]
        pairs = [
            (c, b) for group, b in zip(self.groups, best, strict=True) for c in group if c != b
        ]
        behind = zip(pairs, family.behind(pairs), strict=True)
        return any(is_behind and self.means[c] >= self.means[b] for (c, b), is_behind in behind)

    def adapt(self, values: np.ndarray, seeds: AdaptiveSeeds) -> np.ndarray:
        """`values` without the seeds that the rule does not ask for."""
        counts, wanted = [], [seeds.min] * len(values)
        while wanted != counts:
            counts = wanted
            asked = np.arange(seeds.max) < np.array(counts)[:, None]
            seen = np.where(asked[..., None], values, np.nan)
            tests = Family(seen, self.groups, Rules(looks=len(seeds.looks))).against(self.pairs)
            wanted = next_counts(counts, self.pairs, [tests], seeds.looks, seeds.within)
        return seen


def with_gap(gap: float, shape: tuple[int, int] = SHAPE) -> Table:
    """Every second variant is `gap` ahead."""
    return Table(np.tile(gap * (np.arange(shape[1]) % 2), (shape[0], 1)))


def errors(
    noise: Noise, seeds: int | AdaptiveSeeds, tables: int, shape: tuple[int, int] = SHAPE
) -> np.ndarray:
    """The shares of tables with a wrong verdict and with a wrong mark, and of intervals that cover.

    All variants are equal, which is when there is most to get wrong. If a share of tables is not
    two standard errors below its target, six times as many are drawn in all.
    """
    rng, table, found = np.random.default_rng(0), with_gap(0, shape), []
    for drawn in range(6 * tables):
        if (
            drawn == tables
            and np.mean(found, axis=0)[:2].max() < LEVEL - 2 * (LEVEL / tables) ** 0.5
        ):
            break
        if isinstance(seeds, int):
            values, rules = table.draw(rng, noise, seeds), Rules()
        else:
            values = table.adapt(table.draw(rng, noise, seeds.max), seeds)
            rules = Rules(looks=len(seeds.looks))
        family = Family(values, table.groups, rules)
        tests = family.against(table.pairs)
        covered = np.mean(np.abs(tests.found.mean - table.truth) <= tests.reach)
        found.append((table.wrong_verdict(tests), table.wrong_mark(family, values), covered))
    return np.mean(found, axis=0)


def power(table: Table, seeds: int, rules: Rules, tables: int) -> tuple[float, float]:
    """The share of true gaps that get a verdict, and of tables with a wrong one."""
    rng, found = np.random.default_rng(0), []
    for _ in range(tables):
        values = table.draw(rng, NOISES["equal"], seeds)
        tests = Family(values, table.groups, rules).against(table.pairs)
        right = (tests.p < LEVEL) & (tests.found.mean > 0)
        found.append((right[table.truth > 0].mean(), table.wrong_verdict(tests, rules.margin or 0)))
    share, wrong = np.mean(found, axis=0)
    return share, wrong


def by_hand(first: int, last: int, tables: int) -> float:
    """How often adding seeds until a paired t test has p < 0.05 finds a gap that is not there."""
    differences = np.random.default_rng(0).normal(size=(tables, last, 1))
    p = [contrasts(differences[:, :seeds]).p() for seeds in range(first, last + 1)]
    return float((np.min(p, axis=0) < LEVEL).mean())


def runs_to_settle(tables: int) -> Iterator[str]:
    """On the real table, until every difference is decided or known to ±1."""
    rng, table = np.random.default_rng(0), Table(np.array(REAL_MEANS))
    seeds = AdaptiveSeeds(min=3, max=200, within=1)
    adaptive, settled, precise, covered = [], [], [], []
    for _ in range(tables):
        values = table.draw(rng, NOISES["real spreads"], seeds.max)
        seen = table.adapt(values, seeds)
        tests = Family(seen, table.groups, Rules(looks=len(seeds.looks))).against(table.pairs)
        adaptive.append(np.count_nonzero(~np.isnan(seen)))
        covered.append(np.mean(np.abs(tests.found.mean - table.truth) <= tests.reach))
        first: dict[str, int] = {}
        for count in range(10, seeds.max + 1, 5):
            tests = Family(values[:, :count], table.groups, Rules()).against(table.pairs)
            if not (tests.undecided & (tests.reach > 1)).any():
                first.setdefault("settled", count)
            if (tests.reach <= 1).all():
                break
        settled.append(first.get("settled", count))
        precise.append(count)
    runs, cells = np.mean(adaptive), len(table.means)
    yield f"Adaptive seeds: {runs:.0f} runs. Intervals that cover: {np.mean(covered):.1%}"
    for aim, counts in (("known to ±1", precise), ("decided or known to ±1", settled)):
        count = np.quantile(counts, 0.9, method="higher")
        yield (
            f"One count, for all to be {aim} in 9 tables of 10: {count} seeds, "
            f"{count * cells} runs. Adaptive seeds take {runs / (count * cells):.0%} of that"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=1000)
    tables, missed = parser.parse_args().tables, False
    print("| Noise | Seeds | A wrong verdict | A wrong mark | Intervals that cover |")
    for name, noise in NOISES.items():
        for seeds in (3, 5, 10, ADAPTIVE):
            is_fixed = isinstance(seeds, int)
            verdicts, marks, covered = errors(noise, seeds, tables if is_fixed else tables // 2)
            missed |= max(verdicts, marks) > LEVEL or covered < 0.93
            count = seeds if is_fixed else "3 to 20"
            print(
                f"| {name} | {count} | {verdicts:.1%} | {marks:.1%} | {covered:.1%} |", flush=True
            )
    for name in ("equal", "unequal", "one noisy"):
        verdicts, marks, covered = errors(NOISES[name], 3, tables, (1, 7))
        print(f"| {name}, one column | 3 | {verdicts:.1%} | {marks:.1%} | {covered:.1%} |")
    for name, rules in (("moderated", Rules()), ("paired", Rules(shared=False))):
        share, wrong = power(with_gap(3), 3, rules, tables)
        missed |= rules.shared and share < 0.5
        print(f"Gaps of 3 sd found with 3 seeds, {name}: {share:.1%}. A wrong verdict: {wrong:.1%}")
    _, wrong = power(with_gap(3), 10, Rules(margin=3), tables)
    missed |= wrong > LEVEL
    print(f"A wrong verdict with 10 seeds, where each gap is just the margin: {wrong:.1%}")
    print(f"A false gap by adding seeds by hand from 3 to 10: {by_hand(3, 10, 20 * tables):.1%}")
    print(*runs_to_settle(tables // 20), sep="\n")
    sys.exit(missed)


if __name__ == "__main__":
    main()
