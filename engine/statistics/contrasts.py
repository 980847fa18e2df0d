"""Means of differences, with their standard errors."""

from typing import NamedTuple

import numpy as np

# It loads scipy.special on first use. scipy.stats.t would take three times as long.
import scipy

LEVEL = 0.05


class Contrasts(NamedTuple):
    """Each field has a value for each contrast. Where no test can run, `variance` is NaN."""

    mean: np.ndarray
    seeds: np.ndarray
    """How many have a value."""
    variance: np.ndarray
    """Of one seed's value, so that the mean's is this over `seeds`."""
    df: np.ndarray
    fixed: np.ndarray | float = 0.0
    """What the test set adds to the mean's variance, and no number of seeds takes away."""

    @property
    def error(self) -> np.ndarray:
        return np.sqrt(self.variance / np.maximum(self.seeds, 1) + self.fixed)

    def reach(self, level: float = LEVEL) -> np.ndarray:
        """Half the width of the t interval that misses with probability `level`."""
        return scipy.special.stdtrit(self.df, 1 - level / 2) * self.error

    def p(self) -> np.ndarray:
        """Of the two-sided t test. Where t would be 0/0, there is no evidence of a difference."""
        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.where((self.mean == 0) & (self.error == 0), 0, self.mean / self.error)
        return 2 * scipy.special.stdtr(self.df, -np.abs(t))


def contrasts(differences: np.ndarray, folds: int | None = None) -> Contrasts:
    """`differences` is (contrasts, seeds, splits). A seed has all a contrast's splits, or is NaN.

    With one split this is the paired t test. The variance between k splits counts not 1/k times but
    1/k + 1/(folds - 1), since their training sets overlap (Nadeau and Bengio's correction), and by
    default `folds` is k. What a seed does to all splits alike is added to that.
    """
    has = ~np.isnan(differences)
    count, splits = has.any(axis=2).sum(axis=1), has.any(axis=1).sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        by_split = np.nansum(differences, axis=1) / has.sum(axis=1)
        mean = np.nansum(by_split, axis=1) / splits
        rest = differences - by_split[:, None]
        by_seed = np.nansum(rest, axis=2) / splits[:, None]
        df = np.where(count > 1, count - 1, np.nan)
        of_seeds = (by_seed**2).sum(axis=1) / df
        if differences.shape[2] == 1:
            return Contrasts(mean, count, of_seeds, df)
        of_splits = np.nansum((by_split - mean[:, None]) ** 2, axis=1) / (splits - 1)
        of_splits *= count * (1 / splits + 1 / ((splits if folds is None else folds) - 1))
        residual = np.nansum((rest - by_seed[..., None]) ** 2, axis=(1, 2)) / (df * (splits - 1))
        shared = np.fmax(0, of_seeds - residual / splits)
        variance = of_splits + shared
        satterthwaite = variance**2 / (of_splits**2 / (splits - 1) + shared**2 / np.fmax(df, 1))
    df = np.where(splits > 1, np.fmin(splits - 1, satterthwaite), df)
    return Contrasts(mean, count, np.where(splits > 1, variance, of_seeds), df)


def holm(p_values: np.ndarray, size: int | None = None) -> np.ndarray:
    """Holm's step-down adjustment, in a family of `size` if they are not all of it. NaN stays."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    left = (len(order) if size is None else size) - np.arange(len(order))
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(left * p_values[order]))
    return adjusted
