"""The label estimation of DGM (Ye et al. 2017): match two cameras, learn a metric, repeat."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from engine.methods.reid.matching import tracklet_distances

_MATCHINGS = 10
_GRADIENT_STEPS = 50


def dynamic_graph_matching(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `a` [A, T, D] and of `b` [B, T, D] that match."""
    metric = np.eye(a.shape[2])
    # The softplus and the cut at 0.5 depend on the features' scale, so costs get unit spread.
    scale = np.sqrt(tracklet_distances(a, b, metric).std()) or 1.0
    a, b = a / scale, b / scale
    offset = float(tracklet_distances(a, b, metric).mean())
    labels = soft_labels(matching_costs(a, b, metric, offset))
    for _ in range(_MATCHINGS - 1):
        if not ((labels > 0).any() and (labels < 0).any()):
            break
        metric = learn_metric(Pairs(a.mean(1), b.mean(1), labels, offset), metric)
        labels = soft_labels(matching_costs(a, b, metric, offset))
    rows, columns = np.nonzero(labels > 0)
    return rows, columns


def matching_costs(a: np.ndarray, b: np.ndarray, metric: np.ndarray, offset: float) -> np.ndarray:
    """C = softplus(distance − c₀), [A, B]."""
    return np.logaddexp(0, tracklet_distances(a, b, metric) - offset)


def soft_labels(costs: np.ndarray) -> np.ndarray:
    """Each pair's label y after Hungarian matching: [A, B] -> [A, B].

    Only pairs that cost at most the mean have one. A match gets exp(−C / its row's largest C) if
    that is above 0.5, and a pair that is not a match gets −1.
    """
    matched = np.zeros(costs.shape, bool)
    matched[linear_sum_assignment(costs)] = True
    confidence = np.exp(-costs / costs.max(1, keepdims=True).clip(min=np.finfo(float).tiny))
    labels = np.where(matched, confidence * (confidence > 0.5), -1)
    return np.where(costs <= costs.mean(), labels, 0)


class Pairs(NamedTuple):
    """Tracklet means [A, D] and [B, D], their soft labels [A, B], and c₀."""

    a: np.ndarray
    b: np.ndarray
    labels: np.ndarray
    offset: float

    def loss(self, metric: np.ndarray) -> float:
        """softplus(y(d − c₀)), averaged over the matches plus averaged over the non-matches."""
        return float((self._weights() * np.logaddexp(0, self._margins(metric))).sum())

    def gradient(self, metric: np.ndarray) -> np.ndarray:
        """The loss's gradient, [D, D]: a weighted sum of (a − b)(a − b)ᵀ over all pairs."""
        a, b = self.a, self.b
        slopes = self._weights() * self.labels * expit(self._margins(metric))
        cross = a.T @ slopes @ b
        return (a.T * slopes.sum(1)) @ a + (b.T * slopes.sum(0)) @ b - cross - cross.T

    def _margins(self, metric: np.ndarray) -> np.ndarray:
        distances = tracklet_distances(self.a[:, None], self.b[:, None], metric)
        return self.labels * (distances - self.offset)

    def _weights(self) -> np.ndarray:
        positive, negative = self.labels > 0, self.labels < 0
        return positive / positive.sum() + negative / negative.sum()


def learn_metric(pairs: Pairs, metric: np.ndarray) -> np.ndarray:
    """Accelerated projected gradient steps from `metric`, halving the step until it descends."""
    ahead, step = metric, 1.0
    for count in range(_GRADIENT_STEPS):
        loss, gradient = pairs.loss(ahead), pairs.gradient(ahead)
        while True:
            moved = nearest_psd(ahead - step * gradient)
            change = moved - ahead
            bound = loss + (gradient * change).sum() + np.square(change).sum() / (2 * step)
            if pairs.loss(moved) <= bound + 1e-9:
                break
            step /= 2
        ahead, metric = moved + count / (count + 3) * (moved - metric), moved
    return metric


def nearest_psd(matrix: np.ndarray) -> np.ndarray:
    """A symmetric matrix without its negative eigenvalues."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values.clip(min=0)) @ vectors.T
