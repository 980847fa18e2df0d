"""One metric's cells, compared in pairs: verdicts against a baseline, and marks among rivals."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from engine.statistics.contrasts import LEVEL, Contrasts, contrasts, holm
from engine.statistics.examples import Examples
from engine.statistics.sharing import Prior

MOST_SEEDS = 1000

_NEIGHBOURS = 3
"""Each cell's pairs with this many others inform the shared variance: all pairs, up to 7 cells."""
_ROUNDING = 1e-6
"""Of a value that was once a float32, as a share of it."""


class Rules(NamedTuple):
    shared: bool = True
    """Whether variances are moderated. If not, the test is the plain paired one."""
    looks: int = 1
    """At how many numbers of seeds a comparison may have stopped. Each gets its share of LEVEL."""
    margin: float | None = None
    folds: int | None = None
    """How many of the splits make one cross-validation, if not all of them."""


class Tests(NamedTuple):
    """Each field has a value for each pair, which is NaN or False where no test can run."""

    found: Contrasts
    p: np.ndarray
    """Corrected for the other pairs and the other looks."""
    reach: np.ndarray
    """Half the 95% interval, which is corrected for the looks only."""
    equivalent: np.ndarray

    @property
    def undecided(self) -> np.ndarray:
        return (self.p >= LEVEL) & ~self.equivalent


class Family:
    def __init__(
        self,
        values: np.ndarray,
        groups: Sequence[Sequence[int]],
        rules: Rules,
        seedless: Sequence[int] = (),
        examples: Examples | None = None,
    ) -> None:
        """`values` is (cells, seeds, splits), with NaN for what is lacking.

        Cells are compared within their group. Two `seedless` ones, on which the seed has no effect,
        get no test, and nor does any pair if no cell varies. Tests also cover any `examples`.
        """
        self._values, self._rules, self._examples = values, rules, examples
        has_spread = (~np.isnan(values)).sum(axis=(1, 2)) > 1
        self._groups = [[cell for cell in group if has_spread[cell]] for group in groups]
        self._group = np.zeros(len(values), int)
        for number, group in enumerate(groups):
            self._group[list(group)] = number
        self._seedless = np.isin(np.arange(len(values)), seedless) & (values.shape[2] == 1)
        self._seedless |= is_constant(values)
        self._size = np.abs(np.nan_to_num(values)).max(axis=(1, 2))

    def against(self, pairs: Sequence[tuple[int, int]]) -> Tests:
        """The first of each pair minus the second, with an error rate of LEVEL for all together.

        A comparison that has been found to differ can still be called equivalent in error. So with
        a margin none leaves the family, and the correction is Bonferroni's instead of Holm's.
        """
        found, looks, margin = self._contrasts(pairs), self._rules.looks, self._rules.margin
        p, reach = found.p() * looks, found.reach(LEVEL / looks)
        if margin is None:
            return Tests(found, holm(p), reach, np.zeros(len(p), bool))
        size = max(1, int(np.count_nonzero(~np.isnan(p))))
        equivalent = np.abs(found.mean) + found.reach(2 * LEVEL / looks / size) < margin
        return Tests(found, np.minimum(1, p * size), reach, equivalent)

    def behind(self, pairs: Sequence[tuple[int, int]]) -> np.ndarray:
        """Whether the first of each pair is shown to be below the second.

        The data may have picked the pairs, as it picks a best cell: the correction is over all the
        pairs that it could have picked.
        """
        found = self._contrasts(pairs)
        size = max(len(pairs), sum(len(group) * (len(group) - 1) // 2 for group in self._groups))
        return (holm(found.p() * self._rules.looks, size) < LEVEL) & (found.mean < 0)

    def weighted(self, cells: Sequence[int], weights: np.ndarray) -> Contrasts:
        """Sums of `cells` by each row of `weights`. Their variances are their own."""
        found = contrasts(np.tensordot(weights, self._values[list(cells)], 1), self._rules.folds)
        is_flat = np.sqrt(found.variance) <= _ROUNDING * self._size[list(cells)].max()
        floor = (self._step * np.abs(weights).max(axis=1)) ** 2 / np.maximum(1, found.seeds)
        variance = np.where(is_flat, floor, found.variance)
        found = found._replace(
            variance=variance * (np.nan if self._seedless[list(cells)].all() else 1)
        )
        if examples := self._examples:
            return examples.added_to(found, weights @ examples.weights[list(cells)])
        return found

    def seeds_needed(self, tests: Tests) -> np.ndarray:
        """For each pair to get a verdict 4 times in 5, if its mean and variance are as found."""
        found, looks, margin = tests.found, self._rules.looks, self._rules.margin
        seeds = np.unique(np.geomspace(2, MOST_SEEDS, 100).round())[:, None]
        level = LEVEL / looks / max(1, int(np.count_nonzero(~np.isnan(tests.p))))
        df = np.maximum(1, found.df + seeds - found.seeds)
        t = scipy.special.stdtrit(df, 1 - level / 2) + scipy.special.ndtri(0.8)
        room = np.maximum(np.abs(found.mean), (margin or 0) - np.abs(found.mean))
        error = np.sqrt(found.variance / seeds + found.fixed)
        enough = (t * error <= room) & (seeds > found.seeds)
        return np.where(enough, seeds, np.inf).min(axis=0)

    def _contrasts(self, pairs: Sequence[tuple[int, int]]) -> Contrasts:
        """Equal differences do not show that there is no noise, since scores move in steps.

        They count as if one seed's were a step off, a step being the least between any two values.
        """
        one, other = np.array(pairs, int).reshape(-1, 2).T
        found, is_flat = self._plain(one, other)
        variance, df = found.variance.copy(), found.df.copy()
        if is_flat.any():
            variance[is_flat] = self._step**2 / found.seeds[is_flat]
        variance[self._seedless[one] & self._seedless[other]] = np.nan
        has = ~np.isnan(variance)
        if prior := self._prior if has.any() and self._rules.shared else None:
            variance[has], df[has] = prior.moderated(variance[has], df[has], self._group[one[has]])
        found = found._replace(variance=variance, df=df)
        if examples := self._examples:
            weights = examples.weights[one] - examples.weights[other]
            return examples.added_to(found, weights, moderated=prior is not None)
        return found

    def _plain(self, one: np.ndarray, other: np.ndarray) -> tuple[Contrasts, np.ndarray]:
        """And whether all of each one's differences are equal."""
        found = contrasts(self._values[one] - self._values[other], self._rules.folds)
        rounding = _ROUNDING * np.maximum(self._size[one], self._size[other])
        return found, np.sqrt(found.variance) <= rounding

    @cached_property
    def _step(self) -> float:
        steps = np.diff(np.unique(self._values[~np.isnan(self._values)]))
        least = 10 * _ROUNDING * self._size.max()
        return float(min(steps[steps > least], default=least))

    @cached_property
    def _prior(self) -> Prior | None:
        """None if no pair has another to borrow from. A group of k cells has k - 1 variances."""
        pairs = [
            (cell, group[(index + ahead) % len(group)], len(group) - 1)
            for group in self._groups
            for index, cell in enumerate(group)
            for ahead in range(1, _NEIGHBOURS + 1)
            if 2 * ahead < len(group) or (2 * ahead == len(group) and index < ahead)
        ]
        one, other, free = np.array(pairs, int).reshape(-1, 3).T
        found, is_flat = self._plain(one, other)
        useful = ~is_flat & ~np.isnan(found.variance)
        group = self._group[one[useful]]
        weight = np.minimum(1, free[useful] / np.bincount(group)[group])
        if weight.sum() < 1.5:
            return None
        return Prior(found.variance[useful], found.df[useful], group, weight)


def is_constant(values: np.ndarray) -> bool:
    """Whether every cell has one value for all its runs, as with a count of parameters."""
    runs = values.reshape(len(values), -1)
    low, high = np.fmin.reduce(runs, axis=1), np.fmax.reduce(runs, axis=1)
    return not (high - low > 1e-12 * np.abs(high)).any()
