"""Paired differences and Holm's correction."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

LEVEL = 0.05


class Difference(NamedTuple):
    """A mean difference over `pairs` seeds. One pair gives no interval and no p-value."""

    mean: float
    pairs: int
    low: float | None = None
    high: float | None = None
    p: float | None = None


def paired(values: Mapping[int, float], others: Mapping[int, float]) -> Difference | None:
    """`values` minus `others`, on the seeds that both have: a two-sided paired t test at 95%."""
    differences = [value - others[seed] for seed, value in values.items() if seed in others]
    if not differences:
        return None
    mean, pairs = fmean(differences), len(differences)
    if pairs == 1:
        return Difference(mean, pairs)
    error = stdev(differences) / math.sqrt(pairs)
    if error == 0:  # where t would be 0/0, there is no evidence of a difference
        return Difference(mean, pairs, mean, mean, 0.0 if mean else 1.0)
    # The functions behind scipy.stats.t, which takes three times as long to import.
    from scipy.special import stdtr, stdtrit

    margin = float(stdtrit(pairs - 1, 1 - LEVEL / 2)) * error
    p = 2 * float(stdtr(pairs - 1, -abs(mean / error)))
    return Difference(mean, pairs, mean - margin, mean + margin, p)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, in the order given."""
    adjusted = [0.0] * len(p_values)
    floor = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted
