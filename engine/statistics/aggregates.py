"""Scores over several tasks, after Agarwal et al. (2021), "Deep RL at the edge of the
statistical precipice"."""

import numpy as np

from engine.statistics.contrasts import LEVEL

RESAMPLES = 20_000
_AT_ONCE = 1000


def normalised(score: float, low: float, high: float) -> float:
    return (score - low) / (high - low)


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """(..., runs, tasks) to (...): the mean without each outer quarter, rounded down."""
    ordered = np.sort(scores.reshape(*scores.shape[:-2], -1))
    cut = ordered.shape[-1] // 4
    return ordered[..., cut : ordered.shape[-1] - cut].mean(axis=-1)


def resampled_iqms(scores: np.ndarray, seed: int = 0) -> np.ndarray:
    """(runs, tasks) to (RESAMPLES,). The bootstrap is stratified: each task draws its own runs."""
    random, (runs, tasks) = np.random.default_rng(seed), scores.shape
    draws = (
        random.integers(runs, size=(_AT_ONCE, runs, tasks)) for _ in range(RESAMPLES // _AT_ONCE)
    )
    return np.concatenate([interquartile_mean(scores[rows, np.arange(tasks)]) for rows in draws])


def percentile_interval(resampled: np.ndarray) -> tuple[float, float] | None:
    """None if resampling changed nothing, as with one run, which shows no certainty."""
    low, high = map(float, np.quantile(resampled, [LEVEL / 2, 1 - LEVEL / 2]))
    return (low, high) if low < high else None
