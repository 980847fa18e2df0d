"""How cells' means covary over draws of the examples."""

from collections.abc import Mapping, Sequence

import numpy as np


def deviations(scores: np.ndarray, clusters: np.ndarray | None = None) -> np.ndarray:
    """One for each example or cluster: two runs' dot product is their means' covariance."""
    centred = (scores - scores.mean(axis=-1, keepdims=True)) / scores.shape[-1]
    if clusters is not None:
        centred = np.bincount(clusters, centred)
    return centred * np.sqrt(centred.shape[-1] / (centred.shape[-1] - 1))


def covariances(cells: Sequence[Mapping[int, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """From each cell's `deviations` by seed: the mean over pairs of runs whose seeds differ, and
    over those whose seed is the same. Both are (cells, cells), and 0 where there is no pair."""
    same, shared = np.zeros((2, len(cells), len(cells)))
    for seed in sorted({seed for cell in cells for seed in cell}):
        has = [index for index, cell in enumerate(cells) if seed in cell]
        runs = np.stack([cells[index][seed] for index in has])
        same[np.ix_(has, has)] += runs @ runs.T
        shared[np.ix_(has, has)] += 1
    totals = np.array([sum(cell.values()) for cell in cells])
    others = np.outer(shared.diagonal(), shared.diagonal()) - shared
    return (totals @ totals.T - same) / np.maximum(others, 1), same / np.maximum(shared, 1)
