"""The test set's share of a contrast's variance.

A score is a mean, plus an effect of the seed, one of the example, and a residual. The variance
between the seeds' means already holds the first and the last, so only the examples' is added.
"""

from typing import NamedTuple

import numpy as np

from engine.statistics.contrasts import Contrasts


class ExampleSet(NamedTuple):
    """The cells that were scored on the same examples."""

    cells: np.ndarray
    size: int
    """Of independent examples."""
    across: np.ndarray
    """(cells, cells): how two runs' means covary over draws of the examples, if seeds differ."""
    within: np.ndarray
    """The same, if they have one seed."""


class Examples(NamedTuple):
    sets: list[ExampleSet]
    """They count as independent. A cell in none has no scores."""
    weights: np.ndarray
    """(values, cells): each of a family's values as a sum of cells."""

    def added_to(self, found: Contrasts, weights: np.ndarray, moderated: bool = False) -> Contrasts:
        """`weights` is (contrasts, cells). One that is not paired on examples gets no test."""
        fixed, noise = np.zeros((2, len(weights)))
        is_paired, is_scored = np.ones(len(weights), bool), np.zeros(weights.shape[1], bool)
        seeds = np.maximum(found.seeds, 2)
        for cells, size, across, within in self.sets:
            own, is_scored[cells] = weights[:, cells], True
            is_paired &= np.abs(own.sum(axis=1)) <= 1e-9 * np.abs(own).sum(axis=1)
            effect = ((own @ across) * own).sum(axis=1)
            residual = (((own @ within) * own).sum(axis=1) - effect) / seeds
            squares = (effect + residual) ** 2 + residual**2 / (seeds - 1)
            fixed += np.maximum(effect, 0)
            noise += np.where(effect > 0, squares / (size - 1), 0)
        is_paired &= ~weights[:, ~is_scored].any(axis=1)
        variance = np.where(is_paired, found.variance, np.nan)
        df = degrees_of_freedom(variance / seeds, found.df, fixed, noise, 0.5 if moderated else 1)
        return found._replace(variance=variance, df=df, fixed=fixed)


def degrees_of_freedom(
    of_seeds: np.ndarray, df: np.ndarray, of_examples: np.ndarray, noise: np.ndarray, lift: float
) -> np.ndarray:
    """Satterthwaite's, with the seeds' share of the variance raised by `lift`/df of itself.

    A few seeds that happen to agree would otherwise shrink the variance and raise its df at once.
    A moderated variance is less often too small, and needs less lift. `noise` sums the examples'
    mean squares, each squared and over its df. After any change, run benchmarks/examples.py.
    """
    total = of_seeds + of_examples
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.minimum(1, (1 + lift / df) * of_seeds / total)
        return np.where(of_examples > 0, np.fmax(1, 1 / (share**2 / df + noise / total**2)), df)
