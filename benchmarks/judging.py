"""`engine compare`'s rule in simulated series of edits, against "keep it if one run is better".

python -m benchmarks.judging [--series 100] [--groups FILE.json]

Of 200 edits, half do nothing, 35% harm and 15% help, each by an exponential amount whose mean is 3
sds of one run. In the last case 90% of the noise is the seed's own, which four edits in five leave
alone. `--groups` has lists of real runs that differ only in their seeds, of which it draws
baselines and candidates that do nothing.
"""

import argparse
import json
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from engine.statistics.judge import BETTER, Noise, baseline_runs, judge, remembered, remembered_gaps

EDITS = 200
Draw = Callable[[int], float]
"""A run's score, from the number of its seed."""
NOISES: dict[str, Callable[[np.random.Generator], float]] = {
    "normal": lambda rng: rng.normal(),
    "heavy-tailed": lambda rng: rng.standard_t(3) / 3**0.5,
}


def compared(
    baseline: list[float], known: Noise, gaps: Noise, asked: int, old: Draw, new: Draw
) -> tuple[bool, list[float]]:
    """Whether it is kept, and its runs. The baseline's grow in place."""
    wanted, own = (baseline_runs(known, asked), 1), list[float]()
    while True:
        baseline += map(old, range(len(baseline), wanted[0]))
        own += map(new, range(len(own), wanted[1]))
        if (found := judge(baseline, own, known, gaps)).verdict:
            return found.verdict == BETTER, own
        wanted = found.wanted


def series(
    seed: int, noise: Callable[[np.random.Generator], float], size: float = 3, shared: float = 0
) -> Counter[str]:
    rng, tally = np.random.default_rng(seed), Counter[str]()
    effects = rng.choice([0, -1, 1], EDITS, p=[0.5, 0.35, 0.15]) * rng.exponential(size, EDITS)

    def run(effect: float, seeds: np.ndarray, number: int) -> float:
        return effect + shared**0.5 * seeds[number] + (1 - shared) ** 0.5 * noise(rng)

    baseline, earlier, pairs, asked = list[float](), list[list[float]](), [], 0
    seeds, plain_seed = rng.normal(size=EDITS), rng.normal(size=1)
    luck = run(0, plain_seed, 0)
    for effect in effects:
        before, reshuffles = len(baseline), rng.random() < 0.2
        own_seeds = rng.normal(size=EDITS) if reshuffles else seeds
        draws = partial(run, 0, seeds), partial(run, effect, own_seeds)
        known = remembered(earlier), remembered_gaps(pairs)
        is_kept, own = compared(baseline, *known, asked, *draws)
        tally.update(runs=len(own) + len(baseline) - before, nulls=int(effect == 0))
        earlier += [baseline, own] if is_kept else [own]
        pairs.append((baseline, own))
        baseline, asked = ([], 0) if is_kept else (baseline, asked + 1)
        if is_kept:
            seeds = rng.normal(size=EDITS)
            tally.update(gain=effect, useless=int(effect <= 0), kept_nulls=int(effect == 0))
        its_seed = rng.normal(size=1) if reshuffles else plain_seed
        if (score := run(effect, its_seed, 0)) > luck:
            luck, plain_seed = score - effect, its_seed
            tally.update(plain_gain=effect, plain_useless=int(effect <= 0))
    return tally


def on_real_groups(groups: list[list[float]], times: int) -> float:
    """The share of candidates kept. Each meets a new baseline, and the other groups' noise."""
    rng, kept = np.random.default_rng(0), 0
    for _ in range(times):
        own, *others = (
            rng.permutation(groups[n]).tolist() for n in rng.permutation(len(groups))[:8]
        )
        known = remembered([other[:3] for other in others])
        gaps = remembered_gaps([(other[:3], other[3:6]) for other in others])
        kept += compared([], known, gaps, 0, own.__getitem__, own[::-1].__getitem__)[0]
    return kept / times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--series", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--groups", type=Path)
    given = parser.parse_args()
    cases = [(name, noise, 0.0) for name, noise in NOISES.items()]
    for name, noise, shared in [*cases, ("mostly the seed's", NOISES["normal"], 0.9)]:
        for size in (3, 1.5, 6):
            t = Counter[str]()
            for seed in range(given.series):
                t.update(series(given.first_seed + seed, noise, size, shared))
            nulls, runs = t["kept_nulls"] / t["nulls"], t["runs"] / EDITS / given.series
            gain, useless = t["gain"] / t["plain_gain"], t["useless"] / t["plain_useless"]
            print(
                f"{name}, effects of {size} sd: {nulls:.1%} of null edits kept, {runs:.2f} runs "
                f"each, {gain:.0%} of the gain, {useless:.0%} as many useless changes"
            )
    if given.groups:
        groups = [one for one in json.loads(given.groups.read_text()) if len(one) >= 16]
        print(f"{len(groups)} real groups: {on_real_groups(groups, 5000):.1%} kept")


if __name__ == "__main__":
    main()
