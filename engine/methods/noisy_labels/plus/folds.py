"""Which network judges each training row, and so never trains on it."""

import numpy as np


def deal(labels: np.ndarray, groups: np.ndarray | None, folds: int, seed: int) -> np.ndarray:
    """Each row's fold. Groups stay whole, unless there are fewer of them than folds.

    They are dealt in the order of their commonest label, so that no fold gets all of a class's.
    """
    rng = np.random.default_rng(seed)
    names, places = np.unique([] if groups is None else groups, return_inverse=True)
    if len(names) < folds:
        return rng.permutation(len(labels)) % folds
    counts = np.zeros((len(names), labels.max() + 1), dtype=int)
    np.add.at(counts, (places, labels), 1)
    order = np.lexsort((rng.random(len(names)), counts.argmax(1)))
    return (order.argsort() % folds)[places]
