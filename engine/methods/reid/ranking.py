"""CMC and mAP by the rules of Market-1501 and MARS."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from engine.methods.reid.samples import JUNK

_RANKS = (1, 5, 10, 20)
_CHUNK_DISTANCES = 2**22


class Embedded(NamedTuple):
    """Samples as ranking sees them: features [N, D], identities [N] and cameras [N]."""

    features: Tensor
    identities: np.ndarray
    cameras: np.ndarray

    def part(self, rows: slice) -> "Embedded":
        return Embedded(self.features[rows], self.identities[rows], self.cameras[rows])


def score_queries(query: Embedded, gallery: Embedded) -> np.ndarray:
    """Each query's first match's rank (0 if it has none), trapezoidal AP and step AP: [Q, 3].

    The gallery is ranked by Euclidean distance, and equal distances by their order in it. Junk,
    and items with both the query's identity and its camera, are left out.
    """
    norms = torch.cat([part.square().sum(1) for part in gallery.features.split(1024)])
    half_norms = norms.cpu().numpy() / 2
    step = max(1, _CHUNK_DISTANCES // len(half_norms))
    scores = [np.empty((0, 3))]
    for start in range(0, len(query.features), step):
        chunk = query.part(slice(start, start + step))
        products = _products(chunk.features, gallery.features)
        # Half the squared distance, less a term that is the same along each row.
        distances = np.subtract(half_norms, products, out=products)
        rows, ranks = _match_ranks(distances, chunk, gallery)
        scores.append(_score_ranks(rows, ranks, len(distances)))
    return np.concatenate(scores)


def summarise(scores: np.ndarray) -> dict[str, float]:
    """mAP and CMC in percent over the queries that have a match, and a count of the others."""
    first, trapezoid, step = scores[scores[:, 0] > 0].T
    return {
        "map": 100 * float(trapezoid.mean()),
        **{f"rank{rank}": 100 * float((first <= rank).mean()) for rank in _RANKS},
        "map_step": 100 * float(step.mean()),
        "skipped_queries": len(scores) - len(first),
    }


def by_query(scores: np.ndarray, people: np.ndarray) -> dict[str, np.ndarray]:
    """The terms of `summarise`'s means, as test metrics. A person's queries are one cluster."""
    rows = np.flatnonzero(scores[:, 0] > 0)
    first, trapezoid, step = scores[rows].T
    ranks = {f"test_rank{rank}": 100.0 * (first <= rank) for rank in _RANKS}
    maps = {"test_map": 100 * trapezoid, "test_map_step": 100 * step}
    return {"id": rows, "cluster": people[rows], **maps, **ranks}


def _products(query: Tensor, gallery: Tensor) -> np.ndarray:
    if query.is_cpu:
        # At these sizes, NumPy's BLAS is half as fast again as PyTorch's on AMD cores.
        return query.numpy() @ gallery.numpy().T
    return (query @ gallery.T).cpu().numpy()


def _match_ranks(
    distances: np.ndarray, query: Embedded, gallery: Embedded
) -> tuple[np.ndarray, np.ndarray]:
    """The query and the one-based rank of every match, ordered by query and then by rank."""
    same = np.flatnonzero(query.identities[:, None] == gallery.identities)
    rows, columns = np.divmod(same, len(gallery.identities))
    distances[:, np.flatnonzero(gallery.identities == JUNK)] = np.inf
    ignored = query.cameras[rows] == gallery.cameras[columns]
    ignored |= gallery.identities[columns] == JUNK
    distances[rows[ignored], columns[ignored]] = np.inf
    rows, columns = rows[~ignored], columns[~ignored]
    values = distances[rows, columns]
    # Sorting values is several times faster than sorting indices, and only matches need a rank.
    ordered = np.sort(distances, axis=1)
    ranks = 1 + _count_below(ordered, rows, values)
    following = ordered[rows, np.minimum(ranks, ordered.shape[1] - 1)]
    for tied in np.flatnonzero(following == values):
        ranks[tied] += np.count_nonzero(distances[rows[tied], : columns[tied]] == values[tied])
    order = np.lexsort((ranks, rows))
    return rows[order], ranks[order]


def _count_below(ordered: np.ndarray, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A binary search for each value in its own row of `ordered`, which holds it."""
    low, high = np.zeros_like(rows), np.full_like(rows, ordered.shape[1] - 1)
    for _ in range(ordered.shape[1].bit_length()):
        middle = (low + high) // 2
        below = ordered[rows, middle] < values
        low, high = np.where(below, middle + 1, low), np.where(below, high, middle)
    return low


def _score_ranks(rows: np.ndarray, ranks: np.ndarray, queries: int) -> np.ndarray:
    hits = 1 + np.arange(len(rows)) - np.searchsorted(rows, rows)
    precision = hits / ranks
    before = np.where(ranks == 1, 1, (hits - 1) / np.maximum(ranks - 1, 1))
    matches = np.maximum(np.bincount(rows, minlength=queries), 1)
    first = np.bincount(rows, ranks * (hits == 1), queries)
    trapezoid = np.bincount(rows, (precision + before) / 2, queries) / matches
    return np.stack([first, trapezoid, np.bincount(rows, precision, queries) / matches], axis=1)
