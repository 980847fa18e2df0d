"""Pseudo-labels from features, camera numbers and one labelled sample for each identity."""

import torch
import torch.nn.functional as F
from torch import Tensor

_PRIOR_SAMPLES = 10
_SHARED_VARIANCE = 0.2
_SHARPNESS = 6
_DAMPING = 0.99
_HOPS = 20
_HANDICAP = 0.05
_ROWS_AT_ONCE = 1024


def standardise(features: Tensor, cameras: Tensor) -> Tensor:
    """Unit vectors, less each camera's mean and over its spread: [N, D], [N] -> [N, D].

    A camera's statistics lean towards those of all cameras, so that a few samples are enough.
    """
    centred = features - features.mean(0)
    shared = centred.square().mean(0)
    for camera in cameras.unique():
        seen = centred[cameras == camera]
        seen -= seen.sum(0) / (len(seen) + _PRIOR_SAMPLES)
        variance = seen.square().mean(0).lerp(shared, _SHARED_VARIANCE)
        centred[cameras == camera] = seen / (variance + 1e-12).sqrt()
    return F.normalize(centred)


def nearest_others(
    features: Tensor, neighbours: int, cameras: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Each unit vector's highest cosines with the others, and their rows: [N, D] -> two [N, k].

    With `cameras`, a cosine within one camera counts for less, since a shared scene raises it.
    """
    found = []
    for start in range(0, len(features), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        cosines = features[rows] @ features.T
        if cameras is not None:
            cosines -= _HANDICAP * (cameras[rows, None] == cameras)
        cosines.diagonal(start).fill_(-torch.inf)
        found.append(cosines.topk(min(neighbours, len(features) - 1)))
    cosines, chosen = (torch.cat(part).cpu() for part in zip(*found, strict=True))
    return cosines, chosen


def neighbour_graph(features: Tensor, neighbours: int) -> Tensor:
    """D^-½ W D^-½, where W joins each unit vector to its nearest: [N, D] -> sparse [N, N].

    An edge weighs its cosine to the sixth power, and twice that if both ends chose it.
    """
    cosines, chosen = nearest_others(features, neighbours)
    count, neighbours = chosen.shape
    edges = torch.stack([torch.arange(count).repeat_interleave(neighbours), chosen.flatten()])
    edges = torch.cat([edges, edges.flip(0)], 1)
    weights = (cosines.flatten().double().clamp(min=0) ** _SHARPNESS).repeat(2)
    degrees = weights.new_zeros(count).index_add(0, edges[0], weights).clamp(min=1e-30)
    weights = weights / degrees[edges].prod(0).sqrt()
    return torch.sparse_coo_tensor(edges, weights, (count, count), check_invariants=True).coalesce()


def propagate(features: Tensor, labelled: int, neighbours: int) -> tuple[Tensor, Tensor]:
    """Each unlabelled sample's doubt, from 0 to 1, and the labelled row that reaches it most.

    `features` are unit vectors [n + m, D], the `labelled` n first. The results are [m], on the
    CPU. The doubt is the share of all that reaches a sample which comes from other rows.
    """
    graph = neighbour_graph(features, neighbours)
    reach = seeds = torch.eye(len(features), labelled, dtype=torch.float64)
    for _ in range(_HOPS):
        reach = seeds + _DAMPING * (graph @ reach)
    # A faint direct edge to every labelled sample decides for those that no path reaches.
    cosines = (features[labelled:] @ features[:labelled].T).cpu().double()
    shares, rows = F.normalize(reach[labelled:] + 1e-6 * (5 * cosines).exp(), p=1).max(1)
    return 1 - shares, rows
