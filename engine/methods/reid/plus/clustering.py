"""Pseudo-identities: DBSCAN on the k-reciprocal Jaccard distance (Zhong et al., 2017)."""

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from engine.methods.reid.selection import Selection

_AVERAGED = 4
_CORE = 4
_PAIRS_AT_ONCE = 2**14


def reciprocal_sets(nearest: np.ndarray) -> csr_array:
    """Each sample's mutual neighbours, as a row that sums to 1, averaged with its nearest ones'.

    `nearest` is [N, k], each sample itself first. A mutual neighbour brings its own closer ones
    along, if most of them are already there.
    """
    wide, close = _links(nearest), _links(nearest[:, : (nearest.shape[1] + 1) // 2])
    wide, close = wide * wide.T, close * close.T
    brings = wide * (wide @ close.T) / close.sum(1) > 2 / 3
    sets = (wide + brings @ close) > 0
    averaged = nearest[:, :_AVERAGED]
    return csr_array(_links(averaged) @ (sets / sets.sum(1)[:, None]) / averaged.shape[1])


def jaccard_distances(nearest: np.ndarray) -> np.ndarray:
    """1 − Σ min ÷ Σ max, between each sample's set and its neighbours': [N, k] -> [N, k]."""
    sets = reciprocal_sets(nearest)
    sets.sort_indices()
    own, others = np.arange(len(nearest)).repeat(nearest.shape[1]), nearest.ravel()
    parts = (slice(n, n + _PAIRS_AT_ONCE) for n in range(0, len(own), _PAIRS_AT_ONCE))
    shared = np.concatenate([sets[own[p]].minimum(sets[others[p]]).sum(1) for p in parts])
    return (1 - shared / (2 - shared)).reshape(nearest.shape)


def dbscan(nearest: np.ndarray, distances: np.ndarray, radius: float) -> np.ndarray:
    """Each sample's cluster, or -1 for an outlier, from its neighbours and their distances."""
    near = _links(nearest, distances <= radius)
    near = (near + near.T) > 0
    core = near.sum(1) >= _CORE
    to_core = csr_array(near * core)
    to_core.eliminate_zeros()
    between_cores = csr_array(to_core * core[:, None])
    between_cores.eliminate_zeros()
    clusters = connected_components(between_cores, directed=False)[1]
    return np.where(to_core.sum(1) > 0, clusters[to_core.argmax(1)], -1)


def named(clusters: np.ndarray, features: Tensor, labels: Tensor) -> Selection:
    """The clustered unlabelled samples. The first rows are the labelled ones, with `labels`.

    A sample takes the label of the nearest labelled one in its cluster, so two people who were
    merged part again. A cluster that has none is a new identity, numbered after the known ones.
    """
    count = len(labels)
    known, own = torch.from_numpy(clusters).split([count, len(clusters) - count])
    rows = (own >= 0).nonzero()[:, 0]
    together = own[rows, None] == known
    cosines = (features[count:] @ features[:count].T).cpu()[rows]
    found = labels[cosines.where(together, -torch.inf).argmax(1)]
    nameless = ~together.any(1)
    found[nameless] = count + own[rows][nameless].unique(return_inverse=True)[1]
    return Selection(rows, found)


def _links(nearest: np.ndarray, kept: np.ndarray | None = None) -> csr_array:
    """[N, N], with a 1 from each sample to each of its `nearest` that is `kept`."""
    rows, places = np.nonzero(np.ones_like(nearest) if kept is None else kept)
    shape = len(nearest), len(nearest)
    return csr_array((np.ones(len(rows)), (rows, nearest[rows, places])), shape)
