"""What each component of a full factorial design is worth, as weights on its cells.

`present` is (cells, components), and holds each combination of components once.
"""

from math import comb

import numpy as np


def effect_weights(present: np.ndarray, term: tuple[int, ...]) -> np.ndarray:
    """For one component, the mean with it minus the mean without. For two, how much more the first
    is worth with the second than without it."""
    signs = np.where(present[:, term], 1.0, -1.0).prod(axis=1)
    return signs * 2 ** len(term) / len(present)


def shapley_weights(present: np.ndarray, component: int) -> np.ndarray:
    """What a component adds, averaged over the orders in which all could be added."""
    count, has = present.shape[1], present[:, component]
    ways = np.array([comb(count - 1, others) for others in present.sum(axis=1) - has])
    return np.where(has, 1.0, -1.0) / (count * ways)
