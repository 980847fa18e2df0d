"""Whether a candidate beats a baseline, from as few runs as that takes.

The noise between seeds is pooled over earlier versions of the code. A candidate is judged after a
few numbers of runs, each at its own share of the error rate, and is dropped as soon as it is not
promising. Where earlier edits show that a seed moves both sides alike, runs are compared seed by
seed, or one bad seed would sink every candidate. Higher is better here.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import scipy

from engine.statistics.contrasts import LEVEL

BETTER, WORSE, EQUIVALENT, UNDECIDED = "better", "worse", "equivalent", "undecided"

LOOKS = {1: 0.1, 2: 0.2, 3: 0.3, 5: 0.3, 8: 0.4}
"""Numbers of runs, with their shares of the level. Looks overlap, so these sum to more than 1."""
FEWEST_BASELINE_RUNS = 3

_PROMISING = {1: 0.4, 2: 0.9, 3: 1.3, 5: 1.7}
"""The lead, in standard errors, that earns more runs."""
_ENOUGH_FREEDOM = 4
_MOST_FREEDOM = 30
"""The oldest noise is forgotten past this, since it drifts as the code does."""
_CHANGED_NOISE = 0.01
_PAIRED_SHARE = 0.1
_ENOUGH_PAIRS, _MOST_PAIRS = 3, 12
_ALIKE = 0.6
"""A seed moves both sides alike if their gap varies less than this share of what one run does."""


class Noise(NamedTuple):
    squares: float = 0
    freedom: float = 0

    @classmethod
    def of(cls, values: Sequence[float]) -> "Noise":
        mean = fmean(values) if len({*values}) > 1 else next(iter(values), 0)
        return cls(sum((value - mean) ** 2 for value in values), max(0, len(values) - 1))

    @property
    def variance(self) -> float:
        return self.squares / self.freedom if self.freedom else math.nan

    def plus(self, other: "Noise") -> "Noise":
        return Noise(self.squares + other.squares, self.freedom + other.freedom)

    def differs_from(self, other: "Noise") -> bool:
        if not (self.freedom and other.freedom and (self.squares or other.squares)):
            return False
        ratio = self.variance / other.variance if other.squares else math.inf
        below = scipy.special.fdtr(self.freedom, other.freedom, ratio)
        return bool(min(below, 1 - below) < _CHANGED_NOISE)


class Judgement(NamedTuple):
    verdict: str | None
    """None if it needs more runs."""
    diff: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan
    sd: float = math.nan
    """Of one of the baseline's runs."""
    is_noisier: bool = False
    wanted: tuple[int, int] = (0, 0)
    """The numbers of runs that it needs next: the baseline's, and the candidate's."""


def remembered(earlier: Sequence[Sequence[float]]) -> Noise:
    """From the runs of each earlier baseline and candidate, the oldest first."""
    pooled = Noise()
    for own in map(Noise.of, reversed(earlier)):
        if pooled.freedom < _MOST_FREEDOM and not (
            own.variance > pooled.variance and own.differs_from(pooled)
        ):
            pooled = pooled.plus(own)
    return pooled


def remembered_gaps(earlier: Sequence[tuple[Sequence[float], Sequence[float]]]) -> Noise:
    """From each earlier baseline's and candidate's runs, the oldest first."""
    pooled = Noise()
    for gaps in (_gaps(*pair) for pair in reversed(earlier)):
        if pooled.freedom < _MOST_PAIRS and any(gaps):
            pooled = pooled.plus(Noise.of(gaps))
    return pooled


def baseline_runs(known: Noise, asked: int) -> int:
    """A baseline gets more as more candidates are `asked` about, so its luck fades."""
    return max(FEWEST_BASELINE_RUNS + asked // 5, math.ceil(_ENOUGH_FREEDOM + 1 - known.freedom))


def judge(
    baseline: Sequence[float],
    candidate: Sequence[float],
    known: Noise,
    known_gaps: Noise,
    comparisons: int = 1,
    margin: float | None = None,
) -> Judgement:
    """The two have the same seeds in the same order, and the baseline has at least as many."""
    runs, level = len(candidate), LEVEL / comparisons
    gaps = _gaps(baseline, candidate)
    draws = _draws(candidate)
    own, theirs = Noise.of(candidate[:draws]), Noise.of(baseline)
    common = theirs if theirs.differs_from(known) else theirs.plus(known)
    diff = fmean(candidate) - fmean(baseline)
    following = next((look for look in LOOKS if look > runs), None)
    more = (max(len(baseline), following or 0), following or 0)
    if not any(gaps):  # a coarse score may tie by chance, so this has no interval
        verdict = EQUIVALENT if runs > 2 else None
        return Judgement(verdict, 0, sd=math.sqrt(common.variance), wanted=more)
    if not (common.squares or own.squares):  # so nothing says how far a seed would move it
        return Judgement(UNDECIDED if runs > 1 else None, diff, sd=0, wanted=more)
    is_noisier = own.variance > common.variance and own.differs_from(common)
    knows_gaps = known_gaps.freedom >= _ENOUGH_PAIRS
    is_paired = knows_gaps and known_gaps.variance < _ALIKE * common.variance
    if is_noisier:
        parts = own.variance / runs, common.variance / len(baseline) or own.variance
        freedom = sum(parts) ** 2 / (parts[0] ** 2 / own.freedom + parts[1] ** 2 / common.freedom)
        error = math.sqrt(sum(parts))
    else:
        # This error holds even if the edit has undone the pairing.
        pooled, others = common.plus(own), runs if is_paired else len(baseline)
        diff = fmean(candidate) - fmean(baseline[:others])
        error, freedom = math.sqrt(pooled.variance * (1 / draws + 1 / others)), pooled.freedom
    found = _tested(diff, error, freedom, level * LOOKS[draws])
    if draws > 2:
        share = LOOKS[runs] if is_paired else _PAIRED_SHARE / 3
        paired = _paired(baseline, candidate, level * share)
        found = min(found, paired, key=lambda one: one.high - one.low)
    found = found._replace(sd=math.sqrt(common.variance), is_noisier=is_noisier)
    if found.high < 0:
        return found._replace(verdict=WORSE)
    if runs > 1 and found.low > 0 and fmean(gaps) > 0:
        return found._replace(verdict=BETTER)
    if margin and runs > 1 and -margin < found.low and found.high < margin:
        return found._replace(verdict=EQUIVALENT)
    if (spread := known_gaps.plus(Noise.of(gaps)).variance) < _ALIKE * common.variance:
        diff, error = fmean(gaps), math.sqrt(spread / runs)
    needs_a_second = runs == 1 and not knows_gaps
    may_be_equal = margin and abs(diff) + 3 * error * math.sqrt(runs / max(LOOKS)) < margin
    if following and (diff > _PROMISING[runs] * error or needs_a_second or may_be_equal):
        return found._replace(wanted=more)
    return found._replace(verdict=UNDECIDED)


def on_fresh_seeds(baseline: Sequence[float], candidate: Sequence[float]) -> Judgement:
    """From a number of runs that was fixed beforehand."""
    if not (Noise.of(baseline).squares or Noise.of(candidate).squares):
        return Judgement(UNDECIDED, fmean(candidate) - fmean(baseline), sd=0)
    found = _paired(baseline, candidate, LEVEL)
    if 1 in (draws := (_draws(baseline), _draws(candidate))):
        noise = Noise.of(max(baseline, candidate, key=_draws))
        error = math.sqrt(noise.variance * sum(1 / count for count in draws))
        found = _tested(found.diff, error, noise.freedom, LEVEL)
    return found._replace(
        verdict=BETTER if found.low > 0 else WORSE if found.high < 0 else UNDECIDED
    )


def _paired(baseline: Sequence[float], candidate: Sequence[float], level: float) -> Judgement:
    """Scores move in steps, so equal differences count as if one were a step off."""
    gaps = _gaps(baseline, candidate)
    values = sorted({float(f"{value:.12g}") for value in (*baseline, *candidate)})
    step = min((later - earlier for earlier, later in pairwise(values)), default=1)
    variance = max(Noise.of(gaps).variance, step**2 / len(gaps))
    return _tested(fmean(gaps), math.sqrt(variance / len(gaps)), len(gaps) - 1, level)


def _draws(values: Sequence[float]) -> int:
    """Runs that all score the same may be one lucky run, as where the code sets its own seed."""
    return len(values) if len({*values}) > 1 else 1


def _gaps(baseline: Sequence[float], candidate: Sequence[float]) -> list[float]:
    return [ours - theirs for ours, theirs in zip(candidate, baseline, strict=False)]


def _tested(diff: float, error: float, freedom: float, level: float) -> Judgement:
    """Its p is below LEVEL just where its interval leaves out 0."""
    reach = error * float(scipy.special.stdtrit(freedom, 1 - level / 2))
    p = 2 * float(scipy.special.stdtr(freedom, -abs(diff) / error)) * LEVEL / level
    return Judgement(None, diff, diff - reach, diff + reach, min(1, p))
