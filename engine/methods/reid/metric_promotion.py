"""The label estimation of Stepwise (Liu et al. 2017): XQDA, propagation, mutual best matches."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from engine.methods.reid.matching import tracklet_distances

_NEIGHBOURS = 10
_FEWEST_ROUNDS, _MOST_ROUNDS = 4, 11
_RIDGE = 1e-3
_DAMPING = 0.99
_TINY = 1e-12


class Scatter(NamedTuple):
    """The mean of (x − y)(x − y)ᵀ over frames of one class, and of two classes: each [D, D]."""

    intra: np.ndarray
    extra: np.ndarray


def stepwise_metric_promotion(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `a` [A, T, D] and of `b` [B, T, D] that match."""
    within_a, within_b = scatter(a, a), scatter(b, b)
    metric = xqda(within_a) + xqda(within_b)
    both, count = np.concatenate([a, b]), None
    for round_ in range(1, _MOST_ROUNDS + 1):
        graph = neighbour_graph(tracklet_distances(both, both, metric), len(a), _NEIGHBOURS)
        rows, columns = mutual_maxima(match_scores(graph, len(a), _NEIGHBOURS))
        if len(rows) == 0 or (round_ >= _FEWEST_ROUNDS and len(rows) == count):
            break
        count = len(rows)
        parts = zip(within_a, within_b, scatter(a[rows], b[columns]), strict=True)
        metric = xqda(Scatter(*(one + other + 2 * matched for one, other, matched in parts)))
    return rows, columns


def scatter(a: np.ndarray, b: np.ndarray) -> Scatter:
    """Over pairs of a frame of `a` and a frame of `b`, both [N, T, D], whose row is the class."""
    count, length, width = a.shape
    a_frames, b_frames = a.reshape(-1, width), b.reshape(-1, width)
    squares = (a_frames.T @ a_frames + b_frames.T @ b_frames) / (count * length)
    a_means, b_means = a.mean(1), b.mean(1)
    same = a_means.T @ b_means
    other = (np.outer(a_means.sum(0), b_means.sum(0)) - same) / max(1, count * (count - 1))
    extra = squares - other - other.T if count > 1 else np.zeros_like(squares)
    return Scatter(squares - (same + same.T) / count, extra)


def xqda(spread: Scatter) -> np.ndarray:
    """Σ_I⁻¹ − Σ_E⁻¹ in the directions where classes differ more than a class's frames: [D, D]."""
    ridge = _RIDGE * max(spread.extra.diagonal().mean(), _TINY)
    intra = spread.intra + ridge * np.eye(len(spread.intra))
    ratios, directions = scipy.linalg.eigh(spread.extra, intra)
    return (directions * (1 - 1 / ratios.clip(min=1))) @ directions.T


def neighbour_graph(distances: np.ndarray, split: int, neighbours: int) -> np.ndarray:
    """Column-normalised affinities [N, N] of two cameras' tracklets: `split` of one, then the rest.

    A tracklet's column keeps its nearest neighbours in its own camera, and the reciprocal ones in
    the other. The affinity is exp(−d / s), where s is the mean distance from a tracklet to its
    nearest in the other camera, for the camera that makes it smaller.
    """
    distances = np.abs(distances)
    scale = max(min(distances[:split, split:].min(axis).mean() for axis in (0, 1)), _TINY)
    side = np.arange(len(distances)) < split
    across = side[:, None] != side
    within = ~across & ~np.eye(len(side), dtype=bool)
    near_within, near_across = (
        allowed & _largest(np.where(allowed, -distances, -np.inf), neighbours)
        for allowed in (within, across)
    )
    kept = near_within | (near_across & near_across.T)
    return _normalised(kept * np.exp(-distances / scale))


def match_scores(graph: np.ndarray, split: int, neighbours: int) -> np.ndarray:
    """(I − W_bb)⁻¹W_ba and its mirror, each cut to its largest and normalised, multiplied: [A, B].

    Each step of the walk is damped, or neighbours with no link across would make I − W singular.
    """

    def reach(source: slice, target: slice) -> np.ndarray:
        inner = _DAMPING * graph[target, target]
        visits = np.linalg.solve(np.eye(len(inner)) - inner, graph[target, source])
        return _normalised(visits * _largest(visits, neighbours))

    a, b = slice(split), slice(split, None)
    return reach(a, b).T * reach(b, a)


def mutual_maxima(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the positive scores that lead both their row and their column."""
    rows, best = np.arange(len(scores)), scores.argmax(1)
    mutual = (scores.argmax(0)[best] == rows) & (scores[rows, best] > 0)
    return rows[mutual], best[mutual]


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """Marks each column's `count` largest values."""
    marks = np.zeros(values.shape, bool)
    np.put_along_axis(marks, np.argsort(-values, axis=0, kind="stable")[:count], True, axis=0)
    return marks


def _normalised(values: np.ndarray) -> np.ndarray:
    sums = values.sum(0)
    return values / np.where(sums > 0, sums, 1)
