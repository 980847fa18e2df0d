"""How good the best of k independent draws is: a tuning curve (Dodge et al., 2019)."""

import numpy as np
import scipy

CONFIDENCE = 0.8


def median_best_band(scores: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each k in `draws`, an interval for the median of the highest of k independent scores.

    That median is the quantile 0.5 ** (1 / k) of one score (Lourie et al., 2024), so two of the
    sorted `scores` bound it, whatever their distribution. Each interval covers with a chance of at
    least CONFIDENCE by itself, and not all at once. An end that no score bounds is infinite.
    """
    count, tail = len(scores), (1 - CONFIDENCE) / 2
    # The chance that at most 0, 1, ... of the scores lie below the quantile, as (draws, count + 1).
    at_most = scipy.special.bdtr(np.arange(count + 1), count, 0.5 ** (1 / draws[:, None]))
    ends = np.concatenate([[-np.inf], np.sort(scores), [np.inf]])
    return ends[(at_most <= tail).sum(axis=1)], ends[(at_most < 1 - tail).sum(axis=1) + 1]
