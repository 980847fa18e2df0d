"""Each training row's nearest others, which show the directions in which its like vary."""

import numpy as np
import torch

_NEIGHBOURS = 10
_CANDIDATES = 20_000
_ROWS_AT_ONCE = 512


def nearest_rows(features: np.ndarray, groups: np.ndarray | None, seed: int) -> np.ndarray:
    """[R, features] -> [R, k]. Rows of the same group, which may be near copies, come last.

    In a large table they are sought among a sample of the rows.
    """
    count = len(features)
    sample = torch.from_numpy(np.sort(np.random.default_rng(seed).permutation(count)[:_CANDIDATES]))
    points = torch.from_numpy(features).double()
    owners = torch.from_numpy(np.arange(count) if groups is None else groups)
    candidates, found = points[sample], []
    for rows in torch.arange(count).split(_ROWS_AT_ONCE):
        distances = torch.cdist(points[rows], candidates)
        distances += (distances.max() + 1) * (owners[rows, None] == owners[sample])
        distances[rows[:, None] == sample] = torch.inf
        found.append(sample[distances.topk(min(_NEIGHBOURS, count - 1), largest=False).indices])
    return torch.cat(found).numpy()
